//! The vector abstraction that every kernel is written over.
//!
//! A vector type is named only by [`with_vector!`], which picks it from a [`Cpu`](crate::Cpu), and a `Cpu` holds only
//! an instruction set that the machine has. That is what makes the arithmetic of [`Vector`] safe to call.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod pair;
pub(crate) mod portable;
#[cfg(test)]
mod tests;

use std::ops::{Add, Div, Mul, Sub};

/// The most lanes of any vector.
pub(crate) const MAX_LANES: usize = 16;

/// Evaluates `$body` with `$vector` as the vector type of `$cpu`.
macro_rules! with_vector {
    ($cpu:expr, $vector:ident => $body:expr) => {
        match $cpu.isa() {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 => {
                type $vector = $crate::simd::avx512::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => {
                type $vector = $crate::simd::avx2::Avx2;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon => {
                type $vector = $crate::simd::neon::Neon;
                $body
            }
            _ => {
                type $vector = $crate::simd::portable::Portable;
                $body
            }
        }
    };
}
pub(crate) use with_vector;

/// A closure that is always inlined, as it must be to inherit the instruction set of its caller.
macro_rules! inlined {
    ($($closure:tt)*) => {
        std::convert::identity(#[inline(always)] $($closure)*)
    };
}
pub(crate) use inlined;

/// Evaluates `$body` in a function of its own, compiled for the instruction set of `$vector`.
///
/// The closure is written in place to make it an `FnOnce`. Any other kind is called through a shim that may not inline.
macro_rules! vectorized {
    ($vector:ty, $body:expr) => {
        <$vector as $crate::simd::Vector>::enter(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;

/// Implements methods of [`Vector`] whose bodies are intrinsics that touch no memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register_methods {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: this type is used only on a machine that has its instructions; see the module `simd`.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use register_methods;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ty: $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            register_methods! {
                fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) }
            }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use operators;

/// A register of `f32` lanes. Loads and stores need no alignment, and their pointers must be valid for the lanes moved.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    const REGISTERS: usize;
    /// The result of a comparison.
    type Mask: Copy;
    /// As many of these vectors as a transcendental function can work on at once, in registers.
    type Bundle: Vector;

    /// Calls `code` with this type's instructions enabled. Only what is inlined into it can use them directly.
    fn enter<R>(code: impl FnOnce() -> R) -> R;

    unsafe fn load(from: *const f32) -> Self;
    /// Loads `count` lanes, at most `LANES`, and zeroes the rest.
    unsafe fn load_first(from: *const f32, count: usize) -> Self;
    unsafe fn load_bf16(from: *const u16) -> Self;
    unsafe fn load_f16(from: *const u16) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn store_first(self, to: *mut f32, count: usize);

    fn splat(value: f32) -> Self;
    /// `self * factor + term`, fused where the machine can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The larger of the two, or `self` if either is NaN.
    fn at_least(self, floor: Self) -> Self;
    /// The smaller of the two, or `self` if either is NaN.
    fn at_most(self, ceiling: Self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    fn with_sign_of(self, other: Self) -> Self;
    /// The nearest integer, for magnitudes below 2^22.
    fn round(self) -> Self;
    /// `self * 2^exponent`, for an integer exponent from -126 to 127.
    fn scale(self, exponent: Self) -> Self;
    /// The mantissa, in `1..2`, and the exponent of a positive normal number.
    fn split(self) -> (Self, Self);
    fn less_than(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, if_set: Self, if_clear: Self) -> Self;
    /// The lanes of both, alternating: the first half and the second half.
    fn interleave(self, other: Self) -> (Self, Self);
    fn sum(self) -> f32;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    /// Loads the start of `from`, with zeros past its end.
    #[inline(always)]
    fn read(from: &[f32]) -> Self {
        // SAFETY: no more lanes are loaded than the slice has.
        unsafe { Self::load_first(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Loads the start of `from`, with `filler` past its end.
    #[inline(always)]
    fn read_or(from: &[f32], filler: Self) -> Self {
        if from.len() >= Self::LANES {
            return Self::read(from);
        }
        Self::select(
            Self::lane_numbers().less_than(Self::splat(from.len() as f32)),
            Self::read(from),
            filler,
        )
    }

    /// Stores as many lanes as fit in `to`.
    #[inline(always)]
    fn write(self, to: &mut [f32]) {
        // SAFETY: no more lanes are stored than the slice has.
        unsafe { self.store_first(to.as_mut_ptr(), to.len().min(Self::LANES)) }
    }

    #[inline(always)]
    fn lane_numbers() -> Self {
        Self::read(&[0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.])
    }

    /// The larger of the two, or NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        Self::select(other.equals(other), self.at_least(other), other)
    }

    /// The smaller of the two, or NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        Self::select(other.equals(other), self.at_most(other), other)
    }

    /// Combines all lanes with `combine`, which must be associative and commutative.
    #[inline(always)]
    fn fold_lanes(mut self, combine: impl Fn(Self, Self) -> Self) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            let (first, second) = self.interleave(self);
            self = combine(first, second);
        }
        let mut result = [0.0];
        self.write(&mut result);
        result[0]
    }
}

/// Calls `visit` with the range of each vector in `0..len`. Only the last can be short.
#[inline(always)]
pub(crate) fn for_each_vector<V: Vector>(
    len: usize,
    mut visit: impl FnMut(std::ops::Range<usize>),
) {
    let whole = len / V::LANES;
    for index in 0..whole {
        let start = index * V::LANES;
        // SAFETY: `index` is below `len / LANES`. Saying so removes the bounds checks in `visit`.
        unsafe { std::hint::assert_unchecked(start < start + V::LANES && start + V::LANES <= len) };
        visit(start..start + V::LANES);
    }
    if whole * V::LANES < len {
        visit(whole * V::LANES..len);
    }
}

/// Writes `function` of each vector of `input` to `out`, which is no longer.
#[inline(always)]
pub(crate) fn map<V: Vector>(input: &[f32], out: &mut [f32], mut function: impl FnMut(V) -> V) {
    let input = &input[..out.len()];
    for_each_vector::<V>(
        out.len(),
        inlined!(|at: std::ops::Range<usize>| {
            function(V::read(&input[at.clone()])).write(&mut out[at]);
        }),
    );
}

//! Four lanes in plain Rust, which the compiler maps to whatever the target has.

use super::Vector;
use super::pair::Pair;

#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Portable([f32; 4]);

impl Portable {
    #[inline(always)]
    fn each(lane: impl Fn(usize) -> f32) -> Self {
        Self([lane(0), lane(1), lane(2), lane(3)])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl std::ops::$operator for Portable {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::each(|lane| self.0[lane].$method(other.0[lane]))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

/// Adding this leaves the nearest integer of a small number in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

impl Vector for Portable {
    const LANES: usize = 4;
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") { 32 } else { 16 };
    type Mask = [bool; 4];
    type Bundle = Pair<Self>;

    #[inline(never)]
    fn enter<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the pointer.
        Self(unsafe { from.cast::<[f32; 4]>().read() })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` lanes.
        unsafe { if count == 4 { Self::load(from) } else { load_short(from, count) } }
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        let bits = unsafe { from.cast::<[u16; 4]>().read() };
        Self::each(|lane| f32::from_bits(u32::from(bits[lane]) << 16))
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        let bits = unsafe { from.cast::<[u16; 4]>().read() };
        Self::each(|lane| half::f16::from_bits(bits[lane]).to_f32())
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<[f32; 4]>().write(self.0) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` lanes.
        unsafe { if count == 4 { self.store(to) } else { store_short(self, to, count) } }
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; 4])
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        // Without an instruction for it, a fused multiply-add is a slow library call.
        if cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
            Self::each(|lane| self.0[lane].mul_add(factor.0[lane], term.0[lane]))
        } else {
            self * factor + term
        }
    }

    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self::select(self.less_than(floor), floor, self)
    }

    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        Self::select(ceiling.less_than(self), ceiling, self)
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self::each(|lane| self.0[lane].sqrt())
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::each(|lane| self.0[lane].abs())
    }

    #[inline(always)]
    fn with_sign_of(self, other: Self) -> Self {
        Self::each(|lane| self.0[lane].copysign(other.0[lane]))
    }

    #[inline(always)]
    fn round(self) -> Self {
        self + Self::splat(ROUNDER) - Self::splat(ROUNDER)
    }

    #[inline(always)]
    fn scale(self, exponent: Self) -> Self {
        self * Self::each(|lane| {
            f32::from_bits((exponent.0[lane] + (ROUNDER + 127.0)).to_bits() << 23)
        })
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let mantissa = Self::each(|lane| {
            f32::from_bits(self.0[lane].to_bits() & 0x007F_FFFF | 1f32.to_bits())
        });
        (mantissa, Self::each(|lane| ((self.0[lane].to_bits() >> 23) as i32 - 127) as f32))
    }

    #[inline(always)]
    fn less_than(self, other: Self) -> [bool; 4] {
        let (a, b) = (self.0, other.0);
        [a[0] < b[0], a[1] < b[1], a[2] < b[2], a[3] < b[3]]
    }

    #[inline(always)]
    fn equals(self, other: Self) -> [bool; 4] {
        let (a, b) = (self.0, other.0);
        [a[0] == b[0], a[1] == b[1], a[2] == b[2], a[3] == b[3]]
    }

    #[inline(always)]
    fn select(mask: [bool; 4], if_set: Self, if_clear: Self) -> Self {
        Self::each(|lane| if mask[lane] { if_set.0[lane] } else { if_clear.0[lane] })
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        (Self([a[0], b[0], a[1], b[1]]), Self([a[2], b[2], a[3], b[3]]))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0[0] + self.0[2]) + (self.0[1] + self.0[3])
    }
}

// Short vectors are moved out of line, since inlining their lane-by-lane code stops kernels from vectorising.

#[cold]
#[inline(never)]
unsafe fn load_short(from: *const f32, count: usize) -> Portable {
    // SAFETY: the caller vouches for `count` lanes.
    Portable::each(|lane| if lane < count { unsafe { *from.add(lane) } } else { 0.0 })
}

#[cold]
#[inline(never)]
unsafe fn store_short(vector: Portable, to: *mut f32, count: usize) {
    // SAFETY: the caller vouches for `count` lanes, which are no more than the vector has.
    unsafe { to.copy_from_nonoverlapping(vector.0.as_ptr(), count) }
}

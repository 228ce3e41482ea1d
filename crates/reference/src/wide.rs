//! The four types that arithmetic is done in. Each dtype widens to one of them without loss.

use bytemuck::Pod;
use num_complex::Complex64;
use rushlight_ir::{DType, Reduction};

use crate::scalar;

/// Evaluates `$body` with `$wide` as the [`Wide`] type of a dtype.
macro_rules! with_wide {
    ($dtype:expr, $wide:ident => $body:expr) => {
        match $dtype {
            rushlight_ir::DType::U64 => with_wide!(@as u64, $wide => $body),
            dtype if dtype.is_integral() => with_wide!(@as i64, $wide => $body),
            dtype if dtype.is_float() => with_wide!(@as f64, $wide => $body),
            _ => with_wide!(@as num_complex::Complex64, $wide => $body),
        }
    };
    (@as $type:ty, $wide:ident => $body:expr) => {{
        type $wide = $type;
        $body
    }};
}
pub(crate) use with_wide;

/// Bytes per element of a dtype's [`Wide`] type.
pub fn wide_size(dtype: DType) -> usize {
    with_wide!(dtype, T => size_of::<T>())
}

/// Conversions follow `Op::Cast`. Complex numbers are ordered by their real part, which no verified
/// graph asks for.
pub trait Wide: Pod + PartialEq {
    const ZERO: Self;
    const ONE: Self;

    /// The smallest and the largest value of a dtype that widens to this type.
    fn limits(dtype: DType) -> (Self, Self);

    fn to_i64(self) -> i64;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    fn to_u64(self) -> u64 {
        self.to_i64() as u64
    }

    fn to_i32(self) -> i32 {
        self.to_i64() as i32
    }

    fn imaginary(self) -> f64 {
        0.0
    }

    fn is_nan(self) -> bool {
        false
    }

    /// Orders as the values do, with both zeros equal and NaN largest.
    fn sort_key(self) -> u64;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;

    fn identity(reduction: Reduction, dtype: DType) -> Self {
        match reduction {
            Reduction::Sum => Self::ZERO,
            Reduction::Product => Self::ONE,
            Reduction::Max => Self::limits(dtype).0,
            Reduction::Min => Self::limits(dtype).1,
        }
    }

    #[inline]
    fn combine(self, reduction: Reduction, other: Self) -> Self {
        match reduction {
            Reduction::Sum => self.plus(other),
            Reduction::Product => self.times(other),
            Reduction::Max => self.larger(other),
            Reduction::Min => self.smaller(other),
        }
    }

    fn combine_each(reduction: Reduction, totals: &mut [Self], values: &[Self]) {
        for (total, &value) in totals.iter_mut().zip(values) {
            *total = total.combine(reduction, value);
        }
    }
}

macro_rules! wide_integers {
    ($($type:ty),*) => {$(
        impl Wide for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;

            fn limits(dtype: DType) -> (Self, Self) {
                let (low, high) = dtype.integer_range().unwrap_or_default();
                (low as Self, high as Self)
            }

            fn to_i64(self) -> i64 {
                self as i64
            }

            fn to_f32(self) -> f32 {
                self as f32
            }

            fn to_f64(self) -> f64 {
                self as f64
            }

            fn sort_key(self) -> u64 {
                self.abs_diff(Self::MIN)
            }

            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            fn larger(self, other: Self) -> Self {
                self.max(other)
            }

            fn smaller(self, other: Self) -> Self {
                self.min(other)
            }
        }
    )*};
}

wide_integers!(i64, u64);

const TWO_TO_63: f64 = (1u64 << 63) as f64;

impl Wide for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    fn limits(_: DType) -> (Self, Self) {
        (f64::NEG_INFINITY, f64::INFINITY)
    }

    /// What does not fit, NaN included, gives the smallest integer, as PyTorch does on x86.
    fn to_i64(self) -> i64 {
        if self < TWO_TO_63 { self as i64 } else { i64::MIN }
    }

    fn to_i32(self) -> i32 {
        if self < -f64::from(i32::MIN) { self as i32 } else { i32::MIN }
    }

    fn to_u64(self) -> u64 {
        if self >= TWO_TO_63 {
            (self - TWO_TO_63).to_i64() as u64 ^ 1 << 63
        } else {
            self.to_i64() as u64
        }
    }

    fn to_f32(self) -> f32 {
        self as f32
    }

    fn to_f64(self) -> f64 {
        self
    }

    fn is_nan(self) -> bool {
        f64::is_nan(self)
    }

    fn sort_key(self) -> u64 {
        let (zero, magnitude) = (1 << 63, self.abs().to_bits());
        match self {
            _ if self.is_nan() => u64::MAX,
            ..0.0 => zero - magnitude,
            _ => zero + magnitude,
        }
    }

    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn times(self, other: Self) -> Self {
        self * other
    }

    fn larger(self, other: Self) -> Self {
        scalar::maximum(self, other)
    }

    fn smaller(self, other: Self) -> Self {
        scalar::minimum(self, other)
    }
}

impl Wide for Complex64 {
    const ZERO: Self = Complex64::new(0.0, 0.0);
    const ONE: Self = Complex64::new(1.0, 0.0);

    fn limits(_: DType) -> (Self, Self) {
        (f64::NEG_INFINITY.into(), f64::INFINITY.into())
    }

    fn to_i64(self) -> i64 {
        self.re.to_i64()
    }

    fn to_i32(self) -> i32 {
        self.re.to_i32()
    }

    fn to_u64(self) -> u64 {
        self.re.to_u64()
    }

    fn to_f32(self) -> f32 {
        self.re as f32
    }

    fn to_f64(self) -> f64 {
        self.re
    }

    fn imaginary(self) -> f64 {
        self.im
    }

    fn sort_key(self) -> u64 {
        self.re.sort_key()
    }

    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn times(self, other: Self) -> Self {
        self * other
    }

    fn larger(self, other: Self) -> Self {
        if other.re > self.re { other } else { self }
    }

    fn smaller(self, other: Self) -> Self {
        if other.re < self.re { other } else { self }
    }
}

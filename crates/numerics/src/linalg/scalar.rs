//! The two element types, and the loops over vectors that everything else is built from.

use std::ops::{AddAssign, Mul, MulAssign, SubAssign};

use bytemuck::Pod;
use num_complex::{Complex64, ComplexFloat};

pub trait Scalar:
    ComplexFloat<Real = f64>
    + Pod
    + From<f64>
    + Into<Complex64>
    + Mul<f64, Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    const IS_COMPLEX: bool;

    /// A quotient that does not overflow midway.
    fn over(self, divisor: Self) -> Self;

    fn real(value: f64) -> Self {
        value.into()
    }
}

impl Scalar for f64 {
    const IS_COMPLEX: bool = false;

    fn over(self, divisor: f64) -> f64 {
        self / divisor
    }
}

impl Scalar for Complex64 {
    const IS_COMPLEX: bool = true;

    fn over(self, divisor: Complex64) -> Complex64 {
        let size = divisor.re.abs().max(divisor.im.abs());
        if divisor.im == 0.0 { self / divisor.re } else { (self / size) / (divisor / size) }
    }
}

/// `target += factor * source`, over the shorter of the two.
pub fn add_scaled<T: Scalar>(target: &mut [T], factor: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(sum, &term)| *sum += factor * term);
}

pub fn scale<T: Scalar>(values: &mut [T], factor: T) {
    values.iter_mut().for_each(|value| *value *= factor);
}

pub fn divide<T: Scalar>(values: &mut [T], divisor: T) {
    values.iter_mut().for_each(|value| *value = value.over(divisor));
}

/// The inner product of vectors of one length, which conjugates the first.
pub fn inner<T: Scalar>(a: &[T], b: &[T]) -> T {
    // Separate sums let the compiler use vector instructions.
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [T::zero(); 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane].conj() * b[lane]);
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, &b)| a.conj() * b);
    sums.into_iter().chain(rest).fold(T::zero(), |total, term| total + term)
}

/// The position and size of the first largest element, with LAPACK's measure for pivots.
pub fn largest<T: Scalar>(values: &[T]) -> (usize, f64) {
    let sizes = values.iter().map(|value| value.l1_norm()).enumerate();
    sizes.reduce(|best, next| if next.1 > best.1 { next } else { best }).unwrap_or((0, 0.0))
}

/// The Euclidean norm, without overflow or underflow midway.
pub fn norm<T: Scalar>(values: &[T]) -> f64 {
    match inner(values, values).re() {
        square @ 1e-280..1e280 => square.sqrt(),
        _ => values.iter().fold(0.0, |norm, value| value.abs().hypot(norm)),
    }
}

/// Scales finite values exactly so that the largest is near 1, and gives what they were divided by.
pub fn normalize<T: Scalar>(values: &mut [T]) -> f64 {
    let exponent = largest(values).1.log2().clamp(-1000.0, 1000.0) as i32;
    scale(values, T::real(2f64.powi(-exponent)));
    2f64.powi(exponent)
}

pub fn are_finite<T: Scalar>(values: &[T]) -> bool {
    values.iter().all(|value| value.is_finite())
}

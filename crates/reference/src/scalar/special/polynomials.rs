//! Orthogonal polynomials. A degree is truncated, and a negative one gives zero.

use crate::wide::Wide;

/// Starts from 1 and `first`. `next(k, p, before)` gives degree `k + 1` from the two below it.
fn recur(degree: f64, first: f64, next: impl Fn(f64, f64, f64) -> f64) -> f64 {
    let (mut before, mut value) = match degree.to_i64() {
        ..0 => return 0.0,
        0 => return 1.0,
        _ => (1.0, first),
    };
    for k in 1..degree.to_i64() {
        if value.is_nan() {
            break;
        }
        (before, value) = (value, next(k as f64, value, before));
    }
    value
}

/// The four kinds share a recurrence, and differ in their polynomial of degree 1, `first`.
pub fn chebyshev(x: f64, degree: f64, first: f64) -> f64 {
    let n = degree.to_i64() as f64;
    if n < 64.0 || x.abs() > 1.0 {
        return recur(degree, first, |_, p, before| 2.0 * x * p - before);
    }
    let angle = x.acos();
    let second_kind = match x.abs() {
        1.0 => n * x.powf(n - 1.0),
        _ => (n * angle).sin() / angle.sin(),
    };
    (n * angle).cos() + (first - x) * second_kind
}

/// The physicists' for a `scale` of 2, and the probabilists' for 1.
pub fn hermite(x: f64, degree: f64, scale: f64) -> f64 {
    recur(degree, scale * x, |k, p, before| scale * (x * p - k * before))
}

pub fn laguerre(x: f64, degree: f64) -> f64 {
    recur(degree, 1.0 - x, |k, p, before| ((2.0 * k + 1.0 - x) * p - k * before) / (k + 1.0))
}

pub fn legendre(x: f64, degree: f64) -> f64 {
    recur(degree, x, |k, p, before| ((2.0 * k + 1.0) * x * p - k * before) / (k + 1.0))
}

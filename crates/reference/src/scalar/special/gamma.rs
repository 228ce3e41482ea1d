//! Relatives of the gamma function.

use std::f64::consts::{PI, TAU};

use super::series;

/// The Bernoulli numbers `B(2), B(4)…`.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

pub fn digamma(mut x: f64) -> f64 {
    match x {
        0.0 => return -1.0 / x,
        ..0.0 if x == x.trunc() => return f64::NAN,
        ..0.0 => return digamma(1.0 - x) - PI / (PI * (x - x.round())).tan(),
        _ => {}
    }
    let mut skipped = 0.0;
    while x < 10.0 {
        (skipped, x) = (skipped + 1.0 / x, x + 1.0);
    }
    let terms = (1..).zip(BERNOULLI).map(|(k, number)| number / f64::from(2 * k) / x.powi(2 * k));
    x.ln() - 0.5 / x - terms.sum::<f64>() - skipped
}

/// Hurwitz's: the sum of `(q + k)^-s` over `k = 0, 1, 2…`.
pub fn zeta(s: f64, mut q: f64) -> f64 {
    match q {
        _ if s == 1.0 => return f64::INFINITY,
        _ if s < 1.0 || q == f64::INFINITY => return f64::NAN,
        ..=0.0 if q == q.floor() => return f64::INFINITY,
        _ if s.is_nan() || q.is_nan() || q < 0.0 && s != s.floor() => return f64::NAN,
        ..0.0 => {
            // The terms left of zero are a difference of two sums to the right of it.
            let left = zeta(s, q.ceil() - q) - zeta(s, 1.0 - q);
            return zeta(s, q - q.floor()) + (-1f64).powf(s) * left;
        }
        _ => {}
    }
    let mut sum = 0.0;
    while q < 12.0 + s {
        let term = q.powf(-s);
        (sum, q) = (sum + term, q + 1.0);
        if term <= f64::EPSILON / 4.0 * sum {
            return sum;
        }
    }
    // The rest is Euler and Maclaurin's formula.
    let (mut correction, mut factor) = (0.5, s / (2.0 * q));
    for (k, number) in (1..).zip(BERNOULLI) {
        let n = f64::from(2 * k);
        correction += number * factor;
        factor *= (s + n - 1.0) / q * (s + n) / q / ((n + 1.0) * (n + 2.0));
    }
    sum + q.powf(1.0 - s) / (s - 1.0) + q.powf(-s) * correction
}

/// The regularised incomplete gamma functions, lower and upper. They add up to 1.
pub fn incomplete(a: f64, x: f64) -> (f64, f64) {
    let is_limit = |value: f64| value == 0.0 || value.is_infinite();
    if a < 0.0 || x < 0.0 || a == x && is_limit(a) {
        return (f64::NAN, f64::NAN);
    }
    if is_limit(a) || is_limit(x) {
        return if a == 0.0 || x == f64::INFINITY { (1.0, 0.0) } else { (0.0, 1.0) };
    }
    if a.is_nan() || x.is_nan() {
        return (f64::NAN, f64::NAN);
    }
    if a > 1e5 {
        return incomplete_for_large_shape(a, x);
    }
    let weight = (a * x.ln() - x - libm::lgamma(a + 1.0)).exp();
    if x < a + 1.0 {
        let lower = f64::min(series(weight, |k| x / (a + k)), 1.0);
        return (lower, 1.0 - lower);
    }
    // Legendre's continued fraction, from a depth at which it has converged.
    let depth = (120.0 / x + 9.0 * a.sqrt()) as u32 + 12;
    let tail = (1..=depth).rev().map(f64::from);
    let tail = tail.fold(0.0, |tail, k| k * (k - a) / (x - a + 2.0 * k + 1.0 - tail));
    let upper = a * weight / (x - a + 1.0 - tail);
    (1.0 - upper, upper)
}

/// The first terms of Temme's uniform expansion.
fn incomplete_for_large_shape(a: f64, x: f64) -> (f64, f64) {
    let excess = (x - a) / a;
    let half_square = match excess.abs() < 0.1 {
        true => series(excess * excess / 2.0, |k| -excess * (k + 1.0) / (k + 2.0)),
        false => excess - excess.ln_1p(),
    };
    let eta = (2.0 * half_square).sqrt().copysign(excess);
    let skew = if eta.abs() < 1e-4 { eta / 12.0 - 1.0 / 3.0 } else { 1.0 / excess - 1.0 / eta };
    let rest = (-a * half_square).exp() / (TAU * a).sqrt() * skew;
    let deviation = eta * (a / 2.0).sqrt();
    (libm::erfc(-deviation) / 2.0 - rest, libm::erfc(deviation) / 2.0 + rest)
}

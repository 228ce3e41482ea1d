//! The tails and inverses of the error function and the normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::asymptotic;

/// `exp(x²) erfc(x)`.
pub fn erfcx(x: f64) -> f64 {
    match x {
        ..-27.0 => f64::INFINITY,
        25.0.. => asymptotic(|k| (0.5 - k) / (x * x)) * (FRAC_2_SQRT_PI / 2.0) / x,
        _ => {
            // The exponential magnifies what rounding takes from the square.
            let square = x * x;
            square.exp() * (1.0 + x.mul_add(x, -square)) * libm::erfc(x)
        }
    }
}

/// The logarithm of the standard normal distribution function.
pub fn log_ndtr(x: f64) -> f64 {
    let t = x * FRAC_1_SQRT_2;
    if x < -1.0 { (erfcx(-t) / 2.0).ln() - t * t } else { (-libm::erfc(t) / 2.0).ln_1p() }
}

pub fn erf_inverse(y: f64) -> f64 {
    if y.abs() > 0.5 {
        return (ndtri((1.0 - y.abs()) / 2.0) * FRAC_1_SQRT_2).copysign(y);
    }
    newton(y / FRAC_2_SQRT_PI, |x| (libm::erf(x) - y) * (x * x).exp() / FRAC_2_SQRT_PI)
}

/// The quantile of the standard normal distribution.
pub fn ndtri(p: f64) -> f64 {
    match p {
        0.0 => f64::NEG_INFINITY,
        0.25..=0.75 => SQRT_2 * erf_inverse(2.0 * p - 1.0),
        0.75.. => -ndtri(1.0 - p),
        // The logarithm is concave, so Newton's steps from the left never overshoot.
        _ => newton(-(-2.0 * p.ln()).sqrt(), |x| {
            (log_ndtr(x) - p.ln()) * erfcx(-x * FRAC_1_SQRT_2) * SQRT_2 / FRAC_2_SQRT_PI
        }),
    }
}

/// Subtracts `step` until that has been so small that the next would not count.
fn newton(mut x: f64, step: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..16 {
        let change = step(x);
        x -= change;
        if change.abs() <= 1e-9 * x.abs() {
            break;
        }
    }
    x
}

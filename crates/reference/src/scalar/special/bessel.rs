//! Modified Bessel functions, and Airy's.

use std::f64::consts::{FRAC_PI_4, PI, TAU};

use num_complex::Complex64;

use super::{asymptotic, series};

/// The ratio of term `k` to the one before, in the expansions of Bessel functions in `1 / x`.
fn hankel_ratio(order: f64, x: f64, k: f64) -> f64 {
    (4.0 * order * order - (2.0 * k - 1.0).powi(2)) / (8.0 * k * x)
}

/// `exp(-|x|) I(x)`, of order 0 or 1.
pub fn scaled_i(order: i32, x: f64) -> f64 {
    let (size, nu) = (x.abs(), f64::from(order));
    if size > 20.0 {
        asymptotic(|k| -hankel_ratio(nu, size, k)) / TAU.sqrt() / size.sqrt()
            * x.signum().powi(order)
    } else {
        series((x / 2.0).powi(order), |k| x * x / (4.0 * k * (k + nu))) * (-size).exp()
    }
}

/// `exp(x) K(x)`, of an order up to 1. It is the integral of `exp(x - x cosh t) cosh(order t)`
/// over positive `t`, on which the trapezoid rule converges exponentially.
pub fn scaled_k(order: f64, x: f64) -> f64 {
    const EULER: f64 = 0.577_215_664_901_532_9;
    match x {
        _ if x.is_nan() || x < 0.0 => f64::NAN,
        ..1e-10 if order == 0.0 => (1.0 + x) * (2f64.ln() - x.ln() - EULER),
        ..1e-10 => (1.0 + x) * libm::tgamma(order) / 2.0 * (2.0 / x.abs()).powf(order),
        20.0.. => asymptotic(|k| hankel_ratio(order, x, k)) * (PI / 2.0 / x).sqrt(),
        _ => {
            let step = f64::min(0.2, 0.5 / x.sqrt());
            let height = |t: f64| (-2.0 * x * (t / 2.0).sinh().powi(2)).exp() * (order * t).cosh();
            let heights = (1..).map(|k| height(f64::from(k) * step));
            step * (0.5 + heights.take_while(|&height| height > 1e-18).sum::<f64>())
        }
    }
}

pub fn airy_ai(x: f64) -> f64 {
    const VALUE_AT_ZERO: f64 = 0.355_028_053_887_817_2;
    const SLOPE_AT_ZERO: f64 = -0.258_819_403_792_806_8;
    let phase = 2.0 / 3.0 * x.abs().powf(1.5);
    match x {
        _ if !x.is_finite() => f64::NAN,
        2.0.. => (x / 3.0).sqrt() / PI * scaled_k(1.0 / 3.0, phase) * (-phase).exp(),
        -7.0.. => {
            let ratio = |k: f64, side: f64| x.powi(3) / (3.0 * k * (3.0 * k + side));
            series(VALUE_AT_ZERO, |k| ratio(k, -1.0)) + series(SLOPE_AT_ZERO * x, |k| ratio(k, 1.0))
        }
        _ => {
            // Up to its smallest term, or to where terms no longer count.
            let (mut wave, mut term) = (Complex64::ONE, Complex64::ONE);
            for k in 1..=24 {
                term *= Complex64::I * hankel_ratio(1.0 / 3.0, phase, k.into());
                wave += term;
            }
            (wave * Complex64::cis(phase - FRAC_PI_4)).re / (PI * (-x).sqrt()).sqrt()
        }
    }
}

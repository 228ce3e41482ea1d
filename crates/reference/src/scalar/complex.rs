//! Functions of complex numbers. The sign of a zero picks the side of a branch cut, as in C, and
//! large arguments do not overflow on the way: the textbook formulas do neither.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use num_complex::Complex64 as Z;
use rushlight_ir::Function;

/// Beyond this, squares may overflow and adding 1 changes nothing.
const HUGE: f64 = 1e150;

/// Every function of one or two complex numbers. A real or boolean result is the real part.
pub fn complex(function: Function) -> Option<fn(Z, Z) -> Z> {
    use Function::*;
    Some(match function {
        Neg => |z, _| -z,
        Abs => |z, _| z.norm().into(),
        Sqrt => |z, _| sqrt(z),
        Rsqrt => |z, _| divide(Z::ONE, sqrt(z)),
        Exp => |z, _| exp(z),
        Exp2 => |z, _| exp(z * LN_2),
        Expm1 => |z, _| exp_m1(z),
        Log => |z, _| log(z),
        Log1p => |z, _| log_1p(z),
        Log2 => |z, _| log(z) / LN_2,
        Log10 => |z, _| log(z) / LN_10,
        Sin => |z, _| swap(sinh(swap(z))),
        Cos => |z, _| cosh(swap(z)).conj(),
        Tan => |z, _| swap(tanh(swap(z))),
        Asin => |z, _| asin(z),
        Acos => |z, _| acos(z),
        Atan => |z, _| swap(atanh(swap(z))),
        Sinh => |z, _| sinh(z),
        Cosh => |z, _| cosh(z),
        Tanh => |z, _| tanh(z),
        Asinh => |z, _| swap(asin(swap(z))),
        Acosh => |z, _| {
            let angle = acos(z);
            Z::new(angle.im.abs(), angle.re.copysign(z.im))
        },
        Atanh => |z, _| atanh(z),
        Sigmoid => |z, _| divide(Z::ONE, exp(-z) + 1.0),
        RealPart => |z, _| z.re.into(),
        ImaginaryPart => |z, _| z.im.into(),
        Add => |z, w| z + w,
        Sub => |z, w| z - w,
        Mul => |z, w| z * w,
        Div => divide,
        Pow => |z, w| if w == Z::ZERO { Z::ONE } else { exp(w * log(z)) },
        Eq => |z, w| f64::from(z == w).into(),
        Ne => |z, w| f64::from(z != w).into(),
        _ => return None,
    })
}

/// Mirrors in the diagonal, which turns each odd circular function into its hyperbolic twin.
fn swap(z: Z) -> Z {
    Z::new(z.im, z.re)
}

/// A product in which an exact zero beats an infinity or NaN.
fn scaled(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0f64.copysign(a) * 1f64.copysign(b) } else { a * b }
}

/// Divides through by the divisor's larger part, so that nothing is squared.
fn divide(z: Z, w: Z) -> Z {
    if w == Z::ZERO {
        z / 0.0
    } else if w.re.abs() >= w.im.abs() {
        let ratio = w.im / w.re;
        Z::new(z.re + z.im * ratio, z.im - z.re * ratio) / (w.re + w.im * ratio)
    } else {
        let ratio = w.re / w.im;
        Z::new(z.re * ratio + z.im, z.im * ratio - z.re) / (w.re * ratio + w.im)
    }
}

fn sqrt(z: Z) -> Z {
    if z.im.is_infinite() {
        return Z::new(f64::INFINITY, z.im);
    }
    if z == Z::ZERO {
        return Z::new(0.0, z.im);
    }
    let root_of_scale = if z.l1_norm() > 1.0 { 0.5 } else { 2.0 };
    let safe = z * (root_of_scale * root_of_scale);
    let larger = (0.5 * (safe.re.abs() + safe.norm())).sqrt() / root_of_scale;
    let smaller = z.im.abs() / (2.0 * larger);
    let (re, im) = if z.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    Z::new(re, im.copysign(z.im))
}

fn exp(z: Z) -> Z {
    if z.re.is_infinite() && !z.im.is_finite() {
        return if z.re < 0.0 { Z::ZERO } else { Z::new(z.re, f64::NAN) };
    }
    let (sin, cos) = z.im.sin_cos();
    // The modulus may overflow where the parts do not.
    let split = if z.re > 700.0 { 700.0 } else { 0.0 };
    let (first, second) = ((z.re - split).exp(), f64::exp(split));
    Z::new(first * cos * second, if z.im == 0.0 { z.im } else { first * sin * second })
}

fn exp_m1(z: Z) -> Z {
    if z.l1_norm() < 1.0 {
        let versine = 2.0 * (0.5 * z.im).sin().powi(2);
        Z::new(z.re.exp_m1() * z.im.cos() - versine, z.re.exp() * z.im.sin())
    } else {
        exp(z) - 1.0
    }
}

fn log(z: Z) -> Z {
    let modulus = z.norm();
    let re = if (0.75..1.5).contains(&modulus) {
        let (x, y) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
        0.5 * ((x - 1.0) * (x + 1.0) + y * y).ln_1p()
    } else if modulus > HUGE {
        (z / 2.0).norm().ln() + LN_2
    } else {
        modulus.ln()
    };
    Z::new(re, z.arg())
}

fn log_1p(z: Z) -> Z {
    if z.l1_norm() < 0.5 {
        Z::new(0.5 * (z.re * (2.0 + z.re) + z.im * z.im).ln_1p(), (z + 1.0).arg())
    } else {
        log(z + 1.0)
    }
}

fn sinh(z: Z) -> Z {
    if z.re.abs() > 700.0 {
        let half = half_exp(z);
        return Z::new(half.re * z.re.signum(), half.im);
    }
    Z::new(scaled(z.re.sinh(), z.im.cos()), scaled(z.re.cosh(), z.im.sin()))
}

fn cosh(z: Z) -> Z {
    if z.re.abs() > 700.0 {
        let half = half_exp(z);
        return Z::new(half.re, half.im * z.re.signum());
    }
    Z::new(scaled(z.re.cosh(), z.im.cos()), scaled(z.re.sinh(), z.im.sin()))
}

/// Half the exponential of `|x| + iy`, which is all that is left of `sinh` and `cosh` far out.
fn half_exp(z: Z) -> Z {
    exp(Z::new(z.re.abs() - 1.0, z.im)) * (0.5 * std::f64::consts::E)
}

fn tanh(z: Z) -> Z {
    let (sin, cos) = z.im.sin_cos();
    if z.im == 0.0 {
        Z::new(z.re.tanh(), z.im)
    } else if z.re.is_infinite() || z.re.abs() > 20.0 && z.im.is_finite() {
        Z::new(z.re.signum(), scaled(4.0 * sin * cos, (-2.0 * z.re.abs()).exp()))
    } else {
        let sinh = z.re.sinh();
        let divisor = sinh * sinh + cos * cos;
        Z::new(scaled(sinh, z.re.cosh() / divisor), sin * cos / divisor)
    }
}

/// The square roots of `1 - z` and `1 + z`, whose cuts are those of `asin` and `acos`.
fn roots_about_one(z: Z) -> (Z, Z) {
    (sqrt(Z::new(1.0 - z.re, -z.im)), sqrt(z + 1.0))
}

fn asin(z: Z) -> Z {
    if z.norm() > HUGE {
        return Z::new(z.re.atan2(z.im.abs()), (log(z).re + LN_2).copysign(z.im));
    }
    let (below, above) = roots_about_one(z);
    let re = if z.re == 0.0 { z.re } else { z.re.atan2((below * above).re) };
    Z::new(re, libm::asinh((below.conj() * above).im).copysign(z.im))
}

fn acos(z: Z) -> Z {
    let re = if z.re == 0.0 {
        FRAC_PI_2
    } else if z.norm() > HUGE {
        z.im.abs().atan2(z.re)
    } else {
        let (below, above) = roots_about_one(z);
        2.0 * below.re.atan2(above.re)
    };
    Z::new(re, -asin(z).im)
}

fn atanh(z: Z) -> Z {
    let (x, y, modulus) = (z.re.abs(), z.im, z.norm());
    if modulus > HUGE {
        let re = if modulus.is_finite() { x / modulus / modulus } else { 0.0 };
        return Z::new(re.copysign(z.re), if y.is_nan() { y } else { FRAC_PI_2.copysign(y) });
    }
    let distance = (1.0 - x).hypot(y);
    let re = if distance < 0.5 {
        0.5 * ((1.0 + x).hypot(y).ln() - distance.ln())
    } else {
        0.25 * scaled(4.0 * x, 1.0 / (distance * distance)).ln_1p()
    };
    Z::new(re.copysign(z.re), 0.5 * (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y))
}

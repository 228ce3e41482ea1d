//! Functions of real floats.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rushlight_ir::Function;

use super::special::{bessel, gamma, normal, polynomials};

/// Every function from one or two real floats to a real float or a boolean. One of a single
/// argument ignores the second, and a predicate gives 0 or 1.
pub fn real(function: Function) -> Option<fn(f64, f64) -> f64> {
    use Function::*;
    Some(match function {
        Neg => |x, _| -x,
        Abs => |x, _| x.abs(),
        Sign => |x, _| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
        Floor => |x, _| x.floor(),
        Ceil => |x, _| x.ceil(),
        Trunc => |x, _| x.trunc(),
        Round => |x, _| x.round_ties_even(),
        Sqrt => |x, _| x.sqrt(),
        Rsqrt => |x, _| 1.0 / x.sqrt(),
        Exp => |x, _| x.exp(),
        Exp2 => |x, _| x.exp2(),
        Expm1 => |x, _| x.exp_m1(),
        Log => |x, _| x.ln(),
        Log1p => |x, _| x.ln_1p(),
        Log2 => |x, _| x.log2(),
        Log10 => |x, _| x.log10(),
        Sin => |x, _| x.sin(),
        Cos => |x, _| x.cos(),
        Tan => |x, _| x.tan(),
        Asin => |x, _| x.asin(),
        Acos => |x, _| x.acos(),
        Atan => |x, _| x.atan(),
        Sinh => |x, _| x.sinh(),
        Cosh => |x, _| x.cosh(),
        Tanh => |x, _| x.tanh(),
        // The standard library's inverse hyperbolic functions lose digits or overflow early.
        Asinh => |x, _| libm::asinh(x),
        Acosh => |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        Atanh => |x, _| libm::atanh(x),
        Sigmoid => |x, _| 1.0 / (1.0 + (-x).exp()),
        Erf => |x, _| libm::erf(x),
        Erfc => |x, _| libm::erfc(x),
        Lgamma => |x, _| libm::lgamma(x),
        Erfcx => |x, _| normal::erfcx(x),
        ErfInverse => |x, _| normal::erf_inverse(x),
        LogNdtr => |x, _| normal::log_ndtr(x),
        Ndtri => |x, _| normal::ndtri(x),
        Digamma => |x, _| gamma::digamma(x),
        BesselJ0 => |x, _| libm::j0(nan_if_infinite(x)),
        BesselJ1 => |x, _| libm::j1(nan_if_infinite(x)),
        BesselY0 => |x, _| libm::y0(nan_if_infinite(x)),
        BesselY1 => |x, _| libm::y1(nan_if_infinite(x)),
        ScaledBesselI0 => |x, _| bessel::scaled_i(0, x),
        ScaledBesselI1 => |x, _| bessel::scaled_i(1, x),
        ScaledBesselK0 => |x, _| bessel::scaled_k(0.0, x),
        ScaledBesselK1 => |x, _| bessel::scaled_k(1.0, x),
        AiryAi => |x, _| bessel::airy_ai(x),
        Gelu => |x, _| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        GeluTanh => |x, _| {
            let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
            0.5 * x * (1.0 + inner.tanh())
        },
        Silu => |x, _| x / (1.0 + (-x).exp()),
        HardSwish => |x, _| x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        HardSigmoid => |x, _| (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Exponent => |x, _| libm::frexp(x).1.into(),
        SignBit => |x, _| x.is_sign_negative().into(),
        Add => |x, y| x + y,
        Sub => |x, y| x - y,
        Mul => |x, y| x * y,
        Div => |x, y| x / y,
        FloorDiv => floor_div,
        Remainder => |x, y| {
            let rest = x % y;
            if crosses_zero(rest, y) { rest + y } else { rest }
        },
        Fmod => |x, y| x % y,
        Pow => f64::powf,
        Max => maximum,
        Min => minimum,
        Atan2 => f64::atan2,
        Hypot => f64::hypot,
        CopySign => f64::copysign,
        Ldexp => |x, y| libm::scalbn(x, y as i32),
        Zeta => gamma::zeta,
        LowerGamma => |a, x| gamma::incomplete(a, x).0,
        UpperGamma => |a, x| gamma::incomplete(a, x).1,
        ChebyshevT => |x, n| polynomials::chebyshev(x, n, x),
        ChebyshevU => |x, n| polynomials::chebyshev(x, n, 2.0 * x),
        ChebyshevV => |x, n| polynomials::chebyshev(x, n, 2.0 * x - 1.0),
        ChebyshevW => |x, n| polynomials::chebyshev(x, n, 2.0 * x + 1.0),
        HermiteH => |x, n| polynomials::hermite(x, n, 2.0),
        HermiteHe => |x, n| polynomials::hermite(x, n, 1.0),
        Laguerre => polynomials::laguerre,
        Legendre => polynomials::legendre,
        Eq => |x, y| (x == y).into(),
        Ne => |x, y| (x != y).into(),
        Lt => |x, y| (x < y).into(),
        Le => |x, y| (x <= y).into(),
        Not | Gcd | And | Or | Xor | ShiftLeft | ShiftRight => return None,
        RealPart | ImaginaryPart | Complex | Select => return None,
    })
}

#[inline]
pub fn maximum(x: f64, y: f64) -> f64 {
    if y > x || y.is_nan() { y } else { x }
}

#[inline]
pub fn minimum(x: f64, y: f64) -> f64 {
    if y < x || y.is_nan() { y } else { x }
}

/// PyTorch's Bessel functions have no value at infinity, although they have a limit.
fn nan_if_infinite(x: f64) -> f64 {
    if x.is_infinite() { f64::NAN } else { x }
}

/// Whether a truncating division's remainder lies on the other side of zero from its divisor.
fn crosses_zero(rest: f64, divisor: f64) -> bool {
    rest != 0.0 && (rest < 0.0) != (divisor < 0.0)
}

/// Works from the exact remainder, since `x / y` can round up to an integer: `1 // 0.1` is 9.
fn floor_div(x: f64, y: f64) -> f64 {
    if y == 0.0 {
        return x / y;
    }
    let rest = x % y;
    let quotient = (x - rest) / y - f64::from(crosses_zero(rest, y));
    if quotient == 0.0 {
        return 0f64.copysign(x / y);
    }
    let below = quotient.floor();
    if quotient - below > 0.5 { below + 1.0 } else { below }
}

//! Transcendental functions on vectors. The polynomials are weighted minimax fits, lowest degree first.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::Vector;

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP_TAIL: [f32; 5] = [0.49999997, 0.16666543, 0.0416672, 0.008366522, 0.001388253];
/// `2^f` for `|f| <= 1/2`.
#[expect(clippy::approx_constant, reason = "the fit moves this coefficient away from ln 2")]
const EXP2: [f32; 6] = [1.0, 0.693147, 0.24022242, 0.055507336, 0.009671518, 0.0013264742];
/// `erf(x) / x - 1` as a function of `x²`, for `|x| <= 1`.
const ERF_NEAR: [f32; 7] =
    [0.12837917, -0.37612626, 0.112835854, -0.026853811, 0.0051883264, -0.000801018, 7.853811e-5];
/// `log2(erfc(x))` as a function of `x - 1`, for `1 <= x <= 4`.
const ERFC_LOG: [f32; 6] =
    [-2.6684167, -3.8072124, -1.2165194, -0.059187956, 0.0130218435, -0.0016597279];
/// `log2` of the upper tail of the normal distribution, for `0 <= x <= 6`.
const NORMAL_TAIL_LOG: [f32; 9] = [
    -1.0,
    -1.1511092,
    -0.45916256,
    -0.05266361,
    0.0073395483,
    -0.00036833948,
    -8.474318e-5,
    1.7413451e-5,
    -9.968518e-7,
];

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[N - 1]);
    for degree in (0..N - 1).rev() {
        sum = sum.mul_add(x, V::splat(coefficients[degree]));
    }
    sum
}

/// `(p, n)` such that `exp(x) = (1 + p) * 2^n`.
#[inline(always)]
fn exp_parts<V: Vector>(x: V) -> (V, V) {
    let n = (x * V::splat(LOG2_E)).round();
    let r = n.mul_add(V::splat(-LN_2_LOW), n.mul_add(V::splat(-LN_2_HIGH), x));
    (polynomial(r, EXP_TAIL).mul_add(r * r, r), n)
}

/// `2^x`, where the result is a normal number.
#[inline(always)]
fn exp2_normal<V: Vector>(x: V) -> V {
    let n = x.round();
    polynomial(x - n, EXP2).scale(n)
}

#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    let (p, n) = exp_parts(x.at_least(V::splat(-104.5)).at_most(V::splat(89.0)));
    // Two steps reach the denormals and infinity.
    let half = (n * V::splat(0.5)).round();
    (p + V::splat(1.0)).scale(half).scale(n - half)
}

/// `exp(x)` for `x` up to a few, for weights that are summed with a term of at least 1.
///
/// The error is small relative to that sum. Weights below 2^-100 become zero, which keeps denormals, slow on some
/// machines, out of the products that follow.
#[inline(always)]
pub(crate) fn exp_weight<V: Vector>(x: V) -> V {
    let power = x * V::splat(LOG2_E);
    V::select(power.less_than(V::splat(-100.0)), V::zero(), exp2_normal(power))
}

#[inline(always)]
pub(crate) fn log<V: Vector>(x: V) -> V {
    let one = V::splat(1.0);
    let denormal = x.less_than(V::splat(f32::MIN_POSITIVE));
    let (mantissa, exponent) = V::select(denormal, x * V::splat((1 << 24) as f32), x).split();
    let exponent = V::select(denormal, exponent - V::splat(24.0), exponent);
    let high = V::splat(SQRT_2).less_than(mantissa);
    let f = V::select(high, mantissa * V::splat(0.5), mantissa) - one;
    let exponent = V::select(high, exponent + one, exponent);
    // ln(1 + f) = 2 atanh(s), and 2s = f - sf, which keeps the rounding of s out of the leading term.
    let s = f / (f + V::splat(2.0));
    let series = polynomial(s * s, [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]) * (s * s);
    let fraction = s.mul_add(series - f, exponent.mul_add(V::splat(LN_2_LOW), f));
    let finite = exponent.mul_add(V::splat(LN_2_HIGH), fraction);
    let result = V::select(x.less_than(V::splat(f32::INFINITY)), finite, x);
    let result = V::select(x.less_than(V::zero()), V::splat(f32::NAN), result);
    V::select(x.equals(V::zero()), V::splat(f32::NEG_INFINITY), result)
}

#[inline(always)]
pub(crate) fn tanh<V: Vector>(x: V) -> V {
    let one = V::splat(1.0);
    let (p, n) = exp_parts((x + x).abs().at_most(V::splat(20.0)));
    let power = one.scale(n);
    let exp_minus_one = p.mul_add(power, power - one);
    (exp_minus_one / (exp_minus_one + V::splat(2.0))).with_sign_of(x)
}

#[inline(always)]
pub(crate) fn sigmoid<V: Vector>(x: V) -> V {
    // 1 / (1 + exp(-x)), with both sides scaled down so that the divisor is finite until the result is zero.
    const SHIFT: f32 = 32.0;
    let one = V::splat(1.0 / (1u64 << SHIFT as u32) as f32);
    let (p, n) = exp_parts((V::zero() - x).at_least(V::splat(-40.0)).at_most(V::splat(110.0)));
    let power = V::splat(1.0).scale(n - V::splat(SHIFT));
    one / p.mul_add(power, power + one)
}

#[inline(always)]
pub(crate) fn erf<V: Vector>(x: V) -> V {
    let (one, size) = (V::splat(1.0), x.abs());
    let near = polynomial(size * size, ERF_NEAR).mul_add(size, size);
    let far = one - exp2_normal(polynomial(size.at_most(V::splat(4.0)) - one, ERFC_LOG));
    V::select(size.less_than(one), near, far).with_sign_of(x)
}

/// As in PyTorch, the error in the negative tail is small in absolute terms only.
#[inline(always)]
pub(crate) fn gelu<V: Vector>(x: V) -> V {
    let size = x.abs();
    let tail = V::select(
        size.less_than(V::splat(6.0)),
        exp2_normal(polynomial(size, NORMAL_TAIL_LOG)),
        V::zero(),
    );
    x * V::select(x.less_than(V::zero()), tail, V::splat(1.0) - tail)
}

#[inline(always)]
pub(crate) fn gelu_tanh<V: Vector>(x: V) -> V {
    // (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u))
    const SLOPE: f32 = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * LOG2_E;
    let power = x * polynomial(x * x, [SLOPE, SLOPE * 0.044715]);
    let divisor = V::splat(1.0) + exp2_normal(power.at_least(V::splat(-64.0)));
    x / V::select(power.less_than(V::splat(64.0)), divisor, V::splat(f32::INFINITY))
}

#[inline(always)]
pub(crate) fn hard_sigmoid<V: Vector>(x: V) -> V {
    (x + V::splat(3.0)).at_least(V::zero()).at_most(V::splat(6.0)) * V::splat(1.0 / 6.0)
}

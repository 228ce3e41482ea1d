//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use rushlight_ir::{Function, Var};

use crate::patterns::{beside, either, is_about, operands};

/// A value times a gate that is computed from it.
pub fn gated<'b>(value: Var<'b>, gate: Var<'b>) -> Option<Var<'b>> {
    let function = match () {
        _ if operands(gate, Function::Sigmoid) == Some([value]) => Function::Silu,
        _ if operands(gate, Function::HardSigmoid) == Some([value]) => Function::HardSwish,
        _ => return gelu(beside(value, Function::Mul, 0.5)?, beside(gate, Function::Add, 1.0)?),
    };
    Some(value.unary(function))
}

/// `0.5 * x * (1 + curve)`.
fn gelu<'b>(x: Var<'b>, curve: Var<'b>) -> Option<Var<'b>> {
    if let Some([scaled]) = operands(curve, Function::Erf) {
        let divided = operands(scaled, Function::Div).filter(|&[_, by]| is_about(by, SQRT_2));
        let unscaled = divided.map(|[x, _]| x).or(beside(scaled, Function::Mul, FRAC_1_SQRT_2))?;
        return (unscaled == x).then(|| x.unary(Function::Gelu));
    }
    // tanh(sqrt(2 / pi) * (x + 0.044715 * x³))
    let [angle] = operands(curve, Function::Tanh)?;
    let polynomial = beside(angle, Function::Mul, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
    let cube = beside(factor_or_term(polynomial, Function::Add, x)?, Function::Mul, 0.044715)?;
    let square = factor_or_term(cube, Function::Mul, x)?;
    (operands(square, Function::Mul)? == [x, x]).then(|| x.unary(Function::GeluTanh))
}

/// The operand of a commutative function that stands beside `x`.
fn factor_or_term<'b>(value: Var<'b>, function: Function, x: Var<'b>) -> Option<Var<'b>> {
    either(value, function, |other, own| (own == x).then_some(other))
}

/// `clamp(x + 3, 0, 6) / 6`, which may have `x` as a factor.
pub fn hard<'b>(dividend: Var<'b>, divisor: Var<'b>) -> Option<Var<'b>> {
    let ramp_of = |ramp| {
        let shifted = beside(beside(ramp, Function::Min, 6.0)?, Function::Max, 0.0)?;
        beside(shifted, Function::Add, 3.0)
    };
    is_about(divisor, 6.0).then_some(())?;
    if let Some(x) = ramp_of(dividend) {
        return Some(x.unary(Function::HardSigmoid));
    }
    let x = either(dividend, Function::Mul, |x, ramp| (ramp_of(ramp)? == x).then_some(x))?;
    Some(x.unary(Function::HardSwish))
}

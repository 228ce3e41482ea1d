//! Arithmetic and the elementary functions.

use std::f64::consts::{LN_2, LN_10};

use rushlight_ir::{Function, Op, Var};
use rushlight_ops::Arg;

use super::special;
use crate::{Result, Step};

/// Where a node that picks one of its inputs picked this one. A bound wins a tie, as it does in
/// `relu` and `clamp`.
pub fn choices<'b>(s: &Step<'_, 'b>, position: usize) -> Option<Var<'b>> {
    // Reading the result and not the first input lets a product keep an activation as its epilogue.
    let takes_last = match s.op {
        Op::Elementwise(Function::Select) if position == 1 => return Some(s.inputs[0]),
        Op::Elementwise(Function::Select) => return Some(!s.inputs[0]),
        Op::Elementwise(Function::Max) => s.results[0].le(s.inputs[1]),
        Op::Elementwise(Function::Min) => s.results[0].ge(s.inputs[1]),
        _ => return None,
    };
    Some(if position == 1 { takes_last } else { !takes_last })
}

pub fn share<'b>(s: &Step<'_, 'b>, function: Function, position: usize) -> Result<Option<Var<'b>>> {
    use Function::*;
    if let Some(chosen) = choices(s, position) {
        return Ok(Some(s.cotangent(0).where_(chosen, 0)));
    }
    let (g, y, is_first) = (s.cotangent(0).widened(), s.results[0].widened(), position == 0);
    let (x, other) = (s.inputs[0].widened(), s.inputs[s.inputs.len() - 1].widened());
    let times = |slope: Var<'b>| g * slope.conjugate();
    let over = |divisor: Var<'b>| g / divisor.conjugate();
    let activation = |name, more: &[Arg<'b>]| s.aten(name, &[&[g.into(), x.into()], more].concat());
    Ok(Some(match function {
        Sign | Floor | Ceil | Trunc | Round | Exponent | FloorDiv => return Ok(None),
        CopySign | Ldexp if !is_first => return Ok(None),

        Add => g,
        Sub | Remainder | Fmod if is_first => g,
        Sub | Neg => -g,
        Remainder => -g * x.floor_div(other),
        Fmod => -g * (x / other).unary(Trunc),
        Mul => times(if is_first { other } else { x }),
        Div if is_first => over(other),
        Div => -times(y / other),
        Pow if is_first => times(other * x.pow(other - 1)).replace(other.equals(0), 0),
        Pow => times(y * x.log()).replace(x.equals(0) & other.real().ge(0), 0),
        Atan2 => {
            let squared = x.square() + other.square();
            (g * if is_first { other } else { -x } / squared).replace(squared.equals(0), 0)
        }
        Hypot => g * (if is_first { x } else { other } / y),
        CopySign => g * (x.unary(Sign) * y.unary(Sign)),
        Ldexp => g.binary(Ldexp, other),

        Abs if x.dtype().is_complex() => {
            let scale = (g / y).replace(y.equals(0), 0);
            x.map_parts(|part| part * scale)
        }
        Abs => g * x.unary(Sign),
        RealPart => g.binary(Complex, 0),
        ImaginaryPart => g.scalar(0).binary(Complex, g),
        Complex if is_first => g.real(),
        Complex => g.imaginary(),

        Sqrt => over(y * 2),
        Rsqrt => times(y * y * y * -0.5),
        Exp => times(y),
        Exp2 => times(y * LN_2),
        Expm1 => times(x.exp()),
        Log => over(x),
        Log1p => over(x + 1),
        Log2 => over(x * LN_2),
        Log10 => over(x * LN_10),
        Sin => times(x.cos()),
        Cos => -times(x.sin()),
        Tan => times(y.square() + 1),
        Asin => times((-x.square() + 1).rsqrt()),
        Acos => -times((-x.square() + 1).rsqrt()),
        Atan => over(x.square() + 1),
        Sinh => times(x.unary(Cosh)),
        Cosh => times(x.unary(Sinh)),
        Tanh => times(-y.square() + 1),
        Asinh => times((x.square() + 1).rsqrt()),
        Acosh if x.dtype().is_complex() => times((x + 1).rsqrt() * (x - 1).rsqrt()),
        Acosh => g * (x.square() - 1).rsqrt(),
        Atanh => over(-x.square() + 1),
        Sigmoid => times((-y + 1) * y),

        Gelu => activation("gelu_backward", &[])?,
        GeluTanh => activation("gelu_backward", &[Arg::String("tanh".into())])?,
        Silu => activation("silu_backward", &[])?,
        HardSwish => activation("hardswish_backward", &[])?,
        HardSigmoid => activation("hardsigmoid_backward", &[])?,
        _ => g * special::slope(s, function, position, [x, other], y)?,
    }))
}

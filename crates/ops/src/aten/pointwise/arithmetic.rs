//! Arithmetic on two or three operands.

use std::convert::identity;
use std::f64::consts::LN_2;

use rushlight_ir::{DType, Expr, Function, Number, Var};

use super::{functions, in_floats, promoted};
use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::{inexact, result_type};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("add.Tensor add.Scalar prims::add", add);
    table.op("_add_relu.Tensor _add_relu.Scalar", |c| Ok(add(c)?.maximum(0)));
    table.op("sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar prims::sub", |c| {
        sum(c, |a, b, alpha| a - scaled(b, alpha))
    });
    table.op("rsub.Tensor rsub.Scalar", |c| sum(c, |a, b, alpha| b - scaled(a, alpha)));
    table.op("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar prims::mul", |c| {
        scale(c, c.common_dtype(2)?, Function::Mul)
    });
    table.op(
        "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor \
         true_divide.Scalar divide.Tensor divide.Scalar divide.Tensor_mode divide.Scalar_mode",
        |c| divide(c, c.optional("rounding_mode", Call::string)?.as_deref()),
    );
    table.op("floor_divide floor_divide.Scalar", |c| divide(c, Some("floor")));
    table.op("addcmul", |c| {
        let value = c.optional("value", Call::scalar)?;
        promoted(c, |[x, a, b]| x + scaled(a, value) * b)
    });
    table.op("addcdiv", |c| {
        let value = c.optional("value", Call::scalar)?;
        in_floats(c, |[x, a, b]| x + scaled(a, value) / b)
    });
    table.op("lerp.Scalar lerp.Tensor", |c| {
        promoted(c, |[start, end, weight]| {
            // Starting from the nearer end makes both ends exact.
            let is_near = weight.abs().lt(0.5);
            start.where_(is_near, end) + weight.where_(is_near, weight - 1) * (end - start)
        })
    });

    table.op("pow.Tensor_Scalar", |c| power(c, c.common_dtype(2)?));
    table.op("float_power.Tensor_Tensor float_power.Tensor_Scalar float_power.Scalar", |c| {
        power(c, if c.common_dtype(2)?.is_complex() { DType::C128 } else { DType::F64 })
    });
    table.op("ldexp.Tensor", ldexp);
    table.op("logaddexp", |c| in_floats(c, |[a, b]| log_add_exp(a, b, 1.0)));
    table.op("logaddexp2", |c| in_floats(c, |[a, b]| log_add_exp(a, b, LN_2)));
    table.op("lcm", |c| {
        promoted(c, |[a, b]| {
            // PyTorch takes the magnitude before a narrow product wraps.
            let [a, b] = [a, b].map(|x| if x.dtype().size() < 4 { x.cast(DType::I32) } else { x });
            let divisor = a.binary(Function::Gcd, b);
            (a / divisor.replace(divisor.equals(0), 1) * b).abs()
        })
    });
    table.op("nextafter prims::nextafter", |c| {
        let dtype = c.common_dtype(2)?;
        if !dtype.is_float() || dtype.is_float8() {
            return Err(format!("there is no next {dtype}"));
        }
        let pair = c.builder.broadcast(&[c.tensor_at(0, dtype)?, c.tensor_at(1, dtype)?]);
        Ok(c.builder.kernel("reference::next_after", &pair, &[], vec![pair[0].ty()])[0])
    });
    register_functions(table);
}

fn register_functions(table: &mut Table<'_>) {
    use Function::*;
    let exact = [
        ("prims::div", Div),
        ("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor prims::remainder", Remainder),
        ("fmod.Tensor fmod.Scalar prims::fmod", Fmod),
        ("pow.Tensor_Tensor pow.Scalar prims::pow", Pow),
        ("gcd prims::gcd", Gcd),
        ("bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", And),
        ("__and__.Tensor __and__.Scalar prims::bitwise_and", And),
        ("bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", Or),
        ("__or__.Tensor __or__.Scalar prims::bitwise_or", Or),
        ("bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", Xor),
        ("__xor__.Tensor __xor__.Scalar prims::bitwise_xor", Xor),
        ("bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar", ShiftLeft),
        ("bitwise_left_shift.Scalar_Tensor", ShiftLeft),
        ("__lshift__.Tensor __lshift__.Scalar prims::shift_left", ShiftLeft),
        ("bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar", ShiftRight),
        ("bitwise_right_shift.Scalar_Tensor", ShiftRight),
        ("__rshift__.Tensor __rshift__.Scalar prims::shift_right_arithmetic", ShiftRight),
    ];
    functions(table, identity, &exact);
    let real = [
        ("atan2 arctan2 prims::atan2", Atan2),
        ("hypot prims::hypot", Hypot),
        ("copysign.Tensor copysign.Scalar", CopySign),
    ];
    functions(table, inexact, &real);
}

fn add<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    sum(c, |a, b, alpha| a + scaled(b, alpha))
}

/// Sums round a scalar operand to the result's dtype, which products do not.
fn sum<'b>(
    c: &Call<'b>,
    formula: fn(Var<'b>, Var<'b>, Option<Expr>) -> Var<'b>,
) -> Result<Var<'b>> {
    let dtype = c.common_dtype(2)?;
    let (a, b) = (c.tensor_at(0, dtype)?.widened(), c.tensor_at(1, dtype)?.widened());
    Ok(formula(a, b, c.optional("alpha", Call::scalar)?).cast(dtype))
}

/// Leaves out a factor of 1, which would turn a complex infinity into NaN.
fn scaled(term: Var<'_>, factor: Option<Expr>) -> Var<'_> {
    let is_one =
        |factor: &Expr| matches!(factor.known(), Some(Number::Int(1) | Number::Float(1.0)));
    factor.filter(|factor| !is_one(factor)).map_or(term, |factor| term * factor)
}

/// Whether the second argument is one number, which products and quotients do not round to a
/// narrow float.
fn by_number(c: &Call<'_>) -> bool {
    c.arg_at(1).as_tensor().is_none_or(|tensor| tensor.rank() == 0)
}

fn scale<'b>(c: &Call<'b>, dtype: DType, function: Function) -> Result<Var<'b>> {
    let factor = c.tensor_at(1, if by_number(c) { dtype.compute() } else { dtype })?;
    Ok(c.tensor_at(0, dtype)?.widened().binary(function, factor.widened()).cast(dtype))
}

fn divide<'b>(c: &Call<'b>, rounding: Option<&str>) -> Result<Var<'b>> {
    let dtype = c.common_dtype(2)?;
    match rounding {
        None => scale(c, inexact(dtype), Function::Div),
        Some("floor") => scale(c, dtype, Function::FloorDiv),
        Some("trunc") if dtype.is_integral() => scale(c, dtype, Function::Div),
        Some("trunc") if by_number(c) => promoted(c, |[a, b]| (a / b).unary(Function::Trunc)),
        Some("trunc") => Ok(scale(c, dtype, Function::Div)?.unary(Function::Trunc)),
        Some(other) => Err(format!("there is no rounding mode `{other}`")),
    }
}

/// PyTorch has its own formulas for a few exponents, and they differ from `pow` at the edges.
fn power<'b>(c: &Call<'b>, dtype: DType) -> Result<Var<'b>> {
    if let (Arg::Scalar(exponent), true) = (c.arg_at(1), dtype.is_integral()) {
        let template = "integers cannot be raised to the negative power {}";
        c.builder.require(Expr::at_most(0, exponent), template, std::slice::from_ref(exponent));
    }
    let exponent = c.arg_at(1).as_scalar().and_then(Expr::known);
    let exponent = exponent.filter(|value| !matches!(value, Number::Complex(..)));
    let x = c.tensor_at(0, dtype)?.widened();
    Ok(match exponent.map(Number::to_f64) {
        Some(0.0) => x.filled(1),
        Some(1.0) => x,
        Some(2.0) => x * x,
        Some(3.0) => x * x * x,
        Some(0.5) => x.sqrt(),
        Some(-0.5) => x.rsqrt(),
        Some(-1.0) => x.reciprocal(),
        Some(-2.0) => x.square().reciprocal(),
        _ => x.pow(c.tensor_at(1, dtype)?.widened()),
    }
    .cast(dtype))
}

fn ldexp<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, exponent) = (c.input()?, c.tensor("other")?);
    if x.dtype().is_float() && exponent.dtype().is_integral() {
        let wide = x.widened();
        return Ok(wide.binary(Function::Ldexp, exponent.cast(wide.dtype())).cast(x.dtype()));
    }
    // The base is a 0-d tensor of the input's dtype, if that can hold a power of two.
    let base = Arg::from(c.builder.scalar(inexact(x.dtype()), 2));
    let base = if inexact(x.dtype()) == DType::F32 { 2.0.into() } else { base };
    let powers = exponent.cast(result_type([&base, c.arg("other")])?).unary(Function::Exp2);
    c.aten("mul.Tensor", &[x.into(), powers.into()])
}

/// In the base whose natural logarithm is `unit`.
fn log_add_exp<'b>(a: Var<'b>, b: Var<'b>, unit: f64) -> Var<'b> {
    let is_ordered = a.real().lt(b.real());
    let (low, high) = (a.where_(is_ordered, b), b.where_(is_ordered, a));
    let excess = scaled(low - high, Some(unit.into())).exp().log1p();
    let sum = high + scaled(excess, Some(unit.recip().into()));
    // Equal infinities have no difference.
    sum.replace(low.real().equals(high.real()) & high.real().is_infinite(), high)
}

//! Elementary functions of one tensor.

use std::convert::identity;
use std::f64::consts::PI;

use rushlight_ir::{DType, Function, Var};

use super::{functions, in_floats};
use crate::Result;
use crate::call::Call;
use crate::promotion::{inexact, largest_float};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    use Function::*;
    let transcendental = [
        ("sqrt prims::sqrt", Sqrt),
        ("rsqrt prims::rsqrt", Rsqrt),
        ("exp prims::exp", Exp),
        ("exp2 special_exp2 prims::exp2", Exp2),
        ("expm1 special_expm1 prims::expm1", Expm1),
        ("log prims::log", Log),
        ("log1p special_log1p prims::log1p", Log1p),
        ("log2 prims::log2", Log2),
        ("log10 prims::log10", Log10),
        ("sin prims::sin", Sin),
        ("cos prims::cos", Cos),
        ("tan prims::tan", Tan),
        ("asin arcsin prims::asin", Asin),
        ("acos arccos prims::acos", Acos),
        ("atan arctan prims::atan", Atan),
        ("sinh prims::sinh", Sinh),
        ("cosh prims::cosh", Cosh),
        ("tanh prims::tanh", Tanh),
        ("asinh arcsinh prims::asinh", Asinh),
        ("acosh arccosh prims::acosh", Acosh),
        ("atanh arctanh prims::atanh", Atanh),
        ("sigmoid special_expit", Sigmoid),
    ];
    functions(table, inexact, &transcendental);
    let exact = [
        ("neg negative prims::neg", Neg),
        ("abs absolute prims::abs", Abs),
        ("sign prims::sign", Sign),
        ("bitwise_not prims::bitwise_not", Not),
    ];
    functions(table, identity, &exact);
    table.op("positive", |c| c.input());
    table.op("square", |c| {
        let x = c.input()?;
        Ok(if x.dtype() == DType::Bool { x.cast(DType::I64) } else { x.square() })
    });
    table.op("reciprocal prims::reciprocal", |c| in_floats(c, |[x]| x.reciprocal()));
    table.op("deg2rad", |c| in_floats(c, |[x]| x * (PI / 180.0)));
    table.op("rad2deg", |c| in_floats(c, |[x]| x * (180.0 / PI)));
    table.op("sinc special_sinc", |c| {
        in_floats(c, |[x]| {
            let angle = x * PI;
            (angle.sin() / angle).replace(x.equals(0), 1)
        })
    });

    for (names, function) in [
        ("floor prims::floor", Floor),
        ("ceil prims::ceil", Ceil),
        ("trunc fix prims::trunc", Trunc),
    ] {
        table.op(names, move |c| {
            let x = c.input()?;
            Ok(if x.dtype().is_integral() { x } else { x.unary(function) })
        });
    }
    table.op("round round.decimals special_round prims::round", round);
    table.op("frac", |c| c.input().map(|x| x - x.unary(Trunc)));
    table.multi("frexp.Tensor prims::frexp", |c| {
        let x = c.input()?;
        let exponent = x.widened().unary(Exponent);
        let mantissa = x.widened().binary(Ldexp, -exponent);
        Ok(vec![mantissa.cast(x.dtype()), exponent.cast(DType::I32)])
    });
    table.op("nan_to_num", nan_to_num);
}

fn round<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, decimals) = (c.input()?, c.optional("decimals", Call::int)?.unwrap_or(0));
    let scale = 10f64.powf(decimals.unsigned_abs() as f64);
    match decimals {
        0 if x.dtype().is_integral() => Ok(x),
        _ if x.dtype().is_integral() => Err("integers cannot be rounded to `decimals`".into()),
        0 => Ok(x.unary(Function::Round)),
        1.. => in_floats(c, |[x]| (x * scale).unary(Function::Round) / scale),
        _ => in_floats(c, |[x]| (x / scale).unary(Function::Round) * scale),
    }
}

fn nan_to_num<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    let largest = largest_float(x.dtype());
    let given = |name, default: f64| -> Result<_> {
        Ok(c.optional(name, Call::scalar)?.unwrap_or(default.into()))
    };
    let (nan, above, below) =
        (given("nan", 0.0)?, given("posinf", largest)?, given("neginf", -largest)?);
    let finite = |x: Var<'b>| {
        x.replace(x.is_nan(), &nan)
            .replace(x.equals(f64::INFINITY), &above)
            .replace(x.equals(f64::NEG_INFINITY), &below)
    };
    Ok(if x.dtype().is_integral() { x } else { x.map_parts(finite) })
}

//! Arithmetic, comparisons and logic on broadcast operands.

use rushlight_ir::{DType, Function, Number, Var};

use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::{inexact, result_type};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    use Function::*;
    for (names, function) in [
        ("sqrt", Sqrt),
        ("rsqrt", Rsqrt),
        ("exp", Exp),
        ("expm1", Expm1),
        ("log", Log),
        ("log1p", Log1p),
        ("log2", Log2),
        ("log10", Log10),
        ("sin", Sin),
        ("cos", Cos),
        ("tan", Tan),
        ("tanh", Tanh),
        ("sigmoid", Sigmoid),
        ("erf", Erf),
    ] {
        table.op(names, move |c| {
            let x = c.input()?;
            Ok(x.cast(inexact(x.dtype())).unary(function))
        });
    }
    for (names, function) in [("floor", Floor), ("ceil", Ceil), ("trunc", Trunc), ("round", Round)]
    {
        table.op(names, move |c| {
            let x = c.input()?;
            Ok(if x.dtype().is_integral() { x } else { x.unary(function) })
        });
    }
    for (names, function) in [("neg", Neg), ("abs", Abs), ("sign", Sign), ("bitwise_not", Not)] {
        table.op(names, move |c| Ok(c.input()?.unary(function)));
    }
    table.op("reciprocal", |c| in_floats(c, |[x]| x.reciprocal()));
    table.op("logical_not", |c| Ok(!c.input()?.cast(DType::Bool)));

    table.op("add.Tensor add.Scalar", |c| scaled_sum(c, |a, b, scale| a + scale(b)));
    table.op("sub.Tensor sub.Scalar", |c| scaled_sum(c, |a, b, scale| a - scale(b)));
    table.op("rsub.Tensor rsub.Scalar", |c| scaled_sum(c, |a, b, scale| b - scale(a)));
    for (names, function) in [
        ("mul.Tensor mul.Scalar", Mul),
        ("maximum max.other", Max),
        ("minimum min.other", Min),
        ("floor_divide floor_divide.Scalar", FloorDiv),
        ("remainder.Tensor remainder.Scalar", Remainder),
        ("pow.Tensor_Tensor pow.Scalar", Pow),
        ("bitwise_and.Tensor bitwise_and.Scalar __and__.Tensor __and__.Scalar", And),
        ("bitwise_or.Tensor bitwise_or.Scalar __or__.Tensor __or__.Scalar", Or),
    ] {
        table.op(names, move |c| promoted(c, |[a, b]| a.binary(function, b)));
    }
    table.op("div.Tensor div.Scalar", |c| in_floats(c, |[a, b]| a / b));
    table.op("pow.Tensor_Scalar", power);

    table.op("eq.Tensor eq.Scalar", |c| compare(c, |a, b| a.equals(b)));
    table.op("ne.Tensor ne.Scalar", |c| compare(c, |a, b| a.differs(b)));
    table.op("lt.Tensor lt.Scalar", |c| compare(c, |a, b| a.lt(b)));
    table.op("le.Tensor le.Scalar", |c| compare(c, |a, b| a.le(b)));
    table.op("gt.Tensor gt.Scalar", |c| compare(c, |a, b| a.gt(b)));
    table.op("ge.Tensor ge.Scalar", |c| compare(c, |a, b| a.ge(b)));

    table.op("clamp clamp.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor", |c| {
        let dtype = result_type(["self", "min", "max"].map(|name| c.arg(name)))?;
        let bound = |name| c.optional(name, |c, name| c.tensor_as(name, dtype));
        let x = c.tensor_as("self", dtype)?;
        let raised = bound("min")?.map_or(x, |least| x.maximum(least));
        Ok(bound("max")?.map_or(raised, |most| raised.minimum(most)))
    });
    table.op("where.self where.ScalarSelf where.ScalarOther where.Scalar", |c| {
        let dtype = result_type([c.arg("self"), c.arg("other")])?;
        Ok(c.tensor_as("self", dtype)?
            .where_(c.tensor_as("condition", DType::Bool)?, c.tensor_as("other", dtype)?))
    });
    table.op("masked_fill.Scalar masked_fill.Tensor", |c| {
        let x = c.input()?;
        Ok(x.replace(c.tensor("mask")?, c.tensor_as("value", x.dtype())?))
    });
}

/// Applies `formula` to the first `N` arguments, giving their promoted dtype.
pub fn promoted<'b, const N: usize>(
    c: &Call<'b>,
    formula: impl FnOnce([Var<'b>; N]) -> Var<'b>,
) -> Result<Var<'b>> {
    let dtype = c.common_dtype(N)?;
    Ok(formula(c.operands(dtype)?).cast(dtype))
}

/// As [`promoted`], with integers becoming floats.
pub fn in_floats<'b, const N: usize>(
    c: &Call<'b>,
    formula: impl FnOnce([Var<'b>; N]) -> Var<'b>,
) -> Result<Var<'b>> {
    let dtype = inexact(c.common_dtype(N)?);
    Ok(formula(c.operands(dtype)?).cast(dtype))
}

fn scaled_sum<'b>(
    c: &Call<'b>,
    formula: fn(Var<'b>, Var<'b>, &dyn Fn(Var<'b>) -> Var<'b>) -> Var<'b>,
) -> Result<Var<'b>> {
    let alpha = c.scalar("alpha")?;
    let is_one = matches!(alpha.known(), Some(Number::Int(1) | Number::Float(1.0)));
    promoted(c, |[a, b]| formula(a, b, &|term| if is_one { term } else { term * &alpha }))
}

fn compare<'b>(c: &Call<'b>, test: fn(Var<'b>, Var<'b>) -> Var<'b>) -> Result<Var<'b>> {
    let dtype = c.common_dtype(2)?;
    Ok(test(c.tensor_as("self", dtype)?, c.tensor_as("other", dtype)?))
}

/// PyTorch has its own formulas for a few exponents, and they differ from `pow` at the edges.
fn power<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let exponent = match c.arg("exponent") {
        Arg::Scalar(value) => {
            value.known().filter(|value| !matches!(value, Number::Complex(..))).map(Number::to_f64)
        }
        _ => None,
    };
    if c.common_dtype(2)?.is_integral() && exponent.is_some_and(|exponent| exponent < 0.0) {
        return Err("integers cannot be raised to a negative power".into());
    }
    promoted(c, |[x, power]| match exponent {
        Some(0.0) => x.filled(1),
        Some(1.0) => x,
        Some(2.0) => x * x,
        Some(3.0) => x * x * x,
        Some(0.5) => x.sqrt(),
        Some(-0.5) => x.rsqrt(),
        Some(-1.0) => x.reciprocal(),
        Some(-2.0) => x.square().reciprocal(),
        _ => x.pow(power),
    })
}

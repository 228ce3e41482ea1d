//! Comparisons, predicates and choices between operands.

use std::convert::identity;

use rushlight_ir::{DType, Function, Var};

use super::{functions, promoted};
use crate::Result;
use crate::call::Call;
use crate::promotion::{inexact, result_type};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    use Function::*;
    let ordering = [
        ("eq.Tensor eq.Scalar prims::eq", Eq),
        ("ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar prims::ne", Ne),
        ("lt.Tensor lt.Scalar less.Tensor less.Scalar prims::lt", Lt),
        ("le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar prims::le", Le),
        ("maximum max.other prims::maximum", Max),
        ("minimum min.other prims::minimum", Min),
    ];
    functions(table, identity, &ordering);
    table.op("gt.Tensor gt.Scalar greater.Tensor greater.Scalar prims::gt", |c| {
        pair(c).map(|(a, b)| a.gt(b))
    });
    table.op("ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar prims::ge", |c| {
        pair(c).map(|(a, b)| a.ge(b))
    });
    table.op("isclose", is_close);

    for (name, function) in
        [("logical_not", Not), ("logical_and", And), ("logical_or", Or), ("logical_xor", Xor)]
    {
        table.op(name, move |c| {
            let truths = (0..function.arity()).map(|position| c.tensor_at(position, DType::Bool));
            Ok(c.builder.elementwise(function, &truths.collect::<Result<Vec<_>>>()?))
        });
    }

    table.op("isnan", |c| Ok(c.input()?.is_nan()));
    table.op("isinf", |c| in_any_part(c, |x| x.is_infinite()));
    table.op("isposinf", |c| in_any_part(c, |x| x.equals(f64::INFINITY)));
    table.op("isneginf", |c| in_any_part(c, |x| x.equals(f64::NEG_INFINITY)));
    table
        .op("isfinite prims::isfinite", |c| Ok(!in_any_part(c, |x| x.is_nan() | x.is_infinite())?));
    table.op("isreal", |c| Ok(c.input()?.imaginary().equals(0)));
    table.op("signbit prims::signbit", |c| {
        let x = c.input()?;
        Ok(if x.dtype().is_integral() { x.lt(0) } else { x.unary(SignBit) })
    });

    table.op("fmax prims::fmax", |c| promoted(c, |[a, b]| a.where_(b.le(a) | b.is_nan(), b)));
    table.op("fmin prims::fmin", |c| promoted(c, |[a, b]| a.where_(a.le(b) | b.is_nan(), b)));
    table.op("heaviside", |c| {
        promoted(c, |[x, at_zero]| at_zero.where_(x.equals(0), x.gt(0).cast(x.dtype())))
    });
    table.op(
        "clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor",
        clamp,
    );
    table.op("where.self where.ScalarSelf where.ScalarOther where.Scalar prims::where", |c| {
        let dtype = result_type([c.arg_at(1), c.arg_at(2)])?;
        Ok(c.tensor_at(1, dtype)?.where_(c.tensor_at(0, DType::Bool)?, c.tensor_at(2, dtype)?))
    });
    table.op("masked_fill.Scalar masked_fill.Tensor", |c| {
        let x = c.input()?;
        Ok(x.replace(c.tensor("mask")?, c.filling("value", x.dtype())?))
    });
}

fn pair<'b>(c: &Call<'b>) -> Result<(Var<'b>, Var<'b>)> {
    let dtype = c.common_dtype(2)?;
    Ok((c.tensor_at(0, dtype)?, c.tensor_at(1, dtype)?))
}

/// Looks for something that only a float can be.
fn in_any_part<'b>(c: &Call<'b>, test: fn(Var<'b>) -> Var<'b>) -> Result<Var<'b>> {
    let x = c.input()?.widened();
    Ok(match x.dtype() {
        dtype if dtype.is_integral() => c.builder.full(DType::Bool, &x.shape(), false),
        dtype if dtype.is_complex() => test(x.real()) | test(x.imaginary()),
        _ => test(x),
    })
}

fn is_close<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (a, b) = pair(c)?;
    let same = match c.flag("equal_nan")? {
        true => a.equals(b) | (a.is_nan() & b.is_nan()),
        false => a.equals(b),
    };
    let (a, b) = (a.cast(inexact(a.dtype())), b.cast(inexact(b.dtype())));
    let error = (a - b).abs();
    let relative = (b.widened().abs() * c.scalar("rtol")?).cast(error.dtype());
    let allowed = (relative.widened() + c.scalar("atol")?).cast(error.dtype());
    Ok(same | (error.le(allowed) & error.lt(f64::INFINITY)))
}

fn clamp<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let dtype = result_type(["self", "min", "max"].map(|name| c.arg(name)))?;
    let bound = |name| c.optional(name, |c, name| c.tensor_as(name, dtype));
    let x = c.tensor_as("self", dtype)?;
    let raised = bound("min")?.map_or(x, |least| x.maximum(least));
    Ok(bound("max")?.map_or(raised, |most| raised.minimum(most)))
}

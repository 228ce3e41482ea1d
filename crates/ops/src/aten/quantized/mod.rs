//! Quantisation with plain tensors: integers or 8-bit floats, beside their scales and zero points.
//!
//! One rounding error can move a value to the next level, so each lowering keeps PyTorch's order of
//! operations and its dtypes.

mod blocks;
mod decomposed;
mod fake;
mod observed;
mod scaled;

use rushlight_ir::{DType, Function, Reduction, Var};

use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::result_type;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    blocks::register(table);
    decomposed::register(table);
    fake::register(table);
    observed::register(table);
    scaled::register(table);

    table.op("torchao::int_scaled_matmul", |c| {
        let product = c.aten("_int_mm", &[c.arg("a").clone(), c.arg("b").clone()])?;
        mixed(product, Function::Mul, c.tensor("scales1")?)
    });
    table.op("_weight_int8pack_mm", |c| {
        let x = c.input()?.widened();
        let product = x.matmul(c.tensor("mat2")?.cast(x.dtype()).transposed());
        Ok((product * c.tensor("scales")?.cast(x.dtype())).cast(c.input()?.dtype()))
    });
}

/// A function of two tensors, in their promoted dtype.
fn mixed<'b>(a: Var<'b>, function: Function, b: Var<'b>) -> Result<Var<'b>> {
    let dtype = result_type(&[Arg::from(a), b.into()])?;
    Ok(a.cast(dtype).widened().binary(function, b.cast(dtype).widened()).cast(dtype))
}

/// Computes in the wide dtype, and rounds once.
fn widely<'b>(x: Var<'b>, compute: impl FnOnce(Var<'b>) -> Var<'b>) -> Var<'b> {
    compute(x.widened()).cast(x.dtype())
}

fn rounded(x: Var<'_>) -> Var<'_> {
    x.unary(Function::Round)
}

/// How many steps of `scale` make `x`, before rounding.
fn steps<'b>(x: Var<'b>, scale: Var<'b>) -> Result<Var<'b>> {
    mixed(x, Function::Mul, widely(scale, Var::reciprocal))
}

/// The only element of a tensor, or a number.
fn single<'b>(c: &Call<'b>, name: &str, dtype: DType) -> Result<Var<'b>> {
    Ok(c.tensor_as(name, dtype)?.reshape(&[]))
}

/// Limits levels to the call's `quant_min` and `quant_max`.
fn clamped<'b>(c: &Call<'b>, levels: Var<'b>) -> Result<Var<'b>> {
    let [least, most] = ["quant_min", "quant_max"].map(|name| single(c, name, levels.dtype()));
    Ok(levels.maximum(least?).minimum(most?))
}

/// Lays a parameter with one element for each channel along the call's `axis`.
fn per_channel<'b>(c: &Call<'b>, x: Var<'b>, parameter: Var<'b>) -> Result<Var<'b>> {
    Ok(parameter.along(c.axis("axis", x.rank())?, x.rank()))
}

/// The least and the greatest element over `axes`, stretched to take in zero.
fn range_with_zero<'b>(x: Var<'b>, axes: &[usize]) -> [Var<'b>; 2] {
    [
        x.reduce_keeping(Reduction::Min, axes).minimum(0),
        x.reduce_keeping(Reduction::Max, axes).maximum(0),
    ]
}

/// The step that spreads a range over `levels` steps, with zero in the middle if `symmetric`.
fn step_for([low, high]: [Var<'_>; 2], levels: f64, symmetric: bool) -> Var<'_> {
    let (span, count) =
        if symmetric { (high.maximum(-low), levels / 2.0) } else { (high - low, levels) };
    widely(span, |span| span / count)
}

/// The level of zero that puts `low` on the least level.
fn zero_level<'b>(low: Var<'b>, scale: Var<'b>, [least, most]: [f64; 2]) -> Var<'b> {
    (-rounded(low / scale) + least).maximum(least).minimum(most)
}

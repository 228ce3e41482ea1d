//! Variances and standard deviations.

use rushlight_ir::{DType, Expr, Var};

use super::{listed_axes, reduce};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    for (name, root) in [("var", false), ("std", true)] {
        table.op(&format!("{name} {name}.dim {name}.correction"), move |c| spread(c, root));
        table.multi(&format!("{name}_mean {name}_mean.dim {name}_mean.correction"), move |c| {
            let x = c.input()?;
            let mean = reduce(c, x.widened(), |wide, axes| wide.sum(axes) / x.count_over(axes))?;
            Ok(vec![spread(c, root)?, mean.cast(x.dtype())])
        });
    }
    table.op("prims::var", |c| {
        let x = c.input()?;
        Ok(variance(x.widened(), &listed_axes(c, x)?, correction(c)?).cast(x.dtype().real()))
    });
}

/// What is taken from the number of samples.
fn correction(c: &Call<'_>) -> Result<Expr> {
    let unbiased = *c.arg("unbiased") != Arg::from(false);
    Ok(c.optional("correction", Call::scalar)?.unwrap_or(i64::from(unbiased).into()))
}

/// The variance, or its square root.
fn spread<'b>(c: &Call<'b>, root: bool) -> Result<Var<'b>> {
    let (x, correction) = (c.input()?, correction(c)?);
    let variance = reduce(c, x.widened(), |wide, axes| variance(wide, axes, correction))?;
    Ok(if root { variance.sqrt() } else { variance }.cast(x.dtype().real()))
}

fn variance<'b>(x: Var<'b>, axes: &[usize], correction: Expr) -> Var<'b> {
    let deviations = x - x.mean_keeping(axes);
    let squares = if x.dtype().is_complex() { deviations.abs() } else { deviations }.square();
    let count = x.builder.scalar(DType::F64, x.count_over(axes));
    squares.sum(axes) / (count - correction).maximum(0).cast(squares.dtype())
}

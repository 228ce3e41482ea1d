//! Vector norms.

use rushlight_ir::{Reduction, Var};

use super::{extreme, reduce};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("linalg_vector_norm", |c| measure(c, "ord", vector_norm));
    table.op(
        "norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dtype norm.ScalarOpt_dim_dtype frobenius_norm.dim",
        |c| measure(c, "p", vector_norm),
    );
    table
        .op("linalg__powsum", |c| measure(c, "ord", |x, order, axes| x.abs().pow(order).sum(axes)));
    table.op("renorm", |c| {
        let (x, axis) = c.input_and_axis()?;
        let others = Vec::from_iter((0..x.rank()).filter(|&other| other != axis));
        Ok(shrink_to_norm(x, c.float("p")?, &others, c.float("maxnorm")?))
    });
}

/// Reduces by `formula`, with the order that the argument `name` gives.
fn measure<'b>(
    c: &Call<'b>,
    name: &str,
    formula: fn(Var<'b>, f64, &[usize]) -> Var<'b>,
) -> Result<Var<'b>> {
    let x = c.input()?;
    let (x, order) =
        (x.cast(c.dtype_or(x.dtype())?), c.optional(name, Call::float)?.unwrap_or(2.0));
    reduce(c, x.widened(), |wide, axes| formula(wide, order, axes).cast(x.dtype().real()))
}

pub fn vector_norm<'b>(x: Var<'b>, order: f64, axes: &[usize]) -> Var<'b> {
    let magnitude = x.abs();
    match order {
        0.0 => magnitude.differs(0).cast(magnitude.dtype()).sum(axes),
        1.0 => magnitude.sum(axes),
        2.0 => if x.dtype().is_complex() { magnitude } else { x }.square().sum(axes).sqrt(),
        f64::INFINITY => extreme(magnitude, Reduction::Max, axes),
        f64::NEG_INFINITY => extreme(magnitude, Reduction::Min, axes),
        _ => magnitude.pow(order).sum(axes).pow(1.0 / order),
    }
}

/// Scales down each part of `x` whose norm over `axes` is above `limit`.
pub fn shrink_to_norm<'b>(x: Var<'b>, order: f64, axes: &[usize], limit: f64) -> Var<'b> {
    /// What PyTorch adds to the norm before it divides.
    const GUARD: f64 = 1e-7;
    if x.count().is(0) {
        return x;
    }
    let norm = vector_norm(x.widened(), order, axes).reshape(&x.shape_keeping(axes));
    let scale = (norm.scalar(limit) / (norm + GUARD)).where_(norm.gt(limit), 1);
    (x.widened() * scale.cast(x.dtype().compute())).cast(x.dtype())
}

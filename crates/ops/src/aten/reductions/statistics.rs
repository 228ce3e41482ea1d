//! Variances and covariances.

use rushlight_ir::{DType, Expr, Function, Message, Reduction, Size, Var};

use super::{listed_axes, reduce};
use crate::Result;
use crate::aten::views::diagonal;
use crate::call::{Arg, Call};
use crate::promotion::inexact;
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
    table.op("cov", |c| Ok(as_result(c.input()?, covariance(c)?)));
    table.op("corrcoef", |c| {
        let covariance = covariance(c)?;
        let deviations = diagonal(covariance, Size::ZERO).cast(covariance.dtype().real()).sqrt();
        let deviations = deviations.cast(covariance.dtype());
        let ratios = covariance / deviations.unsqueeze(1) / deviations;
        let clip = |part| Var::maximum(part, -1).minimum(1);
        let clipped = match ratios.dtype().is_complex() {
            true => clip(ratios.unary(Function::RealPart))
                .binary(Function::Complex, clip(ratios.unary(Function::ImaginaryPart))),
            false => clip(ratios),
        };
        Ok(as_result(c.input()?, clipped))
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

/// The covariance matrix of the input's rows, left wide.
fn covariance<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?.with_rank(2);
    let x = x.cast(inexact(x.dtype()).compute());
    let (real, samples) = (x.dtype().real(), [x.size(1)]);
    let read = |name: &str| -> Result<Var<'b>> {
        let Some(weights) = c.optional(name, Call::tensor)? else {
            return Ok(c.builder.full(real, &samples, 1));
        };
        weights.ge(0).assert_all(Message::text(format!("`{name}` cannot be negative")));
        Ok(weights.cast(real).with_rank(1).conform(&samples))
    };
    let reliabilities = read("aweights")?;
    let weights = read("fweights")? * reliabilities;
    let total = weights.reduce_all(Reduction::Sum);
    let is_given = |name| *c.arg(name) != Arg::None;
    if is_given("fweights") || is_given("aweights") {
        (total.differs(0) | c.builder.scalar(DType::Bool, Expr::equal(x.count(), 0)))
            .assert_all(Message::text("the weights add up to zero"));
    }
    let lost = match is_given("aweights") {
        true => (weights * reliabilities).reduce_all(Reduction::Sum) / total,
        false => total.scalar(1),
    };
    let freedom = (total - lost * correction(c)?).maximum(0).cast(x.dtype());
    let weights = weights.cast(x.dtype());
    let centered = x - (x * weights).reduce_keeping(Reduction::Sum, &[1]) / total.cast(x.dtype());
    Ok(centered.matmul((centered * weights).conjugate().transposed()) / freedom)
}

/// A matrix over the variables of `x`, which has no axes if there is only one.
fn as_result<'b>(x: Var<'b>, matrix: Var<'b>) -> Var<'b> {
    if matrix.count().is(1) { matrix.reshape(&[]) } else { matrix }.cast(inexact(x.dtype()))
}

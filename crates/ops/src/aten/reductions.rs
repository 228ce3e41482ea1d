//! Reductions and scans.

use rushlight_ir::{DType, Expr, Reduction, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("sum sum.dim_IntList", |c| {
        let x = accumulated(c)?;
        reduce(c, x.widened(), |wide, axes| wide.sum(axes).cast(x.dtype()))
    });
    table.op("mean mean.dim", |c| {
        let x = accumulated(c)?;
        reduce(c, x.widened(), |wide, axes| (wide.sum(axes) / x.count_over(axes)).cast(x.dtype()))
    });
    table.op("amax max", |c| reduce(c, c.input()?, |x, axes| extreme(x, Reduction::Max, axes)));
    table.op("amin min", |c| reduce(c, c.input()?, |x, axes| extreme(x, Reduction::Min, axes)));
    table.op("argmax", |c| position_of_extreme(c, true));
    table.op("argmin", |c| position_of_extreme(c, false));
    table.op("linalg_vector_norm", |c| {
        let x = c.input()?;
        let (x, order) = (x.cast(c.dtype_or(x.dtype())?), c.float("ord")?);
        reduce(c, x.widened(), |wide, axes| vector_norm(wide, order, axes).cast(x.dtype().real()))
    });

    table.op("cumsum", |c| {
        let x = accumulated(c)?;
        Ok(x.with_rank(1).scan(Reduction::Sum, c.axis("dim", x.rank())?).reshape(&x.shape()))
    });
    table.op("diff", |c| {
        let axis = c.axis("dim", c.input()?.rank())?;
        let parts = [
            c.optional("prepend", Call::tensor)?,
            Some(c.input()?),
            c.optional("append", Call::tensor)?,
        ];
        let order = c.count("n")?;
        if order == 0 {
            return c.input();
        }
        let mut x = c.builder.concat(
            &crate::promotion::promote_all(&Vec::from_iter(parts.into_iter().flatten()))?,
            axis,
        );
        for _ in 0..order.min(x.size(axis).bounds().1.clamp(0, 1 << 16) as usize) {
            let length = (x.size(axis) - 1).maximum(0);
            let (later, earlier) =
                (x.slice(axis, x.size(axis) - &length, &length, 1), x.slice(axis, 0, &length, 1));
            x = if x.dtype() == DType::Bool { later.differs(earlier) } else { later - earlier };
        }
        Ok(x)
    });
}

/// The input in the dtype that a sum gives: the one asked for, or int64 for any integers.
pub fn accumulated<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    Ok(x.cast(c.dtype_or(if x.dtype().is_integral() { DType::I64 } else { x.dtype() })?))
}

/// The axes that `dim` names. `None` and the empty list mean all.
pub fn reduced_axes(c: &Call<'_>, rank: usize) -> Result<Vec<usize>> {
    let axes = c
        .optional("dim", |c, name| c.axes(name, rank))?
        .filter(|axes| !axes.is_empty() && rank > 0);
    Ok(axes.unwrap_or_else(|| (0..rank).collect()))
}

/// Applies `formula`, which removes axes, as `dim` and `keepdim` ask.
pub fn reduce<'b>(
    c: &Call<'b>,
    x: Var<'b>,
    formula: impl FnOnce(Var<'b>, &[usize]) -> Var<'b>,
) -> Result<Var<'b>> {
    let axes = reduced_axes(c, x.rank())?;
    let result = formula(x, &axes);
    Ok(if c.flag("keepdim")? { result.reshape(&x.shape_keeping(&axes)) } else { result })
}

fn extreme<'b>(x: Var<'b>, reduction: Reduction, axes: &[usize]) -> Var<'b> {
    x.builder.require(
        Expr::less(0, x.count_over(axes)),
        "an empty axis has no largest or smallest element",
        &[],
    );
    x.reduce(reduction, axes)
}

fn position_of_extreme<'b>(c: &Call<'b>, largest: bool) -> Result<Var<'b>> {
    reduce(c, c.input()?, |x, axes| match axes {
        [axis] => x.arg_reduce(largest, *axis),
        _ => x.flatten().arg_reduce(largest, 0),
    })
}

pub fn vector_norm<'b>(x: Var<'b>, order: f64, axes: &[usize]) -> Var<'b> {
    let magnitude = x.abs();
    match order {
        0.0 => magnitude.differs(0).cast(magnitude.dtype()).sum(axes),
        1.0 => magnitude.sum(axes),
        2.0 => magnitude.square().sum(axes).sqrt(),
        f64::INFINITY => extreme(magnitude, Reduction::Max, axes),
        f64::NEG_INFINITY => extreme(magnitude, Reduction::Min, axes),
        _ => magnitude.pow(order).sum(axes).pow(1.0 / order),
    }
}

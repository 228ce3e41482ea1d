//! Reductions.

mod histograms;
mod norms;
mod segments;
mod statistics;

use rushlight_ir::{DType, Expr, Function, Reduction, Type, Var};

pub use norms::{shrink_to_norm, vector_norm};

use super::views::reinterpret;
use crate::Result;
use crate::call::Call;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("sum sum.dim_IntList", |c| total(c, accumulated(c)?, Reduction::Sum));
    table.op("prod prod.dim_int", |c| total(c, accumulated(c)?, Reduction::Product));
    table.op("nansum", |c| {
        let x = c.input()?;
        total(c, x.replace(x.is_nan(), 0).cast(accumulated(c)?.dtype()), Reduction::Sum)
    });
    table.op("mean mean.dim", |c| {
        let x = accumulated(c)?;
        reduce(c, x.widened(), |wide, axes| (wide.sum(axes) / x.count_over(axes)).cast(x.dtype()))
    });
    table.op("nanmean", |c| {
        let x = accumulated(c)?;
        reduce(c, x.widened(), |wide, axes| {
            let count = (!wide.is_nan()).cast(DType::I64).sum(axes).cast(wide.dtype());
            (wide.replace(wide.is_nan(), 0).sum(axes) / count).cast(x.dtype())
        })
    });
    table.op("sum_to_size _grad_sum_to_size", |c| {
        let own = c.input()?.shape();
        let Some(shape) = c.optional("size", Call::sizes)?.filter(|shape| *shape != own) else {
            return c.input();
        };
        let x = accumulated(c)?;
        let added = x.rank().checked_sub(shape.len()).ok_or("a sum cannot add axes")?;
        let axes =
            Vec::from_iter((0..x.rank()).filter(|&axis| axis < added || shape[axis - added].is(1)));
        Ok(x.widened().sum(&axes).cast(x.dtype()).reshape(&shape))
    });
    table.may_alias("sum_to_size _grad_sum_to_size");
    table.op("logsumexp special_logsumexp", |c| {
        let x = c.input()?;
        let dtype = inexact(x.dtype());
        reduce(c, x.cast(dtype.compute()), |wide, axes| log_sum_exp(wide, axes).cast(dtype))
    });

    table.op("any any.dim any.dims _is_any_true", |c| logical(c, Reduction::Max));
    table.op("all all.dim all.dims _is_all_true", |c| logical(c, Reduction::Min));
    table.op("count_nonzero count_nonzero.dim_IntList", |c| {
        total(c, c.input()?.cast(DType::Bool).cast(DType::I64), Reduction::Sum)
    });
    table.op("hash_tensor", |c| {
        let x = c.input()?;
        let wide = x.cast(if x.dtype().is_integral() { DType::I64 } else { DType::F64 });
        reduce(c, reinterpret(wide, DType::U64), exclusive_or)
    });

    table.op("amax max", |c| bound_of(c, Reduction::Max));
    table.op("amin min", |c| bound_of(c, Reduction::Min));
    table.multi("aminmax _aminmax _aminmax.dim", |c| {
        Ok(vec![bound_of(c, Reduction::Min)?, bound_of(c, Reduction::Max)?])
    });
    for (name, largest) in [("max", true), ("min", false)] {
        table.op(&format!("arg{name}"), move |c| {
            reduce(c, c.input()?, |x, axes| match axes {
                [axis] => x.arg_reduce(largest, *axis),
                _ => x.flatten().arg_reduce(largest, 0),
            })
        });
        table.multi(&format!("{name}.dim"), move |c| {
            pick(c, |x, axis| Ok(x.arg_reduce(largest, axis).unsqueeze(axis)))
        });
    }

    for (name, reduction) in [
        ("prims::sum", Reduction::Sum),
        ("prims::prod", Reduction::Product),
        ("prims::amax", Reduction::Max),
        ("prims::amin", Reduction::Min),
    ] {
        table.op(name, move |c| {
            let x = c.input()?;
            Ok(x.widened().reduce(reduction, &listed_axes(c, x)?).cast(x.dtype()))
        });
    }
    table.op("prims::xor_sum", |c| {
        let x = c.input()?;
        Ok(exclusive_or(x.cast(DType::I64), &listed_axes(c, x)?).cast(x.dtype()))
    });

    histograms::register(table);
    norms::register(table);
    segments::register(table);
    statistics::register(table);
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

/// The axes that `dims` names in a `prims` reduction, where the empty list means none.
fn listed_axes(c: &Call<'_>, x: Var<'_>) -> Result<Vec<usize>> {
    let axes = c.optional("dims", |c, name| c.axes(name, x.rank()))?.filter(|_| x.rank() > 0);
    Ok(axes.unwrap_or_else(|| (0..x.rank()).collect()))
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

/// The value and the position of one element of each line along `dim`. `choose` gives the
/// positions, with size 1 on that axis.
pub fn pick<'b>(
    c: &Call<'b>,
    choose: impl FnOnce(Var<'b>, usize) -> Result<Var<'b>>,
) -> Result<Vec<Var<'b>>> {
    let (x, axis) = c.input_and_axis()?;
    let (lines, keeps) = (x.with_rank(1), c.flag("keepdim")? && x.rank() > 0);
    c.builder.require(Expr::less(0, lines.size(axis)), "an empty axis has no element to pick", &[]);
    let positions = choose(lines, axis)?;
    let results = [lines.gather(axis, positions), positions];
    Ok(results.map(|result| if keeps { result } else { result.squeeze(axis) }).into())
}

fn total<'b>(c: &Call<'b>, x: Var<'b>, reduction: Reduction) -> Result<Var<'b>> {
    reduce(c, x.widened(), |wide, axes| wide.reduce(reduction, axes).cast(x.dtype()))
}

fn logical<'b>(c: &Call<'b>, reduction: Reduction) -> Result<Var<'b>> {
    let x = c.input()?;
    let (truths, result) = (x.cast(DType::Bool), total(c, x.cast(DType::Bool), reduction)?);
    // Here alone, an empty list of axes reduces none.
    let reduces_none = c.optional("dim", Call::ints)?.is_some_and(|axes| axes.is_empty());
    let dtype = if x.dtype() == DType::U8 { DType::U8 } else { DType::Bool };
    Ok(if reduces_none { truths } else { result }.cast(dtype))
}

fn bound_of<'b>(c: &Call<'b>, reduction: Reduction) -> Result<Var<'b>> {
    reduce(c, c.input()?, |x, axes| extreme(x, reduction, axes))
}

/// The largest or smallest over `axes`, which are required to hold an element.
pub fn extreme<'b>(x: Var<'b>, reduction: Reduction, axes: &[usize]) -> Var<'b> {
    x.builder.require(
        Expr::less(0, x.count_over(axes)),
        "an empty axis has no largest or smallest element",
        &[],
    );
    x.reduce(reduction, axes)
}

fn log_sum_exp<'b>(x: Var<'b>, axes: &[usize]) -> Var<'b> {
    let real = if x.dtype().is_complex() { x.unary(Function::RealPart) } else { x };
    let peak = real.reduce(Reduction::Max, axes);
    let peak = peak.replace(peak.abs().equals(f64::INFINITY), 0).cast(x.dtype());
    (x - peak.reshape(&x.shape_keeping(axes))).exp().sum(axes).log() + peak
}

/// The bitwise exclusive or of 64-bit integers over `axes`.
fn exclusive_or<'b>(x: Var<'b>, axes: &[usize]) -> Var<'b> {
    let kept = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
    let rows = x.permute(&[&kept, axes].concat()).merge(kept.len()..x.rank());
    let result = Type::new(x.dtype(), kept.iter().map(|&axis| x.size(axis)));
    x.builder.kernel("reference::exclusive_or", &[rows], &[], vec![result])[0]
}

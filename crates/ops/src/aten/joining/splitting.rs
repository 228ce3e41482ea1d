//! Cutting tensors into parts.

use rushlight_ir::{Expr, Size, Var};

use crate::Result;
use crate::aten::views::clamp_slice;
use crate::call::Call;
use crate::table::Table;

/// A list of tensors is part of the graph, so no file holds a longer one.
const MOST_PARTS: usize = 1 << 20;

pub fn register(table: &mut Table<'_>) {
    table.multi("split.Tensor unsafe_split.Tensor", |c| {
        let (x, axis) = c.input_and_axis()?;
        let length = c.size("split_size")?;
        split_evenly(
            x,
            axis,
            &length,
            if x.size(axis).is(0) { Size::ONE } else { x.size(axis).ceil_div(&length) },
        )
    });
    table.multi("chunk unsafe_chunk", |c| {
        let (x, axis) = c.input_and_axis()?;
        let chunks = c.size("chunks")?;
        let length = x.size(axis).ceil_div(&chunks);
        split_evenly(
            x,
            axis,
            &length,
            if length.is(0) { chunks } else { x.size(axis).ceil_div(&length) },
        )
    });
    table.multi("split_with_sizes split.sizes unsafe_split_with_sizes", |c| {
        let (x, axis) = c.input_and_axis()?;
        let lengths = c.sizes(if c.has("split_sizes") { "split_sizes" } else { "split_size" })?;
        c.builder.require_equal(&lengths.iter().sum(), &x.size(axis));
        let mut start = Size::ZERO;
        let part = |length: &Size| {
            let part = x.narrow(axis, &start, length);
            start = &start + length;
            part
        };
        Ok(lengths.iter().map(part).collect())
    });
    table.multi("unbind.int", |c| {
        let (x, axis) = c.input_and_axis()?;
        Ok((0..traced_count(x, x.size(axis))?).map(|position| x.select(axis, position)).collect())
    });
    table.may_alias("unsafe_split.Tensor unsafe_chunk unsafe_split_with_sizes");

    table.multi("tensor_split.sections tensor_split.indices", |c| {
        split_as_asked(c, c.input_and_axis()?.1)
    });
    table.multi("hsplit.int hsplit.array", |c| split_as_asked(c, c.input()?.last_axis().min(1)));
    table.multi("vsplit.int vsplit.array", |c| split_as_asked(c, 0));
    table.multi("dsplit.int dsplit.array", |c| split_as_asked(c, 2));
    table.multi("tensor_split.tensor_indices_or_sections", |c| {
        let ((x, axis), cuts) = (c.input_and_axis()?, c.tensor("tensor_indices_or_sections")?);
        if cuts.rank() == 0 {
            return Err("the number of sections must be an integer, not a tensor".into());
        }
        let cut = |position| cuts.select(0, position).item().as_size();
        let cuts = (0..traced_count(x, cuts.size(0))?).map(cut).collect::<Option<_>>();
        Ok(split_at(x, axis, cuts.ok_or("the positions must be integers")?))
    });
    table.multi("unflatten_dense_tensors", |c| {
        let (flat, mut start) = (c.input()?, Size::ZERO);
        let part = |like: Var<'_>| {
            let part = flat.narrow(0, &start, like.count()).reshape(&like.shape());
            start = &start + like.count();
            part
        };
        Ok(c.tensors("tensors")?.into_iter().map(part).collect())
    });
    table.may_alias("unflatten_dense_tensors");
}

/// Splits at `indices`, or into `sections` of which the first are longer by one.
fn split_as_asked<'b>(c: &Call<'b>, axis: usize) -> Result<Vec<Var<'b>>> {
    let x = c.input()?;
    if c.has("indices") {
        return Ok(split_at(x, axis, c.sizes("indices")?));
    }
    let sections = traced_count(x, c.size("sections")?)?;
    if sections == 0 {
        return Err("the number of sections must be positive".into());
    }
    let (length, longer) = (x.size(axis).floor_div(sections), x.size(axis).modulo(sections));
    let start = |part: usize| &length * part + longer.minimum(part);
    Ok((0..sections)
        .map(|part| x.slice(axis, start(part), start(part + 1) - start(part), 1))
        .collect())
}

fn split_at(x: Var<'_>, axis: usize, cuts: Vec<Size>) -> Vec<Var<'_>> {
    let bounds = Vec::from_iter([None].into_iter().chain(cuts.into_iter().map(Some)).chain([None]));
    let part = |bounds: &[Option<Size>]| {
        let (start, length) = clamp_slice(bounds[0].clone(), bounds[1].clone(), 1, &x.size(axis));
        x.slice(axis, start, length, 1)
    };
    bounds.windows(2).map(part).collect()
}

/// The number of parts when the model was traced, which must hold on every run.
fn traced_count(x: Var<'_>, count: Size) -> Result<usize> {
    let traced = count.hint();
    let template = "a tensor splits into {} parts, but the model was traced with {}";
    x.builder.require(Expr::equal(&count, traced), template, &[count.into(), traced.into()]);
    usize::try_from(traced)
        .ok()
        .filter(|&parts| parts <= MOST_PARTS)
        .ok_or(format!("a tensor cannot be split into {traced} parts"))
}

/// Parts of `length`, with the rest in the last.
fn split_evenly<'b>(x: Var<'b>, axis: usize, length: &Size, count: Size) -> Result<Vec<Var<'b>>> {
    let count = traced_count(x, count)?;
    let part = |index: usize| {
        let start = length * index;
        let own = if index + 1 == count { x.size(axis) - &start } else { length.clone() };
        x.narrow(axis, start, own)
    };
    Ok((0..count).map(part).collect())
}

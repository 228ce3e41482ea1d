//! Joining tensors, and cutting them into parts.

use rushlight_ir::{Expr, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::promotion::promote_all;
use crate::table::Table;

/// A list of tensors is part of the graph, so no file holds a longer one.
const MOST_PARTS: usize = 1 << 20;

pub fn register(table: &mut Table<'_>) {
    table.op("cat concat concatenate", |c| {
        let all = promote_all(&c.tensors("tensors")?)?;
        // PyTorch skips tensors of shape [0], whatever the rank of the others.
        let parts = Vec::from_iter(all.iter().copied().filter(|part| part.shape() != [Size::ZERO]));
        match parts.first() {
            Some(first) => Ok(c.builder.concat(&parts, c.axis("dim", first.rank())?)),
            None => {
                c.ignore(&["dim"]);
                Ok(c.builder.concat(&all, 0))
            }
        }
    });
    table.op("stack", |c| {
        let parts = promote_all(&c.tensors("tensors")?)?;
        Ok(c.builder.stack(&parts, c.axis("dim", parts.first().map_or(0, |part| part.rank()) + 1)?))
    });

    table.multi("split.Tensor", |c| {
        let (x, axis) = input_and_axis(c)?;
        let length = c.size("split_size")?;
        split_evenly(
            x,
            axis,
            &length,
            if x.size(axis).is(0) { Size::ONE } else { x.size(axis).ceil_div(&length) },
        )
    });
    table.multi("chunk", |c| {
        let (x, axis) = input_and_axis(c)?;
        let chunks = c.size("chunks")?;
        let length = x.size(axis).ceil_div(&chunks);
        split_evenly(
            x,
            axis,
            &length,
            if length.is(0) { chunks } else { x.size(axis).ceil_div(&length) },
        )
    });
    table.multi("split_with_sizes split.sizes", |c| {
        let (x, axis) = input_and_axis(c)?;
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
        let (x, axis) = input_and_axis(c)?;
        Ok((0..traced_count(x, x.size(axis))?).map(|position| x.select(axis, position)).collect())
    });
}

fn input_and_axis<'b>(c: &Call<'b>) -> Result<(Var<'b>, usize)> {
    let x = c.input()?;
    Ok((x, c.axis("dim", x.rank())?))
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

//! Joining tensors, cutting them into parts, and repeating or reordering their elements.

mod repeating;
mod splitting;

use rushlight_ir::{Size, Var};

pub use repeating::boundaries_passed;

use super::views::at_least;
use crate::Result;
use crate::call::{Call, wrap_axis};
use crate::promotion::promote_all;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("cat concat concatenate prims::cat", |c| join(c, |part| part, c.int("dim")?));
    table.op("vstack row_stack", |c| join(c, |part| at_least(part, 2), 0));
    table.op("dstack", |c| join(c, |part| at_least(part, 3), 2));
    table.op("hstack", |c| {
        let is_flat = c.tensors("tensors")?.first().is_none_or(|part| part.rank() <= 1);
        join(c, |part| at_least(part, 1), if is_flat { 0 } else { 1 })
    });
    table.op("column_stack", |c| {
        join(c, |part| if part.rank() < 2 { part.along(0, 2) } else { part }, 1)
    });
    table.op("flatten_dense_tensors", |c| join(c, Var::flatten, 0));
    table.op("stack _stack", |c| {
        let parts = promote_all(&c.tensors("tensors")?)?;
        Ok(c.builder.stack(&parts, c.axis("dim", parts.first().map_or(0, |part| part.rank()) + 1)?))
    });
    table.op("_chunk_cat", |c| {
        let rank = c.tensors("tensors")?.first().map_or(0, |part| part.rank());
        let (axis, chunks) = (c.axis("dim", rank)?, c.size("num_chunks")?);
        let in_chunks = |part| {
            let length = Var::size(part, axis).ceil_div(&chunks);
            let padded = part.pad(axis, 0, &length * &chunks - part.size(axis), 0);
            padded.split_axis(axis, &[chunks.clone(), length]).merge(axis + 1..part.rank() + 1)
        };
        join(c, in_chunks, -1)
    });

    repeating::register(table);
    splitting::register(table);
}

/// Concatenates `tensors`, each after `prepare`.
fn join<'b>(c: &Call<'b>, prepare: impl Fn(Var<'b>) -> Var<'b>, dim: i64) -> Result<Var<'b>> {
    let all = Vec::from_iter(promote_all(&c.tensors("tensors")?)?.into_iter().map(prepare));
    // PyTorch skips tensors of shape [0], whatever the rank of the others.
    let parts = Vec::from_iter(all.iter().copied().filter(|part| part.shape() != [Size::ZERO]));
    Ok(match parts.first() {
        Some(first) => c.builder.concat(&parts, wrap_axis(dim, first.rank())?),
        None => c.builder.concat(&all, 0),
    })
}

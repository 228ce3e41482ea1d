//! Embeddings that are reduced in bags.

use rushlight_ir::{DType, Message, Reduction, Size, Var};

use super::{occurrences, refuse_sparse, table_gradient};
use crate::Result;
use crate::aten::indexing::fit_length;
use crate::aten::joining::boundaries_passed;
use crate::call::Call;
use crate::promotion::promote;
use crate::table::Table;

const ONLY_SUMS_ARE_WEIGHTED: &str = "only sums take a weight for each sample";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Sum,
    Mean,
    Max,
}

pub fn register(table: &mut Table<'_>) {
    table.multi(
        "embedding_bag embedding_bag.padding_idx _embedding_bag _embedding_bag_forward_only",
        forward,
    );
    table.op("_embedding_bag_backward _embedding_bag_dense_backward", backward);
    table.op("_embedding_bag_per_sample_weights_backward", |c| {
        let (gradient, indices) = (c.input()?, c.tensor("indices")?);
        let (weight, bags) = (c.tensor("weight")?, saved_bags(c)?);
        if mode(c)? != Mode::Sum {
            return Err(ONLY_SUMS_ARE_WEIGHTED.into());
        }
        let products = of_own_bag(gradient, bags).widened() * weight.take(0, indices).widened();
        let counted = indices.cast(DType::I64).differs(c.size("padding_idx")?);
        Ok(products.sum(&[1]).where_(counted, 0).cast(gradient.dtype()))
    });
}

fn mode(c: &Call<'_>) -> Result<Mode> {
    match (c.int("mode")?, c.optional("per_sample_weights", Call::tensor)?) {
        (0, _) => Ok(Mode::Sum),
        (_, Some(_)) => Err(ONLY_SUMS_ARE_WEIGHTED.into()),
        (1, None) => Ok(Mode::Mean),
        (2, None) => Ok(Mode::Max),
        (other, None) => Err(format!("there is no way to reduce a bag with the code {other}")),
    }
}

/// The bag that each index lies in.
fn bags_from_offsets<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    Ok(boundaries_passed(c.tensor("offsets")?, &c.tensor("indices")?.count()) - 1)
}

/// The same for a gradient, where the forward pass may not have saved it.
fn saved_bags<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let saved = c.tensor("offset2bag")?;
    if c.has("offsets") { bags_from_offsets(c) } else { Ok(saved) }
}

/// For each index, its bag's row of `values`, or zeros if it lies after the last bag.
fn of_own_bag<'b>(values: Var<'b>, bags: Var<'b>) -> Var<'b> {
    values.pad(0, 0, 1, 0).take(0, bags)
}

fn weighted<'b>(c: &Call<'b>, rows: Var<'b>) -> Result<Var<'b>> {
    let weights = c.optional("per_sample_weights", Call::tensor)?;
    Ok(weights.map_or(rows, |weights| rows * weights.cast(rows.dtype()).along(0, 2)))
}

/// `closed` says that the last offset ends the last bag.
fn check_offsets(offsets: Var<'_>, length: &Size, closed: bool) {
    let bounds = offsets.cast(DType::I64).pad(0, 0, i64::from(!closed), length);
    let count = (bounds.size(0) - 1).maximum(0);
    let rises = bounds.slice(0, 0, &count, 1).le(bounds.narrow(0, 1, &count));
    let spans = bounds.select(0, 0).equals(0) & bounds.select(0, count).equals(length);
    (rises.reduce_all(Reduction::Min) & spans)
        .assert_all(Message::text("the offsets must rise from 0 to the number of indices"));
}

/// The reduced bags, each index's bag, each bag's size, and the index behind each maximum.
fn forward<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (weight, indices, offsets) =
        (c.tensor("weight")?, c.tensor("indices")?, c.tensor("offsets")?);
    let index_dtype = promote(indices.dtype(), offsets.dtype())?;
    let (indices, mode) = (indices.cast(DType::I64).flatten(), mode(c)?);
    // These shape only the gradient.
    c.ignore(&["scale_grad_by_freq", "sparse"]);
    let count = offsets.size(0) - i64::from(c.flag("include_last_offset")?);
    check_offsets(offsets, &indices.count(), c.flag("include_last_offset")?);
    let padding = match c.optional("padding_idx", Call::size)? {
        Some(row) if c.schema.name() == "embedding_bag" => {
            Some(row.modulo(weight.size(0).maximum(1)))
        }
        row => row.filter(|row| !row.is(-1)),
    };
    // One more bag takes what belongs in none.
    let bags = bags_from_offsets(c)?;
    let slots = padding.as_ref().map_or(bags, |row| bags.replace(indices.equals(row), &count));
    let gather_up = |values: Var<'b>, initial: Var<'b>, reduction| {
        let start = initial.expand(&values.shape_with(0, &count + 1));
        start.put(0, slots, values, Some(reduction)).slice(0, 0, &count, 1)
    };
    let sizes = occurrences(slots, &count + 1).slice(0, 0, &count, 1);
    let rows = weighted(c, weight.take(0, indices).widened())?;
    let (output, winners) = match mode {
        Mode::Sum => (gather_up(rows, rows.scalar(0), Reduction::Sum), sizes),
        Mode::Mean => {
            let divisors = sizes.maximum(1).cast(rows.dtype()).unsqueeze(1);
            (gather_up(rows, rows.scalar(0), Reduction::Sum) / divisors, sizes)
        }
        Mode::Max => {
            let positions = c.builder.positions(indices.count(), 0, 2);
            let none = positions.scalar(indices.count());
            let first_of = |positions| gather_up(positions, none, Reduction::Min);
            // As in PyTorch, NaN counts only at the start of a bag.
            let leads = positions.equals(of_own_bag(first_of(positions), slots));
            let rows = rows.replace(rows.is_nan() & !leads, f64::NEG_INFINITY);
            let peaks = gather_up(rows, rows.scalar(f64::NEG_INFINITY), Reduction::Max);
            let wins = rows.equals(of_own_bag(peaks, slots)) | rows.is_nan();
            let winners = of_own_bag(indices, first_of(positions.where_(wins, none)));
            (peaks.where_(sizes.gt(0).unsqueeze(1), 0), winners)
        }
    };
    // What a gradient does not need has a length that depends on the device and the strides.
    let saved = [(1, bags), (2, sizes), (3, winners)].map(|(position, result)| {
        match c.recorded_shapes.get(position) {
            Some(Some(shape)) if shape.len() == 1 => fit_length(result, shape[0].clone(), 0),
            _ => result,
        }
        .cast(index_dtype)
    });
    Ok([&[output.cast(weight.dtype())], &saved[..]].concat())
}

fn backward<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (gradient, indices, bags) = (c.input()?.widened(), c.tensor("indices")?, saved_bags(c)?);
    let sizes = c.tensor("bag_size")?.narrow(0, 0, gradient.size(0)).unsqueeze(1);
    let winners = c.tensor("maximum_indices")?;
    let of_sums = |gradient| table_gradient(c, indices, weighted(c, of_own_bag(gradient, bags))?);
    let result = match mode(c)? {
        Mode::Sum => of_sums(gradient)?,
        Mode::Mean => of_sums(gradient / sizes.maximum(1).cast(gradient.dtype()))?,
        Mode::Max => {
            // The forward pass has left the padding out already.
            c.ignore(&["padding_idx"]);
            let zeros = gradient.scalar(0).expand(&gradient.shape_with(0, c.size("num_weights")?));
            zeros.scatter_along(0, winners, gradient.where_(sizes.gt(0), 0), Some(Reduction::Sum))
        }
    };
    c.ignore(&["scale_grad_by_freq"]);
    refuse_sparse(c)?;
    Ok(result.cast(c.input()?.dtype()))
}

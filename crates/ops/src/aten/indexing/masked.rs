//! Selecting and writing the elements under a mask.

use rushlight_ir::{DType, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("nonzero argwhere", |c| Ok(c.input()?.nonzero()));
    table.multi("nonzero_numpy where", |c| {
        let x = c.input()?.with_rank(1);
        let coordinates = x.nonzero();
        Ok((0..x.rank()).map(|axis| coordinates.select(1, axis)).collect())
    });
    table.op("nonzero_static", |c| {
        Ok(fit_length(c.input()?.nonzero(), c.size("size")?, c.int("fill_value")?))
    });

    table.op("masked_select", |c| Ok(select(with_mask(c, "self")?)));
    table.op("masked_select_backward", |c| {
        let [x, mask] = with_mask(c, "input")?;
        Ok(fill_in_order(x.filled(0), mask, c.input()?))
    });
    table.op("masked_scatter", |c| {
        let [x, mask] = with_mask(c, "self")?;
        Ok(fill_in_order(x, mask, c.tensor("source")?))
    });
    table.op("masked_scatter_backward", |c| {
        let shape = c.sizes("sizes")?;
        Ok(fit_length(select(with_mask(c, "grad_output")?), shape.iter().product(), 0)
            .reshape(&shape))
    });
}

/// A tensor and the argument `mask`, broadcast together.
fn with_mask<'b>(c: &Call<'b>, name: &str) -> Result<[Var<'b>; 2]> {
    let both = c.builder.broadcast(&[c.tensor(name)?, c.tensor_as("mask", DType::Bool)?]);
    Ok([both[0], both[1]])
}

fn select<'b>([x, mask]: [Var<'b>; 2]) -> Var<'b> {
    x.flatten().take(0, mask.flatten().nonzero().squeeze(1))
}

/// Cuts or fills the first axis to `length`.
pub fn fit_length(rows: Var<'_>, length: Size, filler: i64) -> Var<'_> {
    let kept = rows.slice(0, 0, rows.size(0).minimum(&length), 1);
    rows.scalar(filler).expand(&rows.shape_with(0, length)).update_slice(0, 0, 1, kept)
}

/// `x` with the elements under `mask` replaced by the first of `source`.
fn fill_in_order<'b>(x: Var<'b>, mask: Var<'b>, source: Var<'b>) -> Var<'b> {
    let positions = mask.flatten().nonzero().squeeze(1);
    let values = source.flatten().narrow(0, 0, positions.size(0));
    x.flatten().put(0, positions, values, None).reshape(&x.shape())
}

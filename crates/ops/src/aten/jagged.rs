//! Rows of different lengths, held as their elements and the offset at which each row starts.

use rushlight_ir::{DType, Expr, Message, Size, Var};

use super::sorting::search;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("_jagged_to_padded_dense_forward", |c| {
        let (values, offsets) = (c.input()?, only_offsets(c)?);
        let [width] = &c.sizes("max_lengths")?[..] else { return Err(ONE_LEVEL.into()) };
        let [starts, ends] = bounds(offsets).map(|bound| bound.unsqueeze(1));
        let positions = starts + c.builder.iota(width);
        let padded = values.pad(0, 0, 1, c.scalar("padding_value")?);
        Ok(padded.take(0, positions.where_(positions.lt(ends), values.size(0))))
    });
    table.op("_padded_dense_to_jagged_forward", |c| {
        let (dense, offsets) = (c.input()?, only_offsets(c)?);
        let total = offsets.narrow(0, offsets.size(0) - 1, 1).item_as_length();
        let given = c.optional("total_L", Call::size)?.unwrap_or(total.clone());
        let template = "the offsets end at {}, and not at {}";
        c.builder.require(Expr::equal(&total, &given), template, &[&total, &given].map(Expr::from));
        let [starts, ends] = bounds(offsets);
        (ends - starts)
            .le(dense.size(1))
            .assert_all(Message::text("a row is wider than the tensor"));
        let rows = row_of_each(offsets, &given);
        let positions = rows * dense.size(1) + c.builder.iota(&given) - starts.take(0, rows);
        Ok(dense.merge(0..2).take(0, positions))
    });

    table.op("_convert_indices_from_coo_to_csr", |c| {
        let rows = c.builder.iota(c.size("size")? + 1);
        as_indices(c, search(c.input()?.cast(DType::I64).flatten(), rows, false))
    });
    table.op("_convert_indices_from_csr_to_coo", |c| {
        let (offsets, columns) = (c.input()?, c.tensor("col_indices")?.cast(DType::I64));
        if offsets.rank() != 1 {
            return Err("batches of sparse matrices are not supported".into());
        }
        let rows = row_of_each(offsets.cast(DType::I64), &columns.count());
        let pair = if c.flag("transpose")? { [columns, rows] } else { [rows, columns] };
        as_indices(c, c.builder.stack(&pair, 0))
    });
}

const ONE_LEVEL: &str = "only one axis may be jagged";

fn only_offsets<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let [offsets] = c.tensors("offsets")?[..] else { return Err(ONE_LEVEL.into()) };
    Ok(offsets.cast(DType::I64))
}

/// Where each row starts, and where it ends.
fn bounds(offsets: Var<'_>) -> [Var<'_>; 2] {
    [0, 1].map(|first| offsets.narrow(0, first, offsets.size(0) - 1))
}

fn row_of_each<'b>(offsets: Var<'b>, count: &Size) -> Var<'b> {
    search(bounds(offsets)[1], offsets.builder.iota(count), true)
}

fn as_indices<'b>(c: &Call<'b>, indices: Var<'b>) -> Result<Var<'b>> {
    Ok(indices.cast(if c.flag("out_int32")? { DType::I32 } else { DType::I64 }))
}

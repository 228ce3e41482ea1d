//! Embeddings.

mod bags;

use rushlight_ir::{DType, Indexing, Reduction, Size, Var};

use super::reductions::shrink_to_norm;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("embedding", |c| {
        // These shape only the gradient.
        c.ignore(&["padding_idx", "scale_grad_by_freq", "sparse"]);
        Ok(c.tensor("weight")?.take(0, c.tensor("indices")?))
    });
    table.op("embedding_backward embedding_dense_backward", |c| {
        let (gradient, indices) = (c.input()?, c.tensor("indices")?);
        refuse_sparse(c)?;
        let rows = gradient.merge(0..gradient.last_axis());
        Ok(table_gradient(c, indices.flatten(), rows.widened())?.cast(gradient.dtype()))
    });
    table.op("embedding_renorm", |c| {
        let (weight, indices) = (c.input()?, [c.tensor("indices")?.flatten()]);
        let indexing = Indexing { axis: 0, wraps: true };
        let rows = weight.index(indexing, &indices);
        let rows = shrink_to_norm(rows, c.float("norm_type")?, &[1], c.float("max_norm")?);
        Ok(weight.scatter(indexing, &indices, rows, None))
    });
    bags::register(table);
}

fn refuse_sparse(c: &Call<'_>) -> Result<()> {
    if c.flag("sparse")? { Err("sparse gradients are not supported".into()) } else { Ok(()) }
}

/// How many of `indices` name each of `length` positions.
fn occurrences(indices: Var<'_>, length: Size) -> Var<'_> {
    let zeros = indices.builder.full(DType::I64, &[length], 0);
    zeros.put(0, indices, zeros.scalar(1), Some(Reduction::Sum))
}

/// Adds up the gradients of the `rows` that were read from a table of `num_weights` rows.
fn table_gradient<'b>(c: &Call<'b>, indices: Var<'b>, mut rows: Var<'b>) -> Result<Var<'b>> {
    let (length, indices) = (c.size("num_weights")?, indices.cast(DType::I64));
    if c.flag("scale_grad_by_freq")? {
        let counts = occurrences(indices, length.clone()).take(0, indices);
        rows = rows / counts.cast(rows.dtype()).unsqueeze(1);
    }
    let rows = rows.where_(indices.differs(c.size("padding_idx")?).unsqueeze(1), 0);
    Ok(rows.scalar(0).expand(&rows.shape_with(0, length)).put(
        0,
        indices,
        rows,
        Some(Reduction::Sum),
    ))
}

//! Reading and writing by index.

mod advanced;
mod masked;
mod scattering;

use rushlight_ir::{DType, Indexing, Reduction};

pub use masked::fit_length;

use super::reductions::extreme;
use crate::call::Call;
use crate::table::Table;

/// Indexes flattened tensors, from either end.
const FLAT: Indexing = Indexing { axis: 0, wraps: true };

pub fn register(table: &mut Table<'_>) {
    table.op("index_select", |c| {
        let (x, axis) = c.input_and_axis()?;
        let taken = x.with_rank(1).take(axis, c.tensor("index")?.flatten());
        Ok(if x.rank() == 0 { taken.reshape(&[]) } else { taken })
    });
    table.op("gather", |c| {
        let ((x, axis), index) = (c.input_and_axis()?, c.tensor("index")?);
        c.ignore(&["sparse_grad"]);
        if index.count().is(0) {
            return Ok(c.builder.full(x.dtype(), &index.shape(), 0));
        }
        Ok(x.with_rank(1).gather(axis, index.with_rank(1)).reshape(&index.shape()))
    });
    table.op("take", |c| Ok(c.input()?.flatten().index(FLAT, &[c.tensor("index")?])));
    table.op("put", |c| {
        let (x, index) = (c.input()?, c.tensor("index")?.flatten());
        let source = c.tensor("source")?.reshape(&index.shape());
        let combine = c.flag("accumulate")?.then_some(Reduction::Sum);
        Ok(x.flatten().scatter(FLAT, &[index], source, combine).reshape(&x.shape()))
    });
    table.op("take_along_dim", |c| {
        let ((x, axis), indices) = (c.flat_or_along_axis()?, c.tensor("indices")?);
        if c.optional("dim", Call::int)?.is_none() {
            return Ok(x.take(0, indices.flatten()));
        }
        let ranked = indices.with_rank(1);
        let shape = c.builder.broadcast_shapes(&[x, ranked].map(|side| side.shape_with(axis, 1)));
        let [x, ranked] = [x, ranked].map(|side| {
            let mut shape = shape.clone();
            shape[axis] = side.size(axis);
            side.expand(&shape)
        });
        // PyTorch wraps every index into the axis.
        let taken = x.gather(axis, ranked.remainder(x.size(axis).maximum(1)));
        Ok(if indices.rank() == 0 { taken.reshape(&[]) } else { taken })
    });
    table.op("one_hot", |c| {
        let (x, classes) = (c.input()?, c.size("num_classes")?);
        let classes = match classes.is(-1) {
            true => (extreme(x.flatten(), Reduction::Max, &[0]) + 1).item_as_length(),
            false => classes,
        };
        let zeros = c.builder.full(DType::I64, &[x.count(), classes.clone()], 0);
        let rows = zeros.scatter_along(1, x.along(0, 2), zeros.scalar(1), None);
        Ok(rows.reshape(&Vec::from_iter(x.shape().into_iter().chain([classes]))))
    });

    advanced::register(table);
    masked::register(table);
    scattering::register(table);
}

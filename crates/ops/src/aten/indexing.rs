//! Reading and writing by index.

use rushlight_ir::{DType, Indexing, Reduction, Var, layout};

use super::views::without_leading_ones;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("embedding", |c| {
        // These shape only the gradient.
        c.ignore(&["padding_idx", "scale_grad_by_freq", "sparse"]);
        Ok(c.tensor("weight")?.take(0, c.tensor("indices")?))
    });
    table.op("index_select", |c| {
        let x = c.input()?;
        let taken = x.with_rank(1).take(c.axis("dim", x.rank())?, c.tensor("index")?.flatten());
        Ok(if x.rank() == 0 { taken.reshape(&[]) } else { taken })
    });
    table.op("gather", |c| {
        let (x, index) = (c.input()?, c.tensor("index")?);
        let axis = c.axis("dim", x.rank())?;
        c.ignore(&["sparse_grad"]);
        if index.count().is(0) {
            return Ok(c.builder.full(x.dtype(), &index.shape(), 0));
        }
        Ok(x.with_rank(1).gather(axis, index.with_rank(1)).reshape(&index.shape()))
    });
    table.op("index.Tensor", |c| {
        let selection = Selection::new(c)?;
        Ok(selection.data.index(selection.indexing, &selection.indices))
    });
    table.op("index_put", |c| {
        let selection = Selection::new(c)?;
        let Selection { data, indexing, indices, .. } = &selection;
        let rank = data.rank() - indices.len()
            + indices.iter().map(|index| index.rank()).max().unwrap_or(0);
        let values = without_leading_ones(c.tensor_as("values", data.dtype())?, rank);
        let combine = c.flag("accumulate")?.then_some(Reduction::Sum);
        Ok(data
            .scatter(*indexing, indices, values, combine)
            .permute(&layout::inverse(&selection.order)))
    });
    table.op("index_copy", |c| {
        let x = c.input()?;
        let (axis, index) = (c.axis("dim", x.rank())?, c.tensor("index")?.flatten());
        let source = c.tensor("source")?.with_rank(1);
        Ok(x.with_rank(1)
            .scatter(Indexing { axis, wraps: false }, &[index], source, None)
            .reshape(&x.shape()))
    });
    table.op("nonzero", |c| Ok(c.input()?.nonzero()));
}

/// NumPy's advanced indexing, brought to indices on consecutive axes.
struct Selection<'b> {
    /// The input with its axes in `order`.
    data: Var<'b>,
    order: Vec<usize>,
    indexing: Indexing,
    indices: Vec<Var<'b>>,
}

impl<'b> Selection<'b> {
    fn new(c: &Call<'b>) -> Result<Selection<'b>> {
        let x = c.input()?;
        let mut by_axis: Vec<Option<Var<'b>>> = Vec::new();
        for index in c.sparse_tensors("indices")? {
            match index {
                Some(mask) if matches!(mask.dtype(), DType::Bool | DType::U8) => {
                    let shape =
                        Vec::from_iter((0..mask.rank()).map(|axis| x.size(by_axis.len() + axis)));
                    let coordinates = mask.conform(&shape).nonzero();
                    by_axis.extend((0..mask.rank()).map(|axis| Some(coordinates.select(1, axis))));
                }
                other => by_axis.push(other),
            }
        }
        let indexed = Vec::from_iter((0..by_axis.len()).filter(|&axis| by_axis[axis].is_some()));
        let (Some(&first), Some(&last), true) =
            (indexed.first(), indexed.last(), by_axis.len() <= x.rank())
        else {
            return Err(format!(
                "a tensor with {} axes takes between one and that many indices",
                x.rank()
            ));
        };
        // Indices with a gap between them put their shape first.
        let adjacent = last - first + 1 == indexed.len();
        let mut order = Vec::from_iter(0..x.rank());
        order.sort_by_key(|axis| !adjacent && !indexed.contains(axis));
        let indexing = Indexing { axis: if adjacent { first } else { 0 }, wraps: true };
        Ok(Selection {
            data: x.permute(&order),
            order,
            indexing,
            indices: by_axis.into_iter().flatten().collect(),
        })
    }
}

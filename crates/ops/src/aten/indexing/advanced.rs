//! Indexing with a list of tensors, as in `x[i, :, mask]`.

use rushlight_ir::{DType, Indexing, Reduction, Size, Var, layout};

use crate::Result;
use crate::aten::views::without_leading_ones;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("index.Tensor index.Tensor_hacked_twin _unsafe_index.Tensor _unsafe_index.Tensor_hacked_twin", |c| {
        Ok(Selection::new(c.input()?, c.sparse_tensors("indices")?)?.read())
    });
    table.op("index_put index_put.hacked_twin _index_put_impl _unsafe_index_put _unsafe_index_put.hacked_twin", index_put);

    table.op("_unsafe_masked_index", |c| {
        let (selection, fill) = (clamped_selection(c)?, c.scalar("fill")?);
        let mask = c.tensor_as("mask", DType::Bool)?;
        if selection.data.count().is(0) {
            return Ok(selection.data.scalar(fill).expand(&selection.shape()));
        }
        Ok(selection.read().where_(mask, fill))
    });
    table.op("_unsafe_masked_index_put_accumulate", |c| {
        let (x, selection) = (c.input()?, clamped_selection(c)?);
        let values = c.tensor_as("values", x.dtype())?.where_(c.tensor_as("mask", DType::Bool)?, 0);
        Ok(if x.count().is(0) { x } else { selection.write(values, Some(Reduction::Sum)) })
    });
}

fn is_mask(index: Var<'_>) -> bool {
    matches!(index.dtype(), DType::Bool | DType::U8)
}

fn index_put<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, indices) = (c.input()?, c.sparse_tensors("indices")?);
    let (values, accumulate) = (c.tensor_as("values", x.dtype())?, c.flag("accumulate")?);
    c.ignore(&["unsafe"]);
    let mut given = indices.iter().enumerate().filter_map(|(axis, index)| Some((axis, (*index)?)));
    // One value under one mask needs no count of the mask's elements.
    if let (Some((first, mask)), None) = (given.next(), given.next())
        && is_mask(mask)
        && values.count().is(1)
    {
        let covered = first..first + mask.rank();
        let mask = mask.conform(&Vec::from_iter(covered.clone().map(|axis| x.size(axis))));
        let others = Vec::from_iter((0..x.rank()).filter(|axis| !covered.contains(axis)));
        let (mask, value) = (mask.reshape(&x.shape_keeping(&others)), values.reshape(&[]));
        return Ok(x.replace(mask.cast(DType::Bool), if accumulate { x + value } else { value }));
    }
    Ok(Selection::new(x, indices)?.write(values, accumulate.then_some(Reduction::Sum)))
}

/// The selection with every index moved into its axis, for operators that mask the strays.
fn clamped_selection<'b>(c: &Call<'b>) -> Result<Selection<'b>> {
    let x = c.input()?;
    let clamp = |(axis, index): (usize, Option<Var<'b>>)| {
        Some(index?.maximum(x.size(axis) * -1).minimum(x.size(axis) - 1))
    };
    Selection::new(x, c.sparse_tensors("indices")?.into_iter().enumerate().map(clamp).collect())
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
    fn new(x: Var<'b>, indices: Vec<Option<Var<'b>>>) -> Result<Selection<'b>> {
        let mut by_axis: Vec<Option<Var<'b>>> = Vec::new();
        for index in indices {
            match index {
                Some(mask) if is_mask(mask) => {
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

    fn read(&self) -> Var<'b> {
        self.data.index(self.indexing, &self.indices)
    }

    /// The shape of what is selected.
    fn shape(&self) -> Vec<Size> {
        let shapes = Vec::from_iter(self.indices.iter().map(|index| index.shape()));
        let (mut shape, first) = (self.data.shape(), self.indexing.axis);
        shape.splice(first..first + shapes.len(), self.data.builder.broadcast_shapes(&shapes));
        shape
    }

    fn write(&self, values: Var<'b>, combine: Option<Reduction>) -> Var<'b> {
        let values = without_leading_ones(values, self.shape().len());
        let written = self.data.scatter(self.indexing, &self.indices, values, combine);
        written.permute(&layout::inverse(&self.order))
    }
}

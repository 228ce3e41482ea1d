//! Reads and writes through tensors of indices.
//!
//! Both kernels first turn the indices into a table of offsets, in scratch, so that a bad index is
//! found before anything is written.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, Shape, View, ViewMut};
use rushlight_ir::{Indexing, Reduction};

use crate::element::{Load, by_width, copy_run, store};
use crate::walk::{BLOCK, Run, Walk};
use crate::wide::with_wide;

/// `(data, indices…)`.
pub struct Index(pub Indexing);

impl Kernel for Index {
    fn scratch_bytes(&self, binding: &Binding<'_>, _index: usize) -> usize {
        table_bytes(binding)
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (data, result) = (arguments.input(0), arguments.output(0));
        let offsets = offsets(self.0, arguments, data.shape, result.shape)?;
        let walk = walk(self.0, arguments.binding(), data.shape, result.shape);
        by_width!(data.shape.dtype, gather(&walk, offsets, data.bytes, result.bytes));
        Ok(())
    }
}

/// `(updates, indices…)`. The result holds the data already.
pub struct Scatter {
    pub indexing: Indexing,
    pub combine: Option<Reduction>,
}

impl Kernel for Scatter {
    fn scratch_bytes(&self, binding: &Binding<'_>, _index: usize) -> usize {
        table_bytes(binding)
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (updates, mut data) = (arguments.input(0), arguments.output(0));
        let offsets = offsets(self.indexing, arguments, data.shape, updates.shape)?;
        let walk = walk(self.indexing, arguments.binding(), data.shape, updates.shape);
        match self.combine {
            None => by_width!(data.shape.dtype, replace(&walk, offsets, updates.bytes, data.bytes)),
            Some(reduction) => with_wide!(data.shape.dtype, T => {
                combine::<T>(reduction, &walk, offsets, &updates, &mut data)
            }),
        }
        Ok(())
    }
}

fn table_bytes(binding: &Binding<'_>) -> usize {
    binding.input(1).count().saturating_mul(size_of::<usize>())
}

/// For each position of the indices, in row-major order, how far into the data they lead.
fn offsets<'a>(
    indexing: Indexing,
    arguments: &Arguments<'a>,
    data: Shape<'_>,
    picked: Shape<'_>,
) -> Result<&'a [usize], KernelError> {
    // With nothing to move, PyTorch's `x[indices]` checks nothing, but its `index_select` does.
    if indexing.wraps && picked.count() == 0 {
        return Ok(&[]);
    }
    let offsets = &mut arguments.scratch::<usize>(0)[..arguments.binding().input(1).count()];
    offsets.fill(0);
    for (input, axis) in (1..arguments.input_count()).zip(indexing.axis..) {
        let indices = arguments.input(input);
        let elements = indices.bytes.as_chunks().0;
        let (size, stride) = (data.sizes[axis] as i64, data.strides[axis]);
        let lowest = if indexing.wraps { -size } else { 0 };
        let walk = Walk::new(indices.shape.sizes, [indices.shape.strides]);
        for ([run], row) in walk.rows().zip(offsets.chunks_mut(walk.row_length().max(1))) {
            for (position, offset) in row.iter_mut().enumerate() {
                let index = i64::from_ne_bytes(elements[run.at(position)]);
                if !(lowest..size).contains(&index) {
                    return Err(out_of_range(index, lowest, axis, data.sizes));
                }
                *offset += (if index < 0 { index + size } else { index }) as usize * stride;
            }
        }
    }
    Ok(offsets)
}

#[cold]
fn out_of_range(index: i64, lowest: i64, axis: usize, sizes: &[usize]) -> KernelError {
    let size = sizes[axis];
    let place = match (axis, sizes.len(), size) {
        (0, 2, 1) => "a table of 1 row".into(),
        (0, 2, _) => format!("a table of {size} rows"),
        _ => format!("an axis of size {size}"),
    };
    let expected = match size {
        0 => "no index is valid".into(),
        _ => format!("expected {lowest} to {}", size - 1),
    };
    format!("index {index} is out of range for {place}: {expected}").into()
}

/// Walks the picked elements, giving their places in the data (but for the indexed axes), in the
/// table of offsets, and in the result or the updates.
fn walk(indexing: Indexing, binding: &Binding<'_>, data: Shape<'_>, picked: Shape<'_>) -> Walk<3> {
    let start = indexing.axis;
    let end = start + binding.input(1).sizes.len();
    let data_end = start + binding.inputs.len() - 1;
    Walk::over((0..picked.sizes.len()).map(|axis| {
        let (in_data, in_table) = match axis {
            _ if axis < start => (data.strides[axis], 0),
            _ if axis < end => (0, picked.sizes[axis + 1..end].iter().product()),
            _ => (data.strides[axis - end + data_end], 0),
        };
        (picked.sizes[axis], [in_data, in_table, picked.strides[axis]])
    }))
}

fn gather<const WIDTH: usize>(walk: &Walk<3>, offsets: &[usize], data: &[u8], result: &mut [u8]) {
    let (data, result) = (data.as_chunks::<WIDTH>().0, result.as_chunks_mut().0);
    for [from, table, to] in walk.rows() {
        if table.stride == 0 {
            copy_run(data, from.shifted(offsets[table.start]), result, to, walk.row_length());
        } else {
            for index in 0..walk.row_length() {
                result[to.at(index)] = data[from.at(index) + offsets[table.at(index)]];
            }
        }
    }
}

fn replace<const WIDTH: usize>(walk: &Walk<3>, offsets: &[usize], updates: &[u8], data: &mut [u8]) {
    let (updates, data) = (updates.as_chunks::<WIDTH>().0, data.as_chunks_mut().0);
    for [to, table, from] in walk.rows() {
        if table.stride == 0 {
            copy_run(updates, from, data, to.shifted(offsets[table.start]), walk.row_length());
        } else {
            for index in 0..walk.row_length() {
                data[to.at(index) + offsets[table.at(index)]] = updates[from.at(index)];
            }
        }
    }
}

fn combine<T: Load>(
    reduction: Reduction,
    walk: &Walk<3>,
    offsets: &[usize],
    updates: &View<'_>,
    data: &mut ViewMut<'_>,
) {
    let (mut values, mut totals) = ([T::ZERO; BLOCK], [T::ZERO; BLOCK]);
    let mut merge = |values: &[T], to: Run| {
        let totals = &mut totals[..values.len()];
        T::load(&View { shape: data.shape, bytes: data.bytes }, to, totals);
        T::combine_each(reduction, totals, values);
        store(totals, data, to);
    };
    for ([to, table, from], count) in walk.blocks() {
        T::load(updates, from, &mut values[..count]);
        if table.stride == 0 {
            merge(&values[..count], to.shifted(offsets[table.start]));
        } else {
            // Indices may repeat, so each update must see those before it.
            for index in 0..count {
                merge(&values[index..=index], to.skip(index).shifted(offsets[table.at(index)]));
            }
        }
    }
}

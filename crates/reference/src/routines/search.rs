//! Searching and partial sorting, along the last axis.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, KernelSignature, Registry, View};

use crate::element::Load;
use crate::kernels::order_entries;
use crate::walk::Run;
use crate::wide::with_wide;

pub fn register(registry: &mut Registry) {
    let signature = |name, arguments, scratch_buffers| KernelSignature {
        name,
        arguments,
        results: 1,
        scratch_buffers,
    };
    registry.define_routine(
        signature("reference::search", "Tensor sorted, Tensor values, bool after_equals", 0),
        Search,
    );
    registry.define_routine(
        signature("reference::first_in_order", "Tensor self, bool descending", 1),
        FirstInOrder,
    );
    registry.define_routine(signature("reference::sort_rows", "Tensor self", 0), SortRows);
}

pub fn row_length(sizes: &[usize]) -> usize {
    sizes.last().copied().unwrap_or(1)
}

fn element<T: Load>(view: &View<'_>, position: usize) -> T {
    let mut value = [T::ZERO];
    T::load(view, Run::dense(position), &mut value);
    value[0]
}

/// Bisects each row of `sorted` for each value in the same row of `values`.
struct Search;

impl Kernel for Search {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => search::<T>(arguments));
        Ok(())
    }
}

fn search<T: Load>(arguments: &Arguments<'_>) {
    let (sorted, values) = (arguments.input(0), arguments.input(1));
    let (length, per_row) = (row_length(sorted.shape.sizes), row_length(values.shape.sizes));
    let after_equals = arguments.scalar(0).is_true();
    for (position, result) in arguments.output(0).dense::<i64>().iter_mut().enumerate() {
        let (value, row) = (element::<T>(&values, position), position / per_row * length);
        let (mut low, mut high) = (0, length);
        while low < high {
            let middle = low.midpoint(high);
            let probe = element::<T>(&sorted, row + middle);
            let order = probe.sort_key().cmp(&value.sort_key());
            // As in PyTorch, NaN on either side sends the search to the right.
            if probe.is_nan() || order.is_lt() || order.is_eq() && after_equals {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        *result = low as i64;
    }
}

/// The first positions of a stable sort of each row, as many as the result holds.
struct FirstInOrder;

impl Kernel for FirstInOrder {
    fn scratch_bytes(&self, binding: &Binding<'_>, _index: usize) -> usize {
        row_length(binding.input(0).sizes).saturating_mul(size_of::<u128>())
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (input, result) = (arguments.input(0), arguments.output(0));
        let (length, count) = (row_length(input.shape.sizes), row_length(result.shape.sizes));
        let (entries, descending) =
            (&mut arguments.scratch::<u128>(0)[..length], arguments.scalar(0).is_true());
        for (row, positions) in result.dense::<i64>().chunks_mut(count.max(1)).enumerate() {
            order_entries(&input, input.shape.sizes.len() - 1, row * length, descending, entries);
            entries.select_nth_unstable(count - 1);
            entries[..count].sort_unstable();
            positions
                .iter_mut()
                .zip(&*entries)
                .for_each(|(position, &entry)| *position = entry as i64);
        }
        Ok(())
    }
}

/// The positions that put a matrix's rows in dictionary order.
struct SortRows;

impl Kernel for SortRows {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => sort_rows::<T>(arguments));
        Ok(())
    }
}

fn sort_rows<T: Load>(arguments: &Arguments<'_>) {
    let (input, order) = (arguments.input(0), arguments.output(0).dense::<i64>());
    let length = row_length(input.shape.sizes);
    let keys = |row: i64| {
        (0..length)
            .map(move |column| element::<T>(&input, row as usize * length + column).sort_key())
    };
    order.iter_mut().zip(0..).for_each(|(entry, row)| *entry = row);
    order.sort_unstable_by(|&a, &b| keys(a).cmp(keys(b)).then(a.cmp(&b)));
}

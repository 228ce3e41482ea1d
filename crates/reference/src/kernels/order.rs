//! Kernels that give positions by the order of the elements.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, View};

use crate::element::Load;
use crate::walk::{BLOCK, Run, blocks, line_starts};
use crate::wide::{Wide, with_wide};

pub struct ArgReduce {
    pub largest: bool,
    pub axis: usize,
}

impl Kernel for ArgReduce {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (input, result) = (arguments.input(0), arguments.binding().output(0));
        if input.shape.sizes[self.axis] == 0 && result.count() > 0 {
            return Err("an empty axis has no largest or smallest element".into());
        }
        with_wide!(input.shape.dtype, T => self.find::<T>(arguments));
        Ok(())
    }
}

impl ArgReduce {
    fn find<T: Load>(&self, arguments: &Arguments<'_>) {
        let (input, result) = (arguments.input(0), arguments.output(0));
        let lines = line_starts(input.shape, result.shape, self.axis);
        let (positions, mut values) = (result.dense::<i64>(), [T::ZERO; BLOCK]);
        for [start, to] in lines.offsets() {
            let (mut best, mut best_position) = (0, 0);
            visit_line(&input, self.axis, start, &mut values, |position, value| {
                let key = value.sort_key();
                let merit = if self.largest || value.is_nan() { key } else { !key };
                if merit > best {
                    (best, best_position) = (merit, position);
                }
            });
            positions[to] = best_position as i64;
        }
    }
}

pub struct ArgSort {
    pub descending: bool,
    pub axis: usize,
}

impl Kernel for ArgSort {
    fn scratch_bytes(&self, binding: &Binding<'_>, _index: usize) -> usize {
        binding.input(0).sizes[self.axis].saturating_mul(size_of::<u128>())
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (input, result) = (arguments.input(0), arguments.output(0));
        let lines = line_starts(input.shape, result.shape, self.axis);
        let (length, stride) = (result.shape.sizes[self.axis], result.shape.strides[self.axis]);
        let positions = result.dense::<i64>();
        let entries = &mut arguments.scratch::<u128>(0)[..length];
        for [start, to] in lines.offsets() {
            order_entries(&input, self.axis, start, self.descending, entries);
            entries.sort_unstable();
            for (rank, &entry) in entries.iter().enumerate() {
                positions[to + rank * stride] = entry as i64;
            }
        }
        Ok(())
    }
}

/// Fills `entries` with numbers that order as a line's elements do. Their low halves are the
/// positions, which break ties, since a stable sort would allocate.
pub fn order_entries(
    input: &View<'_>,
    axis: usize,
    start: usize,
    descending: bool,
    entries: &mut [u128],
) {
    with_wide!(input.shape.dtype, T => {
        visit_line(input, axis, start, &mut [T::ZERO; BLOCK], |position, value| {
            let key = if descending { !value.sort_key() } else { value.sort_key() };
            entries[position] = u128::from(key) << 64 | position as u128;
        })
    });
}

fn visit_line<T: Load>(
    input: &View<'_>,
    axis: usize,
    start: usize,
    values: &mut [T; BLOCK],
    mut visit: impl FnMut(usize, T),
) {
    let line = Run { start, stride: input.shape.strides[axis] };
    for (first, count) in blocks(input.shape.sizes[axis]) {
        T::load(input, line.skip(first), &mut values[..count]);
        (first..).zip(&values[..count]).for_each(|(position, &value)| visit(position, value));
    }
}

//! Matrix products and convolutions. Both widen a panel of a few columns into scratch, and multiply
//! one row after another by it.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError};
use rushlight_ir::Window;

use super::window::Sweep;
use crate::element::{Load, store};
use crate::walk::{BLOCK, Run, Walk, blocks};
use crate::wide::{Wide, wide_size, with_wide};

pub struct MatMul;

impl Kernel for MatMul {
    fn scratch_bytes(&self, binding: &Binding<'_>, _index: usize) -> usize {
        let sizes = binding.input(1).sizes;
        row_and_panel_bytes(binding, sizes[sizes.len() - 2])
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => multiply_matrices::<T>(arguments));
        Ok(())
    }
}

fn multiply_matrices<T: Load>(arguments: &Arguments<'_>) {
    let (a, b, mut result) = (arguments.input(0), arguments.input(1), arguments.output(0));
    let (last, b_last) = (a.shape.sizes.len() - 1, b.shape.sizes.len() - 1);
    let depth = a.shape.sizes[last];
    let rows = Walk::over((0..last).map(|axis| {
        let b_stride = if axis + 1 < b_last { b.shape.strides[axis] } else { 0 };
        (a.shape.sizes[axis], [a.shape.strides[axis], b_stride, result.shape.strides[axis]])
    }));
    let (row, panel) = arguments.scratch::<T>(0).split_at_mut(depth);
    let mut totals = [T::ZERO; BLOCK];
    for (first, count) in blocks(b.shape.sizes[b_last]) {
        let columns = Run { start: 0, stride: b.shape.strides[b_last] }.skip(first);
        let mut matrix_in_panel = None;
        for [a_start, b_start, to] in rows.offsets() {
            if matrix_in_panel.replace(b_start) != Some(b_start) {
                let lines = Run { start: b_start, stride: b.shape.strides[b_last - 1] };
                for (index, line) in panel.chunks_exact_mut(count).take(depth).enumerate() {
                    T::load(&b, columns.shifted(lines.at(index)), line);
                }
            }
            T::load(&a, Run { start: a_start, stride: a.shape.strides[last] }, row);
            multiply_row(row, panel, &mut totals[..count]);
            store(&totals[..count], &mut result, Run::dense(to + first));
        }
    }
}

pub struct Convolution {
    pub window: Window,
    pub groups: usize,
}

impl Kernel for Convolution {
    fn scratch_bytes(&self, binding: &Binding<'_>, _index: usize) -> usize {
        row_and_panel_bytes(binding, binding.input(1).sizes[1..].iter().product())
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => self.convolve::<T>(arguments));
        Ok(())
    }
}

impl Convolution {
    fn convolve<T: Load>(&self, arguments: &Arguments<'_>) {
        let (input, weight) = (arguments.input(0), arguments.input(1));
        let mut result = arguments.output(0);
        let (strides, result_strides) = (input.shape.strides, result.shape.strides);
        let (filters, channels) = (weight.shape.sizes[0] / self.groups, weight.shape.sizes[1]);
        let sweep = Sweep::new(&self.window, input.shape, result.shape);
        let filter_walk = Walk::new(&weight.shape.sizes[1..], [&weight.shape.strides[1..]]);
        let groups = Walk::over([
            (input.shape.sizes[0], [strides[0], 0, result_strides[0]]),
            (self.groups, [channels * strides[1], filters, filters * result_strides[1]]),
        ]);
        let depth = weight.shape.sizes[1..].iter().product();
        let (row, panel) = arguments.scratch::<T>(0).split_at_mut(depth);
        let mut totals = [T::ZERO; BLOCK];
        for [from, first_filter, to] in groups.offsets() {
            for (first, count) in sweep.strips() {
                panel[..depth * count].fill(T::ZERO);
                let mut filled = 0;
                for channel in 0..channels {
                    sweep.for_each_tap(first, count, &mut |inside, run| {
                        let run = run.shifted(from + channel * strides[1]);
                        T::load(&input, run, &mut panel[filled..][inside]);
                        filled += count;
                    });
                }
                for filter in 0..filters {
                    let start = (first_filter + filter) * weight.shape.strides[0];
                    let parts = row.chunks_mut(filter_walk.row_length().max(1));
                    for ([run], part) in filter_walk.rows().zip(parts) {
                        T::load(&weight, run.shifted(start), part);
                    }
                    multiply_row(row, panel, &mut totals[..count]);
                    let to = Run::dense(to + filter * result_strides[1] + first);
                    store(&totals[..count], &mut result, to);
                }
            }
        }
    }
}

fn row_and_panel_bytes(binding: &Binding<'_>, depth: usize) -> usize {
    let result = binding.output(0);
    let columns = result.sizes[result.sizes.len() - 1].min(BLOCK);
    depth.saturating_mul((1 + columns) * wide_size(result.dtype))
}

/// The panel has a line as long as `totals` for each element of the row.
fn multiply_row<T: Wide>(row: &[T], panel: &[T], totals: &mut [T]) {
    totals.fill(T::ZERO);
    for (&factor, line) in row.iter().zip(panel.chunks_exact(totals.len())) {
        for (total, &value) in totals.iter_mut().zip(line) {
            *total = total.plus(factor.times(value));
        }
    }
}

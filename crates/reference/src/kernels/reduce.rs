//! Reductions over axes, prefixes and windows. Each combines its elements in row-major order,
//! whatever the strides.

use rushlight_backend::{Arguments, Kernel, KernelError};
use rushlight_ir::{Reduction, Window};

use super::window::Sweep;
use crate::element::{Load, store};
use crate::walk::{BLOCK, Run, Walk, blocks, line_starts};
use crate::wide::with_wide;

pub struct Reduce {
    pub reduction: Reduction,
    pub axes: Vec<usize>,
}

impl Kernel for Reduce {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => self.reduce::<T>(arguments));
        Ok(())
    }
}

impl Reduce {
    fn reduce<T: Load>(&self, arguments: &Arguments<'_>) {
        let (input, mut result) = (arguments.input(0), arguments.output(0));
        let (sizes, strides) = (input.shape.sizes, input.shape.strides);
        let kept_axes = (0..sizes.len()).filter(|axis| !self.axes.contains(axis));
        let kept = Walk::over(
            (kept_axes.zip(result.shape.strides))
                .map(|(axis, &stride)| (sizes[axis], [strides[axis], stride])),
        );
        let reduced = Walk::over(self.axes.iter().map(|&axis| (sizes[axis], [strides[axis]])));
        // Read along whichever rows are long enough to pay for a call, and else along the denser.
        let cost = |length: usize, stride: usize| (8usize.saturating_sub(length), stride);
        let along_results = cost(kept.row_length(), kept.row_strides()[0])
            < cost(reduced.row_length(), reduced.row_strides()[0]);

        let identity = T::identity(self.reduction, input.shape.dtype);
        let (mut totals, mut values) = ([T::ZERO; BLOCK], [T::ZERO; BLOCK]);
        for ([from, to], count) in kept.blocks() {
            let totals = &mut totals[..count];
            totals.fill(identity);
            if along_results {
                for [offset] in reduced.offsets() {
                    T::load(&input, from.shifted(offset), &mut values[..count]);
                    T::combine_each(self.reduction, totals, &values);
                }
            } else {
                for (index, total) in totals.iter_mut().enumerate() {
                    for ([run], length) in reduced.blocks() {
                        T::load(&input, run.shifted(from.at(index)), &mut values[..length]);
                        let combine = |total: T, &value| total.combine(self.reduction, value);
                        *total = values[..length].iter().fold(*total, combine);
                    }
                }
            }
            store(totals, &mut result, to);
        }
    }
}

pub struct Scan {
    pub reduction: Reduction,
    pub axis: usize,
}

impl Kernel for Scan {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => self.scan::<T>(arguments));
        Ok(())
    }
}

impl Scan {
    fn scan<T: Load>(&self, arguments: &Arguments<'_>) {
        let (input, mut result) = (arguments.input(0), arguments.output(0));
        let identity = T::identity(self.reduction, input.shape.dtype);
        let mut values = [T::ZERO; BLOCK];
        for [from, to] in line_starts(input.shape, result.shape, self.axis).offsets() {
            let from = Run { start: from, stride: input.shape.strides[self.axis] };
            let to = Run { start: to, stride: result.shape.strides[self.axis] };
            let mut total = identity;
            for (first, count) in blocks(input.shape.sizes[self.axis]) {
                T::load(&input, from.skip(first), &mut values[..count]);
                for value in &mut values[..count] {
                    total = total.combine(self.reduction, *value);
                    *value = total;
                }
                store(&values[..count], &mut result, to.skip(first));
            }
        }
    }
}

pub struct Pool {
    pub reduction: Reduction,
    pub window: Window,
}

impl Kernel for Pool {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        with_wide!(arguments.binding().input(0).dtype, T => self.pool::<T>(arguments));
        Ok(())
    }
}

impl Pool {
    fn pool<T: Load>(&self, arguments: &Arguments<'_>) {
        let (input, mut result) = (arguments.input(0), arguments.output(0));
        let sweep = Sweep::new(&self.window, input.shape, result.shape);
        let planes =
            Walk::new(&input.shape.sizes[..2], [input.shape.strides, result.shape.strides]);
        let identity = T::identity(self.reduction, input.shape.dtype);
        let (mut totals, mut values) = ([T::ZERO; BLOCK], [T::ZERO; BLOCK]);
        for [from, to] in planes.offsets() {
            for (first, count) in sweep.strips() {
                totals[..count].fill(identity);
                sweep.for_each_tap(first, count, &mut |inside, run| {
                    let values = &mut values[inside.clone()];
                    T::load(&input, run.shifted(from), values);
                    T::combine_each(self.reduction, &mut totals[inside], values);
                });
                store(&totals[..count], &mut result, Run::dense(to + first));
            }
        }
    }
}

//! Which input elements a sliding window covers.

use std::ops::Range;

use rushlight_backend::Shape;
use rushlight_ir::{MAX_RANK, Window};

use crate::walk::{Run, blocks};

/// A window's way over one channel. Results are counted in row-major order, and taken in strips:
/// neighbours along the last axis.
pub struct Sweep<'a> {
    window: &'a Window,
    input_sizes: &'a [usize],
    input_strides: &'a [usize],
    result_sizes: &'a [usize],
}

impl<'a> Sweep<'a> {
    pub fn new(window: &'a Window, input: Shape<'a>, result: Shape<'a>) -> Sweep<'a> {
        Sweep {
            window,
            input_sizes: &input.sizes[2..],
            input_strides: &input.strides[2..],
            result_sizes: &result.sizes[2..],
        }
    }

    /// Every strip, as `(first, count)`.
    pub fn strips(&self) -> impl Iterator<Item = (usize, usize)> {
        let (&width, outer) = self.result_sizes.split_last().unwrap_or((&1, &[]));
        (0..outer.iter().product()).flat_map(move |row: usize| {
            blocks(width).map(move |(first, count)| (row * width + first, count))
        })
    }

    /// Visits each position in the window, in row-major order, with the part of the strip for which
    /// it is not padding, which may be empty, and the input elements that this part reads.
    pub fn for_each_tap(
        &self,
        first: usize,
        count: usize,
        visit: &mut dyn FnMut(Range<usize>, Run),
    ) {
        let (mut coordinates, mut rest) = ([0; MAX_RANK], first);
        for (axis, size) in self.result_sizes.iter().enumerate().rev() {
            (coordinates[axis], rest) = (rest % size, rest / size);
        }
        self.descend(0, &coordinates, 0..count, Run::dense(0), visit);
    }

    fn descend(
        &self,
        axis: usize,
        coordinates: &[usize; MAX_RANK],
        inside: Range<usize>,
        run: Run,
        visit: &mut dyn FnMut(Range<usize>, Run),
    ) {
        let Some(&size) = self.input_sizes.get(axis) else { return visit(inside, run) };
        let (step, padding) = (self.window.stride[axis], self.window.padding[axis]);
        let (stride, is_last) = (self.input_strides[axis], axis + 1 == self.input_sizes.len());
        for tap in 0..self.window.size[axis] {
            // Where the strip's first result reads, counted from the start of the padding.
            let position = coordinates[axis] * step + tap * self.window.dilation[axis];
            let results_before = |edge: usize| edge.saturating_sub(position).div_ceil(step);
            let inside = if is_last {
                results_before(padding).min(inside.end)
                    ..results_before(padding + size).min(inside.end)
            } else if (padding..padding + size).contains(&position) {
                inside.clone()
            } else {
                0..0
            };
            let skipped = (position + inside.start * step).saturating_sub(padding);
            let run = Run { start: run.start + skipped * stride, stride: step * stride };
            self.descend(axis + 1, coordinates, inside, run, visit);
        }
    }
}

//! Steps through several strided operands of one shape together, a row at a time.

use rushlight_backend::Shape;
use rushlight_ir::MAX_RANK;

/// How many elements are widened at a time: enough to hide dispatch, few enough to clear cheaply.
pub const BLOCK: usize = 64;

/// Evenly spaced elements of one operand.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: usize,
    pub stride: usize,
}

impl Run {
    /// Neighbouring elements.
    pub fn dense(start: usize) -> Run {
        Run { start, stride: 1 }
    }

    /// Where the run's element `index` lies.
    #[inline]
    pub fn at(self, index: usize) -> usize {
        self.start + index * self.stride
    }

    /// The run without its first `count` elements.
    #[inline]
    pub fn skip(self, count: usize) -> Run {
        Run { start: self.at(count), ..self }
    }

    #[inline]
    pub fn shifted(self, offset: usize) -> Run {
        Run { start: self.start + offset, ..self }
    }
}

/// Cuts `0..length` into pieces of at most [`BLOCK`], as `(first, count)`.
#[inline]
pub fn blocks(length: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..length.div_ceil(BLOCK)).map(move |block| (block * BLOCK, BLOCK.min(length - block * BLOCK)))
}

#[derive(Clone, Copy)]
struct Axis<const N: usize> {
    size: usize,
    strides: [usize; N],
}

/// The row-major order of `N` operands, with axes that step as one merged.
pub struct Walk<const N: usize> {
    outer: [Axis<N>; MAX_RANK],
    outer_rank: usize,
    row: Axis<N>,
}

impl<const N: usize> Walk<N> {
    #[inline]
    pub fn new(sizes: &[usize], strides: [&[usize]; N]) -> Self {
        Walk::over((0..sizes.len()).map(|axis| (sizes[axis], strides.map(|own| own[axis]))))
    }

    /// Takes each axis's size and strides, outermost first.
    #[inline]
    pub fn over(axes: impl IntoIterator<Item = (usize, [usize; N])>) -> Self {
        let outer = [Axis { size: 0, strides: [0; N] }; MAX_RANK];
        let mut walk = Walk { outer, outer_rank: 0, row: Axis { size: 1, strides: [0; N] } };
        axes.into_iter().for_each(|(size, strides)| walk.push(Axis { size, strides }));
        walk
    }

    fn push(&mut self, axis: Axis<N>) {
        if axis.size == 1 || self.row.size == 0 {
            return;
        }
        if axis.size == 0 || self.row.size == 1 {
            self.row = axis;
        } else if self.row.strides == axis.strides.map(|stride| stride.saturating_mul(axis.size)) {
            self.row = Axis { size: self.row.size.saturating_mul(axis.size), ..axis };
        } else {
            self.outer[self.outer_rank] = std::mem::replace(&mut self.row, axis);
            self.outer_rank += 1;
        }
    }

    /// Gives up row-major order where its rows are too short to pay for their dispatch.
    pub fn prefer_long_rows(&mut self) {
        const SHORT: usize = 8;
        for axis in self.outer[..self.outer_rank].iter_mut().rev() {
            if (1..SHORT).contains(&self.row.size) && axis.size > self.row.size {
                std::mem::swap(axis, &mut self.row);
            }
        }
    }

    pub fn row_length(&self) -> usize {
        self.row.size
    }

    pub fn row_strides(&self) -> [usize; N] {
        self.row.strides
    }

    /// Each operand's part of every row. No row is empty.
    #[inline]
    pub fn rows(&self) -> Rows<'_, N> {
        Rows { walk: self, position: [0; MAX_RANK], next: (self.row.size > 0).then_some([0; N]) }
    }

    /// The rows in pieces of at most [`BLOCK`] elements, each with its length.
    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = ([Run; N], usize)> {
        let (mut rows, length) = (self.rows(), self.row.size);
        let (mut row, mut first) = ([Run::dense(0); N], length);
        std::iter::from_fn(move || {
            if first == length {
                (row, first) = (rows.next()?, 0);
            }
            let (runs, count) = (row.map(|run| run.skip(first)), BLOCK.min(length - first));
            first += count;
            Some((runs, count))
        })
    }

    /// Where each operand has every element.
    #[inline]
    pub fn offsets(&self) -> impl Iterator<Item = [usize; N]> {
        let length = self.row.size;
        self.rows().flat_map(move |row| (0..length).map(move |index| row.map(|run| run.at(index))))
    }
}

pub struct Rows<'a, const N: usize> {
    walk: &'a Walk<N>,
    position: [usize; MAX_RANK],
    next: Option<[usize; N]>,
}

impl<const N: usize> Iterator for Rows<'_, N> {
    type Item = [Run; N];

    #[inline]
    fn next(&mut self) -> Option<[Run; N]> {
        let mut starts = self.next.take()?;
        let row =
            std::array::from_fn(|n| Run { start: starts[n], stride: self.walk.row.strides[n] });
        let axes = &self.walk.outer[..self.walk.outer_rank];
        for (axis, position) in axes.iter().zip(&mut self.position).rev() {
            if *position + 1 < axis.size {
                *position += 1;
                self.next = Some(std::array::from_fn(|n| starts[n] + axis.strides[n]));
                break;
            }
            starts = std::array::from_fn(|n| starts[n] - *position * axis.strides[n]);
            *position = 0;
        }
        Some(row)
    }
}

/// Walks the starts of the lines along `axis`, in an input and in a result that has that axis too
/// or has lost it.
pub fn line_starts(input: Shape<'_>, result: Shape<'_>, axis: usize) -> Walk<2> {
    let lost = input.sizes.len() - result.sizes.len();
    Walk::over((0..input.sizes.len()).filter(|&other| other != axis).map(|other| {
        let in_result = if other < axis { other } else { other - lost };
        (input.sizes[other], [input.strides[other], result.strides[in_result]])
    }))
}

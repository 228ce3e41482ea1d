//! Stride arithmetic, on symbolic and on concrete sizes.

use std::cmp::Reverse;

use crate::Size;

/// Where a tensor's elements lie in a flat run of elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub shape: Vec<Size>,
    pub strides: Vec<Size>,
    pub offset: Size,
}

impl Layout {
    pub fn contiguous(shape: &[Size]) -> Layout {
        Layout::dense(shape, &Vec::from_iter(0..shape.len()))
    }

    /// A layout without gaps whose axes nest in `order`, outermost first.
    pub fn dense(shape: &[Size], order: &[usize]) -> Layout {
        let mut strides = vec![Size::ONE; shape.len()];
        let mut stride = Size::ONE;
        for &axis in order.iter().rev() {
            strides[axis] = stride.clone();
            stride = stride * &shape[axis];
        }
        Layout { shape: shape.to_vec(), strides, offset: Size::ZERO }
    }

    pub fn count(&self) -> Size {
        self.shape.iter().product()
    }

    /// The axes from the largest typical stride to the smallest.
    pub fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.shape.len());
        order.sort_by_cached_key(|&axis| {
            (Reverse(self.strides[axis].hint()), self.shape[axis].hint() == 1)
        });
        order
    }

    /// Whether both step through their elements alike. The offsets may differ.
    pub fn steps_like(&self, other: &Layout) -> bool {
        let same = |axis: usize| {
            self.shape[axis].is(1) || self.strides.get(axis) == other.strides.get(axis)
        };
        self.shape == other.shape && (0..self.shape.len()).all(same)
    }

    pub fn is_contiguous(&self) -> bool {
        self.steps_like(&Layout::contiguous(&self.shape))
    }

    /// Whether the elements fill a run without gaps or repeats, in any order of axes.
    pub fn is_dense(&self) -> bool {
        self.steps_like(&Layout::dense(&self.shape, &self.order()))
    }

    pub fn permuted(&self, axes: &[usize]) -> Layout {
        let pick = |sizes: &[Size]| axes.iter().map(|&axis| sizes[axis].clone()).collect();
        Layout {
            shape: pick(&self.shape),
            strides: pick(&self.strides),
            offset: self.offset.clone(),
        }
    }

    /// Repeats axes of size 1 up to `shape`, which has the same rank.
    pub fn expanded(&self, shape: &[Size]) -> Layout {
        let stride = |axis: usize| {
            if self.shape[axis] == shape[axis] { self.strides[axis].clone() } else { Size::ZERO }
        };
        let strides = (0..shape.len()).map(stride).collect();
        Layout { shape: shape.to_vec(), strides, offset: self.offset.clone() }
    }

    pub fn sliced(&self, axis: usize, start: &Size, length: &Size, step: usize) -> Layout {
        let mut result = self.clone();
        result.offset = &self.offset + start * &self.strides[axis];
        result.shape[axis] = length.clone();
        result.strides[axis] = &self.strides[axis] * step;
        result
    }

    /// The same elements in row-major order under another shape, if strides can express that.
    pub fn reshaped(&self, shape: &[Size]) -> Option<Layout> {
        // Runs of axes that step as one, innermost first, each with its length and stride.
        let mut runs: Vec<(Size, Size)> = Vec::new();
        for (size, stride) in
            self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| !size.is(1))
        {
            match runs.last_mut() {
                Some((length, inner)) if &*length * &*inner == *stride => *length = &*length * size,
                _ => runs.push((size.clone(), stride.clone())),
            }
        }
        let mut result = Layout { offset: self.offset.clone(), ..Layout::contiguous(shape) };
        if runs.len() <= 1 || self.shape.iter().any(|size| size.is(0)) {
            let inner = runs.first().map_or(Size::ONE, |(_, stride)| stride.clone());
            result.strides.iter_mut().for_each(|stride| *stride = &*stride * &inner);
            return Some(result);
        }
        let (mut run, mut covered) = (0, Size::ONE);
        for axis in (0..shape.len()).rev() {
            if covered == runs[run].0 && run + 1 < runs.len() && !shape[axis].is(1) {
                (run, covered) = (run + 1, Size::ONE);
            }
            result.strides[axis] = &covered * &runs[run].1;
            covered = covered * &shape[axis];
        }
        (run + 1 == runs.len() && covered == runs[run].0).then_some(result)
    }
}

/// The sizes as numbers, if all are known.
pub fn known(sizes: &[Size]) -> Option<Vec<usize>> {
    sizes.iter().map(Size::known_usize).collect()
}

/// The permutation that undoes `axes`.
pub fn inverse(axes: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; axes.len()];
    axes.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

pub fn contiguous_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

#[inline]
pub fn is_contiguous(shape: &[usize], strides: &[usize]) -> bool {
    let mut expected = 1;
    let steps = shape.iter().zip(strides).rev().all(|(&size, &stride)| {
        let matches = size == 1 || stride == expected;
        expected = expected.saturating_mul(size);
        matches
    });
    steps || shape.contains(&0)
}

/// The number of elements from the first of a view to its last, or `None` on overflow.
pub fn span(shape: &[usize], strides: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    let add = |span: usize, (&size, &stride): (&usize, &usize)| {
        span.checked_add((size - 1).checked_mul(stride)?)
    };
    shape.iter().zip(strides).try_fold(1, add)
}

/// Visits a view in row-major order, as runs of neighbouring elements: `(start, length)`.
pub fn for_each_run(
    shape: &[usize],
    strides: &[usize],
    start: usize,
    visit: &mut impl FnMut(usize, usize),
) {
    if is_contiguous(shape, strides) {
        let length = shape.iter().product();
        if length > 0 {
            visit(start, length);
        }
    } else if let [size] = shape {
        (0..*size).for_each(|index| visit(start + index * strides[0], 1));
    } else {
        for index in 0..shape[0] {
            for_each_run(&shape[1..], &strides[1..], start + index * strides[0], visit);
        }
    }
}

/// Copies a strided view of elements `width` bytes wide into row-major order.
pub fn gather(source: &[u8], width: usize, shape: &[usize], strides: &[usize], target: &mut [u8]) {
    let mut written = 0;
    for_each_run(shape, strides, 0, &mut |start, length| {
        target[written..][..length * width]
            .copy_from_slice(&source[start * width..][..length * width]);
        written += length * width;
    });
}

/// Copies row-major elements `width` bytes wide into a strided view.
pub fn scatter(source: &[u8], width: usize, shape: &[usize], strides: &[usize], target: &mut [u8]) {
    let mut read = 0;
    for_each_run(shape, strides, 0, &mut |start, length| {
        target[start * width..][..length * width]
            .copy_from_slice(&source[read..][..length * width]);
        read += length * width;
    });
}

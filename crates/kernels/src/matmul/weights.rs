//! Weights as a model holds them, before they are packed.

use std::ops::Range;

use crate::simd::{MAX_LANES, Vector, vectorized};
use crate::transpose::copy_matrix;
use crate::view::assert_holds;
use crate::{Element, Matrix};

/// The most lines and columns that are read at once.
pub(super) const BLOCK_SIDE: usize = 4 * MAX_LANES;

/// Some neighbouring columns of a matrix, with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    pub bytes: &'a [u8],
    pub element: Element,
    pub count: usize,
    /// Of a step of depth and of a column, in elements.
    pub strides: [usize; 2],
}

/// A matrix with one row per step of depth.
#[derive(Clone, Debug)]
pub struct Weights<'a> {
    pub depth: usize,
    pub parts: Vec<Columns<'a>>,
    /// What each column is multiplied by, or nothing.
    pub factors: &'a [f32],
}

impl<'a> From<Matrix<'a>> for Weights<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        let columns = Columns {
            bytes: bytemuck::cast_slice(matrix.data),
            element: Element::F32,
            count: matrix.columns,
            strides: [matrix.row_stride, matrix.column_stride],
        };
        Weights { depth: matrix.rows, parts: vec![columns], factors: &[] }
    }
}

impl Weights<'_> {
    pub(super) fn columns(&self) -> usize {
        self.parts.iter().map(|part| part.count).sum()
    }

    #[track_caller]
    pub(super) fn assert_in_bounds(&self) {
        for Columns { bytes, element, count, strides } in &self.parts {
            assert_holds(
                "the matrix",
                bytes.len() / element.bytes(),
                [self.depth, *count],
                *strides,
            );
        }
        assert!([0, self.columns()].contains(&self.factors.len()), "each column needs a factor");
    }

    pub(super) fn is_row_major(&self) -> bool {
        self.parts.iter().all(|part| part.strides[1] == 1)
    }

    /// Copies a block that is not empty, without its factors, as lines that zeros pad to whole vectors.
    pub(super) fn read<'o, V: Vector>(
        &self,
        lines: Range<usize>,
        columns: Range<usize>,
        out: &'o mut [f32],
    ) -> &'o mut [f32] {
        let line_len = columns.len().next_multiple_of(V::LANES);
        let out = &mut out[..lines.len() * line_len];
        if line_len != columns.len() {
            out.fill(0.0);
        }
        let mut first = 0;
        for part in &self.parts {
            let own = columns.start.max(first)..columns.end.min(first + part.count);
            if !own.is_empty() {
                let (corner, size) = ([lines.start, own.start - first], [lines.len(), own.len()]);
                part.copy::<V>(corner, size, &mut out[own.start - columns.start..], line_len);
            }
            first += part.count;
        }
        out
    }
}

impl Columns<'_> {
    fn copy<V: Vector>(
        &self,
        corner: [usize; 2],
        size: [usize; 2],
        out: &mut [f32],
        stride: usize,
    ) {
        let [row_stride, column_stride] = self.strides;
        let width = self.element.bytes();
        let bytes = &self.bytes[(corner[0] * row_stride + corner[1] * column_stride) * width..];
        if self.element == Element::F32 {
            let (data, [rows, columns]) = (bytemuck::cast_slice(bytes), size);
            return copy_matrix::<V>(
                Matrix { data, rows, columns, row_stride, column_stride },
                out,
                stride,
            );
        }
        // Elements are widened along the axis on which they are adjacent.
        let (outer, inner) = if row_stride == 1 { (1, 0) } else { (0, 1) };
        let mut wide = [0.0; BLOCK_SIDE * BLOCK_SIDE];
        vectorized!(
            V,
            for (index, run) in wide.chunks_exact_mut(size[inner]).take(size[outer]).enumerate() {
                self.element.read(
                    &bytes[index * self.strides[outer] * width..],
                    self.strides[inner],
                    run,
                );
            }
        );
        let wide = Matrix::dense(&wide, size[outer], size[inner]);
        copy_matrix::<V>(if outer == 1 { wide.transposed() } else { wide }, out, stride);
    }
}

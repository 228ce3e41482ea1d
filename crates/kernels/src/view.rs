//! Strided views of slices, and the bounds checks that kernels rely on.

/// A matrix with any strides, counted in elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub data: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// A contiguous, row-major matrix.
    pub fn dense(data: &'a [f32], rows: usize, columns: usize) -> Self {
        Matrix { data, rows, columns, row_stride: columns, column_stride: 1 }
    }

    /// The same elements, with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        let Matrix { data, rows, columns, row_stride, column_stride } = self;
        Matrix {
            data,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    /// The block of `size` rows and columns at `corner`, which must not be empty.
    #[inline]
    pub(crate) fn block(self, corner: [usize; 2], size: [usize; 2]) -> Self {
        let data = &self.data[corner[0] * self.row_stride + corner[1] * self.column_stride..];
        Matrix { data, rows: size[0], columns: size[1], ..self }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn assert_in_bounds(&self, name: &str) {
        assert_holds(
            name,
            self.data.len(),
            [self.rows, self.columns],
            [self.row_stride, self.column_stride],
        );
    }
}

/// Contiguous rows that start `stride` elements apart. A stride of 0 repeats one row.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub data: &'a [f32],
    pub stride: usize,
}

impl Rows<'_> {
    #[inline]
    #[track_caller]
    pub(crate) fn assert_holds(&self, name: &str, rows: usize, columns: usize) {
        assert_holds(name, self.data.len(), [rows, columns], [self.stride, 1]);
    }
}

/// Contiguous rows to write, which start `stride` elements apart. Elements between the rows are left alone.
#[derive(Debug)]
pub struct RowsMut<'a> {
    pub data: &'a mut [f32],
    pub stride: usize,
}

impl RowsMut<'_> {
    #[inline]
    #[track_caller]
    pub(crate) fn assert_holds(&self, rows: usize, columns: usize) {
        assert_holds("the output", self.data.len(), [rows, columns], [self.stride, 1]);
        assert!(rows <= 1 || self.stride >= columns, "the rows of the output overlap");
    }
}

/// Panics unless `len` elements hold every index of a strided array.
#[inline]
#[track_caller]
pub(crate) fn assert_holds<const N: usize>(
    name: &str,
    len: usize,
    sizes: [usize; N],
    strides: [usize; N],
) {
    if !sizes.contains(&0) {
        let last = (0..N).fold(0usize, |sum, axis| {
            sum.saturating_add((sizes[axis] - 1).saturating_mul(strides[axis]))
        });
        assert!(
            last < len,
            "{name} has {len} elements, too few for sizes {sizes:?} and strides {strides:?}"
        );
    }
}

/// The product of `sizes`. It saturates, so that an overflow fails a bounds check instead of passing it.
#[inline]
pub(crate) fn volume<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

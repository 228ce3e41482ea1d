//! Transposition of 32-bit elements.

use crate::cpu::{ELEMENT_WORK, even_part};
use crate::memory::Shared;
use crate::simd::{MAX_LANES, Vector, vectorized, with_vector};
use crate::view::volume;
use crate::{Cpu, Matrix};

/// The side of the squares that are finished one at a time, so that their lines stay in the first-level cache.
const BLOCK: usize = 64;

/// Turns a dense `[batch, rows, columns]` array into a dense `[batch, columns, rows]` one.
pub fn transpose(
    cpu: &Cpu,
    batch: usize,
    rows: usize,
    columns: usize,
    input: &[u32],
    out: &mut [u32],
) {
    let len = volume([batch, rows, columns]);
    // Elements are only moved, never computed with, so every bit pattern survives as a float.
    let input: &[f32] = bytemuck::cast_slice(&input[..len]);
    let out: &mut [f32] = bytemuck::cast_slice_mut(&mut out[..len]);
    if len == 0 || rows == 1 || columns == 1 {
        return out.copy_from_slice(input);
    }
    let cpu = cpu.for_work(len * ELEMENT_WORK);
    let long_side = rows.max(columns);
    let blocks = long_side.div_ceil(BLOCK);
    let parts = cpu.preferred_tasks().div_ceil(batch).min(blocks);
    let tasks = cpu.preferred_tasks().min(batch * parts);
    let out = Shared::new(out);
    cpu.for_each(tasks, |task| {
        for piece in even_part(batch * parts, tasks, task) {
            let (first, part) = (piece / parts * rows * columns, even_part(blocks, parts, piece % parts));
            let (start, size) = (part.start * BLOCK, (part.end * BLOCK).min(long_side) - part.start * BLOCK);
            let (corner, size) = if rows >= columns { ([start, 0], [size, columns]) } else { ([0, start], [rows, size]) };
            let block = Matrix::dense(&input[first..], rows, columns).block(corner, size);
            // SAFETY: the block lies inside the input, and its mirror image in the output belongs to this task alone.
            unsafe { with_vector!(cpu, V => transpose_block::<V>(block, out.at(first + corner[1] * rows + corner[0]), rows)) }
        }
    });
}

/// Writes the columns of `from`, whose column stride is 1, as rows that start `stride` elements apart.
///
/// # Safety
/// `from` must be in bounds, and `to` must be valid for writing those rows.
pub(crate) unsafe fn transpose_block<V: Vector>(from: Matrix, to: *mut f32, stride: usize) {
    let Matrix { rows, columns, row_stride, .. } = from;
    // SAFETY: each path reads only elements of `from`, and writes only their mirror images.
    unsafe {
        match (rows, columns) {
            (2, _) if stride == 2 => vectorized!(V, merge_rows::<2>(from, to)),
            (3, _) if stride == 3 => vectorized!(V, merge_rows::<3>(from, to)),
            (4, _) if stride == 4 => vectorized!(V, merge_rows::<4>(from, to)),
            (_, 2) if row_stride == 2 => vectorized!(V, split_columns::<2>(from, to, stride)),
            (_, 3) if row_stride == 3 => vectorized!(V, split_columns::<3>(from, to, stride)),
            (_, 4) if row_stride == 4 => vectorized!(V, split_columns::<4>(from, to, stride)),
            _ => vectorized!(V, transpose_squares::<V>(from, to, stride)),
        }
    }
}

/// The compiler turns this loop into shuffles.
#[inline(always)]
unsafe fn merge_rows<const ROWS: usize>(from: Matrix, to: *mut f32) {
    for column in 0..from.columns {
        for row in 0..ROWS {
            // SAFETY: see `transpose_block`.
            unsafe {
                *to.add(column * ROWS + row) =
                    *from.data.get_unchecked(row * from.row_stride + column)
            };
        }
    }
}

#[inline(always)]
unsafe fn split_columns<const COLUMNS: usize>(from: Matrix, to: *mut f32, stride: usize) {
    for row in 0..from.rows {
        for column in 0..COLUMNS {
            // SAFETY: see `transpose_block`.
            unsafe {
                *to.add(column * stride + row) = *from.data.get_unchecked(row * COLUMNS + column)
            };
        }
    }
}

#[inline(always)]
unsafe fn transpose_squares<V: Vector>(from: Matrix, to: *mut f32, stride: usize) {
    for top in (0..from.rows).step_by(BLOCK) {
        for column in (0..from.columns).step_by(V::LANES) {
            for row in (top..from.rows.min(top + BLOCK)).step_by(V::LANES) {
                let size = [V::LANES.min(from.rows - row), V::LANES.min(from.columns - column)];
                // SAFETY: the square is cut to the bounds of `from`; see `transpose_block`.
                unsafe {
                    let source = from.data.as_ptr().add(row * from.row_stride + column);
                    let target = to.add(column * stride + row);
                    if size == [V::LANES; 2] {
                        transpose_square::<V>(
                            source,
                            from.row_stride,
                            [V::LANES; 2],
                            target,
                            stride,
                        );
                    } else {
                        transpose_square::<V>(source, from.row_stride, size, target, stride);
                    }
                }
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn transpose_square<V: Vector>(
    from: *const f32,
    from_stride: usize,
    size: [usize; 2],
    to: *mut f32,
    stride: usize,
) {
    let mut lines = [V::zero(); MAX_LANES];
    for row in 0..V::LANES {
        if row < size[0] {
            // SAFETY: the caller vouches for `size` rows and columns.
            lines[row] = unsafe { V::load_first(from.add(row * from_stride), size[1]) };
        }
    }
    // Each perfect shuffle rotates the bits of an element's position by one, so these exchange row and column.
    for _ in 0..V::LANES.ilog2() {
        let before = lines;
        for pair in 0..V::LANES / 2 {
            (lines[2 * pair], lines[2 * pair + 1]) =
                before[pair].interleave(before[pair + V::LANES / 2]);
        }
    }
    for column in 0..V::LANES {
        if column < size[1] {
            // SAFETY: the caller vouches for the mirror image of the square.
            unsafe { lines[column].store_first(to.add(column * stride), size[0]) };
        }
    }
}

/// Copies `from` into rows that start `stride` elements apart, whatever its strides.
pub(crate) fn copy_matrix<V: Vector>(from: Matrix, to: &mut [f32], stride: usize) {
    from.assert_in_bounds("the source");
    crate::view::assert_holds("the copy", to.len(), [from.rows, from.columns], [stride, 1]);
    if from.columns == 0 {
        return;
    }
    if from.column_stride == 1 {
        vectorized!(
            V,
            for row in 0..from.rows {
                let copy = &mut to[row * stride..][..from.columns];
                crate::simd::map(
                    &from.data[row * from.row_stride..],
                    copy,
                    crate::simd::inlined!(|x: V| x),
                );
            }
        );
    } else if from.row_stride == 1 {
        // SAFETY: both sides were checked above.
        unsafe { transpose_block::<V>(from.transposed(), to.as_mut_ptr(), stride) }
    } else {
        for row in 0..from.rows {
            for (column, element) in to[row * stride..][..from.columns].iter_mut().enumerate() {
                *element = from.data[row * from.row_stride + column * from.column_stride];
            }
        }
    }
}

//! Products of one row and a matrix. They read each weight once, so they take the matrix as it lies.

use super::format::{Format, with_format};
use super::tile::max_vectors;
use crate::epilogue::Target;
use crate::memory::{LINE_BYTES, prefetch_near};
use crate::simd::{MAX_LANES, Vector, vectorized};
use crate::{Matrix, PackedMatrix};

/// How far ahead packed weights are requested, in bytes. The hardware's own prefetcher starts anew on every page.
const PREFETCH_DISTANCE: usize = 2048;

/// Lines of up to `max_vectors` vectors.
#[derive(Clone, Copy)]
struct Strip<'a> {
    start: *const u8,
    stride: usize,
    columns: usize,
    /// What the columns are multiplied by, padded to whole vectors.
    factors: Option<&'a [f32]>,
}

/// Multiplies `row` by `panel` of `packed`.
///
/// # Safety
/// `row` must be as long as `packed` is deep, and `target` must be valid for one row of the panel's columns.
#[inline]
pub(crate) unsafe fn times_panel<V: Vector>(
    row: &[f32],
    packed: &PackedMatrix,
    panel: usize,
    target: &Target,
) {
    let panels = packed.panels;
    let strip = Strip {
        start: packed.line::<V>(panel, 0),
        stride: panels.line_len::<V>(panel),
        columns: panels.columns_of(panel),
        factors: packed.factors(panel),
    };
    macro_rules! dispatch {
        ($($vectors:literal)*) => {$(
            if const { $vectors <= max_vectors::<V>() } && strip.stride == $vectors * V::LANES {
                // SAFETY: the panel has one padded line per element of `row`, and the caller vouches for the target.
                with_format!(packed.format, FORMAT => vectorized!(V, unsafe {
                    times_strip::<V, $vectors, true>(row, strip, FORMAT, target)
                }))
            }
        )*};
    }
    dispatch!(1 2 3 4);
}

/// Multiplies `row` by `matrix`, one of whose strides is 1.
///
/// # Safety
/// `matrix` must be in bounds and have one row per element of `row`. `target` must be valid for one row of its columns.
pub(crate) unsafe fn times_matrix<V: Vector>(row: &[f32], matrix: Matrix, target: &Target) {
    if matrix.row_stride == 1 && (matrix.column_stride != 1 || matrix.columns == 1) {
        // SAFETY: passed on from the caller.
        return vectorized!(V, unsafe { dot_columns::<V>(row, matrix, target) });
    }
    let width = 4 * V::LANES;
    for column in (0..matrix.columns).step_by(width) {
        let start = matrix.data.as_ptr().wrapping_add(column).cast();
        let strip = Strip {
            start,
            stride: matrix.row_stride,
            columns: width.min(matrix.columns - column),
            factors: None,
        };
        let target = &target.at(0, column);
        // SAFETY: the strip lies inside the matrix, and the caller vouches for the target.
        unsafe {
            match strip.columns.div_ceil(V::LANES) {
                1 => vectorized!(V, times_strip::<V, 1, false>(row, strip, Format::F32, target)),
                2 => vectorized!(V, times_strip::<V, 2, false>(row, strip, Format::F32, target)),
                3 => vectorized!(V, times_strip::<V, 3, false>(row, strip, Format::F32, target)),
                _ => vectorized!(V, times_strip::<V, 4, false>(row, strip, Format::F32, target)),
            }
        }
    }
}

/// Unless `PACKED`, the strip is f32 and its lines are not padded.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn times_strip<V: Vector, const VECTORS: usize, const PACKED: bool>(
    row: &[f32],
    strip: Strip,
    format: Format,
    target: &Target,
) {
    // Separate sums for interleaved lines hide the latency of the multiply-add.
    let chains = if VECTORS > 2 { 2 } else { 4 };
    let stride = if PACKED { VECTORS * V::LANES } else { strip.stride };
    let last_lanes = strip.columns - (VECTORS - 1) * V::LANES;
    let mut sums = [[V::zero(); VECTORS]; 4];
    macro_rules! add_line {
        ($chain:expr, $line:expr) => {
            let factor = V::splat(*row.get_unchecked($line));
            for vector in 0..VECTORS {
                let index = $line * stride + vector * V::LANES;
                let weights = if PACKED || vector + 1 < VECTORS {
                    format.load::<V>(strip.start, index)
                } else {
                    V::load_first(strip.start.cast::<f32>().add(index), last_lanes)
                };
                sums[$chain][vector] = factor.mul_add(weights, sums[$chain][vector]);
            }
        };
    }
    // SAFETY: lines are numbered below `row.len()`, and the caller vouches for those and for the target.
    unsafe {
        for turn in 0..row.len() / chains {
            if PACKED {
                let turn_bytes = chains * stride * format.bytes();
                for line in 0..turn_bytes.div_ceil(LINE_BYTES) {
                    prefetch_near(
                        strip.start.wrapping_add(
                            turn * turn_bytes + line * LINE_BYTES + PREFETCH_DISTANCE,
                        ),
                    );
                }
            }
            for chain in 0..chains {
                add_line!(chain, turn * chains + chain);
            }
        }
        for line in row.len() / chains * chains..row.len() {
            add_line!(0, line);
        }
        for chain in 1..chains {
            for vector in 0..VECTORS {
                sums[0][vector] = sums[0][vector] + sums[chain][vector];
            }
        }
        if let Some(factors) = strip.factors {
            for vector in 0..VECTORS {
                sums[0][vector] = sums[0][vector] * V::read(&factors[vector * V::LANES..]);
            }
        }
        target.finish([sums[0]], 1, last_lanes);
    }
}

/// The case of contiguous columns: one dot product per lane of the result.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn dot_columns<V: Vector>(row: &[f32], matrix: Matrix, target: &Target) {
    for first in (0..matrix.columns).step_by(V::LANES) {
        let count = V::LANES.min(matrix.columns - first);
        let mut sums = [V::zero(); MAX_LANES];
        for at in (0..row.len()).step_by(V::LANES) {
            let lanes = V::LANES.min(row.len() - at);
            let factor = V::read(&row[at..]);
            for column in 0..V::LANES {
                if column < count {
                    // SAFETY: the column is one of the matrix, and it is as long as `row`.
                    let weights = unsafe {
                        V::load_first(
                            matrix.data.as_ptr().add((first + column) * matrix.column_stride + at),
                            lanes,
                        )
                    };
                    sums[column] = factor.mul_add(weights, sums[column]);
                }
            }
        }
        // Each round halves the number of vectors and of partial sums per column.
        for round in (0..V::LANES.ilog2()).rev() {
            for pair in 0..V::LANES / 2 {
                if pair < 1 << round {
                    let (low, high) = sums[pair].interleave(sums[pair + (1 << round)]);
                    sums[pair] = low + high;
                }
            }
        }
        // SAFETY: the caller vouches for the target.
        unsafe { target.at(0, first).finish([[sums[0]]], 1, count) };
    }
}

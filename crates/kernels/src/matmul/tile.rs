//! The register-tiled micro-kernel under every product, convolution and attention.

use super::prefetch::{Prefetcher, Upcoming};
use crate::epilogue::Target;
use crate::simd::{Vector, vectorized};

/// Steps of depth per turn of the inner loop.
#[inline(always)]
const fn unroll<V: Vector>() -> usize {
    if V::LANES == 8 { 8 } else { 4 }
}

/// From this depth on, a tile takes long enough for its part of the output to arrive meanwhile.
const MIN_DEPTH_TO_PREFETCH: usize = 80;

/// The most vectors across a tile.
#[inline(always)]
pub(crate) const fn max_vectors<V: Vector>() -> usize {
    if V::REGISTERS >= 32 { 4 } else { 2 }
}

/// The most rows in a tile. More than eight would run out of address registers, and of ways in the cache.
#[inline(always)]
const fn max_rows<V: Vector>(vectors: usize) -> usize {
    // On AArch64 the compiler spills sums of a tile of six by four.
    let widest = if cfg!(target_arch = "aarch64") { 5 } else { 6 };
    if vectors == max_vectors::<V>() { widest } else { 8 }
}

/// The left operand, read in place. Its rows come in lines, as the pixels of an image do.
#[derive(Clone, Copy)]
pub(crate) struct Left {
    pub start: *const f32,
    pub row_stride: usize,
    pub line_rows: usize,
    pub line_stride: usize,
}

impl Left {
    /// Evenly spaced rows.
    #[inline]
    pub(crate) fn rows(start: *const f32, row_stride: usize) -> Left {
        Left { start, row_stride, line_rows: usize::MAX, line_stride: 0 }
    }
}

/// The product of some rows and one panel.
pub(crate) struct Sweep<'a> {
    pub left: Left,
    /// A row's elements are runs of `run_len`, which start this far from the row's address.
    pub run_offsets: &'a [usize],
    pub run_len: usize,
    /// The panel: one line of `columns`, padded to whole vectors, for each element of a row.
    pub right: *const f32,
    /// At least 1.
    pub rows: usize,
    /// From 1 to `max_vectors` vectors.
    pub columns: usize,
    pub target: Target,
    /// Prefetched, in this order, while the sweep runs.
    pub upcoming: &'a [Upcoming],
}

/// How far a sweep has come.
struct Progress<'a> {
    row: usize,
    address: *const f32,
    line: *const f32,
    left_in_line: usize,
    prefetcher: Prefetcher<'a>,
}

impl Sweep<'_> {
    /// # Safety
    /// The operands must be readable, and the target valid, for the sizes given.
    pub(crate) unsafe fn run<V: Vector>(&self) {
        let vectors = self.columns.div_ceil(V::LANES);
        let tiles = self.rows.div_ceil(max_rows::<V>(vectors));
        let mut progress =
            self.start(tiles * self.run_offsets.len() * (self.run_len / unroll::<V>()));
        // Tiles of nearly equal height avoid a short last one, which would wait on the latency of its few sums.
        let (height, taller) = (self.rows / tiles, self.rows % tiles);
        for (height, count) in [(height + 1, taller), (height, tiles - taller)] {
            macro_rules! dispatch {
                ($($vectors:literal: $($rows:literal)*;)*) => {
                    match (vectors, height) {
                        _ if count == 0 => {}
                        $($(($vectors, $rows) => {
                            if const { $vectors <= max_vectors::<V>() && $rows <= max_rows::<V>($vectors) } {
                                // SAFETY: the tiles cover the rows exactly, and the caller vouches for those.
                                vectorized!(V, unsafe { self.tiles::<V, $rows, $vectors>(&mut progress, count) })
                            }
                        })*)*
                        _ => unreachable!("a panel is at most four vectors wide"),
                    }
                };
            }
            dispatch! {
                1: 1 2 3 4 5 6 7 8;
                2: 1 2 3 4 5 6 7 8;
                3: 1 2 3 4 5 6 7 8;
                4: 1 2 3 4 5 6;
            }
        }
    }

    #[inline]
    fn start(&self, turns: usize) -> Progress<'_> {
        let Left { start, line_rows, .. } = self.left;
        let prefetcher = Prefetcher::new(self.upcoming, turns);
        Progress { row: 0, address: start, line: start, left_in_line: line_rows, prefetcher }
    }

    #[inline(always)]
    unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        progress: &mut Progress,
        count: usize,
    ) {
        let width = VECTORS * V::LANES;
        let mut cursor = progress.prefetcher.cursor;
        let last_lanes = self.columns - (VECTORS - 1) * V::LANES;
        // Sums start from the bias, which saves adding it.
        let unbiased = Target { bias: std::ptr::null(), ..self.target };
        let is_deep = self.run_offsets.len() * self.run_len >= MIN_DEPTH_TO_PREFETCH;
        for _ in 0..count {
            if is_deep {
                self.target.at(progress.row, 0).prefetch(ROWS, width);
            }
            let rows = self.next_rows::<ROWS>(progress);
            // SAFETY: the caller vouches for the target.
            let mut sums = [unsafe { self.target.load_bias::<V, VECTORS>(last_lanes) }; ROWS];
            let mut right = self.right;
            // SAFETY: the loops take `run_len` steps per run, over elements and lines that the caller vouches for.
            unsafe {
                for &offset in self.run_offsets {
                    let mut at = offset;
                    for _ in 0..self.run_len / unroll::<V>() {
                        progress.prefetcher.turn(&mut cursor);
                        // Spelled out, since the compiler will not unroll a loop this long.
                        macro_rules! steps {
                            ($($step:literal)*) => {$(
                                if $step < unroll::<V>() {
                                    accumulate(&mut sums, &rows, at + $step, right.add($step * width));
                                }
                            )*};
                        }
                        steps!(0 1 2 3 4 5 6 7);
                        at += unroll::<V>();
                        right = right.add(unroll::<V>() * width);
                    }
                    for _ in 0..self.run_len % unroll::<V>() {
                        accumulate(&mut sums, &rows, at, right);
                        at += 1;
                        right = right.add(width);
                    }
                }
                unbiased.at(progress.row, 0).finish(sums, ROWS, last_lanes);
            }
            progress.row += ROWS;
        }
        progress.prefetcher.cursor = cursor;
    }

    #[inline(always)]
    fn next_rows<const ROWS: usize>(&self, progress: &mut Progress) -> [*const f32; ROWS] {
        let mut rows = [self.left.start; ROWS];
        for row in &mut rows {
            *row = progress.address;
            progress.address = progress.address.wrapping_add(self.left.row_stride);
            progress.left_in_line -= 1;
            if progress.left_in_line == 0 {
                progress.line = progress.line.wrapping_add(self.left.line_stride);
                (progress.address, progress.left_in_line) = (progress.line, self.left.line_rows);
            }
        }
        rows
    }
}

/// Adds the outer product of element `at` of each row and the line at `right`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn accumulate<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    rows: &[*const f32; ROWS],
    at: usize,
    right: *const f32,
) {
    // SAFETY: the caller vouches for the elements and the line.
    unsafe {
        let mut line = [V::zero(); VECTORS];
        for vector in 0..VECTORS {
            line[vector] = V::load(right.add(vector * V::LANES));
        }
        for row in 0..ROWS {
            // Volatile, or the compiler merges neighbouring reads, hoists them, and spills the sums.
            let factor = V::splat(rows[row].add(at).read_volatile());
            for vector in 0..VECTORS {
                sums[row][vector] = factor.mul_add(line[vector], sums[row][vector]);
            }
        }
    }
}

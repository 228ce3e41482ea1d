//! The micro-kernel that takes steps of depth in triples: one pair, and one plain step.

use super::{CORRECTION, ROW_STRIDE, SCALE};
use crate::epilogue::Target;
use crate::matmul::prefetch::{Prefetcher, Upcoming};
use crate::simd::{Vector, vectorized};

/// Triples per turn of the inner loop.
const UNROLL: usize = 2;

/// The most rows and vectors in a tile. Its sums, two lines, two elements and two temporaries fill the registers.
const fn max_tile<V: Vector>() -> [usize; 2] {
    if V::REGISTERS >= 32 { [7, 3] } else { [4, 2] }
}

pub(crate) const fn panel_width<V: Vector>() -> usize {
    max_tile::<V>()[1] * V::LANES
}

/// The product of one block of scaled rows and the matching lines of one scaled panel.
pub(super) struct Sweep<'a> {
    pub left: *const f32,
    pub right: *const f32,
    /// For each column, padded to the width of a panel, the negated sum of its pairs' products, and its scale.
    pub corrections: &'a [f32],
    pub scales: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// Whether to take steps in pairs, which would turn an infinity into NaN.
    pub pairs: bool,
    pub target: Target,
    pub upcoming: Upcoming,
}

impl Sweep<'_> {
    /// # Safety
    /// The operands must be readable, and the target valid, for the sizes given, none of which is 0.
    pub(super) unsafe fn run<V: Vector>(&self) {
        let tiles = self.rows.div_ceil(max_tile::<V>()[0]);
        let mut prefetcher = Prefetcher::new(
            std::slice::from_ref(&self.upcoming),
            tiles * (self.depth / (3 * UNROLL)),
        );
        let (height, taller) = (self.rows / tiles, self.rows % tiles);
        for (first, height, count) in
            [(0, height + 1, taller), (taller * (height + 1), height, tiles - taller)]
        {
            macro_rules! dispatch {
                ($($vectors:literal: $($rows:literal)*;)*) => {
                    match (self.columns.div_ceil(V::LANES), height) {
                        _ if count == 0 => {}
                        $($(($vectors, $rows) => {
                            if const { $rows <= max_tile::<V>()[0] && $vectors <= max_tile::<V>()[1] } {
                                // SAFETY: the tiles cover the rows exactly, and the caller vouches for those.
                                vectorized!(V, unsafe {
                                    self.tiles::<V, $rows, $vectors>(first, count, &mut prefetcher)
                                })
                            }
                        })*)*
                        _ => unreachable!("a panel is at most three vectors wide"),
                    }
                };
            }
            dispatch! {
                1: 1 2 3 4 5 6 7;
                2: 1 2 3 4 5 6 7;
                3: 1 2 3 4 5 6 7;
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        first: usize,
        count: usize,
        prefetcher: &mut Prefetcher,
    ) {
        let width = VECTORS * V::LANES;
        let (corrections, scales) = (&self.corrections[..width], &self.scales[..width]);
        let triples = if self.pairs { self.depth / 3 } else { 0 };
        let mut cursor = prefetcher.cursor;
        for first in (0..count).map(|tile| first + tile * ROWS) {
            // SAFETY: the loops take `depth` steps, over elements and lines that the caller vouches for.
            unsafe {
                let rows = self.left.add(first * ROW_STRIDE);
                let mut sums = [[V::zero(); VECTORS]; ROWS];
                if self.pairs {
                    for row in 0..ROWS {
                        let correction = element::<V>(rows, row, CORRECTION);
                        for vector in 0..VECTORS {
                            sums[row][vector] =
                                correction + V::read(&corrections[vector * V::LANES..]);
                        }
                    }
                }
                let (mut left, mut right) = (rows, self.right);
                for _ in 0..triples / UNROLL {
                    prefetcher.turn(&mut cursor);
                    add_triple(&mut sums, left, right);
                    add_triple(&mut sums, left.add(3), right.add(3 * width));
                    (left, right) = (left.add(3 * UNROLL), right.add(3 * UNROLL * width));
                }
                if triples % UNROLL > 0 {
                    add_triple(&mut sums, left, right);
                    (left, right) = (left.add(3), right.add(3 * width));
                }
                for step in 0..self.depth - 3 * triples {
                    add_step(&mut sums, left.add(step), right.add(step * width));
                }
                for row in 0..ROWS {
                    let scale = element::<V>(rows, row, SCALE);
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            sums[row][vector] * scale * V::read(&scales[vector * V::LANES..]);
                    }
                }
                self.target.at(first, 0).finish(
                    sums,
                    ROWS,
                    self.columns - (VECTORS - 1) * V::LANES,
                );
            }
        }
        prefetcher.cursor = cursor;
    }
}

#[inline(always)]
unsafe fn element<V: Vector>(rows: *const f32, row: usize, at: usize) -> V {
    // SAFETY: the caller vouches for the element. The read is volatile for the reason given in `matmul::tile`.
    V::splat(unsafe { rows.add(row * ROW_STRIDE + at).read_volatile() })
}

#[inline(always)]
unsafe fn line<V: Vector, const VECTORS: usize>(from: *const f32) -> [V; VECTORS] {
    let mut line = [V::zero(); VECTORS];
    for (index, vector) in line.iter_mut().enumerate() {
        // SAFETY: the caller vouches for the line.
        *vector = unsafe { V::load(from.add(index * V::LANES)) };
    }
    line
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add_triple<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    left: *const f32,
    right: *const f32,
) {
    let width = VECTORS * V::LANES;
    // SAFETY: the caller vouches for three elements of each row, and for three lines.
    unsafe {
        let (b0, b1) = (line::<V, VECTORS>(right), line::<V, VECTORS>(right.add(width)));
        for row in 0..ROWS {
            let (a0, a1) = (element::<V>(left, row, 0), element::<V>(left, row, 1));
            for vector in 0..VECTORS {
                sums[row][vector] = (a0 + b1[vector]).mul_add(a1 + b0[vector], sums[row][vector]);
            }
        }
        add_step(sums, left.add(2), right.add(2 * width));
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add_step<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    left: *const f32,
    right: *const f32,
) {
    // SAFETY: the caller vouches for one element of each row, and for one line.
    unsafe {
        let b = line::<V, VECTORS>(right);
        for row in 0..ROWS {
            let a = element::<V>(left, row, 0);
            for vector in 0..VECTORS {
                sums[row][vector] = a.mul_add(b[vector], sums[row][vector]);
            }
        }
    }
}

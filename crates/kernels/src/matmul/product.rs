//! One thread's share of a product, blocked for the caches.

use std::ops::Range;

use super::format::{Format, with_format};
use super::packed::{Panels, pack_block};
use super::prefetch::Upcoming;
use super::tile::{Left, Sweep};
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::simd::{Vector, vectorized};
use crate::{Matrix, PackedMatrix};

/// The most depth per sweep. The rows, this panel and the next one then share the second-level cache.
const MAX_DEPTH: usize = 384;
/// The most depth per sweep when few rows share a panel that must first be copied, which then stays in the first level.
const SHALLOW_DEPTH: usize = 64;
pub(super) const FEW_ROWS: usize = 24;
/// The most runs per sweep.
const MAX_RUNS: usize = 32;

/// Where the elements of a left row lie: a grid of contiguous runs, such as the taps of a convolution.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    pub counts: [usize; 2],
    pub strides: [usize; 2],
    pub len: usize,
}

impl Runs {
    #[inline]
    pub(crate) fn contiguous(len: usize) -> Runs {
        Runs { counts: [1, 1], strides: [0, 0], len }
    }
}

/// Cuts the depth into blocks, each of them several whole runs or a piece of one.
struct DepthBlocks {
    runs: usize,
    run_len: usize,
    groups: usize,
    pieces: usize,
}

impl DepthBlocks {
    fn new(runs: Runs, limit: usize) -> DepthBlocks {
        let count = runs.counts[0] * runs.counts[1];
        let groups = count.div_ceil((limit / runs.len.max(1)).clamp(1, MAX_RUNS));
        DepthBlocks {
            runs: count,
            run_len: runs.len,
            groups,
            pieces: runs.len.div_ceil(limit).max(1),
        }
    }

    fn count(&self) -> usize {
        self.groups * self.pieces
    }

    /// The runs of block `index`, and its part of each.
    fn get(&self, index: usize) -> (Range<usize>, Range<usize>) {
        (
            even_part(self.runs, self.groups, index / self.pieces),
            even_part(self.run_len, self.pieces, index % self.pieces),
        )
    }

    /// The lines of a panel that block `index` meets.
    fn lines(&self, index: usize) -> Range<usize> {
        let (runs, part) = self.get(index);
        let first = runs.start * self.run_len + part.start;
        first..first + runs.len() * part.len()
    }
}

/// The right operand.
#[derive(Clone, Copy)]
pub(crate) enum Right<'a> {
    Packed(&'a PackedMatrix),
    Strided(Matrix<'a>, Panels),
}

impl Right<'_> {
    fn panels(&self) -> Panels {
        match self {
            Right::Packed(packed) => packed.panels,
            Right::Strided(_, panels) => *panels,
        }
    }

    fn is_read_in_place(&self) -> bool {
        matches!(self, Right::Packed(packed) if packed.format == Format::F32)
    }

    /// The address of `lines` of `panel` as f32, after copying them to `scratch` if need be.
    fn fetch<V: Vector>(
        &self,
        panel: usize,
        lines: Range<usize>,
        scratch: &mut [f32],
    ) -> *const f32 {
        match *self {
            _ if lines.is_empty() => scratch.as_ptr(),
            Right::Packed(packed) if packed.format == Format::F32 => {
                packed.line::<V>(panel, lines.start).cast()
            }
            Right::Packed(packed) => {
                let from = packed.line::<V>(panel, lines.start);
                let wide = &mut scratch[..lines.len() * packed.panels.line_len::<V>(panel)];
                vectorized!(
                    V,
                    with_format!(packed.format, FORMAT => {
                        for (index, vector) in wide.chunks_exact_mut(V::LANES).enumerate() {
                            // SAFETY: the lines lie inside the panel, and have as many elements as `wide`.
                            unsafe { FORMAT.load::<V>(from, index * V::LANES) }.write(vector);
                        }
                    })
                );
                packed.apply_factors::<V>(panel, wide);
                wide.as_ptr()
            }
            Right::Strided(matrix, panels) => {
                let block = matrix.block(
                    [lines.start, panel * panels.width],
                    [lines.len(), panels.columns_of(panel)],
                );
                pack_block::<V>(block, scratch).as_ptr()
            }
        }
    }

    fn upcoming<V: Vector>(&self, panel: usize, lines: Range<usize>) -> Upcoming {
        match self {
            Right::Packed(packed) => packed.upcoming::<V>(panel, lines),
            Right::Strided(..) => Upcoming::NOTHING,
        }
    }
}

/// The scratch that a [`Product`] needs for a right operand that is not read in place.
pub(crate) fn panel_scratch(depth: usize, panel_width: usize) -> usize {
    depth.min(MAX_DEPTH) * panel_width
}

/// The product of some rows and some panels.
pub(crate) struct Product<'a> {
    pub left: Left,
    pub runs: Runs,
    /// At least 1.
    pub rows: usize,
    pub right: Right<'a>,
    pub panels: Range<usize>,
    /// Starts at the first row, and at column 0 of the whole product.
    pub target: Target,
    /// What this thread reads next, unless that is the following panel.
    pub afterwards: Option<Upcoming>,
}

impl Product<'_> {
    /// # Safety
    /// The runs of every left row must be readable, and as long together as the right operand is deep. The target must
    /// be valid for the rows and for the columns of the panels.
    pub(crate) unsafe fn run<V: Vector>(&self, scratch: &mut [f32]) {
        let shallow = self.rows <= FEW_ROWS && !self.right.is_read_in_place();
        let blocks = DepthBlocks::new(self.runs, if shallow { SHALLOW_DEPTH } else { MAX_DEPTH });
        let panels = self.right.panels();
        let mut run_offsets = [0; MAX_RUNS];
        for block in 0..blocks.count() {
            let (runs, part) = blocks.get(block);
            let Runs { counts: [_, across], strides, .. } = self.runs;
            for (offset, run) in run_offsets.iter_mut().zip(runs.clone()) {
                *offset = run / across * strides[0] + run % across * strides[1] + part.start;
            }
            let (lines, last) = (blocks.lines(block), block + 1 == blocks.count());
            let target = self.target.partial(block == 0, last);
            for panel in self.panels.clone() {
                let next_weights = if panel + 1 < self.panels.end {
                    self.right.upcoming::<V>(panel + 1, lines.clone())
                } else if !last {
                    self.right.upcoming::<V>(self.panels.start, blocks.lines(block + 1))
                } else if let Some(afterwards) = self.afterwards {
                    afterwards
                } else {
                    // This thread's next task most likely starts there.
                    self.right.upcoming::<V>(self.panels.end % panels.count(), blocks.lines(0))
                };
                // Each panel also fetches its share of the rows' next block.
                let next_left =
                    match last || self.runs.counts != [1, 1] || self.left.line_rows < self.rows {
                        true => Upcoming::NOTHING,
                        false => {
                            let rows =
                                even_part(self.rows, self.panels.len(), panel - self.panels.start);
                            let start = self
                                .left
                                .start
                                .wrapping_add(rows.start * self.left.row_stride + part.end);
                            Upcoming::rows(start, [rows.len(), part.len()], self.left.row_stride)
                        }
                    };
                let sweep = Sweep {
                    left: self.left,
                    run_offsets: &run_offsets[..runs.len()],
                    run_len: part.len(),
                    right: self.right.fetch::<V>(panel, lines.clone(), scratch),
                    rows: self.rows,
                    columns: panels.columns_of(panel),
                    target: target.at(0, panel * panels.width),
                    upcoming: &[next_weights, next_left],
                };
                // SAFETY: the sweep is a part of this product, for which the caller vouches.
                unsafe { sweep.run::<V>() };
            }
        }
    }
}

//! Products by Winograd's inner-product identity, for cores whose adders would otherwise sit idle.
//!
//! `(a0 + b1) * (a1 + b0) = a0 * b0 + a1 * b1 + a0 * a1 + b0 * b1`, and the last two terms depend on only a row or only
//! a column. Two additions and one multiply-add therefore do two steps of depth. Following each such pair with one
//! plain step fills two adders and two multipliers: three steps in the time of two.
//!
//! The sums `a + b` lose accuracy unless both sides have the same magnitude, so every row, column and step of depth is
//! first scaled by a power of two. The error is then about twice that of a plain product.

mod balance;
mod rows;
mod tile;

pub(crate) use balance::Balance;

use std::ops::Range;

use super::PackedMatrix;
use super::format::Format;
use super::partition::{MAX_ROWS, Partition};
use super::prefetch::Upcoming;
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::simd::{MAX_LANES, Vector};
use crate::{Cpu, Rows};
use tile::Sweep;
pub(crate) use tile::panel_width;

/// The most depth per sweep.
const MAX_DEPTH: usize = 384;
/// A block of a scaled row is followed by its correction and its scale, and padded to an odd number of cache lines.
const ROW_STRIDE: usize = MAX_DEPTH + 16;
const CORRECTION: usize = MAX_DEPTH + 1;
const SCALE: usize = MAX_DEPTH + 2;
/// The floats that a thread's scaled rows may take, unless that leaves it too few of them.
const SCALED_FLOATS: usize = 256 << 10;
const MIN_SCALED_ROWS: usize = 28;

/// The depth, cut into nearly equal blocks of whole vectors and whole triples of steps.
#[derive(Clone, Copy)]
struct Blocks {
    depth: usize,
    len: usize,
}

impl Blocks {
    fn new(depth: usize) -> Blocks {
        Blocks {
            depth,
            len: depth.div_ceil(depth.div_ceil(MAX_DEPTH)).next_multiple_of(3 * MAX_LANES),
        }
    }

    fn count(self) -> usize {
        self.depth.div_ceil(self.len)
    }

    fn steps(self, block: usize) -> Range<usize> {
        block * self.len..self.depth.min((block + 1) * self.len)
    }

    /// Whether `step` is the first of a pair.
    fn leads(self, step: usize) -> bool {
        step.is_multiple_of(3) && step + 3 <= self.depth
    }
}

/// How one call is cut into tasks, and what a thread's scratch holds.
pub(crate) struct Plan {
    partition: Partition,
    rows: usize,
    /// Floats between two blocks of the scaled rows.
    block_stride: usize,
    scaled_len: usize,
    widened_len: usize,
}

impl Plan {
    /// `rows` must not be 0.
    pub(crate) fn new(cpu: &Cpu, rows: usize, b: &PackedMatrix) -> Plan {
        let blocks = Blocks::new(b.depth());
        let max_rows =
            (SCALED_FLOATS / (blocks.count() * ROW_STRIDE)).clamp(MIN_SCALED_ROWS, MAX_ROWS);
        let partition = Partition::new(cpu, 1, rows, max_rows, b.panels);
        let block_stride = rows.div_ceil(partition.row_blocks) * ROW_STRIDE;
        let widened_len = if b.format == Format::F32 { 0 } else { blocks.len * b.panels.width };
        Plan {
            partition,
            rows,
            block_stride,
            scaled_len: blocks.count() * block_stride,
            widened_len,
        }
    }

    pub(crate) fn thread_scratch(&self) -> usize {
        self.scaled_len + self.widened_len
    }

    /// # Safety
    /// `target` must be valid for the plan's rows and the columns of `b`, to which `balance` must belong.
    pub(crate) unsafe fn run<V: Vector>(
        &self,
        cpu: &Cpu,
        a: Rows,
        b: &PackedMatrix,
        balance: &Balance,
        target: &Target,
        scratch: &mut [f32],
    ) {
        let (blocks, panels) = (balance.blocks, b.panels);
        let weights = |panel: usize, block: usize| b.upcoming::<V>(panel, blocks.steps(block));
        cpu.run_with_scratch(
            self.partition.tasks(),
            scratch,
            self.thread_scratch(),
            |tasks, scratch| {
                let (scaled, widened) = scratch.split_at_mut(self.scaled_len);
                let (mut scaled_block, mut pairs) = (None, true);
                for task in tasks {
                    let (row_block, own) = self.partition.task(task);
                    let rows = even_part(self.rows, self.partition.row_blocks, row_block);
                    if scaled_block.replace(row_block) != Some(row_block) {
                        pairs =
                            rows::scale::<V>(a, rows.clone(), balance, scaled, self.block_stride);
                    }
                    for block in 0..blocks.count() {
                        let (steps, last) = (blocks.steps(block), block + 1 == blocks.count());
                        for panel in own.clone() {
                            let upcoming: Upcoming = match (panel + 1 < own.end, last) {
                                (true, _) => weights(panel + 1, block),
                                (false, false) => weights(own.start, block + 1),
                                (false, true) => b
                                    .upcoming_after(cpu, task, self.partition.tasks())
                                    .unwrap_or_else(|| weights(own.end % panels.count(), 0)),
                            };
                            let column = panel * panels.width;
                            let sweep = Sweep {
                                left: scaled[block * self.block_stride..].as_ptr(),
                                right: balance.fetch::<V>(b, panel, steps.clone(), widened),
                                corrections: balance.corrections(panel, block),
                                scales: balance.scales(panel),
                                rows: rows.len(),
                                columns: panels.columns_of(panel),
                                depth: steps.len(),
                                pairs,
                                target: target.partial(block == 0, last).at(rows.start, column),
                                upcoming,
                            };
                            // SAFETY: the rows were just scaled, the lines belong to the panel, and this task owns this
                            // block of the output.
                            unsafe { sweep.run::<V>() };
                        }
                    }
                }
            },
        );
    }
}

/// The power of two nearest to the root of `mean_square`, within a range in which its reciprocal is normal too.
#[inline(always)]
fn magnitude(mean_square: f64) -> f32 {
    let exponent = ((mean_square.to_bits() >> 52 & 0x7FF) as i32 - 1022) >> 1;
    f32::from_bits(((exponent.clamp(-100, 100) + 127) as u32) << 23)
}

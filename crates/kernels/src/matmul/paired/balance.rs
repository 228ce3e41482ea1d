//! The scales and corrections of a weight matrix, found when it is packed.

use std::ops::Range;

use super::{Blocks, magnitude};
use crate::cpu::ELEMENT_WORK;
use crate::matmul::format::{Format, with_format};
use crate::simd::{MAX_LANES, Vector, vectorized};
use crate::{Cpu, PackedMatrix};

/// A matrix with more zeros than one in this many has structure, which a plain product keeps exactly and this does not.
const ENTRIES_PER_ZERO: usize = 16;
/// Steps of depth that are measured together.
const MEASURED_STEPS: usize = 32;

/// Weights stored as f32 are scaled once, in place. Narrow ones stay as they are, and are scaled while they are widened.
pub(crate) struct Balance {
    pub(super) blocks: Blocks,
    /// For each step, what the left rows and the weights are multiplied by. The two cancel.
    pub(super) left_factors: Vec<f32>,
    right_factors: Vec<f32>,
    /// For each step, 1 if it is the first of a pair, and otherwise 0.
    pub(super) leads: Vec<f32>,
    width: usize,
    /// For each panel, lines of its columns' factors, their scales, and their corrections for each block.
    columns: Vec<f32>,
}

/// One step's weights: how many are not zero, and the sum of their exponents, which is NaN unless all are finite.
#[derive(Clone, Copy, Default)]
struct Census {
    count: f32,
    exponents: f32,
}

impl Balance {
    /// Returns `None`, and leaves `packed` as it is, unless its weights are dense and finite.
    pub(crate) fn new<V: Vector>(cpu: &Cpu, packed: &mut PackedMatrix) -> Option<Balance> {
        let (depth, panels) = (packed.depth(), packed.panels);
        let cpu = cpu.for_work(depth * panels.columns * ELEMENT_WORK);
        let mut census = vec![Census::default(); depth];
        cpu.for_each_part(&mut census, MEASURED_STEPS, |index, part| {
            let first = index * MEASURED_STEPS;
            vectorized!(
                V,
                with_format!(packed.format, FORMAT => take_census::<V>(packed, FORMAT, first, part))
            );
        });
        let count: f64 = census.iter().map(|step| f64::from(step.count)).sum();
        let mean = census.iter().map(|step| f64::from(step.exponents)).sum::<f64>() / count;
        if !mean.is_finite()
            || (depth * panels.columns).saturating_sub(count as usize) * ENTRIES_PER_ZERO
                > depth * panels.columns
        {
            return None;
        }

        let blocks = Blocks::new(depth);
        let factors = census.iter().enumerate().map(|(step, census)| {
            // The mean exponent follows the scale of a step, and ignores a few outsized columns.
            let excess =
                (f64::from(census.exponents / census.count) - mean).round().clamp(-40.0, 40.0);
            // Negating every other pair's product keeps a sum of them small when all inputs have one sign.
            let factor = excess.exp2() as f32 * if step.is_multiple_of(6) { -1.0 } else { 1.0 };
            if census.count == 0.0 { (0.0, 0.0) } else { (factor, factor.recip()) }
        });
        let (left_factors, right_factors) = factors.unzip();
        let leads = (0..depth).map(|step| f32::from(blocks.leads(step))).collect();
        let mut balance = Balance {
            blocks,
            left_factors,
            right_factors,
            leads,
            width: panels.width,
            columns: Vec::new(),
        };

        let mut columns = vec![0.0; panels.count() * balance.panel_len()];
        cpu.for_each_part(&mut columns, balance.panel_len(), |panel, lines| {
            vectorized!(
                V,
                with_format!(packed.format, FORMAT => {
                    // SAFETY: `packed` is borrowed exclusively, and each task has a panel of its own.
                    unsafe { balance.balance_panel::<V>(packed, FORMAT, panel, lines) }
                })
            );
        });
        balance.columns = columns;
        Some(balance)
    }

    pub(crate) fn bytes(&self) -> usize {
        (3 * self.leads.len() + self.columns.len()) * size_of::<f32>()
    }

    fn panel_len(&self) -> usize {
        (2 + self.blocks.count()) * self.width
    }

    fn column_line(&self, panel: usize, line: usize) -> &[f32] {
        &self.columns[panel * self.panel_len() + line * self.width..][..self.width]
    }

    pub(super) fn scales(&self, panel: usize) -> &[f32] {
        self.column_line(panel, 1)
    }

    pub(super) fn corrections(&self, panel: usize, block: usize) -> &[f32] {
        self.column_line(panel, 2 + block)
    }

    /// Fills the lines of `columns` that belong to `panel`, and scales its weights if they are f32.
    ///
    /// # Safety
    /// No other thread may use the panel.
    #[inline(always)]
    unsafe fn balance_panel<V: Vector>(
        &self,
        packed: &PackedMatrix,
        format: Format,
        panel: usize,
        lines: &mut [f32],
    ) {
        let (start, line_len) = (packed.line::<V>(panel, 0), packed.panels.line_len::<V>(panel));
        let depth = self.blocks.depth;
        for lane in (0..line_len).step_by(V::LANES) {
            macro_rules! weights {
                ($step:expr) => {
                    // SAFETY: the vector lies inside the panel.
                    unsafe { format.load::<V>(start, $step * line_len + lane) }
                    *V::splat(self.right_factors[$step])
                };
            }
            // Squares are taken relative to the largest magnitude, so that they neither overflow nor vanish.
            let (mut size, mut squares) = (V::splat(f32::MIN_POSITIVE), V::zero());
            for step in 0..depth {
                size = size.at_least((weights!(step)).abs());
            }
            let shrink = V::splat(1.0) / size;
            for step in 0..depth {
                let relative = (weights!(step)) * shrink;
                squares = relative.mul_add(relative, squares);
            }
            let [mut sizes, mut sums] = [[0.0; MAX_LANES]; 2];
            size.write(&mut sizes);
            squares.write(&mut sums);
            for column in 0..V::LANES {
                let scale = magnitude(
                    f64::from(sums[column]) * f64::from(sizes[column]).powi(2) / depth as f64,
                );
                lines[lane + column] = scale.recip();
                let scale = scale * packed.factors(panel).map_or(1.0, |own| own[lane + column]);
                lines[self.width + lane + column] = if sums[column] == 0.0 { 0.0 } else { scale };
            }

            let factor = V::read(&lines[lane..]);
            for block in 0..self.blocks.count() {
                let (mut correction, mut previous) = (V::zero(), V::zero());
                for step in self.blocks.steps(block) {
                    let scaled = (weights!(step)) * factor;
                    correction = previous.mul_add(scaled, correction);
                    previous = scaled * V::splat(-self.leads[step]);
                    if format == Format::F32 {
                        // SAFETY: the vector lies inside the panel, which the caller owns.
                        unsafe { scaled.store(start.cast::<f32>().add(step * line_len + lane)) };
                    }
                }
                correction.write(&mut lines[(2 + block) * self.width + lane..]);
            }
        }
    }

    /// The address of the scaled lines of `panel` for `steps`, after widening them into `scratch` if need be.
    pub(super) fn fetch<V: Vector>(
        &self,
        packed: &PackedMatrix,
        panel: usize,
        steps: Range<usize>,
        scratch: &mut [f32],
    ) -> *const f32 {
        let (from, line_len) =
            (packed.line::<V>(panel, steps.start), packed.panels.line_len::<V>(panel));
        if packed.format == Format::F32 {
            return from.cast();
        }
        let (wide, factors) =
            (&mut scratch[..steps.len() * line_len], &self.column_line(panel, 0)[..line_len]);
        vectorized!(
            V,
            with_format!(packed.format, FORMAT => {
                for (step, (line, &factor)) in wide.chunks_exact_mut(line_len).zip(&self.right_factors[steps]).enumerate() {
                    let vectors = line.chunks_exact_mut(V::LANES).zip(factors.chunks_exact(V::LANES));
                    for (vector, (lanes, factors)) in vectors.enumerate() {
                        // SAFETY: the vector lies inside the panel.
                        let weights = unsafe { FORMAT.load::<V>(from, step * line_len + vector * V::LANES) };
                        (weights * V::splat(factor) * V::read(factors)).write(lanes);
                    }
                }
            })
        );
        wide.as_ptr()
    }
}

#[inline(always)]
fn take_census<V: Vector>(
    packed: &PackedMatrix,
    format: Format,
    first_step: usize,
    census: &mut [Census],
) {
    let mut totals = [(V::zero(), V::zero()); MEASURED_STEPS];
    for panel in 0..packed.panels.count() {
        let (start, line_len) =
            (packed.line::<V>(panel, first_step), packed.panels.line_len::<V>(panel));
        for (step, (count, exponents)) in totals[..census.len()].iter_mut().enumerate() {
            for vector in 0..line_len / V::LANES {
                // SAFETY: the vector lies inside the panel.
                let size =
                    unsafe { format.load::<V>(start, step * line_len + vector * V::LANES) }.abs();
                let (zero, exponent) =
                    (size.equals(V::zero()), size.at_least(V::splat(f32::MIN_POSITIVE)).split().1);
                *count = *count + V::select(zero, V::zero(), V::splat(1.0));
                *exponents =
                    *exponents + V::select(zero, V::zero(), size.mul_add(V::zero(), exponent));
            }
        }
    }
    for (census, (count, exponents)) in census.iter_mut().zip(totals) {
        *census = Census { count: count.sum(), exponents: exponents.sum() };
    }
}

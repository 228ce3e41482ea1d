//! Attention for as many queries as a tile is wide, with an online softmax over blocks of keys.
//!
//! Everything is computed transposed, with one query per lane, so the softmax needs no sums across lanes.

use std::ops::Range;

use super::flex::{Modifier, Seen};
use super::mask::Effect;
use super::{Attention, AttentionShape};
use crate::epilogue::Target;
use crate::matmul::packed::pack_block;
use crate::matmul::prefetch::Upcoming;
use crate::matmul::tile::{Left, Sweep};
use crate::pairwise::Patch;
use crate::simd::pair::Pair;
use crate::simd::{Vector, math, vectorized};
use crate::transpose::transpose_block;
use crate::{Matrix, PairFault};

/// How far a score may exceed its query's peak before the peak is raised, and earlier sums are rescaled.
const PEAK_SLACK: f32 = 4.0;

/// The floats that a query keeps from block to block: itself, its sums and its softmax.
pub(super) fn state_per_query(shape: &AttentionShape) -> usize {
    shape.features + shape.value_features + 2
}

/// Some queries of one head.
pub(super) struct Panel<'a> {
    pub attention: &'a Attention<'a>,
    pub batch: usize,
    pub head: usize,
    pub queries: Range<usize>,
}

/// Keys that a panel takes in at once.
pub(super) struct Block<'a> {
    pub keys: Range<usize>,
    pub k: Matrix<'a>,
    /// A row for each feature.
    pub v: Matrix<'a>,
    pub effect: Effect,
    /// Prefetched during the first product, and during the second.
    pub upcoming: [&'a [Upcoming]; 2],
}

/// For each query, a score near the largest so far, and the sum of the weights relative to it.
struct Softmax<V, const VECTORS: usize> {
    peaks: [V; VECTORS],
    totals: [V; VECTORS],
}

impl<'a> Panel<'a> {
    pub(super) fn q(&self) -> Matrix<'a> {
        let Attention { q, shape, .. } = self.attention;
        q.rows(self.batch, self.head, self.queries.clone(), shape.features)
    }

    /// Where its first row of the output starts, and how far apart the rows are.
    pub(super) fn out(&self) -> (*mut f32, usize) {
        let Panel { attention, batch, head, .. } = *self;
        let start = attention.out.at(attention.out_offset(batch, head, self.queries.start));
        (start, attention.shape.heads * attention.shape.value_features)
    }

    pub(super) fn patch<V: Vector>(&self, keys: Range<usize>) -> Patch {
        let (queries, width) =
            (self.queries.clone(), self.queries.len().next_multiple_of(V::LANES));
        Patch { batch: self.batch, head: self.head, queries, keys, width }
    }

    /// The lines of the queries, of the sums and of the softmax.
    fn parts<'s>(&self, state: &'s mut [f32], width: usize) -> [&'s mut [f32]; 3] {
        let (q, rest) = state.split_at_mut(self.attention.shape.features * width);
        let (sums, softmax) = rest.split_at_mut(self.attention.shape.value_features * width);
        [q, sums, softmax]
    }

    pub(super) fn begin<V: Vector, const VECTORS: usize>(&self, state: &mut [f32]) {
        let [q, _, softmax] = self.parts(state, VECTORS * V::LANES);
        pack_block::<V>(self.q().transposed(), q);
        vectorized!(V, {
            scale_lines(q, [V::splat(self.attention.scale); VECTORS]);
            Softmax::<V, VECTORS>::empty().write(softmax);
        });
    }

    /// `has_sums` says that an earlier block was taken in. `scratch` holds two sets of scores.
    ///
    /// # Safety
    /// The block's matrices must be in bounds, and hold its keys. No other thread may work on these queries.
    pub(super) unsafe fn take_in<V: Vector, const VECTORS: usize>(
        &self,
        block: &Block,
        modifier: Option<(&mut Modifier, Seen)>,
        has_sums: bool,
        state: &mut [f32],
        scratch: &mut [f32],
    ) -> Result<(), PairFault> {
        let AttentionShape { features, value_features, .. } = self.attention.shape;
        let Block { ref keys, k, v, effect, upcoming } = *block;
        let width = VECTORS * V::LANES;
        let [q, sums, saved] = self.parts(state, width);
        let (scores, staging) = scratch.split_at_mut(keys.len() * width);
        if effect == Effect::Varies {
            self.write_mask::<V>(keys.clone(), scores, staging);
        }

        let product = sweep(k, [keys.len(), features], q, width, scores, effect == Effect::Varies);
        // SAFETY: `k` has a row per key, `q` a line per feature, and `scores` a line per key.
        unsafe { Sweep { upcoming: upcoming[0], ..product }.run::<V>() };
        if let Some((modifier, seen)) = modifier {
            let patch = &self.patch::<V>(keys.clone());
            modifier.apply::<V>(patch, seen, scores)?;
            // SAFETY: passed on from the caller.
            if let Some([_, maxima]) = unsafe { self.attention.statistics(patch) } {
                vectorized!(V, raise_maxima::<V>(maxima, scores, width));
            }
        }
        vectorized!(V, {
            if self.attention.causal {
                self.hide_future::<V>(keys.clone(), scores, width);
            }
            let mut softmax = Softmax::<V, VECTORS>::read(saved);
            if let Some(factors) = softmax.absorb(scores)
                && has_sums
            {
                scale_lines(sums, factors);
            }
            softmax.write(saved);
        });

        if value_features == 0 {
            return Ok(());
        }
        let product = sweep(v, [value_features, keys.len()], scores, width, sums, has_sums);
        // SAFETY: `v` has a column per key, `scores` a line per key, and `sums` a line per feature.
        unsafe { Sweep { upcoming: upcoming[1], ..product }.run::<V>() };
        Ok(())
    }

    /// # Safety
    /// No other thread may work on these queries.
    pub(super) unsafe fn finish<V: Vector, const VECTORS: usize>(
        &self,
        has_sums: bool,
        state: &mut [f32],
    ) {
        let width = VECTORS * V::LANES;
        let [_, sums, softmax] = self.parts(state, width);
        if !has_sums {
            sums.fill(0.0);
        }
        // SAFETY: passed on from the caller.
        if let Some([log_sums, _]) = unsafe { self.attention.statistics(&self.patch::<V>(0..0)) } {
            let (peaks, totals) = softmax.split_at(width);
            for ((log_sum, peak), total) in log_sums.iter_mut().zip(peaks).zip(totals) {
                *log_sum = peak + total.ln();
            }
        }
        vectorized!(V, scale_lines(sums, Softmax::<V, VECTORS>::read(softmax).shares()));
        let sums = Matrix::dense(sums, self.attention.shape.value_features, width);
        let (out, stride) = self.out();
        // SAFETY: the caller vouches that these queries' rows of the output are not shared.
        unsafe {
            transpose_block::<V>(Matrix { columns: self.queries.len(), ..sums }, out, stride)
        };
    }

    /// Fills `terms` with a line of the mask for each key.
    fn write_mask<V: Vector>(&self, keys: Range<usize>, terms: &mut [f32], staging: &mut [f32]) {
        let mask = &self.attention.mask;
        let rows = if mask.differs_between_queries() { self.queries.len() } else { 1 };
        vectorized!(
            V,
            for (query, row) in
                self.queries.clone().zip(staging.chunks_exact_mut(keys.len())).take(rows)
            {
                mask.write_terms([self.batch, self.head, query], keys.start, row);
            }
        );
        let column_stride = if rows == 1 { 0 } else { keys.len() };
        pack_block::<V>(
            Matrix {
                data: staging,
                rows: keys.len(),
                columns: self.queries.len(),
                row_stride: 1,
                column_stride,
            },
            terms,
        );
    }

    #[inline(always)]
    fn hide_future<V: Vector>(&self, keys: Range<usize>, scores: &mut [f32], width: usize) {
        for key in keys.start.max(self.queries.start + 1)..keys.end {
            let line = &mut scores[(key - keys.start) * width..][..width];
            for (vector, lanes) in line.chunks_exact_mut(V::LANES).enumerate() {
                let first_seeing = (key - self.queries.start) as f32 - (vector * V::LANES) as f32;
                let hidden = V::lane_numbers().less_than(V::splat(first_seeing));
                V::select(hidden, V::splat(f32::NEG_INFINITY), V::read(lanes)).write(lanes);
            }
        }
    }
}

/// The product of `left` and the lines of `right`, which replaces the lines of `out` or is added to them.
fn sweep(
    left: Matrix,
    [rows, depth]: [usize; 2],
    right: &[f32],
    width: usize,
    out: &mut [f32],
    adds: bool,
) -> Sweep<'static> {
    Sweep {
        left: Left::rows(left.data.as_ptr(), left.row_stride),
        run_offsets: &[0],
        run_len: depth,
        right: right.as_ptr(),
        rows,
        columns: width,
        target: Target::plain(out.as_mut_ptr(), width).partial(!adds, true),
        upcoming: &[],
    }
}

/// Raises each query's maximum to the largest score in its lane.
#[inline(always)]
fn raise_maxima<V: Vector>(maxima: &mut [f32], scores: &[f32], width: usize) {
    for (vector, maxima) in maxima.chunks_mut(V::LANES).enumerate() {
        let mut largest = V::read(maxima);
        for line in scores.chunks_exact(width) {
            largest = largest.maximum(V::read(&line[vector * V::LANES..][..V::LANES]));
        }
        largest.write(maxima);
    }
}

#[inline(always)]
fn scale_lines<V: Vector, const VECTORS: usize>(lines: &mut [f32], factors: [V; VECTORS]) {
    for line in lines.chunks_exact_mut(VECTORS * V::LANES) {
        for (lanes, &factor) in line.chunks_exact_mut(V::LANES).zip(&factors) {
            (V::read(lanes) * factor).write(lanes);
        }
    }
}

#[allow(clippy::needless_range_loop)]
impl<V: Vector, const VECTORS: usize> Softmax<V, VECTORS> {
    #[inline(always)]
    fn read(from: &[f32]) -> Self {
        let mut softmax = Self::empty();
        for vector in 0..VECTORS {
            softmax.peaks[vector] = V::read(&from[vector * V::LANES..]);
            softmax.totals[vector] = V::read(&from[(VECTORS + vector) * V::LANES..]);
        }
        softmax
    }

    #[inline(always)]
    fn write(&self, to: &mut [f32]) {
        for vector in 0..VECTORS {
            self.peaks[vector].write(&mut to[vector * V::LANES..]);
            self.totals[vector].write(&mut to[(VECTORS + vector) * V::LANES..]);
        }
    }

    /// A finite peak keeps `-inf - peak` from becoming NaN while every key so far is hidden.
    #[inline(always)]
    fn empty() -> Self {
        Softmax { peaks: [V::splat(f32::MIN); VECTORS], totals: [V::zero(); VECTORS] }
    }

    /// Turns a block of scores into weights. Returns the factors that bring earlier sums to the new peaks, unless
    /// those are the old ones.
    #[inline(always)]
    fn absorb(&mut self, scores: &mut [f32]) -> Option<[V; VECTORS]> {
        // Four vectors at a time hide the latency of each step, so narrow lines are taken several at once.
        let at_once = 4 / VECTORS * VECTORS;
        let (most, rest) = scores.split_at_mut(scores.len() - scores.len() % (at_once * V::LANES));
        let mut largest = [V::splat(f32::MIN); 4];
        for lines in most.chunks_exact(at_once * V::LANES) {
            for vector in 0..at_once {
                largest[vector] = largest[vector].at_least(V::read(&lines[vector * V::LANES..]));
            }
        }
        let mut peaks = self.peaks;
        for line in rest.chunks_exact(VECTORS * V::LANES) {
            for vector in 0..VECTORS {
                peaks[vector] = peaks[vector].at_least(V::read(&line[vector * V::LANES..]));
            }
        }
        for vector in 0..at_once {
            peaks[vector % VECTORS] = peaks[vector % VECTORS].at_least(largest[vector]);
        }
        let mut raised = V::zero();
        for vector in 0..VECTORS {
            let raises = (self.peaks[vector] + V::splat(PEAK_SLACK)).less_than(peaks[vector]);
            peaks[vector] = V::select(raises, peaks[vector], self.peaks[vector]);
            raised = V::select(raises, V::splat(1.0), raised);
        }
        let mut totals = [V::zero(); VECTORS];
        for lines in most.chunks_exact_mut(at_once * V::LANES) {
            Self::weigh(lines, at_once, &peaks, &mut totals);
        }
        for line in rest.chunks_exact_mut(VECTORS * V::LANES) {
            Self::weigh(line, VECTORS, &peaks, &mut totals);
        }
        let mut factors = peaks;
        for vector in 0..VECTORS {
            factors[vector] = math::exp_weight(self.peaks[vector] - peaks[vector]);
            self.totals[vector] = self.totals[vector].mul_add(factors[vector], totals[vector]);
        }
        self.peaks = peaks;
        (raised.sum() > 0.0).then_some(factors)
    }

    /// Turns up to four vectors of scores into weights, and adds those to `totals`.
    #[inline(always)]
    fn weigh(lines: &mut [f32], count: usize, peaks: &[V; VECTORS], totals: &mut [V; VECTORS]) {
        let mut shifted = [V::zero(); 4];
        for vector in 0..count {
            shifted[vector] = V::read(&lines[vector * V::LANES..]) - peaks[vector % VECTORS];
        }
        // The compiler drops the work on vectors that are not stored.
        let [a, b, c, d] = shifted;
        let Pair(Pair(a, b), Pair(c, d)) = math::exp_weight(Pair(Pair(a, b), Pair(c, d)));
        for vector in 0..count {
            let weights = [a, b, c, d][vector];
            totals[vector % VECTORS] = totals[vector % VECTORS] + weights;
            weights.write(&mut lines[vector * V::LANES..]);
        }
    }

    /// The reciprocals of the totals, or zero for a query that saw no key.
    #[inline(always)]
    fn shares(&self) -> [V; VECTORS] {
        let mut shares = self.totals;
        for share in &mut shares {
            *share = V::select(share.equals(V::zero()), V::zero(), V::splat(1.0) / *share);
        }
        shares
    }
}

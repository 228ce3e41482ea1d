//! Attention for a panel of queries at a time, with an online softmax over blocks of keys.
//!
//! Everything is computed transposed, with one query per lane. Keys and values are then left operands, which need no
//! packing, and the softmax needs no sums across lanes.

use std::ops::Range;

use super::mask::Effect;
use super::{Attention, AttentionShape};
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::matmul::packed::pack_block;
use crate::matmul::prefetch::Upcoming;
use crate::matmul::tile::{Left, Sweep, max_vectors};
use crate::simd::pair::Pair;
use crate::simd::{MAX_LANES, Vector, math, vectorized};
use crate::transpose::transpose_block;
use crate::{Cpu, Matrix};

const MAX_QUERIES: usize = 4 * MAX_LANES;
/// The most keys in a block, so that its scores stay in the first-level cache.
const MAX_KEYS: usize = 72;
/// How far a score may exceed its query's peak before the peak is raised, and earlier sums are rescaled.
const PEAK_SLACK: f32 = 4.0;

pub(super) fn thread_scratch(shape: &AttentionShape) -> usize {
    (shape.features + shape.value_features + 2 * MAX_KEYS) * MAX_QUERIES
}

pub(super) fn run<V: Vector>(cpu: &Cpu, attention: &Attention, scratch: &mut [f32]) {
    let AttentionShape { batch, heads, queries, .. } = attention.shape;
    let vectors = queries.div_ceil(V::LANES);
    let panels = vectors.div_ceil(max_vectors::<V>());
    let tasks = batch * heads * panels;
    let panel = |task: usize| {
        let own = even_part(vectors, panels, task % panels);
        let queries = own.start * V::LANES..queries.min(own.end * V::LANES);
        Panel { attention, batch: task / (heads * panels), head: task / panels % heads, queries }
    };
    cpu.run_with_scratch(tasks, scratch, thread_scratch(&attention.shape), |claimed, scratch| {
        for task in claimed {
            let (panel, next) = (panel(task), &panel((task + 1) % tasks));
            // SAFETY: each task has queries of its own.
            unsafe {
                match panel.queries.len().div_ceil(V::LANES) {
                    1 => panel.attend::<V, 1>(next, scratch),
                    3 if const { max_vectors::<V>() >= 3 } => panel.attend::<V, 3>(next, scratch),
                    4 if const { max_vectors::<V>() >= 4 } => panel.attend::<V, 4>(next, scratch),
                    _ => panel.attend::<V, 2>(next, scratch),
                }
            }
        }
    });
}

/// Some queries of one head.
struct Panel<'a> {
    attention: &'a Attention<'a>,
    batch: usize,
    head: usize,
    queries: Range<usize>,
}

/// For each query, a score near the largest so far, and the sum of the weights relative to it.
struct Softmax<V, const VECTORS: usize> {
    peaks: [V; VECTORS],
    totals: [V; VECTORS],
}

impl<'a> Panel<'a> {
    fn q(&self) -> Matrix<'a> {
        self.attention.q.rows(
            self.batch,
            self.head,
            self.queries.clone(),
            self.attention.shape.features,
        )
    }

    fn k(&self, keys: Range<usize>) -> Matrix<'a> {
        let attention = self.attention;
        attention.k.rows(self.batch, attention.key_head(self.head), keys, attention.shape.features)
    }

    fn v(&self, keys: Range<usize>) -> Matrix<'a> {
        let attention = self.attention;
        attention.v.rows(
            self.batch,
            attention.key_head(self.head),
            keys,
            attention.shape.value_features,
        )
    }

    fn blocks(&self) -> usize {
        self.attention.visible_keys(self.queries.end).div_ceil(MAX_KEYS)
    }

    fn keys(&self, block: usize) -> Range<usize> {
        even_part(self.attention.visible_keys(self.queries.end), self.blocks(), block)
    }

    /// `next` is the panel that this thread will most likely take next.
    ///
    /// # Safety
    /// No other thread may work on these queries.
    unsafe fn attend<V: Vector, const VECTORS: usize>(&self, next: &Panel, scratch: &mut [f32]) {
        let Panel { attention, batch, head, .. } = *self;
        let AttentionShape { heads, features, value_features, .. } = attention.shape;
        let width = VECTORS * V::LANES;
        let (q, scratch) = scratch.split_at_mut(features * width);
        let (sums, scratch) = scratch.split_at_mut(value_features * width);
        let (scores, staging) = scratch.split_at_mut(MAX_KEYS * width);
        let out = attention.out.at(attention.out_offset(batch, head, self.queries.start));
        let out_stride = heads * value_features;

        pack_block::<V>(self.q().transposed(), q);
        let mut softmax = vectorized!(V, {
            scale_lines(q, [V::splat(attention.scale); VECTORS]);
            // A finite start keeps `-inf - peak` from becoming NaN while every key so far is hidden.
            Softmax { peaks: [V::splat(f32::MIN); VECTORS], totals: [V::zero(); VECTORS] }
        });
        let mut started = false;
        for block in 0..self.blocks() {
            let (keys, queries) = (self.keys(block), self.queries.clone());
            let effect = vectorized!(V, attention.mask.effect(batch, head, queries, keys.clone()));
            if effect == Effect::HidesAll {
                continue;
            }
            let scores = &mut scores[..keys.len() * width];
            if effect == Effect::Varies {
                self.write_mask::<V>(keys.clone(), scores, staging);
            }
            let (k, v) = (self.k(keys.clone()), self.v(keys.clone()));
            let (after_scores, after_sums) = if block + 1 < self.blocks() {
                (
                    Upcoming::NOTHING,
                    [Upcoming::matrix(self.k(self.keys(block + 1))), Upcoming::NOTHING],
                )
            } else {
                let out = Upcoming::rows(out, [self.queries.len(), value_features], out_stride);
                (out, [next.q(), next.k(next.keys(0))].map(Upcoming::matrix))
            };

            let product = sweep(k, [k.rows, features], q, width, scores, effect == Effect::Varies);
            // SAFETY: the keys were checked on entry, `q` has a line per feature, and `scores` a line per key.
            unsafe {
                Sweep { upcoming: &[Upcoming::matrix(v), after_scores], ..product }.run::<V>()
            };
            vectorized!(V, {
                if attention.causal {
                    self.hide_future::<V>(keys, scores, width);
                }
                if let Some(factors) = softmax.absorb(scores)
                    && started
                {
                    scale_lines(sums, factors);
                }
            });

            let product = sweep(v, [value_features, v.rows], scores, width, sums, started);
            // SAFETY: the values were checked on entry, `scores` has a line per key, and `sums` a line per feature.
            unsafe { Sweep { upcoming: &after_sums, ..product }.run_transposed::<V>() };
            started = true;
        }
        if !started {
            sums.fill(0.0);
        }
        vectorized!(V, scale_lines(sums, softmax.shares()));
        let sums =
            Matrix { columns: self.queries.len(), ..Matrix::dense(sums, value_features, width) };
        // SAFETY: the caller vouches that these queries' rows of the output are not shared.
        unsafe { transpose_block::<V>(sums, out, out_stride) };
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
    /// Turns a block of scores into weights. Returns the factors that bring earlier sums to the new peaks, unless
    /// those are the old ones.
    #[inline(always)]
    fn absorb(&mut self, scores: &mut [f32]) -> Option<[V; VECTORS]> {
        let mut peaks = self.peaks;
        for line in scores.chunks_exact(VECTORS * V::LANES) {
            for vector in 0..VECTORS {
                peaks[vector] = peaks[vector].at_least(V::read(&line[vector * V::LANES..]));
            }
        }
        let mut raised = V::zero();
        for vector in 0..VECTORS {
            let raises = (self.peaks[vector] + V::splat(PEAK_SLACK)).less_than(peaks[vector]);
            peaks[vector] = V::select(raises, peaks[vector], self.peaks[vector]);
            raised = V::select(raises, V::splat(1.0), raised);
        }
        let mut totals = [V::zero(); VECTORS];
        for line in scores.chunks_exact_mut(VECTORS * V::LANES) {
            let mut shifted = [V::zero(); 4];
            for vector in 0..VECTORS {
                shifted[vector] = V::read(&line[vector * V::LANES..]) - peaks[vector];
            }
            // The compiler drops the work on vectors that are not stored.
            let [a, b, c, d] = shifted;
            let Pair(Pair(a, b), Pair(c, d)) = math::exp_weight(Pair(Pair(a, b), Pair(c, d)));
            for vector in 0..VECTORS {
                let weights = [a, b, c, d][vector];
                totals[vector] = totals[vector] + weights;
                weights.write(&mut line[vector * V::LANES..]);
            }
        }
        let mut factors = peaks;
        for vector in 0..VECTORS {
            factors[vector] = math::exp_weight(self.peaks[vector] - peaks[vector]);
            self.totals[vector] = self.totals[vector].mul_add(factors[vector], totals[vector]);
        }
        self.peaks = peaks;
        (raised.sum() > 0.0).then_some(factors)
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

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
use crate::matmul::tile::{Left, Sweep, Upcoming, max_vectors};
use crate::memory::{LINE_FLOATS, prefetch_far};
use crate::simd::{MAX_LANES, Vector, math, vectorized};
use crate::transpose::transpose_block;
use crate::{Cpu, Matrix};

const MAX_QUERIES: usize = 4 * MAX_LANES;
/// The most keys in a block, whose scores should stay in the first-level cache.
const MAX_KEYS: usize = 72;

pub(super) fn thread_scratch(shape: &AttentionShape) -> usize {
    (shape.features + shape.value_features + 2 * MAX_KEYS) * MAX_QUERIES
}

pub(super) fn run<V: Vector>(cpu: &Cpu, attention: &Attention, scratch: &mut [f32]) {
    let AttentionShape { batch, heads, queries, .. } = attention.shape;
    let vectors = queries.div_ceil(V::LANES);
    let panels = vectors.div_ceil(max_vectors::<V>());
    cpu.run_with_scratch(
        batch * heads * panels,
        scratch,
        thread_scratch(&attention.shape),
        |tasks, scratch| {
            for task in tasks {
                let own = even_part(vectors, panels, task % panels);
                let panel = Panel {
                    attention,
                    batch: task / (heads * panels),
                    head: task / panels % heads,
                    queries: own.start * V::LANES..queries.min(own.end * V::LANES),
                };
                // SAFETY: each task has queries of its own.
                unsafe {
                    match own.len() {
                        1 => panel.attend::<V, 1>(scratch),
                        3 if const { max_vectors::<V>() >= 3 } => panel.attend::<V, 3>(scratch),
                        4 if const { max_vectors::<V>() >= 4 } => panel.attend::<V, 4>(scratch),
                        _ => panel.attend::<V, 2>(scratch),
                    }
                }
            }
        },
    );
}

/// Some queries of one head.
struct Panel<'a> {
    attention: &'a Attention<'a>,
    batch: usize,
    head: usize,
    queries: Range<usize>,
}

/// For each query, the largest score so far and the sum of the weights relative to it.
struct Softmax<V, const VECTORS: usize> {
    peaks: [V; VECTORS],
    totals: [V; VECTORS],
}

impl Panel<'_> {
    /// # Safety
    /// No other thread may work on these queries.
    unsafe fn attend<V: Vector, const VECTORS: usize>(&self, scratch: &mut [f32]) {
        let Panel { attention, batch, head, .. } = *self;
        let AttentionShape { heads, features, value_features, .. } = attention.shape;
        let width = VECTORS * V::LANES;
        let (q, scratch) = scratch.split_at_mut(features * width);
        let (sums, scratch) = scratch.split_at_mut(value_features * width);
        let (scores, staging) = scratch.split_at_mut(MAX_KEYS * width);

        pack_block::<V>(
            attention.q.rows(batch, head, self.queries.clone(), features).transposed(),
            q,
        );
        let mut softmax = vectorized!(V, {
            scale_lines(q, [V::splat(attention.scale); VECTORS]);
            // A finite start keeps `-inf - peak` from becoming NaN while every key so far is hidden.
            Softmax { peaks: [V::splat(f32::MIN); VECTORS], totals: [V::zero(); VECTORS] }
        });
        let (key_head, visible) =
            (attention.key_head(head), attention.visible_keys(self.queries.end));
        let blocks = visible.div_ceil(MAX_KEYS);
        let mut started = false;
        for keys in (0..blocks).map(|block| even_part(visible, blocks, block)) {
            let effect = vectorized!(
                V,
                attention.mask.effect(batch, head, self.queries.clone(), keys.clone())
            );
            if effect == Effect::HidesAll {
                continue;
            }
            let scores = &mut scores[..keys.len() * width];
            if effect == Effect::Varies {
                self.write_mask::<V>(keys.clone(), scores, staging);
            }
            let k = attention.k.rows(batch, key_head, keys.clone(), features);
            let v = attention.v.rows(batch, key_head, keys.clone(), value_features);
            // SAFETY: the keys were checked on entry, `q` has a line per feature, and `scores` a line per key.
            unsafe {
                sweep(k, k.rows, features, q, width, scores, effect == Effect::Varies).run::<V>()
            };
            vectorized!(V, {
                if attention.causal {
                    self.hide_future::<V>(keys.clone(), scores, width);
                }
                let factors = softmax.absorb(scores, k, v);
                if started {
                    scale_lines(sums, factors);
                }
            });
            // SAFETY: the values were checked on entry, `scores` has a line per key, and `sums` a line per feature.
            unsafe {
                sweep(v, value_features, v.rows, scores, width, sums, started).run_transposed::<V>()
            };
            started = true;
        }
        if !started {
            sums.fill(0.0);
        }
        vectorized!(V, scale_lines(sums, softmax.shares()));
        let sums = Matrix {
            data: sums,
            rows: value_features,
            columns: self.queries.len(),
            row_stride: width,
            column_stride: 1,
        };
        let out = attention.out.at(attention.out_offset(batch, head, self.queries.start));
        // SAFETY: the caller vouches that these queries' rows of the output are not shared.
        unsafe { transpose_block::<V>(sums, out, heads * value_features) };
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
    rows: usize,
    depth: usize,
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
        upcoming: Upcoming::NOTHING,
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
    /// Turns a block of scores into weights. Returns the factors that bring earlier sums to the new peaks.
    ///
    /// This loop leaves the loads idle, so it also requests the block's values and the next block's keys.
    #[inline(always)]
    fn absorb(&mut self, scores: &mut [f32], k: Matrix, v: Matrix) -> [V; VECTORS] {
        let mut peaks = self.peaks;
        for line in scores.chunks_exact(VECTORS * V::LANES) {
            for vector in 0..VECTORS {
                peaks[vector] = peaks[vector].at_least(V::read(&line[vector * V::LANES..]));
            }
        }
        let mut totals = [V::zero(); VECTORS];
        for (key, line) in scores.chunks_exact_mut(VECTORS * V::LANES).enumerate() {
            prefetch_row(v, key);
            prefetch_row(k, k.rows + key);
            for vector in 0..VECTORS {
                let lanes = &mut line[vector * V::LANES..];
                let weights = math::exp_weight(V::read(lanes) - peaks[vector]);
                totals[vector] = totals[vector] + weights;
                weights.write(lanes);
            }
        }
        let mut factors = peaks;
        for vector in 0..VECTORS {
            factors[vector] = math::exp_weight(self.peaks[vector] - peaks[vector]);
            self.totals[vector] = self.totals[vector].mul_add(factors[vector], totals[vector]);
        }
        self.peaks = peaks;
        factors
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

#[inline(always)]
fn prefetch_row(matrix: Matrix, row: usize) {
    let start = matrix.data.as_ptr().wrapping_add(row.wrapping_mul(matrix.row_stride));
    for line in 0..matrix.columns.div_ceil(LINE_FLOATS) {
        prefetch_far(start.wrapping_add(line * LINE_FLOATS));
    }
}

//! Attention for one query at a time, as in decoding.

use std::ops::Range;

use super::{Attention, AttentionShape};
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::matmul::one_row::times_matrix;
use crate::simd::{Vector, for_each_vector, inlined, math, vectorized};
use crate::{Cpu, Reduction};

pub(super) fn thread_scratch(shape: &AttentionShape) -> usize {
    2 * shape.keys
}

pub(super) fn run<V: Vector>(cpu: &Cpu, attention: &Attention, scratch: &mut [f32]) {
    let AttentionShape { batch, heads, queries, .. } = attention.shape;
    let rows = batch * heads * queries;
    let tasks = rows.min(2 * cpu.preferred_tasks());
    cpu.run_with_scratch(tasks, scratch, thread_scratch(&attention.shape), |claimed, scratch| {
        for row in claimed.flat_map(|task| even_part(rows, tasks, task)) {
            // SAFETY: each row belongs to one task.
            unsafe {
                attend_row::<V>(
                    attention,
                    [row / (heads * queries), row / queries % heads, row % queries],
                    scratch,
                )
            };
        }
    });
}

/// # Safety
/// No other thread may work on this batch, head and query.
unsafe fn attend_row<V: Vector>(attention: &Attention, row: [usize; 3], scratch: &mut [f32]) {
    let [batch, head, query] = row;
    let AttentionShape { features, value_features, .. } = attention.shape;
    let (key_head, keys) = (attention.key_head(head), attention.visible_keys(query + 1));
    let (scores, terms) = scratch[..2 * keys].split_at_mut(keys);
    // SAFETY: the caller vouches that this row of the output is not shared.
    let out =
        unsafe { attention.out.slice(attention.out_offset(batch, head, query), value_features) };

    let q = &attention.q.rows(batch, head, query..query + 1, features).data[..features];
    let k = attention.k.rows(batch, key_head, 0..keys, features).transposed();
    // SAFETY: the keys were checked on entry, and `scores` has one element for each.
    unsafe { times_matrix::<V>(q, k, &Target::plain(scores.as_mut_ptr(), 0)) };

    let total = vectorized!(V, {
        attention.mask.write_terms(row, 0, terms);
        exponentiate::<V>(scores, attention.scale, terms)
    });
    if total == 0.0 {
        return out.fill(0.0);
    }
    let v = attention.v.rows(batch, key_head, 0..keys, value_features);
    // SAFETY: the values were checked on entry, and `out` has one element for each of their features.
    unsafe { times_matrix::<V>(scores, v, &Target::plain(out.as_mut_ptr(), 0)) };
    let share = total.recip();
    out.iter_mut().for_each(|value| *value *= share);
}

/// Turns `scores` into unnormalised weights, and returns their sum.
#[inline(always)]
fn exponentiate<V: Vector>(scores: &mut [f32], scale: f32, terms: &[f32]) -> f32 {
    for_each_vector::<V>(
        scores.len(),
        inlined!(|at: Range<usize>| {
            V::read(&scores[at.clone()])
                .mul_add(V::splat(scale), V::read(&terms[at.clone()]))
                .write(&mut scores[at]);
        }),
    );
    let peak =
        V::splat(Reduction::Max.fold(scores, inlined!(|x: V| x))).at_least(V::splat(f32::MIN));
    let mut total = V::zero();
    for_each_vector::<V>(
        scores.len(),
        inlined!(|at: Range<usize>| {
            let weights = math::exp_weight(
                V::read_or(&scores[at.clone()], V::splat(f32::NEG_INFINITY)) - peak,
            );
            total = total + weights;
            weights.write(&mut scores[at]);
        }),
    );
    total.sum()
}

//! Attention for one query at a time, as in decoding.

use std::ops::Range;

use super::flex::{Modifier, Plan, Seen};
use super::{Attention, AttentionShape};
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::matmul::one_row::times_matrix;
use crate::pairwise::{Patch, pieces};
use crate::simd::{Vector, for_each_vector, inlined, math, vectorized};
use crate::{Cpu, PairFault, Reduction};

/// The keys that FlexAttention takes in, or skips, at once.
pub(super) const RUN_KEYS: usize = 128;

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

pub(super) fn run_flexibly<V: Vector>(
    cpu: &Cpu,
    attention: &Attention,
    plan: &Plan,
    scratch: &mut [f32],
) {
    let AttentionShape { batch, heads, queries, keys, .. } = attention.shape;
    let rows = batch * heads * queries;
    let tasks = rows.min(2 * cpu.preferred_tasks());
    cpu.run_with_scratch(tasks, scratch, plan.scratch() + RUN_KEYS, |claimed, scratch| {
        let (registers, scores) = scratch.split_at_mut(plan.scratch());
        let modifier = &mut plan.modifier(cpu, registers);
        for row in claimed.flat_map(|task| even_part(rows, tasks, task)) {
            let (batch, head, query) =
                (row / (heads * queries), row / queries % heads, row % queries);
            let row = &Patch { batch, head, queries: query..query + 1, keys: 0..keys, width: 1 };
            // SAFETY: each row belongs to one task.
            plan.faults.note(unsafe { attend_row_flexibly::<V>(attention, row, modifier, scores) });
        }
    });
}

/// # Safety
/// No other thread may work on this batch, head and query.
unsafe fn attend_row_flexibly<V: Vector>(
    attention: &Attention,
    row: &Patch,
    modifier: &mut Modifier,
    scores: &mut [f32],
) -> Result<(), PairFault> {
    let (batch, key_head) = (row.batch, attention.key_head(row.head));
    let AttentionShape { features, value_features, .. } = attention.shape;
    let offset = attention.out_offset(batch, row.head, row.queries.start);
    // SAFETY: the caller vouches that this row of the output is not shared.
    let out = unsafe { attention.out.slice(offset, value_features) };
    out.fill(0.0);
    let q = &attention.q.rows(batch, row.head, row.queries.clone(), features).data[..features];
    let (mut maximum, mut peak, mut total) = (f32::NEG_INFINITY, f32::MIN, 0.0);
    for keys in pieces(row.keys.clone(), RUN_KEYS) {
        let patch = &Patch { keys: keys.clone(), ..row.clone() };
        let (seen, scores) = (modifier.seen::<V>(patch), &mut scores[..keys.len()]);
        if seen == Seen::Nothing {
            continue;
        }
        let k = attention.k.rows(batch, key_head, keys.clone(), features).transposed();
        // SAFETY: the keys were checked on entry, and `scores` has one element for each.
        unsafe { times_matrix::<V>(q, k, &Target::plain(scores.as_mut_ptr(), 0)) };
        scores.iter_mut().for_each(|score| *score *= attention.scale);
        modifier.apply::<V>(patch, seen, scores)?;
        let largest = vectorized!(V, Reduction::Max.fold(scores, inlined!(|x: V| x)));
        maximum = if largest > maximum || largest.is_nan() { largest } else { maximum };
        if largest > peak {
            let factor = (std::mem::replace(&mut peak, largest) - largest).exp();
            out.iter_mut().chain([&mut total]).for_each(|sum| *sum *= factor);
        }
        total += vectorized!(V, weigh(scores, V::splat(peak)));
        let v = attention.v.rows(batch, key_head, keys, value_features);
        let sums = Target::plain(out.as_mut_ptr(), 0).partial(false, true);
        // SAFETY: the values were checked on entry, and `out` has one element for each of their features.
        unsafe { times_matrix::<V>(scores, v, &sums) };
    }
    let share = if total == 0.0 { 0.0 } else { total.recip() };
    out.iter_mut().for_each(|value| *value *= share);
    // SAFETY: passed on from the caller.
    if let Some([log_sums, maxima]) = unsafe { attention.statistics(row) } {
        (log_sums[0], maxima[0]) = (peak + total.ln(), maximum);
    }
    Ok(())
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
    weigh(scores, peak)
}

/// Turns `scores` into weights relative to `peak`, and returns their sum.
#[inline(always)]
fn weigh<V: Vector>(scores: &mut [f32], peak: V) -> f32 {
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

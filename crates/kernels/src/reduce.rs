//! Sums, maxima and minima along one axis.

use std::ops::Range;

use crate::Cpu;
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::memory::Shared;
use crate::simd::{Vector, for_each_vector, inlined, vectorized, with_vector};
use crate::view::volume;

/// Longer runs are summed pairwise, so that the error grows with the logarithm of their length.
const LEAF_LEN: usize = 4096;
const LEAF_ROWS: usize = 128;
/// Columns that are reduced together.
const STRIP: usize = 256;
/// A few very long rows are each cut into this many tasks. It is fixed, so that sums do not depend on the threads.
const ROW_PARTS: usize = 32;

/// A way to combine elements. `Max` and `Min` give NaN if any element is, and an infinity if there are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    #[inline(always)]
    pub(crate) fn identity(self) -> f32 {
        match self {
            Reduction::Sum => 0.0,
            Reduction::Max => f32::NEG_INFINITY,
            Reduction::Min => f32::INFINITY,
        }
    }

    #[inline(always)]
    pub(crate) fn combine<V: Vector>(self, a: V, b: V) -> V {
        match self {
            Reduction::Sum => a + b,
            Reduction::Max => a.maximum(b),
            Reduction::Min => a.minimum(b),
        }
    }

    /// Combines `term` of each vector of `values`.
    #[inline(always)]
    pub(crate) fn fold<V: Vector>(self, values: &[f32], term: impl Fn(V) -> V) -> f32 {
        let identity = V::splat(self.identity());
        let mut total = identity;
        for leaf in values.chunks(LEAF_LEN) {
            let mut chains = [identity; 4];
            let mut turns = leaf.chunks_exact(4 * V::LANES);
            for turn in &mut turns {
                for (index, chain) in chains.iter_mut().enumerate() {
                    *chain = self.combine(*chain, term(V::read(&turn[index * V::LANES..])));
                }
            }
            for rest in turns.remainder().chunks(V::LANES) {
                let counts = V::lane_numbers().less_than(V::splat(rest.len() as f32));
                chains[0] =
                    self.combine(chains[0], V::select(counts, term(V::read(rest)), identity));
            }
            let pairs = (self.combine(chains[0], chains[1]), self.combine(chains[2], chains[3]));
            total = self.combine(total, self.combine(pairs.0, pairs.1));
        }
        if self == Reduction::Sum {
            total.sum()
        } else {
            total.fold_lanes(inlined!(|a, b| self.combine(a, b)))
        }
    }
}

/// Evaluates `$body` with `$constant` as the value of `$reduction`, compiling it once for each.
macro_rules! with_reduction {
    ($reduction:expr, $constant:ident => $body:expr) => {
        match $reduction {
            Reduction::Sum => {
                const $constant: Reduction = Reduction::Sum;
                $body
            }
            Reduction::Max => {
                const $constant: Reduction = Reduction::Max;
                $body
            }
            Reduction::Min => {
                const $constant: Reduction = Reduction::Min;
                $body
            }
        }
    };
}

/// Reduces the middle axis of a dense `[outer, reduced, inner]` array.
pub fn reduce(cpu: &Cpu, reduction: Reduction, shape: [usize; 3], input: &[f32], out: &mut [f32]) {
    let [outer, reduced, inner] = shape;
    let (input, out) = (&input[..volume(shape)], &mut out[..volume([outer, inner])]);
    if input.is_empty() {
        return out.fill(reduction.identity());
    }
    let cpu = &cpu.for_work(input.len() * ELEMENT_WORK);
    with_vector!(cpu, V => match inner {
        1 => reduce_rows::<V>(cpu, reduction, reduced, input, out),
        _ => reduce_columns::<V>(cpu, reduction, shape, input, out),
    })
}

fn reduce_rows<V: Vector>(
    cpu: &Cpu,
    reduction: Reduction,
    len: usize,
    input: &[f32],
    out: &mut [f32],
) {
    if out.len() < ROW_PARTS && len >= ROW_PARTS * LEAF_LEN {
        for (result, row) in out.iter_mut().zip(input.chunks_exact(len)) {
            let mut parts = [0.0; ROW_PARTS];
            cpu.for_each_part(&mut parts, 1, |index, part| {
                part[0] = reduce_row::<V>(reduction, &row[even_part(len, ROW_PARTS, index)]);
            });
            *result = reduce_row::<V>(reduction, &parts);
        }
    } else {
        cpu.for_each_rows(out, 1, |first, results| {
            for (result, row) in results.iter_mut().zip(input[first * len..].chunks_exact(len)) {
                *result = reduce_row::<V>(reduction, row);
            }
        });
    }
}

fn reduce_row<V: Vector>(reduction: Reduction, row: &[f32]) -> f32 {
    if reduction == Reduction::Sum && row.len() > 8 * LEAF_LEN {
        let (first, second) = row.split_at((row.len() / 2).next_multiple_of(LEAF_LEN));
        return reduce_row::<V>(reduction, first) + reduce_row::<V>(reduction, second);
    }
    vectorized!(V, with_reduction!(reduction, REDUCTION => REDUCTION.fold(row, inlined!(|x: V| x))))
}

fn reduce_columns<V: Vector>(
    cpu: &Cpu,
    reduction: Reduction,
    shape: [usize; 3],
    input: &[f32],
    out: &mut [f32],
) {
    let [outer, reduced, inner] = shape;
    let strips = inner.div_ceil(STRIP);
    let tasks = cpu.preferred_tasks().min(outer * strips);
    let out = Shared::new(out);
    cpu.for_each(tasks, |task| {
        for piece in even_part(outer * strips, tasks, task) {
            let (index, first) = (piece / strips, piece % strips * STRIP);
            // SAFETY: each piece has a strip of the output to itself.
            let results = unsafe { out.slice(index * inner + first, STRIP.min(inner - first)) };
            reduce_strip::<V>(
                reduction,
                &input[index * reduced * inner + first..],
                reduced,
                inner,
                results,
            );
        }
    });
}

fn reduce_strip<V: Vector>(
    reduction: Reduction,
    input: &[f32],
    rows: usize,
    stride: usize,
    out: &mut [f32],
) {
    if rows <= LEAF_ROWS {
        return vectorized!(
            V,
            with_reduction!(reduction, REDUCTION => reduce_leaf::<V>(REDUCTION, input, rows, stride, out))
        );
    }
    let mut second = [0.0; STRIP];
    let second = &mut second[..out.len()];
    reduce_strip::<V>(reduction, input, rows / 2, stride, out);
    reduce_strip::<V>(reduction, &input[rows / 2 * stride..], rows - rows / 2, stride, second);
    vectorized!(
        V,
        for_each_vector::<V>(
            out.len(),
            inlined!(|at: Range<usize>| {
                reduction
                    .combine(V::read(&out[at.clone()]), V::read(&second[at.clone()]))
                    .write(&mut out[at]);
            })
        )
    );
}

#[inline(always)]
fn reduce_leaf<V: Vector>(
    reduction: Reduction,
    input: &[f32],
    rows: usize,
    stride: usize,
    out: &mut [f32],
) {
    let identity = V::splat(reduction.identity());
    let whole = out.len() / (4 * V::LANES) * (4 * V::LANES);
    let (wide, rest) = out.split_at_mut(whole);
    for (index, results) in wide.chunks_exact_mut(4 * V::LANES).enumerate() {
        let mut totals = [identity; 4];
        for row in 0..rows {
            let values = &input[row * stride + index * 4 * V::LANES..][..4 * V::LANES];
            for (vector, total) in totals.iter_mut().enumerate() {
                *total = reduction.combine(*total, V::read(&values[vector * V::LANES..]));
            }
        }
        for (vector, total) in totals.iter().enumerate() {
            total.write(&mut results[vector * V::LANES..]);
        }
    }
    for (index, results) in rest.chunks_mut(V::LANES).enumerate() {
        let mut total = identity;
        for row in 0..rows {
            total = reduction.combine(
                total,
                V::read(&input[row * stride + whole + index * V::LANES..][..results.len()]),
            );
        }
        total.write(results);
    }
}

//! Softmax and its logarithm along rows.

use crate::cpu::ELEMENT_WORK;
use crate::simd::{Vector, for_each_vector, inlined, map, math, vectorized, with_vector};
use crate::view::volume;
use crate::{Cpu, Reduction, Rows};

/// Computes the softmax of each row, or its logarithm. As in PyTorch, a row of only `-inf` gives NaN.
pub fn softmax(cpu: &Cpu, log: bool, rows: usize, columns: usize, input: Rows, out: &mut [f32]) {
    input.assert_holds("the input", rows, columns);
    let out = &mut out[..volume([rows, columns])];
    cpu.for_work(out.len() * 2 * ELEMENT_WORK).for_each_rows(out, columns, |first, out| {
        with_vector!(cpu, V => vectorized!(V, for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            softmax_row::<V>(log, &input.data[(first + row) * input.stride..][..columns], out);
        }))
    });
}

#[inline(always)]
fn softmax_row<V: Vector>(log: bool, row: &[f32], out: &mut [f32]) {
    let peak = Reduction::Max.fold(row, inlined!(|x: V| x));
    if log {
        let total = Reduction::Sum.fold(row, inlined!(|x: V| math::exp_weight(x - V::splat(peak))));
        let shift = math::log(V::splat(total));
        map(row, out, inlined!(|x: V| x - V::splat(peak) - shift));
    } else {
        map(row, out, inlined!(|x: V| math::exp(x - V::splat(peak))));
        let scale = V::splat(1.0 / Reduction::Sum.fold(out, inlined!(|x: V| x)));
        for_each_vector::<V>(
            out.len(),
            inlined!(|at| {
                let lanes: &mut [f32] = &mut out[at];
                (V::read(lanes) * scale).write(lanes);
            }),
        );
    }
}

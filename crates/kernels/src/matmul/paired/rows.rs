//! Brings left rows to the magnitude of the weights.

use std::ops::Range;

use super::{Balance, CORRECTION, ROW_STRIDE, SCALE, magnitude};
use crate::Rows;
use crate::memory::prefetch_near;
use crate::simd::{Vector, for_each_vector, inlined, vectorized};

/// Writes each block of each of `rows`, with its correction and scale. Blocks start `block_stride` floats apart.
/// Returns whether every element is finite.
pub(super) fn scale<V: Vector>(
    a: Rows,
    rows: Range<usize>,
    balance: &Balance,
    out: &mut [f32],
    block_stride: usize,
) -> bool {
    vectorized!(V, {
        let mut is_finite = true;
        for block in 0..balance.blocks.count() {
            let steps = balance.blocks.steps(block);
            let (factors, leads) =
                (&balance.left_factors[steps.clone()], &balance.leads[steps.clone()]);
            let out = &mut out[block * block_stride..][..rows.len() * ROW_STRIDE];
            // Each row is finished one turn late, so that waiting for its norm overlaps with reading the next.
            let mut unfinished = None;
            for (row, out) in rows.clone().zip(out.chunks_exact_mut(ROW_STRIDE)) {
                let values = &a.data[row * a.stride..][steps.clone()];
                let squares = copy_row::<V::Bundle>(values, factors, a.stride, out);
                if let Some((out, squares)) = unfinished.replace((out, squares)) {
                    is_finite &= finish_row::<V::Bundle>(out, squares, leads);
                }
            }
            if let Some((out, squares)) = unfinished {
                is_finite &= finish_row::<V::Bundle>(out, squares, leads);
            }
        }
        is_finite
    })
}

/// Writes `values * factors` and a zero after them. Returns the sum of their squares.
#[inline(always)]
fn copy_row<V: Vector>(values: &[f32], factors: &[f32], stride: usize, out: &mut [f32]) -> f32 {
    let len = values.len();
    out[len] = 0.0;
    let (factors, out, mut squares) = (&factors[..len], &mut out[..len], V::zero());
    for_each_vector::<V>(
        len,
        inlined!(|at: Range<usize>| {
            for line in (0..V::LANES).step_by(16) {
                prefetch_near(values.as_ptr().wrapping_add(2 * stride + at.start + line));
            }
            let value = V::read(&values[at.clone()]) * V::read(&factors[at.clone()]);
            squares = value.mul_add(value, squares);
            value.write(&mut out[at]);
        }),
    );
    squares.sum()
}

#[inline(always)]
fn finish_row<V: Vector>(row: &mut [f32], squares: f32, leads: &[f32]) -> bool {
    let len = leads.len();
    let mut squares = f64::from(squares);
    if !(1e-30..1e30).contains(&squares) {
        squares = row[..len].iter().map(|&value| f64::from(value).powi(2)).sum();
    }
    let scale = magnitude(squares / len as f64);
    let (factor, mut products) = (V::splat(scale.recip()), V::zero());
    for_each_vector::<V>(
        len,
        inlined!(|at: Range<usize>| {
            let partner = V::read(&row[1..=len][at.clone()]) * factor * V::read(&leads[at.clone()]);
            let value = V::read(&row[..len][at.clone()]) * factor;
            products = value.mul_add(partner, products);
            value.write(&mut row[..len][at]);
        }),
    );
    row[CORRECTION] = -products.sum();
    // A row of zeros then gives exact zeros.
    row[SCALE] = if squares == 0.0 { 0.0 } else { scale };
    squares.is_finite()
}

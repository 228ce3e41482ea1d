//! Layer and root-mean-square normalisation of rows.

use std::ops::Range;

use crate::cpu::ELEMENT_WORK;
use crate::simd::{Vector, for_each_vector, inlined, vectorized, with_vector};
use crate::view::volume;
use crate::{Cpu, Reduction, Rows};

/// Rows whose statistics are taken together, so that their long chains of dependent steps overlap.
const GROUP: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// Subtracts the mean, and divides by the standard deviation.
    Layer,
    /// Divides by the root of the mean square.
    Rms,
}

/// Normalises each row, then multiplies by `weight` and adds `bias`, which have one value per column.
#[allow(clippy::too_many_arguments)]
pub fn normalize(
    cpu: &Cpu,
    norm: Norm,
    rows: usize,
    columns: usize,
    input: Rows,
    epsilon: f32,
    weight: Option<&[f32]>,
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    input.assert_holds("the input", rows, columns);
    let (weight, bias) =
        (weight.map(|weight| &weight[..columns]), bias.map(|bias| &bias[..columns]));
    let out = &mut out[..volume([rows, columns])];
    cpu.for_work(out.len() * ELEMENT_WORK).for_each_rows(out, columns, |first, out| {
        with_vector!(cpu, V => vectorized!(V, for (group, out) in out.chunks_mut(GROUP * columns).enumerate() {
            let row = |index: usize| &input.data[(first + group * GROUP + index) * input.stride..][..columns];
            let rows = if out.len() == GROUP * columns { GROUP } else { out.len() / columns };
            let (mut means, mut scales) = ([0.0; GROUP], [0.0; GROUP]);
            if norm == Norm::Layer {
                for (index, mean) in means[..rows].iter_mut().enumerate() {
                    *mean = Reduction::Sum.fold(row(index), inlined!(|x: V| x)) / columns as f32;
                }
            }
            for (index, scale) in scales[..rows].iter_mut().enumerate() {
                let mean = V::splat(means[index]);
                let squares = Reduction::Sum.fold(row(index), inlined!(|x: V| (x - mean) * (x - mean)));
                *scale = 1.0 / (squares / columns as f32 + epsilon).sqrt();
            }
            for index in 0..rows {
                rescale::<V>(row(index), means[index], scales[index], weight, bias, &mut out[index * columns..][..columns]);
            }
        }))
    });
}

#[inline(always)]
fn rescale<V: Vector>(
    row: &[f32],
    mean: f32,
    scale: f32,
    weight: Option<&[f32]>,
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    for_each_vector::<V>(
        out.len(),
        inlined!(|at: Range<usize>| {
            let mut value = (V::read(&row[at.clone()]) - V::splat(mean)) * V::splat(scale);
            if let Some(weight) = weight {
                value = value * V::read(&weight[at.clone()]);
            }
            if let Some(bias) = bias {
                value = value + V::read(&bias[at.clone()]);
            }
            value.write(&mut out[at]);
        }),
    );
}

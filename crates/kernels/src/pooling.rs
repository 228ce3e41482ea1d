//! Maxima and sums over sliding windows.

use crate::cpu::ELEMENT_WORK;
use crate::simd::{Vector, vectorized, with_vector};
use crate::view::volume;
use crate::{Cpu, ImageShape, Reduction, Window};

/// How the pixels under a window combine. Padding contributes nothing, and `Max` passes NaN on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    Sum,
}

/// Pools each channel of `input` over `window`.
pub fn pool(
    cpu: &Cpu,
    pooling: Pooling,
    window: Window,
    input: &[f32],
    input_shape: ImageShape,
    out: &mut [f32],
    output_shape: ImageShape,
) {
    assert_eq!(
        (input_shape.batch, input_shape.channels),
        (output_shape.batch, output_shape.channels)
    );
    window.assert_valid([output_shape.height, output_shape.width]);
    let (input, out) = (&input[..input_shape.elements()], &mut out[..output_shape.elements()]);
    let cpu = cpu.for_work(volume([out.len(), window.taps().saturating_mul(ELEMENT_WORK / 2)]));
    let line_len = output_shape.width * output_shape.channels;
    cpu.for_each_rows(out, line_len, |first, out| {
        for (line, out) in (first..).zip(out.chunks_exact_mut(line_len)) {
            let (image, y) = (input_shape.image(input, line / output_shape.height), line % output_shape.height);
            with_vector!(cpu, V => match pooling {
                Pooling::Max => vectorized!(V, pool_line::<V>(Reduction::Max, &window, image, input_shape, y, out)),
                Pooling::Sum => vectorized!(V, pool_line::<V>(Reduction::Sum, &window, image, input_shape, y, out)),
            })
        }
    });
}

#[inline(always)]
fn pool_line<V: Vector>(
    reduction: Reduction,
    window: &Window,
    image: &[f32],
    shape: ImageShape,
    y: usize,
    out: &mut [f32],
) {
    let channels = shape.channels;
    let rows = window.taps_inside(0, y, shape.height);
    for (x, pixel) in out.chunks_exact_mut(channels).enumerate() {
        let columns = window.taps_inside(1, x, shape.width);
        macro_rules! pool_channels {
            ($vectors:literal, $first:expr, $count:expr) => {
                let mut totals = [V::splat(reduction.identity()); $vectors];
                for row in rows.clone() {
                    let line = window.position(0, y, row) * shape.width;
                    for column in columns.clone() {
                        let values = &image
                            [(line + window.position(1, x, column)) * channels + $first..]
                            [..$count];
                        for (vector, total) in totals.iter_mut().enumerate() {
                            *total =
                                reduction.combine(*total, V::read(&values[vector * V::LANES..]));
                        }
                    }
                }
                for (vector, total) in totals.iter().enumerate() {
                    total.write(&mut pixel[$first..][..$count][vector * V::LANES..]);
                }
            };
        }
        let whole = channels / (4 * V::LANES) * (4 * V::LANES);
        for first in (0..whole).step_by(4 * V::LANES) {
            pool_channels!(4, first, 4 * V::LANES);
        }
        for first in (whole..channels).step_by(V::LANES) {
            pool_channels!(1, first, V::LANES.min(channels - first));
        }
    }
}

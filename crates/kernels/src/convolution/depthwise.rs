//! Convolution of each channel with a filter of its own.

use std::ops::Range;

use super::{ConvolutionSpec, Geometry};
use crate::Cpu;
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::epilogue::Target;
use crate::simd::{Vector, vectorized};
use crate::view::volume;

/// Neighbouring outputs computed together. Their sums, a row of seven weights and one input fit sixteen registers.
const STRIP: usize = 7;
/// The most lines in a task.
const MAX_LINES: usize = 8;

/// Some output lines of one image.
struct Band<'a> {
    geometry: &'a Geometry,
    image: &'a [f32],
    weights: *const f32,
    lines: Range<usize>,
    /// Starts at the image's first pixel.
    target: Target,
}

/// Reorders `[channels, taps]` weights as `[taps, channels]`.
pub(super) fn by_tap(spec: &ConvolutionSpec, weights: &[f32]) -> Vec<f32> {
    let taps = spec.window.taps();
    (0..taps).flat_map(|tap| weights[tap..].iter().step_by(taps)).copied().collect()
}

/// `weights` is `[taps, channels]`.
///
/// # Safety
/// `target` must be valid for the output of `geometry`, and `input` must hold its input.
pub(super) unsafe fn run<V: Vector>(
    cpu: &Cpu,
    geometry: Geometry,
    weights: &[f32],
    input: &[f32],
    target: &Target,
) {
    let weights = &weights[..volume([geometry.window.taps(), geometry.input.channels])];
    let Geometry { window, output, .. } = geometry;
    let cpu = cpu.for_work(volume([output.elements(), window.taps() + 2 * ELEMENT_WORK]));
    let bands =
        output.height.div_ceil(MAX_LINES).next_multiple_of(cpu.threads()).min(output.height);
    // Lines too few to occupy the threads are also cut across.
    let strips = output.width.div_ceil(STRIP);
    let pieces =
        if output.batch * bands < cpu.threads() { cpu.preferred_tasks().min(strips) } else { 1 };
    cpu.for_each(output.batch * bands * pieces, |task| {
        let image = task / (bands * pieces);
        let band = Band {
            geometry: &geometry,
            image: geometry.input.image(input, image),
            weights: weights.as_ptr(),
            lines: even_part(output.height, bands, task / pieces % bands),
            target: target.at(image * output.height * output.width, 0),
        };
        let strips = even_part(strips, pieces, task % pieces);
        // SAFETY: the caller vouches for the target, and each task has pixels of its own.
        unsafe {
            match (window.size[1], window.stride[1], window.dilation[1]) {
                (3, 1, 1) => vectorized!(V, band.run::<V, 3, 1>(strips)),
                (3, 2, 1) => vectorized!(V, band.run::<V, 3, 2>(strips)),
                (5, 1, 1) => vectorized!(V, band.run::<V, 5, 1>(strips)),
                (5, 2, 1) => vectorized!(V, band.run::<V, 5, 2>(strips)),
                (7, 1, 1) => vectorized!(V, band.run::<V, 7, 1>(strips)),
                (7, 2, 1) => vectorized!(V, band.run::<V, 7, 2>(strips)),
                _ => vectorized!(V, band.run::<V, 0, 0>(strips)),
            }
        }
    });
}

impl Band<'_> {
    /// `WIDTH` and `STRIDE` are the window's, or 0 if they are not known when compiling.
    #[inline(always)]
    unsafe fn run<V: Vector, const WIDTH: usize, const STRIDE: usize>(&self, strips: Range<usize>) {
        let Geometry { window, input, output } = *self.geometry;
        let channels = input.channels;
        for y in self.lines.clone() {
            let rows = window.taps_inside(0, y, input.height);
            for x in strips.clone().map(|strip| strip * STRIP) {
                let origin = window.origin(1, x);
                for channel in (0..channels).step_by(V::LANES) {
                    let lanes = V::LANES.min(channels - channel);
                    let mut sums = [[V::zero()]; STRIP];
                    // SAFETY: `rows` are inside the image, the weights have these channels for each of their taps, and only
                    // pixels of the output's line are stored.
                    unsafe {
                        for row in rows.clone() {
                            let start =
                                window.position(0, y, row) * input.width * channels + channel;
                            let line = Line {
                                start: self.image.as_ptr().wrapping_add(start),
                                width: input.width,
                                channels,
                                lanes,
                            };
                            let weights =
                                self.weights.add(row * window.size[1] * channels + channel);
                            if WIDTH == 0 {
                                line.add_any(&mut sums, weights, origin, self.geometry);
                            } else {
                                line.add_sliding::<V, WIDTH, STRIDE>(&mut sums, weights, origin);
                            }
                        }
                        self.target.at(y * output.width + x, channel).finish(
                            sums,
                            STRIP.min(output.width - x),
                            lanes,
                        );
                    }
                }
            }
        }
    }
}

/// One vector of channels along one line of the input, all of which must be readable.
struct Line {
    start: *const f32,
    width: usize,
    channels: usize,
    lanes: usize,
}

impl Line {
    /// The pixel at `x`, or `None` in the padding.
    #[inline(always)]
    unsafe fn pixel<V: Vector>(&self, x: isize) -> Option<V> {
        if (x as usize) < self.width {
            // SAFETY: the pixel is inside the line; a negative `x` wraps to beyond its width.
            Some(unsafe { V::load_first(self.start.add(x as usize * self.channels), self.lanes) })
        } else {
            None
        }
    }

    /// Adds one row of taps, loading each pixel once for all the windows over it.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn add_sliding<V: Vector, const WIDTH: usize, const STRIDE: usize>(
        &self,
        sums: &mut [[V; 1]; STRIP],
        weights: *const f32,
        origin: isize,
    ) {
        let mut taps = [V::zero(); WIDTH];
        for tap in 0..WIDTH {
            // SAFETY: the caller vouches for a row of weights.
            taps[tap] = unsafe { V::load_first(weights.add(tap * self.channels), self.lanes) };
        }
        // Spelled out, since the compiler will not unroll a loop this long, and the sums must stay in registers.
        macro_rules! add_pixels {
            ($($offset:literal)*) => {$(
                if $offset < (STRIP - 1) * STRIDE + WIDTH
                    // SAFETY: the caller vouches for the line.
                    && let Some(pixel) = unsafe { self.pixel::<V>(origin + $offset) }
                {
                    for output in 0..STRIP {
                        let tap = usize::wrapping_sub($offset, output * STRIDE);
                        if tap < WIDTH {
                            sums[output][0] = pixel.mul_add(taps[tap], sums[output][0]);
                        }
                    }
                }
            )*};
        }
        const { assert!((STRIP - 1) * STRIDE + WIDTH <= 19) };
        add_pixels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
    }

    /// Adds one row of taps of any window.
    #[inline(always)]
    unsafe fn add_any<V: Vector>(
        &self,
        sums: &mut [[V; 1]; STRIP],
        weights: *const f32,
        origin: isize,
        geometry: &Geometry,
    ) {
        let window = &geometry.window;
        for tap in 0..window.size[1] {
            // SAFETY: the caller vouches for the line and for a row of weights.
            unsafe {
                let weight = V::load_first(weights.add(tap * self.channels), self.lanes);
                for (output, [sum]) in sums.iter_mut().enumerate() {
                    let x = origin.wrapping_add_unsigned(
                        output * window.stride[1] + tap * window.dilation[1],
                    );
                    if let Some(pixel) = self.pixel::<V>(x) {
                        *sum = pixel.mul_add(weight, *sum);
                    }
                }
            }
        }
    }
}

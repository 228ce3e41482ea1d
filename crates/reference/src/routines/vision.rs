//! Boxes in images. Floats are all float32 or all float64.
//!
//! The routines on regions take `[batch, height, width, groups, channels]` images and give
//! `[regions, rows, columns, channels]` bins. There is one group, or one for each bin of a region.

use bytemuck::Pod;
use num_traits::Float;
use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry};
use rushlight_ir::DType;

/// A bin with more samples than this along an axis comes from a box that is nonsense.
const MOST_SAMPLES: usize = 1 << 16;

type Outcome = Result<(), KernelError>;

/// A routine for float32 and its twin for float64, chosen by the first input.
struct ByPrecision([fn(&Arguments<'_>) -> Outcome; 2]);

impl Kernel for ByPrecision {
    fn run(&self, arguments: &Arguments<'_>) -> Outcome {
        self.0[usize::from(arguments.binding().input(0).dtype == DType::F64)](arguments)
    }
}

pub fn register(registry: &mut Registry) {
    let mut define = |name, arguments, routines| {
        let signature = KernelSignature { name, arguments, results: 1, scratch_buffers: 0 };
        registry.define_routine(signature, ByPrecision(routines));
    };
    let regions = "Tensor self, Tensor images, Tensor rows, Tensor columns";
    define("reference::suppress", "Tensor boxes, float limit", [suppress::<f32>, suppress::<f64>]);
    define("reference::sum_bins", regions, [sum_bins::<f32>, sum_bins::<f64>]);
    define("reference::spread_bins", regions, [spread_bins::<f32>, spread_bins::<f64>]);
    define("reference::largest_in_bins", regions, [largest_in_bins::<f32>, largest_in_bins::<f64>]);
}

/// Marks each box that overlaps no earlier marked one by more than the limit.
fn suppress<T: Float + Pod>(arguments: &Arguments<'_>) -> Outcome {
    let boxes = arguments.input(0).dense::<T>().as_chunks::<4>().0;
    let (limit, marks) = (arguments.scalar(0).to_f64(), arguments.output(0).dense::<u8>());
    let area = |[left, top, right, bottom]: [T; 4]| (right - left) * (bottom - top);
    marks.fill(1);
    for (position, &own) in boxes.iter().enumerate() {
        if marks[position] == 0 {
            continue;
        }
        for (&other, mark) in boxes.iter().zip(&mut *marks).skip(position + 1) {
            let [width, height] = [0, 1].map(|axis| {
                (own[axis + 2].min(other[axis + 2]) - own[axis].max(other[axis])).max(T::zero())
            });
            let overlap = width * height / (area(own) + area(other) - width * height);
            *mark &= u8::from(!overlap.to_f64().is_some_and(|overlap| overlap > limit));
        }
    }
    Ok(())
}

/// A bin's extent along one axis of an image.
#[derive(Clone, Copy)]
struct Span<T> {
    start: T,
    length: T,
    samples: usize,
    /// The axis's size, and the elements between its pixels.
    size: usize,
    stride: usize,
}

impl<T: Float> Span<T> {
    /// The offsets and weights of the pixels around evenly spread samples. A sample counts while it
    /// is within one pixel of the image.
    fn taps(self) -> impl Iterator<Item = (usize, T)> {
        let float = |count: usize| T::from(count).unwrap_or(T::nan());
        let middle = move |sample| float(2 * sample + 1) / float(2);
        (0..if self.size == 0 { 0 } else { self.samples })
            .map(move |sample| self.start + middle(sample) * self.length / float(self.samples))
            .filter(move |&place| -T::one() <= place && place <= float(self.size))
            .flat_map(move |place| {
                let place = place.max(T::zero()).min(float(self.size - 1));
                let (below, fraction) = (place.to_usize().unwrap_or(0), place.fract());
                [(below, T::one() - fraction), (below + 1, fraction)]
            })
            .filter(move |&(pixel, weight)| weight != T::zero() && pixel < self.size)
            .map(move |(pixel, weight)| (pixel * self.stride, weight))
    }
}

/// Visits each bin with the offset of its channels, and those of each pixel that it reads, with the
/// pixel's weight. Each row and column of a region is given as a start, a length and a sample count.
fn for_each_tap<T: Float + Pod>(
    arguments: &Arguments<'_>,
    sizes: &[usize],
    mut visit: impl FnMut(usize, usize, T),
) -> Outcome {
    let &[batch, height, width, groups, channels] = sizes else {
        return Err("images need five axes".into());
    };
    let (pixel, [rows, columns]) = (groups * channels, [2, 3].map(|index| arguments.input(index)));
    let [row_count, column_count] = [rows, columns].map(|spans| spans.shape.sizes[1]);
    let [rows, columns] = [rows, columns].map(|spans| spans.dense::<T>().as_chunks::<3>().0);
    let span = |[start, length, samples]: [T; 3], size, stride| {
        let samples = samples.max(T::zero()).to_usize().filter(|&samples| samples <= MOST_SAMPLES);
        Ok::<_, KernelError>(Span {
            start,
            length,
            samples: samples.ok_or("a region is too large")?,
            size,
            stride,
        })
    };
    for (region, &image) in arguments.input(1).dense::<i64>().iter().enumerate() {
        if !(0..batch as i64).contains(&image) {
            return Err(format!("index {image} is out of range for a batch of {batch}").into());
        }
        for bin in 0..row_count * column_count {
            let down = span(rows[region * row_count + bin / column_count], height, width * pixel)?;
            let across = span(columns[region * column_count + bin % column_count], width, pixel)?;
            let own = (region * row_count * column_count + bin) * channels;
            let first = image as usize * height * width * pixel + bin % groups * channels;
            down.taps().for_each(|(line, share)| {
                across
                    .taps()
                    .for_each(|(at, weight)| visit(own, first + line + at, share * weight));
            });
        }
    }
    Ok(())
}

fn add_scaled<T: Float>(sums: &mut [T], values: &[T], weight: T) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum = *sum + weight * value);
}

fn sum_bins<T: Float + Pod>(arguments: &Arguments<'_>) -> Outcome {
    let (images, sums) = (arguments.input(0), arguments.output(0).dense::<T>());
    let (values, sizes) = (images.dense::<T>(), images.shape.sizes);
    sums.fill(T::zero());
    for_each_tap(arguments, sizes, |bin, pixel, weight| {
        add_scaled(&mut sums[bin..][..sizes[4]], &values[pixel..], weight);
    })
}

/// The adjoint of [`sum_bins`].
fn spread_bins<T: Float + Pod>(arguments: &Arguments<'_>) -> Outcome {
    let (values, images) = (arguments.input(0).dense::<T>(), arguments.output(0));
    let (sizes, sums) = (images.shape.sizes, images.dense::<T>());
    sums.fill(T::zero());
    for_each_tap(arguments, sizes, |bin, pixel, weight| {
        add_scaled(&mut sums[pixel..][..sizes[4]], &values[bin..], weight);
    })
}

/// The offset of the first largest element that each bin reads, or -1 if none beats the least float32.
fn largest_in_bins<T: Float + Pod>(arguments: &Arguments<'_>) -> Outcome {
    let (images, offsets) = (arguments.input(0), arguments.output(0).dense::<i64>());
    let (values, sizes) = (images.dense::<T>(), images.shape.sizes);
    let least = T::from(f32::MIN).unwrap_or(T::min_value());
    offsets.fill(-1);
    for_each_tap(arguments, sizes, |bin, pixel, _: T| {
        for (best, own) in offsets[bin..][..sizes[4]].iter_mut().zip(pixel..) {
            if values[own] > usize::try_from(*best).map_or(least, |best| values[best]) {
                *best = own as i64;
            }
        }
    })
}

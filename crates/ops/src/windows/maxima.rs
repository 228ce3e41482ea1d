//! Where the largest element of each window lies.

use rushlight_ir::{Builder, DType, Reduction, Size, Var, Window};

use super::{Sliding, channels_first, channels_last, spatial_sizes};

/// A float that holds each position among `count` exactly. Backends are fast on floats.
fn position_dtype(count: &Size) -> DType {
    if count.bounds().1 < 1 << f32::MANTISSA_DIGITS { DType::F32 } else { DType::F64 }
}

/// The row-major positions, among axes of these `sizes`, of coordinates that broadcast together.
pub fn flat_positions<'b>(
    builder: &'b Builder,
    coordinates: &[Var<'b>],
    sizes: &[Size],
) -> Var<'b> {
    let later = coordinates.iter().zip(sizes).skip(1);
    let first = coordinates.first().copied().unwrap_or_else(|| builder.scalar(DType::I64, 0));
    later.fold(first, |flat, (&coordinate, size)| flat * size + coordinate)
}

/// The position of the first candidate along `axes` that equals `largest`, or that of the last NaN.
/// Positions are below `count`, or infinite for a candidate that takes no part.
pub fn position_of_max<'b>(
    candidates: Var<'b>,
    largest: Var<'b>,
    positions: Var<'b>,
    count: &Size,
    axes: &[usize],
) -> Var<'b> {
    let positions = positions.cast(position_dtype(count));
    let is_largest = candidates.equals(largest.reshape(&candidates.shape_keeping(axes)));
    let ranks = (-positions - 1).where_(is_largest, f64::NEG_INFINITY);
    let best = ranks.replace(candidates.is_nan(), positions).reduce(Reduction::Max, axes);
    best.maximum(-best - 1).cast(DType::I64)
}

/// The row-major position in its channel of each element of a max pool's result, as PyTorch picks it.
pub fn max_positions<'b>(x: Var<'b>, pooled: Var<'b>, window: &Window) -> Var<'b> {
    let (sizes, counts) = (spatial_sizes(x), spatial_sizes(pooled));
    let (window, count) = (Sliding::from(window), sizes.iter().product());
    let plane = x.builder.iota(&count).cast(position_dtype(&count)).reshape(&sizes);
    let positions = window.patches(plane.with_rank(x.rank()), &counts, f64::INFINITY);
    let taps = Vec::from_iter(1 + sizes.len()..1 + 2 * sizes.len());
    let candidates = window.patches(x, &counts, 0.0);
    channels_first(position_of_max(candidates, channels_last(pooled), positions, &count, &taps))
}

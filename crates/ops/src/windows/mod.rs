//! Sliding windows over `[batch, channels, spatial…]`, and their adjoints, written in primitives.
//!
//! Elements are rearranged with the channels last, which is how backends keep images.

mod maxima;
mod transposed;

pub use maxima::max_positions;
pub(crate) use maxima::{flat_positions, position_of_max};
pub use transposed::transposed_convolution;

use rushlight_ir::{Builder, Expr, Indexing, Layout, Reduction, Size, Var, Window};

pub(crate) fn channels_last(x: Var<'_>) -> Var<'_> {
    x.move_axis(1, x.last_axis())
}

pub(crate) fn channels_first(x: Var<'_>) -> Var<'_> {
    x.move_axis(x.last_axis(), 1)
}

pub(crate) fn spatial_sizes(x: Var<'_>) -> Vec<Size> {
    x.shape().into_iter().skip(2).collect()
}

/// How many windows fit each axis of these sizes, when it is padded alike on both sides.
/// With `ceil_mode`, a last partial window counts if it starts before the trailing padding.
pub(crate) fn window_counts(
    builder: &Builder,
    sizes: &[Size],
    window: &Window,
    ceil_mode: bool,
) -> Vec<Size> {
    let count = |(axis, size): (usize, &Size)| {
        let (stride, padding) = (window.stride[axis], window.padding[axis]);
        let padded = size + padding + padding;
        let slack = &padded - window.extent(axis);
        let count = match ceil_mode {
            true => (slack.ceil_div(stride) + 1).minimum((&padded - padding).ceil_div(stride)),
            false => slack.floor_div(stride) + 1,
        };
        let template = "a window of {} does not fit an axis of {}, padding included";
        let values = [window.extent(axis).into(), padded.into()];
        builder.require(Expr::less(0, &count), template, &values);
        count
    };
    sizes.iter().enumerate().map(count).collect()
}

/// The padding after an axis of `size` that `count` windows reach into.
fn trailing_padding(window: &Window, axis: usize, size: &Size, count: &Size) -> Size {
    let reach = (count - 1) * window.stride[axis] + window.extent(axis);
    (reach - window.padding[axis] - size).maximum(0)
}

/// What each window holds, as `[batch, windows…, taps…, channels]`, with `fill` for padding.
pub(crate) fn patches<'b>(x: Var<'b>, window: &Window, counts: &[Size], fill: f64) -> Var<'b> {
    let padded = counts.iter().enumerate().fold(channels_last(x), |x, (axis, count)| {
        let after = trailing_padding(window, axis, &x.size(1 + axis), count);
        x.pad(1 + axis, window.padding[axis], after, fill)
    });
    let own = Layout::contiguous(&padded.shape()).strides;
    let mut axes = vec![(x.size(0), own[0].clone())];
    let steps = |axis: usize, step: usize| &own[1 + axis] * step;
    axes.extend((0..counts.len()).map(|at| (counts[at].clone(), steps(at, window.stride[at]))));
    axes.extend(
        (0..counts.len()).map(|at| (window.size[at].into(), steps(at, window.dilation[at]))),
    );
    axes.push((x.size(1), Size::ONE));
    let (shape, strides) = axes.into_iter().unzip();
    padded.strided(Layout { shape, strides, offset: Size::ZERO })
}

/// The adjoint of [`patches`]: adds them up into an image of these spatial `sizes`.
pub(crate) fn overlap_add<'b>(patches: Var<'b>, window: &Window, sizes: &[Size]) -> Var<'b> {
    let (builder, axes) = (patches.builder, sizes.len());
    let (mut shape, mut indices) = (vec![patches.size(0)], Vec::new());
    for (axis, size) in sizes.iter().enumerate() {
        let count = patches.size(1 + axis);
        shape.push(trailing_padding(window, axis, size, &count) + size + window.padding[axis]);
        let starts = builder.positions(count, axis, 2 * axes) * window.stride[axis];
        let taps = builder.positions(window.size[axis], axes + axis, 2 * axes);
        indices.push(starts + taps * window.dilation[axis]);
    }
    shape.push(patches.size(patches.last_axis()));
    let (zeros, indexing) = (patches.scalar(0).expand(&shape), Indexing { axis: 1, wraps: false });
    let padded = zeros.scatter(indexing, &indices, patches, Some(Reduction::Sum));
    let cut = |x: Var<'b>, axis: usize| x.slice(1 + axis, window.padding[axis], &sizes[axis], 1);
    channels_first((0..axes).fold(padded, cut))
}

/// The gradient of a summing pool's input, which has these spatial `sizes`.
pub fn spread_sums<'b>(gradient: Var<'b>, window: &Window, sizes: &[Size]) -> Var<'b> {
    if let Some(channels) = gradient.size(1).known_usize().filter(|&channels| channels > 0) {
        let shape = [&[channels, 1], &window.size[..]].concat();
        let ones = gradient.scalar(1).expand(&Vec::from_iter(shape.into_iter().map(Size::from)));
        return transposed_convolution(gradient, ones, window, channels, sizes);
    }
    let planes = spread_sums(gradient.merge(0..2).unsqueeze(1), window, sizes);
    planes.reshape(&[&gradient.shape()[..2], sizes].concat())
}

/// The gradient of a convolution's weight, from its input and the gradient of its result.
pub fn weight_gradient<'b>(
    x: Var<'b>,
    gradient: Var<'b>,
    window: &Window,
    groups: usize,
) -> Var<'b> {
    let axes = window.size.len();
    let (channels, filters) = (x.size(1).floor_div(groups), gradient.size(1).floor_div(groups));
    let columns = patches(x, window, &spatial_sizes(gradient), 0.0);
    let taps = Vec::from_iter(window.size.iter().map(|&size| Size::from(size)));
    let by_tap = if channels.is(1) && filters.is(1) {
        let mut factors = channels_last(gradient);
        (0..axes).for_each(|_| factors = factors.unsqueeze(1 + axes));
        (columns * factors).sum(&Vec::from_iter(0..=axes))
    } else {
        let columns = columns.merge(0..axes + 1).merge(1..axes + 1);
        let columns = columns.split_axis(2, &[groups.into(), channels.clone()]);
        let rows = channels_last(gradient).merge(0..axes + 1);
        let rows = rows.split_axis(1, &[groups.into(), filters]).transpose(0, 1);
        let products = columns.move_axis(2, 0).merge(2..4).transposed().matmul(rows);
        products.transpose(0, 1).cast(x.dtype())
    };
    let by_tap = by_tap.reshape(&[taps, vec![channels, gradient.size(1)]].concat());
    by_tap.permute(&Vec::from_iter([axes + 1, axes].into_iter().chain(0..axes)))
}

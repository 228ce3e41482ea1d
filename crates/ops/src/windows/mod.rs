//! Sliding windows over `[batch, channels, spatial…]`, and their adjoints, written in primitives.
//!
//! Elements are rearranged with the channels last, which is how backends keep images.

mod convolver;
mod maxima;
mod sliding;
mod transposed;

pub(crate) use convolver::Convolver;
pub use maxima::max_positions;
pub(crate) use maxima::{flat_positions, position_of_max};
pub(crate) use sliding::Sliding;
pub use transposed::transposed_convolution;

use rushlight_ir::{Size, Var, Window};

pub(crate) fn channels_last(x: Var<'_>) -> Var<'_> {
    x.move_axis(1, x.last_axis())
}

pub(crate) fn channels_first(x: Var<'_>) -> Var<'_> {
    x.move_axis(x.last_axis(), 1)
}

pub(crate) fn spatial_sizes(x: Var<'_>) -> Vec<Size> {
    x.shape().into_iter().skip(2).collect()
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
    Convolver { window: window.into(), groups: groups.into() }.weight_gradient(x, gradient)
}

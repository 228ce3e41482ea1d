//! Windows over three axes, as windows over two.

use rushlight_ir::{Reduction, Size, Var, Window};

/// `[batch, channels, depth, height, width]` as a batch of images.
fn as_frames(volume: Var<'_>) -> Var<'_> {
    volume.transpose(1, 2).merge(0..2)
}

fn as_volume<'b>(frames: Var<'b>, batch: &Size, depth: &Size) -> Var<'b> {
    frames.split_axis(0, &[batch.clone(), depth.clone()]).transpose(1, 2)
}

/// The part of a window that moves within a frame.
fn across(window: &Window) -> Window {
    let Window { size, stride, dilation, padding } = window;
    let [size, stride, dilation, padding] =
        [size, stride, dilation, padding].map(|of| of[1..].into());
    Window { size, stride, dilation, padding }
}

/// The part that moves from frame to frame, over images whose lines are whole frames.
fn through(window: &Window) -> Window {
    Window {
        size: vec![window.size[0], 1],
        stride: vec![window.stride[0], 1],
        dilation: vec![window.dilation[0], 1],
        padding: vec![window.padding[0], 0],
    }
}

fn keeps_axis(window: &Window, axis: usize, from: Var<'_>, to: &[Size]) -> bool {
    (window.size[axis], window.stride[axis], window.padding[axis]) == (1, 1, 0)
        && from.size(2 + axis) == to[2 + axis]
}

pub fn convolution<'b>(
    x: Var<'b>,
    weights: Var<'b>,
    window: &Window,
    groups: usize,
    shape: &[Size],
) -> Option<Var<'b>> {
    let [batch, _, depth, height, width] = shape else { return None };
    if keeps_axis(window, 1, x, shape) && keeps_axis(window, 2, x, shape) {
        let spatial = [depth.clone(), height * width];
        let lines =
            x.merge(3..5).convolution(weights.merge(3..5), through(window), groups, &spatial);
        return Some(lines.reshape(shape));
    }
    // For each tap along the depth, the frames that it meets.
    let reach = (depth - 1) * window.stride[0] + window.extent(0);
    let after = (reach - window.padding[0] - x.size(2)).maximum(0);
    let zeros = |frames: Size| x.builder.full(x.dtype(), &x.shape_with(2, frames), 0);
    let padded = x.builder.concat(&[zeros(window.padding[0].into()), x, zeros(after)], 2);
    let taps = (0..window.size[0]).map(|tap| {
        let frames = padded.slice(2, tap * window.dilation[0], depth, window.stride[0]);
        (frames, weights.select(2, tap))
    });
    let convolve = |(frames, weights)| {
        as_frames(frames).convolution(weights, across(window), groups, &shape[3..])
    };
    let frames = if groups == 1 {
        let (frames, weights): (Vec<_>, Vec<_>) = taps.unzip();
        let frames = Vec::from_iter(frames.iter().map(|frames| frames.move_axis(1, 4)));
        convolve((x.builder.concat(&frames, 4).move_axis(4, 1), x.builder.concat(&weights, 1)))
    } else {
        taps.map(convolve).reduce(|sum, term| sum + term)?
    };
    Some(as_volume(frames, batch, depth))
}

pub fn pool<'b>(
    x: Var<'b>,
    reduction: Reduction,
    window: &Window,
    shape: &[Size],
) -> Option<Var<'b>> {
    let [batch, _, depth, height, width] = shape else { return None };
    let frames = as_frames(x).pool(reduction, across(window), &shape[3..]);
    let volume = as_volume(frames, batch, &x.size(2));
    if keeps_axis(window, 0, x, shape) {
        return Some(volume);
    }
    let spatial = [depth.clone(), height * width];
    Some(volume.merge(3..5).pool(reduction, through(window), &spatial).reshape(shape))
}

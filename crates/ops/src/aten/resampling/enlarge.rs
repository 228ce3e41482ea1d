//! Linear enlargement by whole numbers, as decoders and segmentation heads do it.
//!
//! Each result lies between its own input and one of that input's neighbours. Views reach both, so
//! the large tensors are written once and never gathered.

use rushlight_ir::{Size, Var};

use super::filters::{Filter, Stretch};
use crate::windows::{channels_first, channels_last};

/// Each multiple of an axis costs a few nodes.
const LARGEST_MULTIPLE: usize = 32;
/// Features for a later layer come in multiples of this. Other images are scores or colours, which
/// usually leave the model, and so are best put into planes while they are small.
const FEATURE_MULTIPLE: i64 = 16;

/// Gives `None` unless every axis grows by a small whole number.
pub fn enlarge_linearly<'b>(x: Var<'b>, stretches: &[Stretch<'b>]) -> Option<Var<'b>> {
    let multiple = |stretch: &Stretch<'b>| stretch.multiple().filter(|&m| m <= LARGEST_MULTIPLE);
    let axes = stretches.iter().enumerate().map(|(at, own)| Some((1 + at, own, multiple(own)?)));
    let mut axes = axes.collect::<Option<Vec<_>>>()?;
    axes.retain(|&(_, _, multiple)| multiple > 1);
    let enlarged = |pixels: Var<'b>, axes: &[(usize, &Stretch<'b>, usize)]| {
        let padded = axes.iter().fold(pixels, |x, &(axis, ..)| with_repeated_ends(x, axis));
        axes.iter().rfold(padded, |x, &(axis, stretch, multiple)| blend(x, axis, stretch, multiple))
    };
    if x.size(1).hint() % FEATURE_MULTIPLE == 0 {
        return Some(channels_first(enlarged(channels_last(x), &axes)));
    }
    let (mut planes, last) = (x.merge(0..2), stretches.len());
    // Blending along the lines of a plane would write single elements.
    if let Some((_, stretch, _)) = axes.pop_if(|(axis, ..)| *axis == last) {
        let lines =
            stretch.interpolating(Filter::Linear, x.dtype()).apply(planes.merge(0..last), 1);
        planes = lines.reshape(&planes.shape_with(last, &stretch.to));
    }
    Some(enlarged(planes, &axes).split_axis(0, &x.shape()[..2]))
}

fn with_repeated_ends(x: Var<'_>, axis: usize) -> Var<'_> {
    let [first, last] = [Size::ZERO, x.size(axis) - 1].map(|end| x.slice(axis, end, 1, 1));
    x.builder.concat(&[first, x, last], axis)
}

/// Enlarges an axis that has repeated ends, and is not the last.
fn blend<'b>(padded: Var<'b>, axis: usize, stretch: &Stretch<'b>, multiple: usize) -> Var<'b> {
    let (builder, dtype, size) = (padded.builder, padded.dtype(), &stretch.from);
    let [before, own, after] = [0, 1, 2].map(|start| padded.slice(axis, start, size, 1));
    let phase = |phase: usize| {
        let (neighbour, share) = if stretch.aligns_corners {
            let sources = stretch.sources(dtype).slice(0, phase, size, multiple);
            let offsets = (sources - builder.iota(size).cast(dtype)).along(axis, padded.rank());
            let neighbour = match phase {
                0 => before,
                _ if phase + 1 == multiple => after,
                _ => before.where_(offsets.lt(0), after),
            };
            (neighbour, offsets.abs())
        } else {
            let offset = (phase as f64 + 0.5) / multiple as f64 - 0.5;
            (if offset < 0.0 { before } else { after }, padded.scalar(offset.abs()))
        };
        own * (-share + 1) + neighbour * share
    };
    let phases = builder.concat(&Vec::from_iter((0..multiple).map(phase)), axis + 1);
    phases.reshape(&padded.shape_with(axis, &stretch.to))
}

//! Pooling that works with positions: fractional pools, unpooling, and the gradients of maxima.

use rushlight_ir::{DType, Expr, Reduction, Var};

use crate::Result;
use crate::aten::convolution::{batched, like_input};
use crate::call::Call;
use crate::table::Table;
use crate::windows::{flat_positions, position_of_max, spatial_sizes};

/// Those of a forward call, which its indices make needless.
const WINDOW_ARGUMENTS: [&str; 6] =
    ["kernel_size", "stride", "padding", "dilation", "ceil_mode", "output_size"];

pub fn register(table: &mut Table<'_>) {
    for axes in 2..=3 {
        table.multi(&format!("fractional_max_pool{axes}d"), move |c| fractional(c, axes));
        table.op(&format!("max_unpool{axes}d"), move |c| unpool(c, axes));
        let gradients = format!(
            "max_pool{axes}d_with_indices_backward adaptive_max_pool{axes}d_backward
            fractional_max_pool{axes}d_backward"
        );
        table.op(&gradients, move |c| {
            c.ignore(&WINDOW_ARGUMENTS);
            Ok(send_back(c.input()?, c.tensor("indices")?, c.tensor("self")?, axes))
        });
    }
}

/// The last `axes` axes as one.
fn planes(x: Var<'_>, axes: usize) -> Var<'_> {
    x.merge(x.rank().saturating_sub(axes)..x.rank())
}

/// The gradient of `x`, from that of the elements which `indices` picked over its last axes.
pub fn send_back<'b>(gradient: Var<'b>, indices: Var<'b>, x: Var<'b>, axes: usize) -> Var<'b> {
    let [gradient, indices] = [gradient.widened(), indices].map(|part| planes(part, axes));
    let zeros = gradient.scalar(0).expand(&planes(x, axes).shape());
    let sums = zeros.scatter_along(zeros.last_axis(), indices, gradient, Some(Reduction::Sum));
    sums.reshape(&x.shape()).cast(x.dtype())
}

fn unpool<'b>(c: &Call<'b>, axes: usize) -> Result<Var<'b>> {
    c.ignore(&["stride", "padding"]);
    let (x, sizes) = (batched(c.input()?, axes)?, c.sizes_for("output_size", axes)?);
    let indices = batched(c.tensor("indices")?, axes)?.conform(&x.shape());
    let shape = [&x.shape()[..2], &sizes].concat();
    let zeros = x.scalar(0).expand(&[x.size(0), x.size(1), sizes.iter().product()]);
    let placed = zeros.scatter_along(2, planes(indices, axes), planes(x, axes), None);
    Ok(like_input(placed.reshape(&shape), c.input()?))
}

/// The largest of each window of `[batch, channels, windows…, taps…]` candidates, which lie at
/// `positions` in the channels of `x`, and its position.
pub fn largest_at<'b>(x: Var<'b>, candidates: Var<'b>, positions: Var<'b>) -> [Var<'b>; 2] {
    let (axes, candidates) = (x.rank() - 2, candidates.widened());
    let (flat, taps) = (planes(x, axes), Vec::from_iter(x.rank()..candidates.rank()));
    let largest = candidates.reduce(Reduction::Max, &taps);
    let picked = position_of_max(candidates, largest, positions, &flat.size(2), &taps);
    // Reading the elements again gives the whole gradient to one of several equal ones.
    [flat.gather(2, planes(picked, axes)).reshape(&picked.shape()), picked]
}

fn fractional<'b>(c: &Call<'b>, axes: usize) -> Result<Vec<Var<'b>>> {
    let (input, counts) = (c.input()?, c.sizes_for("output_size", axes)?);
    let (x, window) = (batched(input, axes)?, c.counts("kernel_size", axes)?);
    let samples = c.tensor("random_samples")?.narrow(0, 0, x.size(0));
    let samples = samples.conform(&[x.size(0), x.size(1), axes.into()]);
    let rank = 2 + 2 * axes;
    let coordinates = counts.iter().enumerate().map(|(axis, count)| {
        let (slack, last) = (x.size(2 + axis) - window[axis], count - 1);
        let template = "{} windows of {} do not fit an axis of size {}";
        let values = [count.into(), window[axis].into(), x.size(2 + axis).into()];
        c.builder.require(Expr::at_most(&last, &slack), template, &values);
        // Over two axes, the width's sample comes first.
        let sample = samples.select(2, if axes == 2 { 1 - axis } else { axis });
        let sample = (2..rank).fold(sample, Var::unsqueeze);
        let numbers = c.builder.positions(count, 2 + axis, rank);
        let spacing = sample.scalar(&slack) / last.maximum(1);
        let scaled = |offset: Var<'b>| (offset * spacing).cast(DType::I64);
        let starts = scaled(numbers.cast(sample.dtype()) + sample) - scaled(sample);
        let taps = c.builder.positions(window[axis], 2 + axes + axis, rank);
        starts.replace(numbers.equals(last), slack) + taps
    });
    let positions = flat_positions(c.builder, &Vec::from_iter(coordinates), &spatial_sizes(x));
    let candidates = planes(x, axes).gather(2, positions.merge(2..rank));
    let results = largest_at(x, candidates.reshape(&positions.shape()), positions);
    Ok(results.map(|result| like_input(result, input)).into())
}

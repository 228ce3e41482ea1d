//! Pools. The first of equal elements takes a window's gradient, or else the last NaN.

use rushlight_ir::{Reduction, Size, Var, Window};
use rushlight_ops::windows::{max_positions, spread_sums};

use crate::{Result, Shares, Step};

/// Up to this size, a pass for each tap costs less than scattering by position.
const MOST_TAPS: usize = 4;

pub fn shares<'b>(s: &Step<'_, 'b>, reduction: Reduction, window: &Window) -> Result<Shares<'b>> {
    let (x, y, g) = (s.inputs[0], s.results[0], s.cotangent(0).widened());
    let signed: fn(Var<'_>) -> Var<'_> = match reduction {
        Reduction::Sum => return Ok(vec![Some(spread_sums(g, window, &x.shape()[2..]))]),
        Reduction::Product => return s.no_gradient(),
        Reduction::Max => |x| x,
        Reduction::Min => |x| -x,
    };
    if window.size.iter().all(|&size| size <= MOST_TAPS) {
        return s.through(|_, inputs| {
            let pool = |x, axis| largest_along(x, window, axis, y.size(2 + axis));
            let image = signed(inputs[0]).move_axis(1, x.last_axis());
            let pooled = (0..window.size.len()).rev().fold(image, pool);
            vec![signed(pooled).move_axis(x.last_axis(), 1)]
        });
    }
    let positions = max_positions(signed(x), signed(y), window);
    let [zeros, positions, g] =
        [x.widened().filled(0), positions, g].map(|own| own.merge(2..x.rank()));
    Ok(vec![Some(zeros.scatter_along(2, positions, g, Some(Reduction::Sum)).reshape(&x.shape()))])
}

/// Pools one spatial axis of a channels-last image into `count` results, a tap at a time.
fn largest_along<'b>(x: Var<'b>, window: &Window, axis: usize, count: Size) -> Var<'b> {
    let (own, stride, before) = (1 + axis, window.stride[axis], window.padding[axis]);
    let reach = (&count - 1) * stride + window.extent(axis);
    let padded = x.pad(own, before, (reach - before - x.size(own)).maximum(0), f64::NEG_INFINITY);
    let starts = x.builder.positions(&count, own, x.rank()) * stride;
    let tap = |tap: usize| padded.slice(own, tap * window.dilation[axis], &count, stride);
    (1..window.size[axis]).fold(tap(0), |best, next| {
        let (candidate, earlier) = (tap(next), (next - 1) * window.dilation[axis]);
        let wins = candidate.gt(best) | candidate.is_nan();
        // Padding must lose to minus infinity too.
        let wins = if earlier < before { wins | starts.lt(before - earlier) } else { wins };
        candidate.where_(wins, best)
    })
}

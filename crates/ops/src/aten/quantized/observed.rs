//! Fake quantisation that follows the range of its inputs, as quantisation-aware training leaves it.

use rushlight_ir::{DType, Reduction, Var};

use super::{rounded, single};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

/// Smaller scales would be subnormal in float16.
const LEAST_SCALE: f64 = 6.1e-5;
const STATE: [&str; 4] = ["running_min", "running_max", "scale", "zero_point"];

pub fn register(table: &mut Table<'_>) {
    table.multi("fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper", |c| {
        let (results, state) = observe_and_snap(c)?;
        STATE.into_iter().zip(state).for_each(|(name, value)| c.update(name, value));
        Ok(results[..c.schema.returns().len()].to_vec())
    });
    table.multi("_fused_moving_avg_obs_fq_helper_functional", |c| {
        observe_and_snap(c).map(|(results, state)| [&results[..], &state].concat())
    });
}

/// The values and where they needed no clamping, and then the new [`STATE`].
fn observe_and_snap<'b>(c: &Call<'b>) -> Result<([Var<'b>; 2], [Var<'b>; 4])> {
    let (x, by_channel) = (c.input()?, c.flag("per_row_fake_quant")?);
    c.ignore(&["ch_axis"]);
    let channel = by_channel.then(|| c.axis("ch_axis", x.rank())).transpose()?;
    let others = Vec::from_iter((0..x.rank()).filter(|&axis| Some(axis) != channel));
    let [observes, snaps] =
        ["observer_on", "fake_quant_on"].map(|name| single(c, name, DType::Bool));
    let (observes, snaps) = (observes?, snaps?);

    let follow = |name, reduction| -> Result<_> {
        let old = c.tensor(name)?;
        let seen = x.reduce(reduction, &others).cast(old.dtype()).reshape(&old.shape());
        let moved = old + (seen - old) * c.scalar("averaging_const")?;
        Ok(seen.where_(old.is_infinite(), moved).where_(observes, old))
    };
    let (low, high) = (follow(STATE[0], Reduction::Min)?, follow(STATE[1], Reduction::Max)?);
    let (least, most) = (c.float("quant_min")?, c.float("quant_max")?);
    let [scale, zero] = grid([low, high], [least, most], c.flag("symmetric_quant")?);
    let stored = |name, new: Var<'b>| {
        c.tensor(name).map(|old| new.cast(old.dtype()).reshape(&old.shape()).where_(snaps, old))
    };
    let (scale, zero) = (stored(STATE[2], scale)?, stored(STATE[3], zero)?);

    let wide = x.widened();
    let [step, origin] =
        [scale, zero].map(|own| own.cast(wide.dtype()).reshape(&x.shape_keeping(&others)));
    let levels = rounded(wide * step.reciprocal()) + origin;
    let kept = levels.maximum(least).minimum(most);
    let values = ((kept - origin) * step).cast(x.dtype()).where_(snaps, x);
    Ok(([values, kept.equals(levels) | !snaps], [low, high, scale, zero]))
}

/// The scale and the zero point that cover a range and zero.
fn grid([low, high]: [Var<'_>; 2], [least, most]: [f64; 2], symmetric: bool) -> [Var<'_>; 2] {
    let (low, high) = (low.cast(DType::F64).minimum(0), high.cast(DType::F64).maximum(0));
    let is_centred = low.lt(0) & high.gt(0) & low.builder.scalar(DType::Bool, symmetric);
    let half = ((most - least) / 2.0).floor();
    let centred_span = (-low / (half + 1.0)).maximum(high / half) * (2.0 * half + 1.0);
    let scale = centred_span.where_(is_centred, high - low) / (most - least);
    let scale = scale.replace(scale.cast(DType::F32).reciprocal().is_infinite(), 0.1);
    let zero = (-low / scale + least).replace(is_centred, (least + most) / 2.0);
    [scale.maximum(LEAST_SCALE), rounded(zero.maximum(least).minimum(most))]
}

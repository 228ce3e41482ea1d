//! Dropout, of elements or of whole channels.

use rushlight_ir::{DType, Size, Var};

use super::activation::SELU_DEPTH;
use super::pointwise::in_floats;
use super::random::coins;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("dropout", |c| dropout(c, Var::shape, rescaled));
    table.op("feature_dropout", |c| dropout(c, channels, rescaled));
    table.op("alpha_dropout", |c| dropout(c, Var::shape, self_normalized));
    table.op("feature_alpha_dropout", |c| dropout(c, channels, self_normalized));
    table.may_alias("dropout feature_dropout alpha_dropout feature_alpha_dropout");

    table.multi("native_dropout", |c| {
        let (x, rate) = (c.input()?, rate_in(c, "p")?);
        if c.optional("train", Call::flag)? == Some(false) {
            return Ok(vec![x, c.builder.full(DType::Bool, &x.shape(), true)]);
        }
        let kept = coins(c.builder.full(DType::F32, &x.shape(), 1.0 - rate));
        Ok(vec![rescaled(x.widened(), kept, rate).cast(x.dtype()), kept])
    });
    table.multi("_fused_dropout", |c| {
        // Here `p` is the share that is kept.
        let (x, rate) = (c.input()?, 1.0 - rate_in(c, "p")?);
        let kept = coins(c.builder.full(DType::F32, &x.shape(), 1.0 - rate));
        Ok(vec![rescaled(x.widened(), kept, rate).cast(x.dtype()), kept.cast(DType::U8)])
    });
    table.op("native_dropout_backward _masked_scale", |c| {
        let (mask, scale) = (c.tensor("mask")?, c.scalar("scale")?);
        in_floats(c, |[grad]| grad * mask.cast(grad.dtype()) * scale)
    });
}

/// The dropout probability in an argument.
pub fn rate_in(c: &Call<'_>, name: &str) -> Result<f64> {
    match c.float(name)? {
        rate @ 0.0..=1.0 => Ok(rate),
        rate => Err(format!("a dropout probability of {rate} is not between 0 and 1")),
    }
}

fn dropout<'b>(
    c: &Call<'b>,
    mask_shape: fn(Var<'b>) -> Vec<Size>,
    apply: fn(Var<'b>, Var<'b>, f64) -> Var<'b>,
) -> Result<Var<'b>> {
    let (x, rate) = (c.input()?, rate_in(c, "p")?);
    match rate {
        _ if !c.flag("train")? || rate == 0.0 => Ok(x),
        1.0 => Ok(x * x.scalar(0)),
        _ if x.dtype().is_integral() => Err(format!("dropout cannot rescale {}", x.dtype())),
        _ => {
            let kept = coins(c.builder.full(DType::F32, &mask_shape(x), 1.0 - rate));
            Ok(apply(x.widened(), kept, rate).cast(x.dtype()))
        }
    }
}

/// One element for each channel of each sample.
fn channels(x: Var<'_>) -> Vec<Size> {
    x.shape_keeping(&Vec::from_iter(2..x.rank()))
}

/// Dropout of elements in training mode, for wide floats.
pub fn dropped(x: Var<'_>, rate: f64) -> Var<'_> {
    rescaled(x, coins(x.builder.full(DType::F32, &x.shape(), 1.0 - rate)), rate)
}

/// Keeps the mean.
pub fn rescaled<'b>(x: Var<'b>, kept: Var<'b>, rate: f64) -> Var<'b> {
    x * x.scalar(1.0 / (1.0 - rate)).where_(kept, 0)
}

/// Drops to SELU's lower limit, and keeps a mean of 0 and a variance of 1.
fn self_normalized<'b>(x: Var<'b>, kept: Var<'b>, rate: f64) -> Var<'b> {
    let deviation = ((1.0 - rate) * (1.0 + rate * SELU_DEPTH * SELU_DEPTH)).sqrt();
    let masked = x * kept.cast(x.dtype()) - x.scalar(0).where_(kept, SELU_DEPTH);
    (masked + rate * SELU_DEPTH) / deviation
}

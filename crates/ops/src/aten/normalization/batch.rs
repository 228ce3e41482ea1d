//! Batch and instance normalisation, and their running statistics.

use rushlight_ir::{DType, Expr, Size, Var};

use super::{Moments, per_channel, scale_channels, with_channels};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("batch_norm", |c| {
        let x = c.input()?;
        if !x.count().is(0) {
            return Ok(in_place(c)?[0]);
        }
        // PyTorch looks no further at an empty input, which may even lack channels.
        c.ignore(&["weight", "bias", "training", "momentum", "eps"]);
        c.ignore(&RUNNING);
        Ok(x)
    });
    table.multi(
        "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats \
         _native_batch_norm_legit_no_training miopen_batch_norm",
        in_place,
    );
    table.multi("_batch_norm_with_update _batch_norm_no_update cudnn_batch_norm", |c| {
        Ok([in_place(c)?, vec![reserve(c)]].concat())
    });
    table.general("_batch_norm_impl_index", |c| {
        let tensors = in_place(c)?.into_iter().chain([reserve(c)]);
        Ok(tensors.map(Arg::from).chain([0.into()]).collect())
    });
    table.multi("_native_batch_norm_legit_functional", |c| functional(c, None));
    table.multi("_batch_norm_with_update_functional", |c| functional(c, Some(reserve(c))));
    table.multi("batch_norm_update_stats", |c| {
        let input = with_channels(c.input()?)?;
        let (x, axes) = (input.widened(), batch_axes(input));
        let moments = Moments::of(x, &axes);
        store(c, blend(c, x, moments, x.count_over(&axes), momentum(c)?)?);
        let results = [moments.mean, moments.variance].into_iter().enumerate();
        Ok(results.map(|(position, own)| c.as_recorded(position, own.flatten())).collect())
    });
    table.op("instance_norm", instance_norm);
}

/// The arguments that hold running statistics.
const RUNNING: [&str; 2] = ["running_mean", "running_var"];

/// New values for running statistics, by the argument's name.
type Updates<'b> = Vec<(&'static str, Var<'b>)>;

/// The working memory that GPU libraries keep for the gradient.
fn reserve<'b>(c: &Call<'b>) -> Var<'b> {
    c.placeholder(3, DType::U8)
}

fn store<'b>(c: &Call<'b>, updates: Updates<'b>) {
    updates.into_iter().for_each(|(name, value)| c.update(name, value));
}

fn in_place<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (results, updates) = batch_norm(c)?;
    store(c, updates);
    Ok(results)
}

fn functional<'b>(c: &Call<'b>, reserve: Option<Var<'b>>) -> Result<Vec<Var<'b>>> {
    let (mut results, updates) = batch_norm(c)?;
    results.extend(reserve);
    for name in RUNNING {
        let updated = updates.iter().find(|(own, _)| *own == name);
        let value = updated.map_or(c.tensor(name)?, |&(_, value)| value);
        // Tracing records 16-bit statistics as float32.
        results.push(c.as_recorded(results.len(), value));
    }
    Ok(results)
}

/// Every axis but that of the channels.
pub fn batch_axes(x: Var<'_>) -> Vec<usize> {
    (0..x.rank()).filter(|&axis| axis != 1).collect()
}

/// GPU libraries spell the argument out.
pub fn epsilon(c: &Call<'_>) -> Result<Expr> {
    c.scalar(if c.has("eps") { "eps" } else { "epsilon" })
}

fn momentum(c: &Call<'_>) -> Result<Expr> {
    c.scalar(if c.has("momentum") { "momentum" } else { "exponential_average_factor" })
}

pub(super) fn running_moments<'b>(c: &Call<'b>, x: Var<'b>) -> Result<Moments<'b>> {
    let [mean, variance] = RUNNING.map(|name| per_channel(c, name, x));
    let (mean, variance) =
        mean?.zip(variance?).ok_or("evaluation mode needs running statistics")?;
    Ok(Moments { mean, variance })
}

/// The result and its saved statistics.
fn batch_norm<'b>(c: &Call<'b>) -> Result<(Vec<Var<'b>>, Updates<'b>)> {
    let (input, momentum) = (with_channels(c.input()?)?, momentum(c)?);
    let (x, axes) = (input.widened(), batch_axes(input));
    let training = c.flag("training")? || c.schema.name().contains("with_update");
    let moments = if training { Moments::of(x, &axes) } else { running_moments(c, x)? };
    // Decomposition turns an instance norm into a batch of one.
    let result = if training && x.size(0).is(1) { by_planes(c, x)? } else { apply(c, x, moments)? };
    let mut saved = moments.saved(c, &epsilon(c)?, &[x.size(1)]);
    if training {
        let updates = blend(c, x, moments, x.count_over(&axes), momentum)?;
        return Ok((vec![result.cast(input.dtype()), saved[0], saved[1]], updates));
    }
    // In evaluation mode, only some devices save statistics.
    if !matches!(c.recorded_shapes.get(1), Some(Some(shape)) if shape[..] != [Size::ZERO]) {
        saved = saved.map(|values| values.slice(0, 0, 0, 1));
    }
    Ok((vec![result.cast(input.dtype()), saved[0], saved[1]], Vec::new()))
}

/// One product and one sum, which a backend can fold into the convolution before them.
fn apply<'b>(c: &Call<'b>, x: Var<'b>, Moments { mean, variance }: Moments<'b>) -> Result<Var<'b>> {
    let scale = (variance + epsilon(c)?).rsqrt();
    let scale = per_channel(c, "weight", x)?.map_or(scale, |weight| scale * weight);
    let shift = per_channel(c, "bias", x)?.map_or(-(mean * scale), |bias| bias - mean * scale);
    Ok(x * scale + shift)
}

/// Normalises each channel of each sample by its own statistics.
fn by_planes<'b>(c: &Call<'b>, x: Var<'b>) -> Result<Var<'b>> {
    let normal = x.merge(2..x.rank()).normalize(true, epsilon(c)?, None, None);
    scale_channels(c, normal.reshape(&x.shape()))
}

/// Moves the running statistics toward `moments`, which were each taken over `count` elements.
fn blend<'b>(
    c: &Call<'b>,
    x: Var<'b>,
    moments: Moments<'b>,
    count: Size,
    momentum: Expr,
) -> Result<Updates<'b>> {
    let unbiased = moments.variance * &count / (count - 1);
    let (share, is_empty) = (x.scalar(momentum), Expr::equal(x.count(), 0));
    let mut updates = Vec::new();
    for (name, new) in RUNNING.into_iter().zip([moments.mean, unbiased]) {
        if let Some(old) = per_channel(c, name, x)? {
            let blended = new * share + old * (-share + 1);
            let blended = blended.replace(c.builder.scalar(DType::Bool, &is_empty), old);
            let stored = c.tensor(name)?;
            updates.push((name, blended.reshape(&stored.shape()).cast(stored.dtype())));
        }
    }
    Ok(updates)
}

fn instance_norm<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (input, momentum) = (with_channels(c.input()?)?, momentum(c)?);
    let x = input.widened();
    if !c.flag("use_input_stats")? {
        return Ok(apply(c, x, running_moments(c, x)?)?.cast(input.dtype()));
    }
    let axes = Vec::from_iter(2..x.rank());
    let Moments { mean, variance } = Moments::of(x, &axes);
    let averaged = Moments { mean: mean.mean_keeping(&[0]), variance: variance.mean_keeping(&[0]) };
    store(c, blend(c, x, averaged, x.count_over(&axes), momentum)?);
    Ok(by_planes(c, x)?.cast(input.dtype()))
}

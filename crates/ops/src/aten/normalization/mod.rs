//! Normalisation of rows, groups of channels and weights.

mod backward;
mod batch;

use std::ops::Range;

use rushlight_ir::{DType, Expr, Size, Var};

use super::reductions::vector_norm;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("layer_norm", |c| Ok(layer_norm(c)?[0]));
    table.multi("native_layer_norm", layer_norm);
    table.op("rms_norm", |c| Ok(rms_norm(c)?[0]));
    table.multi("_fused_rms_norm", rms_norm);
    table.op("group_norm", |c| {
        let x = with_channels(c.input()?)?;
        Ok(group_norm(c, x.merge(2..x.rank()), c.count("num_groups")?)?[0])
    });
    table.multi("native_group_norm", |c| {
        group_norm(c, c.input()?.reshape(&planes(c)?), c.count("group")?)
    });
    table.op("norm_except_dim", |c| {
        let v = c.input()?;
        Ok(slice_norms(c, v, c.float("pow")?)?.cast(v.dtype().real()))
    });
    table.op("_weight_norm", |c| Ok(weight_norm(c)?[0]));
    table.multi("_weight_norm_interface", weight_norm);
    batch::register(table);
    backward::register(table);
}

/// The mean and the biased variance over some axes, which are kept.
#[derive(Clone, Copy)]
struct Moments<'b> {
    mean: Var<'b>,
    variance: Var<'b>,
}

impl<'b> Moments<'b> {
    fn of(x: Var<'b>, axes: &[usize]) -> Moments<'b> {
        let mean = x.mean_keeping(axes);
        Moments { mean, variance: (x - mean).square().mean_keeping(axes) }
    }

    /// The mean and the reciprocal deviation, as the second and third results of a call.
    fn saved(self, c: &Call<'b>, epsilon: &Expr, shape: &[Size]) -> [Var<'b>; 2] {
        [(1, self.mean), (2, (self.variance + epsilon).rsqrt())]
            .map(|(position, value)| c.as_recorded(position, value.reshape(shape)))
    }
}

fn with_channels(x: Var<'_>) -> Result<Var<'_>> {
    if x.rank() < 2 || !x.dtype().is_float() {
        return Err(format!("the input must be floats with a batch and channels, not {}", x.ty()));
    }
    Ok(x)
}

/// An optional argument with one value for each channel of `x`, ready to broadcast.
fn per_channel<'b>(c: &Call<'b>, name: &str, x: Var<'b>) -> Result<Option<Var<'b>>> {
    c.optional(name, |c, name| {
        Ok(c.tensor_as(name, x.dtype())?.reshape(&[x.size(1)]).along(1, x.rank()))
    })
}

/// Applies the arguments `weight` and `bias` to each channel.
fn scale_channels<'b>(c: &Call<'b>, x: Var<'b>) -> Result<Var<'b>> {
    let scaled = per_channel(c, "weight", x)?.map_or(x, |weight| x * weight);
    Ok(per_channel(c, "bias", x)?.map_or(scaled, |bias| scaled + bias))
}

/// The axes of `x` that `normalized_shape` describes.
fn normalized_axes<'b>(c: &Call<'b>, x: Var<'b>) -> Result<Range<usize>> {
    let sizes = c.sizes("normalized_shape")?;
    let first = x.rank().checked_sub(sizes.len()).ok_or("the input has too few axes")?;
    sizes.iter().zip(&x.shape()[first..]).for_each(|(a, b)| c.builder.require_equal(a, b));
    Ok(first..x.rank())
}

/// The input with its normalised axes merged, and the shape of its statistics.
fn rows<'b>(c: &Call<'b>) -> Result<(Var<'b>, Vec<Size>)> {
    let x = c.input()?;
    let axes = normalized_axes(c, x)?;
    Ok((x.widened().merge(axes.clone()), x.shape_keeping(&Vec::from_iter(axes))))
}

fn per_column<'b>(c: &Call<'b>, name: &str, rows: Var<'b>) -> Result<Option<Var<'b>>> {
    c.optional(name, |c, name| Ok(c.tensor_as(name, rows.dtype())?.flatten()))
}

fn layer_norm<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (x, (rows, kept), epsilon) = (c.input()?, rows(c)?, c.scalar("eps")?);
    let [mean, scale] = Moments::of(rows, &[rows.last_axis()]).saved(c, &epsilon, &kept);
    let (weight, bias) = (per_column(c, "weight", rows)?, per_column(c, "bias", rows)?);
    let normal = rows.normalize(true, epsilon, weight, bias);
    Ok(vec![normal.reshape(&x.shape()).cast(x.dtype()), mean, scale])
}

fn rms_norm<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (x, (rows, kept)) = (c.input()?, rows(c)?);
    let least = if x.dtype().real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let epsilon = c.optional("eps", Call::scalar)?.unwrap_or(least.into());
    let scale = (rows.square().mean_keeping(&[rows.last_axis()]) + &epsilon).rsqrt();
    let normal = match per_column(c, "weight", rows)? {
        weight if !x.dtype().is_complex() => rows.normalize(false, epsilon, weight, None),
        Some(weight) => rows * scale * weight,
        None => rows * scale,
    };
    Ok(vec![normal.reshape(&x.shape()).cast(x.dtype()), c.as_recorded(1, scale.reshape(&kept))])
}

/// The samples, channels and positions that the native forms of group norm are told of.
fn planes(c: &Call<'_>) -> Result<[Size; 3]> {
    Ok([c.size("N")?, c.size("C")?, c.size("HxW")?])
}

/// `[samples, channels, positions]` with a row for each group of channels.
fn grouped(planes: Var<'_>, groups: usize) -> Result<Var<'_>> {
    if groups == 0 {
        return Err("there must be at least one group".into());
    }
    let channels = planes.size(1);
    planes.builder.require(
        Expr::equal(channels.modulo(groups), 0),
        "{} channels cannot be split into {} groups",
        &[(&channels).into(), groups.into()],
    );
    let length = channels.floor_div(groups) * planes.size(2);
    Ok(planes.reshape(&[planes.size(0), groups.into(), length]))
}

fn group_norm<'b>(c: &Call<'b>, planes: Var<'b>, groups: usize) -> Result<Vec<Var<'b>>> {
    let (x, rows, epsilon) = (c.input()?, grouped(planes.widened(), groups)?, c.scalar("eps")?);
    let [mean, scale] = Moments::of(rows, &[2]).saved(c, &epsilon, &rows.shape()[..2]);
    let normal = rows.normalize(true, epsilon, None, None).reshape(&with_channels(x)?.shape());
    Ok(vec![scale_channels(c, normal)?.cast(x.dtype()), mean, scale])
}

/// Every axis but `dim`, where -1 leaves none out.
fn axes_except_dim(c: &Call<'_>, rank: usize) -> Result<Vec<usize>> {
    let kept = if c.int("dim")? == -1 { None } else { Some(c.axis("dim", rank)?) };
    Ok((0..rank).filter(|&axis| Some(axis) != kept).collect())
}

/// The norm of each slice along `dim`, ready to broadcast.
fn slice_norms<'b>(c: &Call<'b>, v: Var<'b>, order: f64) -> Result<Var<'b>> {
    let axes = axes_except_dim(c, v.rank())?;
    let norms = vector_norm(v.widened(), order, &axes);
    Ok(if axes.len() == v.rank() { norms } else { norms.reshape(&v.shape_keeping(&axes)) })
}

fn weight_norm<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (v, dtype) = (c.input()?, c.common_dtype(2)?);
    let norms = slice_norms(c, v, 2.0)?;
    let [wide, lengths, divisors] = [v, c.tensor("g")?, norms].map(|x| x.cast(dtype.compute()));
    Ok(vec![(wide * (lengths / divisors)).cast(dtype), c.as_recorded(1, norms)])
}

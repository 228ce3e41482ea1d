//! The gradient operators of the norms.

use rushlight_ir::{Reduction, Var};

use super::batch::{batch_axes, epsilon, running_moments};
use super::{axes_except_dim, grouped, normalized_axes, per_channel, planes, with_channels};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.general("native_layer_norm_backward _fused_rms_norm_backward", row_norm);
    table.general("native_group_norm_backward", group_norm);
    table.general("native_batch_norm_backward _batch_norm_impl_index_backward", |c| {
        c.ignore(&["impl_index", "reservedSpace"]);
        batch_norm(c, c.flag("train")?)
    });
    table.general("batch_norm_backward", |c| {
        c.ignore(&["reserve"]);
        batch_norm(c, c.flag("update")?)
    });
    table.general("cudnn_batch_norm_backward miopen_batch_norm_backward", |c| {
        c.ignore(&["reserveSpace"]);
        batch_norm(c, true)
    });
    table
        .multi("_weight_norm_interface_backward _weight_norm_differentiable_backward", weight_norm);
}

/// Takes the gradient of `normal` back through statistics that were taken over `axes`, but for
/// the factor of the reciprocal deviation.
fn through_moments<'b>(grad: Var<'b>, normal: Var<'b>, axes: &[usize], centered: bool) -> Var<'b> {
    let across = grad - normal * (grad * normal).mean_keeping(axes);
    if centered { across - grad.mean_keeping(axes) } else { across }
}

/// The gradients of the input, the weight and the bias, each in the dtype of its tensor.
fn results<'b>(c: &Call<'b>, gradients: [Var<'b>; 3]) -> Result<Vec<Arg<'b>>> {
    let input = c.tensor("input")?;
    let weight = c.optional("weight", Call::tensor)?.unwrap_or(input);
    let typed = gradients.into_iter().zip([input, weight, weight]).enumerate();
    let typed = typed
        .map(|(position, (gradient, like))| c.as_recorded(position, gradient.cast(like.dtype())));
    c.wanted("output_mask", typed)
}

/// Layer norm, or RMS norm, which has no mean.
fn row_norm<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    c.ignore(&["bias"]);
    let x = c.tensor("input")?.widened();
    let axes = normalized_axes(c, x)?;
    let (leading, axes) = (Vec::from_iter(0..axes.start), Vec::from_iter(axes));
    let wide = |c: &Call<'b>, name: &str| c.tensor_as(name, x.dtype());
    let per_row = |c: &Call<'b>, name: &str| Ok(wide(c, name)?.reshape(&x.shape_keeping(&axes)));
    let (grad, mean, scale) =
        (wide(c, "grad_out")?, c.optional("mean", per_row)?, per_row(c, "rstd")?);
    let normal = mean.map_or(x, |mean| x - mean) * scale;
    let weighted = c.optional("weight", wide)?.map_or(grad, |weight| grad * weight);
    let of_input = through_moments(weighted, normal, &axes, mean.is_some()) * scale;
    results(c, [of_input, (grad * normal).sum(&leading), grad.sum(&leading)])
}

fn group_norm<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    let (input, shape, groups) = (c.tensor("input")?, planes(c)?, c.count("group")?);
    let x = grouped(input.widened().reshape(&shape), groups)?;
    let grad = c.tensor_as("grad_out", x.dtype())?.reshape(&shape);
    let per_row =
        |name| c.tensor_as(name, x.dtype()).map(|own| own.reshape(&x.shape_keeping(&[2])));
    let scale = per_row("rstd")?;
    let normal = (x - per_row("mean")?) * scale;
    let weighted = per_channel(c, "weight", grad)?.map_or(grad, |weight| grad * weight);
    let of_input = through_moments(weighted.reshape(&x.shape()), normal, &[2], true) * scale;
    let of_weight = (grad * normal.reshape(&shape)).sum(&[0, 2]);
    results(c, [of_input.reshape(&input.shape()), of_weight, grad.sum(&[0, 2])])
}

fn batch_norm<'b>(c: &Call<'b>, training: bool) -> Result<Vec<Arg<'b>>> {
    /// What the overloads call the saved reciprocal deviation.
    const SCALES: [&str; 3] = ["save_invstd", "save_var", "save_var_transform"];
    let x = with_channels(c.tensor("input")?)?.widened();
    let grad =
        c.tensor_as(if c.has("grad_out") { "grad_out" } else { "grad_output" }, x.dtype())?;
    let (axes, epsilon) = (batch_axes(x), epsilon(c)?);
    // The mode decides which of the two sets of statistics was used.
    c.ignore(&SCALES);
    c.ignore(&["save_mean", "running_mean", "running_var"]);
    let (mean, scale) = if training {
        let scale = SCALES.into_iter().find(|name| c.has(name)).unwrap_or_default();
        let saved = per_channel(c, "save_mean", x)?.zip(per_channel(c, scale, x)?);
        saved.ok_or("training mode needs the saved statistics")?
    } else {
        let running = running_moments(c, x)?;
        (running.mean, (running.variance + epsilon).rsqrt())
    };
    let normal = (x - mean) * scale;
    let factor = per_channel(c, "weight", x)?.map_or(scale, |weight| scale * weight);
    let passed = if training { through_moments(grad, normal, &axes, true) } else { grad };
    results(c, [passed * factor, (grad * normal).sum(&axes), grad.sum(&axes)])
}

fn weight_norm<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (v, g, grad) = (c.tensor("saved_v")?, c.tensor("saved_g")?, c.input()?.widened());
    let axes = axes_except_dim(c, v.rank())?;
    let [lengths, norms] = [g, c.tensor("saved_norms")?]
        .map(|own| own.cast(grad.dtype()).reshape(&v.shape_keeping(&axes)));
    let direction = v.cast(grad.dtype()) / norms;
    let along = (grad * direction).reduce_keeping(Reduction::Sum, &axes);
    let across = (grad - direction * along) * (lengths / norms);
    Ok(vec![across.cast(v.dtype()), along.reshape(&g.shape()).cast(g.dtype())])
}

//! Batch and layer normalisation.

use rushlight_ir::Var;

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("layer_norm", layer_norm);
    table.op("batch_norm", batch_norm);
}

fn layer_norm<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    let first = x.rank().saturating_sub(c.sizes("normalized_shape")?.len());
    let rows = x.widened().merge(first..x.rank());
    let row = |name| c.optional(name, |c, name| Ok(c.tensor_as(name, rows.dtype())?.flatten()));
    Ok(rows
        .normalize(true, c.scalar("eps")?, row("weight")?, row("bias")?)
        .reshape(&x.shape())
        .cast(x.dtype()))
}

fn batch_norm<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?.widened();
    let channels =
        |name| c.optional(name, |c, name| Ok(c.tensor_as(name, x.dtype())?.along(1, x.rank())));
    let (running_mean, running_variance) = (channels("running_mean")?, channels("running_var")?);
    let momentum = c.float("momentum")?;
    let (mean, variance) = if c.flag("training")? {
        let axes = Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1));
        let (mean, count) = (x.mean_keeping(&axes), x.count_over(&axes));
        let variance = (x - mean).square().mean_keeping(&axes);
        let unbiased = variance * &count / (count - 1);
        for (name, old, new) in
            [("running_mean", running_mean, mean), ("running_var", running_variance, unbiased)]
        {
            old.inspect(|&old| c.update(name, (new * momentum + old * (1.0 - momentum)).flatten()));
        }
        (mean, variance)
    } else {
        running_mean.zip(running_variance).ok_or("evaluation mode needs running statistics")?
    };
    // One product and one sum, which a backend can fold into the convolution before them.
    let scale = (variance + c.scalar("eps")?).rsqrt();
    let scale = channels("weight")?.map_or(scale, |weight| scale * weight);
    let shift = channels("bias")?.map_or(-(mean * scale), |bias| bias - mean * scale);
    Ok((x * scale + shift).cast(c.input()?.dtype()))
}

//! The attention kernels that PyTorch picks for each device, and their gradients.

use rushlight_ir::{DType, Size, Var};

use super::{Attention, operands};
use crate::Result;
use crate::aten::dropout::rate_in;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.general(
        "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention \
         _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention \
         _scaled_dot_product_fused_attention_overrideable _flash_attention_forward \
         _efficient_attention_forward",
        forward,
    );
    table.general(
        "_scaled_dot_product_flash_attention_for_cpu_backward \
         _scaled_dot_product_flash_attention_backward _scaled_dot_product_cudnn_attention_backward \
         _scaled_dot_product_efficient_attention_backward \
         _scaled_dot_product_fused_attention_overrideable_backward _flash_attention_backward \
         _efficient_attention_backward",
        backward,
    );
}

/// Swaps between the kernel's order of axes and ours. The inner ones have positions before heads.
fn reordered<'b>(c: &Call<'b>, x: Var<'b>) -> Var<'b> {
    if c.schema.name().starts_with("_scaled_dot_product") { x } else { x.transpose(1, 2) }
}

/// The tensor under the one of these names that the overload has.
fn any_of<'b>(c: &Call<'b>, names: &[&str]) -> Option<Var<'b>> {
    names.iter().find_map(|name| c.arg(name).as_tensor())
}

fn bias<'b>(c: &Call<'b>) -> Option<Var<'b>> {
    any_of(c, &["attn_mask", "attn_bias", "bias"])
}

fn attention<'b>(c: &Call<'b>) -> Result<Attention<'b>> {
    let starts = any_of(c, &["cum_seq_q", "cu_seqlens_q"]);
    if starts.is_some_and(|starts| !starts.count().is(0)) {
        return Err("attention over packed sequences is not supported; pad them".into());
    }
    if c.flag("return_debug_mask")? {
        return Err("the kernel's debug mask is not supported".into());
    }
    // The first describe packed sequences, and the last only divide the work.
    c.ignore(&["cum_seq_k", "cu_seqlens_k", "max_q", "max_k", "max_seqlen_q", "max_seqlen_k"]);
    c.ignore(&["num_splits", "num_splits_key"]);
    let mut attention = Attention::of(c, operands(c)?.map(|x| reordered(c, x)), bias(c), true)?;

    // A causal mask lines up either the first query and key or, as on flash attention, the last.
    let is_flash = c.schema.name().contains("flash") && !c.schema.name().contains("for_cpu");
    let ends_meet = match c.optional("custom_mask_type", Call::int)? {
        None => is_flash,
        Some(kind @ 0..=2) => {
            attention.causal = kind > 0;
            kind == 2
        }
        Some(other) => return Err(format!("there is no mask type {other}")),
    };
    let lead = attention.key.size(2) - attention.query.size(2);
    if attention.causal && ends_meet && !lead.is(0) {
        let is_past = attention.is_past(lead);
        let hide = |mask: Var<'b>| match mask.dtype() {
            DType::Bool => mask & is_past,
            _ => mask.where_(is_past, f64::NEG_INFINITY),
        };
        (attention.mask, attention.causal) = (Some(attention.mask.map_or(is_past, hide)), false);
    }
    Ok(attention)
}

/// The output and the log-sum-exp, then the lengths and whatever else the gradient kernel is handed.
fn forward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    // The file's record says whether there is room for it.
    c.ignore(&["compute_log_sumexp"]);
    let attention = attention(c)?;
    let mut totals = attention.log_totals();
    if let Some(Some(shape)) = c.recorded_shapes.get(1)
        && let Some(room) = shape.get(2)
    {
        totals = totals.pad(2, 0, room - totals.size(2), f64::INFINITY).reshape(shape);
    }
    let output = reordered(c, attention.output(rate_in(c, "dropout_p")?));
    let mut results = vec![output.into(), c.as_recorded(1, totals).into()];
    for (position, result) in c.schema.returns().iter().enumerate().skip(2) {
        results.push(match result.name.as_deref() {
            Some("max_q" | "max_seqlen_batch_q") => attention.query.size(2).into(),
            Some("max_k" | "max_seqlen_batch_k") => attention.key.size(2).into(),
            _ => c.placeholder(position, DType::I64).into(),
        });
    }
    Ok(results)
}

/// The gradients of the queries, keys, values and, for some kernels, the bias.
fn backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    if rate_in(c, "dropout_p")? > 0.0 {
        return Err("the gradient of fused attention with dropout is not supported".into());
    }
    // The weights are computed again, and nothing was drawn.
    c.ignore(&["out", "logsumexp", "philox_seed", "philox_offset", "rng_state", "unused"]);
    c.ignore(&["shared_storage_dqdkdv"]);
    let attention = attention(c)?;
    let Attention { query, key, value, dtype, .. } = attention;
    let grad = reordered(c, c.input()?).widened().reshape(&query.shape_with(3, value.size(3)));
    let weights = attention.weights();
    let flows = weights * grad.matmul(attention.for_each_head(value).transposed());
    let of_scores = flows - weights * flows.sum(&[3]).unsqueeze(3);
    let of_products = of_scores * &attention.scale;
    let runs: [Size; 2] = [key.size(1), query.size(1).floor_div(key.size(1))];
    let gradients = [
        of_products.matmul(attention.for_each_head(key)),
        of_products.transposed().matmul(query).split_axis(1, &runs).sum(&[2]),
        weights.transposed().matmul(grad).split_axis(1, &runs).sum(&[2]),
    ];
    let gradients = gradients.map(|gradient| reordered(c, gradient).cast(dtype));
    let mut results = c.wanted("grad_input_mask", gradients)?;
    if c.schema.returns().len() > 3 {
        let asked = c.optional("grad_input_mask", Call::ints)?;
        let wanted = c.flag("bias_requires_grad")? || asked.is_some_and(|on| on.get(3) == Some(&1));
        let of_bias = bias(c).filter(|_| wanted).map(|bias| {
            let shared = Vec::from_iter((0..4).filter(|&axis| bias.with_rank(4).size(axis).is(1)));
            of_scores.sum(&shared).reshape(&bias.shape()).cast(bias.dtype())
        });
        results.push(of_bias.into());
    }
    Ok(results)
}

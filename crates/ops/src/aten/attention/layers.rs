//! The fast paths of `nn.MultiheadAttention` and `nn.TransformerEncoderLayer`.

use rushlight_ir::{Function, Reduction, Size, Var};

use super::{Attention, operands, usual_scale};
use crate::Result;
use crate::aten::matmul::linear;
use crate::aten::softmax::hidden_by_mask;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi("_native_multi_head_attention", |c| {
        let [output, weights] = multi_head(c, operands(c)?, c.size("num_head")?)?;
        let weights = match (c.flag("need_weights")?, c.flag("average_attn_weights")?) {
            (false, _) => c.placeholder(1, output.dtype()),
            (true, false) => weights,
            (true, true) => weights.sum(&[1]) / weights.size(1),
        };
        Ok(vec![output, weights.cast(output.dtype())])
    });
    table.op("_transformer_encoder_layer_fwd", encoder_layer);
    table.multi("_transform_bias_rescale_qkv", |c| {
        let (packed, heads) = (c.input()?, c.size("num_heads")?);
        let biased = packed.widened() + c.tensor("qkv_bias")?.widened();
        let [query, key, value] = [0, 1, 2].map(|part| into_heads(third(biased, 2, part), &heads));
        let scaled = query * usual_scale(query.size(3));
        Ok([scaled, key, value].map(|part| part.cast(packed.dtype())).into())
    });
}

/// The part of an axis that belongs to the queries, the keys or the values.
fn third(packed: Var<'_>, axis: usize, part: usize) -> Var<'_> {
    let length = packed.size(axis).floor_div(3);
    packed.split_axis(axis, &[3.into(), length]).select(axis, part)
}

/// `[batch, positions, features]` as `[batch, heads, positions, features / heads]`.
fn into_heads<'b>(x: Var<'b>, heads: &Size) -> Var<'b> {
    x.split_axis(2, &[heads.clone(), x.size(2).floor_div(heads)]).transpose(1, 2)
}

fn project<'b>(c: &Call<'b>, x: Var<'b>, weight: &str, bias: &str) -> Result<Var<'b>> {
    Ok(linear(x, c.tensor(weight)?, Some(c.tensor(bias)?)))
}

/// The output, and each head's wide weights.
fn multi_head<'b>(c: &Call<'b>, inputs: [Var<'b>; 3], heads: Size) -> Result<[Var<'b>; 2]> {
    if inputs.iter().any(|input| input.rank() != 3) {
        return Err("the inputs must have a batch, positions and features".into());
    }
    c.builder.require_equal(&inputs[0].size(2), &c.size("embed_dim")?);
    let (weight, bias) = (c.tensor("qkv_weight")?, c.tensor("qkv_bias")?);
    let projected = [0, 1, 2].map(|part| {
        into_heads(linear(inputs[part], third(weight, 0, part), Some(third(bias, 0, part))), &heads)
    });
    let hidden = hidden_by_mask(c, 4)?;
    let attention = Attention::of(c, projected, hidden.map(|hidden| !hidden), false)?;
    let mut results = [attention.output(0.0), attention.weights()];
    // Unlike the primitive, these kernels give NaN for a query that sees no key.
    if let Some(hidden) = hidden {
        let is_blind = hidden.reduce_keeping(Reduction::Min, &[hidden.last_axis()]);
        results = results.map(|result| result.replace(is_blind, f64::NAN));
    }
    let joined = results[0].transpose(1, 2).merge(2..4);
    Ok([project(c, joined, "proj_weight", "proj_bias")?, results[1]])
}

fn encoder_layer<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let attend = |x| Ok(multi_head(c, [x; 3], c.size("num_heads")?)?[0]);
    let feed = |x| {
        let inner = project(c, x, "ffn_weight_1", "ffn_bias_1")?;
        let active =
            if c.flag("use_gelu")? { inner.unary(Function::Gelu) } else { inner.maximum(0) };
        project(c, active, "ffn_weight_2", "ffn_bias_2")
    };
    let blocks: [(_, &dyn Fn(Var<'b>) -> Result<Var<'b>>); 2] = [(1, &attend), (2, &feed)];
    blocks.into_iter().try_fold(c.input()?, |x, (number, block)| {
        let [weight, bias] = ["weight", "bias"]
            .map(|name| c.tensor_as(&format!("norm_{name}_{number}"), x.dtype().compute()));
        let (weight, bias, epsilon) = (Some(weight?), Some(bias?), c.scalar("eps")?);
        let norm = |x: Var<'b>| x.widened().normalize(true, epsilon, weight, bias).cast(x.dtype());
        Ok(if c.flag("norm_first")? { x + block(norm(x))? } else { norm(x + block(x)?) })
    })
}

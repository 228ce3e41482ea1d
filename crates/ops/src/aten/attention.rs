//! Scaled dot-product attention.

use rushlight_ir::{BinaryOperator, DType, Expr, Size, UnaryOperator, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("scaled_dot_product_attention", attention);
}

fn attention<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    if c.float("dropout_p")? != 0.0 {
        return Err("attention with dropout is not supported; call eval() before exporting".into());
    }
    let inputs = [c.tensor("query")?, c.tensor("key")?, c.tensor("value")?];
    let mask = c.optional("attn_mask", Call::tensor)?;
    let rank = inputs.iter().chain(&mask).map(|input| input.rank()).max().unwrap_or(0);
    let [query, key, value] = inputs.map(|input| input.widened().with_rank(rank.max(4)));
    let heads_axis = query.rank() - 3;

    // All axes before the heads become one batch axis. Keys may have fewer heads than queries.
    let grouped = c.flag("enable_gqa")?;
    let leading = |x: Var<'b>| x.shape()[..=heads_axis].to_vec();
    let shared = c.builder.broadcast_shapes(&[leading(key), leading(value)]);
    let with_heads =
        |shape: &[Size], heads: &Size| [&shape[..heads_axis], std::slice::from_ref(heads)].concat();
    let of_keys = if grouped { with_heads(&shared, &Size::ONE) } else { shared.clone() };
    let of_queries = c.builder.broadcast_shapes(&[leading(query), of_keys]);
    let of_keys = with_heads(&of_queries, &shared[heads_axis]);
    let fold = |x: Var<'b>, leading: &[Size]| {
        x.expand(&[leading, &x.shape()[heads_axis + 1..]].concat()).merge(0..heads_axis)
    };
    let mask = mask.map(|mask| {
        let mask = if mask.dtype() == DType::Bool { mask } else { mask.cast(query.dtype()) }
            .with_rank(query.rank());
        fold(mask, &with_heads(&of_queries, &mask.size(heads_axis)))
    });

    let root = Expr::unary(UnaryOperator::Sqrt, query.size(query.last_axis()).maximum(1));
    let scale = c.optional("scale", Call::scalar)?.unwrap_or(Expr::binary(
        BinaryOperator::TrueDiv,
        1.0,
        root,
    ));
    let result = fold(query, &of_queries).attention(
        fold(key, &of_keys),
        fold(value, &of_keys),
        mask,
        c.flag("is_causal")?,
        scale,
    );
    let shape = [of_queries, vec![result.size(2), result.size(3)]].concat();
    Ok(result.reshape(&shape[shape.len() - rank..]).cast(inputs[0].dtype()))
}

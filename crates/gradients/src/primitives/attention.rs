//! Attention. The weights are computed again for a block of queries at a time, so memory grows only
//! linearly with the length.

use rushlight_ir::{DType, Expr, Op, Reduction, Size, Var};

use crate::{Shares, Step};

/// Up to this many queries are one block, and need no loop.
const MOST_AT_ONCE: usize = 512;
const BLOCK: usize = 128;

pub fn shares<'b>(s: &Step<'_, 'b>, causal: bool, scale: &Expr) -> Shares<'b> {
    let [query, key, value] = [0, 1, 2].map(|position| s.inputs[position].widened());
    let g = s.cotangent(0).widened();
    let mean = (g * s.results[0].widened()).reduce_keeping(Reduction::Sum, &[3]);
    let mask = s.inputs.get(3).map(|&mask| before_broadcast(mask).widened());
    let operands = Vec::from_iter([query, key, value, g, mean].into_iter().chain(mask));
    let queries = query.size(2);
    let shares = if queries.surely_at_most(&MOST_AT_ONCE.into()) {
        block(&operands, [&Size::ZERO, &queries], causal, scale).to_vec()
    } else {
        let shapes = [query.shape(), key.shape(), value.shape(), query.shape_with(3, key.size(2))];
        let zeros = shapes.map(|shape| g.scalar(0).expand(&shape));
        s.builder.repeat(
            &queries.ceil_div(BLOCK),
            &zeros,
            &operands,
            |_, trip, totals, operands| {
                let start = trip * BLOCK;
                let length = (&queries - &start).minimum(BLOCK);
                let parts = block(operands, [&start, &length], causal, scale);
                let rows = |at: usize| totals[at].update_slice(2, &start, 1, parts[at]);
                vec![rows(0), totals[1] + parts[1], totals[2] + parts[2], rows(3)]
            },
        )
    };
    shares.into_iter().take(s.inputs.len()).map(Some).collect()
}

fn before_broadcast(mask: Var<'_>) -> Var<'_> {
    match mask.producer() {
        Some((Op::Expand, inputs)) => before_broadcast(inputs[0]),
        _ => mask,
    }
}

/// The shares of the queries, keys, values and scores, from `length` queries.
fn block<'b>(
    operands: &[Var<'b>],
    [start, length]: [&Size; 2],
    causal: bool,
    scale: &Expr,
) -> [Var<'b>; 4] {
    let (builder, key, value) = (operands[0].builder, operands[1], operands[2]);
    let [query, mut g, mut mean] = [0, 3, 4].map(|at| operands[at].slice(2, start, length, 1));
    // The query heads that share keys become more rows, and products then sum over them.
    let (heads, key_heads) = (query.size(1), key.size(1));
    let rows =
        if heads == key_heads { length.clone() } else { heads.floor_div(&key_heads) * length };
    let grouped = |x: Var<'b>| x.reshape(&[x.size(0), key_heads.clone(), rows.clone(), x.size(3)]);
    let by_head = |x: Var<'b>| x.reshape(&query.shape_with(3, x.size(3)));

    let mut scores = by_head(grouped(query).matmul(key.transposed())) * scale;
    if causal {
        let own = builder.positions(length, 2, 4) + start;
        scores = scores.where_(builder.iota(key.size(2)).le(own), f64::NEG_INFINITY);
    }
    if let Some(&mask) = operands.get(5) {
        let mask = if mask.size(2).is(1) { mask } else { mask.slice(2, start, length, 1) };
        scores = match mask.dtype() {
            DType::Bool => scores.where_(mask, f64::NEG_INFINITY),
            _ => scores + mask,
        };
        let no_key = scores.reduce_keeping(Reduction::Max, &[3]).equals(f64::NEG_INFINITY);
        [scores, g, mean] = [scores, g, mean].map(|x| x.replace(no_key, 0));
    }
    let weights = scores.softmax(false, 3);
    let of_scores = weights * (by_head(grouped(g).matmul(value.transposed())) - mean);
    [
        by_head(grouped(of_scores).matmul(key)) * scale,
        grouped(of_scores).transposed().matmul(grouped(query)) * scale,
        grouped(weights).transposed().matmul(grouped(g)),
        of_scores,
    ]
}

use std::sync::Arc;

use rushlight_ir::{Attended, DType, FlexAttention, Op, Var};

use crate::support::{check, integers, sizes};

/// The attended values and the log-sum-exp, for states that leave each query some key.
fn attend<'b>(x: &[Var<'b>], block: [usize; 2], states: &[i64]) -> Vec<Var<'b>> {
    let (builder, blocks) = (x[0].builder, x[1].size(2).ceil_div(block[1]).known_usize().unwrap());
    let states = integers(x[0], states).reshape(&sizes(&[1, 1, states.len() / blocks, blocks]));
    let tensors = [x[0], x[1], x[2], states.cast(DType::U8)];
    let attended = Attended { tensors, scale: &0.7.into(), block };
    let products = attended.products(&attended.whole());
    let [query, key] = [2, 3].map(|axis| builder.positions(products.size(axis), axis, 4));
    let scores = (products * x[3].along(1, 4)).tanh() + x[4].take(0, (query - key).remainder(3));
    let keeps = key.le(query).expand(&products.shape());
    let (score, of_score) = scores.as_pairwise(Some(products)).unwrap();
    let (mask, of_mask) = keeps.as_pairwise(None).unwrap();
    let op = Op::FlexAttention(Arc::new(FlexAttention { scale: 0.7.into(), block, score, mask }));
    let types = attended.results(&attended.whole(), scores, keeps).map(Var::ty);
    builder.node(op, &[&tensors[..], &of_score, &of_mask].concat(), types.into())[..2].to_vec()
}

#[test]
fn flex_attention() {
    let shapes: [&[usize]; 5] = [&[1, 2, 4, 2], &[1, 1, 5, 2], &[1, 1, 5, 3], &[2], &[3]];
    check("grouped", &shapes, |x| attend(x, [2, 2], &[1, 0, 2, 2, 1, 0]));
    let shapes: [&[usize]; 5] = [&[1, 1, 260, 1], &[1, 1, 5, 1], &[1, 1, 5, 1], &[1], &[3]];
    check("in strips", &shapes, |x| attend(x, [130, 2], &[1, 0, 0, 0, 2, 1]));
}

//! The primitives that stay whole, written out in simpler ones. These are their definition, the
//! oracle for their kernels, and what runs where no backend takes them.

use super::{Builder, Var};
use crate::{Cell, DType, Expr, Op, Reduction, Size};

impl Builder {
    /// Adds the simpler form of `op`, if it has one.
    pub fn decompose<'b>(&'b self, op: &Op, inputs: &[Var<'b>]) -> Option<Vec<Var<'b>>> {
        let dtype = inputs.first()?.dtype();
        let wide = || Vec::from_iter(inputs.iter().map(|input| input.widened()));
        let results = match op {
            Op::Softmax { log } => vec![softmax(wide()[0], *log)],
            Op::Normalize { centered, epsilon, weight, bias } => {
                let inputs = wide();
                let weight = weight.then(|| inputs[1]);
                vec![normalize(
                    inputs[0],
                    *centered,
                    epsilon,
                    weight,
                    bias.then(|| inputs[inputs.len() - 1]),
                )]
            }
            Op::Attention { causal, scale } => vec![attention(&wide(), *causal, scale)],
            Op::FlexAttention(flex) => flex.decomposed(inputs),
            Op::BlockCounts(counts) => return Some(vec![counts.decomposed(inputs)]),
            Op::Recurrent { cell, reverse } => recurrent(&wide(), *cell, *reverse),
            _ => return None,
        };
        Some(results.iter().map(|result| result.cast(dtype)).collect())
    }
}

fn softmax(x: Var<'_>, log: bool) -> Var<'_> {
    let row = [x.last_axis()];
    let shifted = x - x.reduce_keeping(Reduction::Max, &row);
    let powers = shifted.exp();
    let total = powers.reduce_keeping(Reduction::Sum, &row);
    if log { shifted - total.log() } else { powers / total }
}

fn normalize<'b>(
    x: Var<'b>,
    centered: bool,
    epsilon: &Expr,
    weight: Option<Var<'b>>,
    bias: Option<Var<'b>>,
) -> Var<'b> {
    let row = [x.last_axis()];
    let x = if centered { x - x.mean_keeping(&row) } else { x };
    let normal = x * (x.square().mean_keeping(&row) + epsilon).rsqrt();
    let scaled = weight.map_or(normal, |weight| normal * weight);
    bias.map_or(scaled, |bias| scaled + bias)
}

fn attention<'b>(inputs: &[Var<'b>], causal: bool, scale: &Expr) -> Var<'b> {
    let query = inputs[0];
    let [key, value] = [inputs[1], inputs[2]].map(|heads| {
        if heads.size(1) == query.size(1) {
            return heads;
        }
        let grouped = heads.unsqueeze(2);
        let repeated =
            grouped.expand(&grouped.shape_with(2, query.size(1).floor_div(heads.size(1))));
        repeated.reshape(&heads.shape_with(1, query.size(1)))
    });
    let mut scores = query.matmul(key.transposed()) * scale;
    if let Some(&mask) = inputs.get(3) {
        scores = if mask.dtype() == DType::Bool {
            scores.where_(mask, f64::NEG_INFINITY)
        } else {
            scores + mask
        };
    }
    if causal {
        let position = |axis| query.builder.positions(scores.size(axis), axis, 4);
        scores = scores.where_(position(3).le(position(2)), f64::NEG_INFINITY);
    }
    let no_key = scores.reduce_keeping(Reduction::Max, &[3]).equals(f64::NEG_INFINITY);
    scores.softmax(false, 3).replace(no_key, 0).matmul(value)
}

fn recurrent<'b>(inputs: &[Var<'b>], cell: Cell, reverse: bool) -> Vec<Var<'b>> {
    let (fixed, states) = inputs.split_at(3);
    let (projected, steps, hidden) = (fixed[0], fixed[0].size(0), states[0].size(1));
    let sequence = projected.scalar(0).expand(&projected.shape_with(2, &hidden));
    projected.builder.repeat(
        &steps,
        &[&[sequence], states].concat(),
        fixed,
        |_, trip, carried, fixed| {
            let step = if reverse { &steps - trip - 1 } else { trip.clone() };
            let from_input = fixed[0].slice(0, &step, 1, 1).squeeze(0);
            let from_state = carried[1].matmul(fixed[1].transposed()) + fixed[2];
            let states = advance(cell, from_input, from_state, &carried[1..], &hidden);
            [&[carried[0].update_slice(0, step, 1, states[0].unsqueeze(0))], &states[..]].concat()
        },
    )
}

fn advance<'b>(
    cell: Cell,
    from_input: Var<'b>,
    from_state: Var<'b>,
    states: &[Var<'b>],
    hidden: &Size,
) -> Vec<Var<'b>> {
    let gate = |gates: Var<'b>, index: usize| gates.slice(1, hidden * index, hidden, 1);
    let sum = from_input + from_state;
    match cell {
        Cell::Tanh => vec![sum.tanh()],
        Cell::Relu => vec![sum.maximum(0)],
        Cell::Lstm => {
            let memory =
                gate(sum, 1).sigmoid() * states[1] + gate(sum, 0).sigmoid() * gate(sum, 2).tanh();
            vec![gate(sum, 3).sigmoid() * memory.tanh(), memory]
        }
        Cell::Gru => {
            let new = (gate(from_input, 2) + gate(sum, 0).sigmoid() * gate(from_state, 2)).tanh();
            vec![(states[0] - new) * gate(sum, 1).sigmoid() + new]
        }
    }
}

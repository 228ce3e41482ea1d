//! Moves elementwise work in front of a concatenation, so that its parts are written only once.
//! This is what fuses a rotary embedding, or the norm after a dense block.

use rushlight_ir::{Builder, Graph, Op, Size, Type, Var};

use crate::rebuild::{Pending, rebuild};

/// Each node is repeated for every part.
const MOST_PARTS: usize = 64;
/// Parts that are thinner than this on the last axis would not fill the vectors.
const THINNEST_ROW: i64 = 8;

pub fn distribute(builder: &Builder, graph: Graph) -> Graph {
    if !graph.nodes.iter().any(|node| matches!(node.op, Op::Concat { .. })) {
        return graph;
    }
    let counts = graph.use_counts();
    rebuild(builder, graph, |node| {
        let is_elementwise = matches!(node.op, Op::Elementwise(_) | Op::Cast);
        let mut positions = 0..if is_elementwise { node.inputs.len() } else { 0 };
        let joined = positions.find_map(|at| {
            (counts[node.old_inputs[at].index()] == 1).then(|| by_part(&node, at))?
        });
        node.replace(joined)
    })
}

fn by_part<'b>(node: &Pending<'b>, position: usize) -> Option<Var<'b>> {
    let joined = node.inputs[position];
    let (Op::Concat { axis }, parts) = joined.producer()? else { return None };
    let is_thin =
        |part: &Var<'_>| axis == part.last_axis() && part.size(axis).hint() < THINNEST_ROW;
    if parts.len() > MOST_PARTS || parts.iter().any(is_thin) {
        return None;
    }
    let mut start = Size::ZERO;
    let results = parts.iter().map(|&part| {
        let own = |(at, input): (usize, &Var<'b>)| {
            if at == position { part } else { input.narrow(axis, &start, part.size(axis)) }
        };
        let inputs = Vec::from_iter(node.inputs.iter().enumerate().map(own));
        start = &start + part.size(axis);
        let result = Type { dtype: node.results[0].dtype, shape: part.shape() };
        part.builder.op(node.op.clone(), &inputs, result)
    });
    Some(joined.builder.concat(&Vec::from_iter(results), axis))
}

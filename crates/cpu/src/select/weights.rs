//! Finds the constant matrices that are widened or joined on their way into a product. Packing does
//! both, so those nodes need no calls.

use rushlight_ir::{Graph, Op, Tensor, Value};
use rustc_hash::FxHashMap;

use super::element;

/// For each such value, the constants that make its columns.
pub fn unmade_weights(graph: &Graph) -> FxHashMap<Value, Vec<Tensor>> {
    let (mut parts, mut constants) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
    let is_weight = graph.weights_of_products();
    for node in &graph.nodes {
        let parts_of = |input| {
            parts.get(input).cloned().or_else(|| Some(vec![constants.get(input).cloned()?]))
        };
        match &node.op {
            Op::Constant(tensor) if element(tensor.dtype()).is_some() => {
                constants.insert(node.outputs[0], tensor.clone());
            }
            Op::Cast | Op::Concat { axis: 1 } if is_weight[node.outputs[0].index()] => {
                let own = node.inputs.iter().map(parts_of).collect::<Option<Vec<_>>>();
                parts.extend(own.map(|own| (node.outputs[0], own.concat())));
            }
            _ => {}
        }
    }
    // A part of a join that is not all constant must be made after all.
    for node in graph.nodes.iter().rev() {
        if matches!(node.op, Op::Concat { .. }) && !parts.contains_key(&node.outputs[0]) {
            node.inputs.iter().for_each(|input| _ = parts.remove(input));
        }
    }
    parts
}

//! Calls that only steer gradients. Each gives some of its inputs back, and has no kernel.

use rushlight_ir::{Graph, Op, Value};
use rushlight_ops::{DEAD_END, REDIRECT};
use rustc_hash::FxHashMap;

/// `(arguments…, results…)` gives the results, and hands their gradients to an operator's own rule.
pub const OPERATOR: &str = "gradients::operator";
/// Stands between the forward and the backward pass.
pub const TURN: &str = "gradients::turn";

pub fn calls(op: &Op, name: &str) -> bool {
    matches!(op, Op::Kernel(call) if call.operator == name)
}

pub fn is_redirect(op: &Op) -> bool {
    calls(op, REDIRECT)
}

/// Removes all markers but the turn.
pub fn strip(graph: &mut Graph) {
    let mut sources = FxHashMap::<Value, Value>::default();
    let resolve = |sources: &FxHashMap<Value, Value>, values: &mut [Value]| {
        values.iter_mut().for_each(|value| *value = *sources.get(value).unwrap_or(value));
    };
    graph.nodes.retain_mut(|node| {
        resolve(&sources, &mut node.inputs);
        node.op.subgraphs_mut().iter_mut().for_each(strip);
        let first = match &node.op {
            op if is_redirect(op) || calls(op, DEAD_END) => 0,
            op if calls(op, OPERATOR) => node.inputs.len() - node.outputs.len(),
            _ => return true,
        };
        sources.extend(node.outputs.iter().copied().zip(node.inputs[first..].iter().copied()));
        false
    });
    resolve(&sources, &mut graph.outputs);
}

//! Orders nodes so that each backend runs as many as it can before another takes over.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rushlight_backend::Backend;
use rushlight_ir::{Graph, Node, Op};
use rustc_hash::FxHashMap;

/// Whether it costs less to make again in each part than to store.
pub fn is_repeatable(op: &Op) -> bool {
    op.is_view() || matches!(op, Op::Constant(_) | Op::Scalar(_) | Op::Iota)
}

pub fn takes(backend: &dyn Backend, graph: &Graph, node: &Node) -> bool {
    backend.takes(&node.op, &graph.types(&node.inputs), &graph.types(&node.outputs))
}

/// The position of the first backend that takes a node.
pub fn taker(graph: &Graph, node: &Node, backends: &[&dyn Backend]) -> Option<usize> {
    backends.iter().position(|&backend| takes(backend, graph, node))
}

/// No node passes an effect or a control node, other than a check of sizes.
pub fn grouped<'g>(graph: &'g Graph, backends: &[&dyn Backend]) -> Vec<&'g Node> {
    if backends.len() == 1 {
        return graph.nodes.iter().collect();
    }
    let is_fixed = |node: &Node| {
        (node.op.is_control() || node.op.has_effect()) && !matches!(node.op, Op::Check { .. })
    };
    let mut order = Vec::new();
    for run in graph.nodes.chunk_by(|a, b| !is_fixed(a) && !is_fixed(b)) {
        order.extend(grouped_run(graph, run, backends));
    }
    order
}

fn grouped_run<'g>(graph: &Graph, nodes: &'g [Node], backends: &[&dyn Backend]) -> Vec<&'g Node> {
    let makers = nodes
        .iter()
        .enumerate()
        .flat_map(|(at, node)| node.outputs.iter().map(move |own| (own, at)));
    let makers = FxHashMap::from_iter(makers);
    let (mut readers, mut waits) = (vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for (position, node) in nodes.iter().enumerate() {
        for &maker in node.inputs.iter().filter_map(|input| makers.get(input)) {
            readers[maker].push(position);
            waits[position] += 1;
        }
    }
    // One more queue holds the nodes that belong to no backend.
    let free = backends.len();
    let queue_of = |node: &Node| match node.op.is_control() || is_repeatable(&node.op) {
        true => free,
        false => taker(graph, node, backends).unwrap_or(free),
    };
    let mut ready = vec![BinaryHeap::new(); free + 1];
    for position in (0..nodes.len()).filter(|&position| waits[position] == 0) {
        ready[queue_of(&nodes[position])].push(Reverse(position));
    }
    let (mut order, mut current) = (Vec::new(), free);
    loop {
        if ready[free].is_empty() && ready[current].is_empty() {
            current = (0..free).max_by_key(|&queue| ready[queue].peek()).unwrap_or(free);
        }
        let Some(Reverse(next)) = ready[free].pop().or_else(|| ready[current].pop()) else {
            return order;
        };
        order.push(&nodes[next]);
        for &reader in &readers[next] {
            waits[reader] -= 1;
            if waits[reader] == 0 {
                ready[queue_of(&nodes[reader])].push(Reverse(reader));
            }
        }
    }
}

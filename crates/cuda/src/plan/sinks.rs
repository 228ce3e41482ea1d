//! Finds the values that only one kernel reads, and so need not be stored.

use rushlight_ir::{Graph, Op};

/// For each value, whether all its uses lead, through views and elementwise nodes, to one node.
pub fn have_one_reader(graph: &Graph) -> Vec<bool> {
    let mut readers = vec![None; graph.value_count()];
    let mut is_alone = vec![true; graph.value_count()];
    graph.outputs.iter().for_each(|output| is_alone[output.index()] = false);
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let is_fused = node.op.is_view() || matches!(node.op, Op::Elementwise(_) | Op::Cast);
        let result = node.outputs.first().map(|value| value.index());
        let later = result.filter(|&own| is_fused && is_alone[own]).and_then(|own| readers[own]);
        let reader = later.unwrap_or(position);
        for input in node.inputs.iter().map(|value| value.index()) {
            is_alone[input] &= *readers[input].get_or_insert(reader) == reader;
        }
    }
    is_alone
}

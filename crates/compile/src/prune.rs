//! Drops the nodes that nothing depends on.

use rushlight_ir::Graph;
use rustc_hash::FxHashSet;

pub fn prune(graph: &mut Graph) {
    let mut needed = vec![false; graph.value_count()];
    let mut symbols = FxHashSet::default();
    graph.outputs.iter().for_each(|value| needed[value.index()] = true);
    let mut kept = Vec::new();
    for mut node in std::mem::take(&mut graph.nodes).into_iter().rev() {
        let is_used = node.outputs.iter().any(|value| needed[value.index()])
            || node.op.defines().iter().any(|symbol| symbols.contains(&symbol.index()));
        if is_used || node.op.has_effect() {
            node.op.subgraphs_mut().iter_mut().for_each(prune);
            node.inputs.iter().for_each(|value| needed[value.index()] = true);
            graph.for_each_symbol(&node, &mut |symbol| _ = symbols.insert(symbol.index()));
            kept.push(node);
        }
    }
    kept.reverse();
    graph.nodes = kept;
}

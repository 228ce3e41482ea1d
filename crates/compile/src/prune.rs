//! Drops the nodes that nothing depends on, and what branches and loops pass on for nothing.

use rushlight_ir::{Graph, Node, Op, Size, Value};
use rustc_hash::FxHashSet;

pub fn prune(graph: &mut Graph) {
    let mut needed = vec![false; graph.value_count()];
    let mut symbols = FxHashSet::default();
    graph.outputs.iter().for_each(|value| needed[value.index()] = true);
    let mut nodes = std::mem::take(&mut graph.nodes);
    let mut is_kept = vec![false; nodes.len()];
    let defines_symbols = nodes.iter().any(|node| !node.op.defines().is_empty());
    for (node, is_kept) in nodes.iter_mut().zip(&mut is_kept).rev() {
        let is_used = node.outputs.iter().any(|value| needed[value.index()])
            || node.op.defines().iter().any(|symbol| symbols.contains(&symbol.index()));
        if is_used || node.op.has_effect() {
            narrow(graph, node, &needed);
            node.inputs.iter().for_each(|value| needed[value.index()] = true);
            if defines_symbols {
                graph.for_each_symbol(node, &mut |symbol| _ = symbols.insert(symbol.index()));
            }
            *is_kept = true;
        }
    }
    let mut is_kept = is_kept.into_iter();
    nodes.retain(|_| is_kept.next() == Some(true));
    graph.nodes = nodes;
}

/// Leaves a branch or loop with the results that are needed, and the operands that those take.
fn narrow(graph: &Graph, node: &mut Node, needed: &[bool]) {
    if node.op.subgraphs().is_empty() {
        return;
    }
    let defines = |size: &Size| size.as_symbol().is_some_and(|own| node.op.defines().contains(own));
    let is_live =
        |&value: &Value| needed[value.index()] || graph.ty(value).shape.iter().any(defines);
    let mut results = Vec::from_iter(node.outputs.iter().map(is_live));
    let operands = match &mut node.op {
        Op::While(graphs) => {
            // What a live value is computed from must be carried too.
            while results.contains(&false) {
                let mut trial = graphs.clone();
                keep(&mut trial[1].outputs, &results);
                let read = prune_all(&mut trial[..]);
                if results.iter().zip(&read).all(|(&is_live, &is_read)| is_live || !is_read) {
                    break;
                }
                results.iter_mut().zip(read).for_each(|(is_live, is_read)| *is_live |= is_read);
            }
            keep(&mut graphs[1].outputs, &results);
            let mut read = prune_all(&mut graphs[..]);
            read[..results.len()].copy_from_slice(&results);
            keep(&mut node.inputs, &read);
            read
        }
        op => {
            op.subgraphs_mut().iter_mut().for_each(|branch| keep(&mut branch.outputs, &results));
            let read = prune_all(op.subgraphs_mut());
            keep(&mut node.inputs, &[&[true], &read[..]].concat());
            read
        }
    };
    keep(&mut node.outputs, &results);
    node.op.subgraphs_mut().iter_mut().for_each(|graph| keep(&mut graph.inputs, &operands));
}

/// Prunes graphs that take the same operands, and says which of those any of them reads.
fn prune_all(graphs: &mut [Graph]) -> Vec<bool> {
    let mut read = vec![false; graphs[0].inputs.len()];
    for graph in graphs {
        prune(graph);
        let counts = graph.use_counts();
        read.iter_mut().zip(&graph.inputs).for_each(|(any, own)| *any |= counts[own.index()] > 0);
    }
    read
}

fn keep<C: Default + FromIterator<Value> + IntoIterator<Item = Value>>(
    values: &mut C,
    chosen: &[bool],
) {
    let pairs = std::mem::take(values).into_iter().zip(chosen);
    *values = pairs.filter_map(|(value, is_chosen)| is_chosen.then_some(value)).collect();
}

//! Finds the values that vary with the chosen inputs, and those that a cotangent can reach.

use rushlight_ir::{Graph, Node, Op, Value};

use crate::markers::is_redirect;

fn is_inexact(graph: &Graph, value: Value) -> bool {
    !graph.ty(value).dtype.is_integral()
}

fn at(flags: &[bool], values: &[Value]) -> Vec<bool> {
    values.iter().map(|value| flags[value.index()]).collect()
}

fn mark(graph: &Graph, flags: &mut [bool], values: &[Value], marks: &[bool]) {
    for (&value, &is_marked) in values.iter().zip(marks) {
        flags[value.index()] |= is_marked && is_inexact(graph, value);
    }
}

/// The inputs that a gradient can flow to.
fn sources(node: &Node) -> &[Value] {
    &node.inputs[usize::from(is_redirect(&node.op))..]
}

/// For each value, whether it varies when the marked inputs do.
pub fn varied(graph: &Graph, inputs: &[bool]) -> Vec<bool> {
    let mut flags = vec![false; graph.value_count()];
    mark(graph, &mut flags, &graph.inputs, inputs);
    for node in &graph.nodes {
        let own = at(&flags, sources(node));
        match &node.op {
            _ if !own.contains(&true) => {}
            Op::Cond { branches, .. } => {
                for branch in &**branches {
                    let results = at(&varied(branch, &own[1..]), &branch.outputs);
                    mark(graph, &mut flags, &node.outputs, &results);
                }
            }
            Op::While(graphs) => {
                mark(graph, &mut flags, &node.outputs, &varied_in_loop(&graphs[1], &own));
            }
            _ => mark(graph, &mut flags, &node.outputs, &vec![true; node.outputs.len()]),
        }
    }
    flags
}

/// For each of a loop's operands, whether it varies on some trip.
pub fn varied_in_loop(body: &Graph, operands: &[bool]) -> Vec<bool> {
    settle(operands, |operands| at(&varied(body, operands), &body.outputs))
}

/// For each of a loop's operands, whether a cotangent of the marked results can reach it.
pub fn reached_in_loop(body: &Graph, results: &[bool]) -> Vec<bool> {
    let mut operands = results.to_vec();
    operands.resize(body.inputs.len(), false);
    settle(&operands, |operands| {
        let mut flags = vec![false; body.value_count()];
        mark(body, &mut flags, &body.outputs, operands);
        for node in body.nodes.iter().rev() {
            let is_reached = at(&flags, &node.outputs).contains(&true);
            mark(body, &mut flags, sources(node), &vec![is_reached; node.inputs.len()]);
        }
        at(&flags, &body.inputs)
    })
}

/// Adds the flags that `spread` gives until it gives no new one.
fn settle(start: &[bool], spread: impl Fn(&[bool]) -> Vec<bool>) -> Vec<bool> {
    let mut flags = start.to_vec();
    loop {
        let before = flags.clone();
        flags.iter_mut().zip(spread(&before)).for_each(|(flag, new)| *flag |= new);
        if flags == before {
            return flags;
        }
    }
}

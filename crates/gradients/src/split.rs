//! Cuts a gradient in two, so that the cotangents can come after the results are known.

use std::collections::BTreeSet;

use rushlight_compile::prune;
use rushlight_ir::{Graph, Module, Node, Op, Parameter, ParameterKind, Symbol, Type, Value};

use crate::markers::{TURN, calls};

pub struct Halves {
    /// Gives the results, and then what the other half needs.
    pub forward: Module,
    /// Takes what the first half saved and then the cotangents, and gives the gradients.
    pub backward: Module,
}

/// The module's last arguments are the cotangents, and its last results the gradients.
pub fn split(mut forward: Module, cotangents: usize, gradients: usize) -> Halves {
    let graph = &mut forward.graph;
    let turn = graph.nodes.iter().position(|node| calls(&node.op, TURN));
    let later = graph.nodes.split_off(turn.expect("the module was differentiated")).split_off(1);
    let end = graph.inputs.len() - forward.state.len();
    let given = Vec::from_iter(graph.inputs.drain(end - cotangents..end));
    let named = forward.parameters.split_off(forward.parameters.len() - cotangents);
    forward.written.iter_mut().filter(|own| **own >= end).for_each(|own| *own -= cotangents);
    let kept = forward.result_count - gradients;

    let mut back = graph.clone();
    back.outputs = graph.outputs.drain(kept..forward.result_count).collect();
    back.nodes = repeatable(graph).into_iter().chain(later).collect();
    prune(&mut back);
    let saved = undefined(&back, &given);
    let symbols = known_symbols(graph, &forward.parameters, &back, &[&saved[..], &given].concat());

    let mut extra = Vec::new();
    for symbol in &symbols {
        let value = graph.new_value(Type { dtype: symbol.category().widest(), shape: Vec::new() });
        let (op, origin) = (Op::Scalar(symbol.clone().into()), Default::default());
        graph.nodes.push(Node {
            op,
            inputs: Default::default(),
            outputs: [value][..].into(),
            origin,
        });
        extra.push(value);
    }
    extra.extend(&saved);
    forward.result_count = kept + extra.len();
    graph.outputs.splice(kept..kept, extra);

    let scalars = symbols.into_iter().map(|symbol| Parameter {
        name: symbol.name().into(),
        kind: ParameterKind::Scalar(symbol.into()),
    });
    let names = (0..saved.len()).map(|position| format!("saved.{position}"));
    let tensors = names.chain(named.into_iter().map(|parameter| parameter.name)).enumerate();
    let tensors = tensors.map(|(at, name)| Parameter { name, kind: ParameterKind::Tensor(at) });
    back.inputs = [saved, given].concat();
    let backward = Module {
        graph: back,
        parameters: scalars.chain(tensors).collect(),
        result_count: gradients,
        symbol_count: forward.symbol_count,
        ..Module::default()
    };
    Halves { forward, backward }
}

/// Views, and what depends on no input. The second half makes these again and does not keep them.
fn repeatable(graph: &Graph) -> Vec<Node> {
    let mut is_constant = vec![false; graph.value_count()];
    let mut repeats = |node: &&Node| {
        let is_free = !node.op.has_effect()
            && !node.op.is_control()
            && node.inputs.iter().all(|input| is_constant[input.index()]);
        node.outputs.iter().for_each(|output| is_constant[output.index()] = is_free);
        is_free || node.op.is_view()
    };
    graph.nodes.iter().filter(&mut repeats).cloned().collect()
}

/// The values that a graph reads, and that neither it nor `given` holds.
fn undefined(graph: &Graph, given: &[Value]) -> Vec<Value> {
    let made = graph.nodes.iter().flat_map(|node| &node.outputs).chain(given);
    let read = graph.nodes.iter().flat_map(|node| &node.inputs).chain(&graph.outputs);
    let [made, read] = [made.copied().collect(), read.copied().collect::<BTreeSet<_>>()];
    read.difference(&made).copied().collect()
}

/// The symbols that have values at the end of the first half, and that the second half may read.
fn known_symbols(
    first: &Graph,
    parameters: &[Parameter],
    second: &Graph,
    inputs: &[Value],
) -> Vec<Symbol> {
    let mut known = BTreeSet::from_iter(first.nodes.iter().flat_map(|n| n.op.defines()).cloned());
    let mut read = BTreeSet::new();
    let mut learn = |symbol: &Symbol| _ = known.insert(symbol.clone());
    for parameter in parameters {
        match &parameter.kind {
            ParameterKind::Tensor(position) => {
                let shape = &first.ty(first.inputs[*position]).shape;
                shape.iter().for_each(|size| size.for_each_symbol(&mut learn));
            }
            ParameterKind::Scalar(value) => value.for_each_symbol(&mut learn),
            ParameterKind::Fixed(_) => {}
        }
    }
    let mut note = |symbol: &Symbol| _ = read.insert(symbol.clone());
    second.nodes.iter().for_each(|node| second.for_each_symbol(node, &mut note));
    let sizes = inputs.iter().flat_map(|&value| &second.ty(value).shape);
    sizes.for_each(|size| size.for_each_symbol(&mut note));
    known.intersection(&read).cloned().collect()
}

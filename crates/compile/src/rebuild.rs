//! Builds a graph again, node by node, with some nodes replaced.

use std::cell::Cell;

use rushlight_ir::{Builder, Graph, Module, Op, Type, Value, Var};

/// Gives other values for a node's results, or `None` to keep the node.
pub type Rule<'r> =
    dyn for<'b> Fn(&'b Builder, &Op, &[Var<'b>], &[Type]) -> Option<Vec<Var<'b>>> + 'r;

/// Applies a rule to every node, those of subgraphs included, and says whether it replaced any.
pub fn rewrite(module: &mut Module, rule: &Rule<'_>) -> Result<bool, String> {
    fn apply(builder: &Builder, graph: Graph, rule: &Rule<'_>, changed: &Cell<bool>) -> Graph {
        rebuild(builder, graph, |mut op, inputs, results| {
            for subgraph in op.subgraphs_mut() {
                *subgraph = apply(&builder.nested(), std::mem::take(subgraph), rule, changed);
            }
            let replaced = rule(builder, &op, &inputs, &results).inspect(|_| changed.set(true));
            replaced.unwrap_or_else(|| builder.node(op, &inputs, results))
        })
    }
    let changed = Cell::new(false);
    replace_graph(module, |builder, graph| apply(builder, graph, rule, &changed))?;
    Ok(changed.get())
}

pub fn replace_graph(
    module: &mut Module,
    pass: impl FnOnce(&Builder, Graph) -> Graph,
) -> Result<(), String> {
    let builder = Builder::new(module.symbol_count);
    module.graph = pass(&builder, std::mem::take(&mut module.graph));
    module.symbol_count = builder.symbol_count();
    builder.take_fault().map_or(Ok(()), Err)
}

/// Hands each node to `add`, which builds its results from its inputs in the new graph.
pub fn rebuild<'b>(
    builder: &'b Builder,
    mut graph: Graph,
    mut add: impl FnMut(Op, Vec<Var<'b>>, Vec<Type>) -> Vec<Var<'b>>,
) -> Graph {
    let mut rebuilt = vec![None; graph.value_count()];
    let look_up = |rebuilt: &[Option<Var<'b>>], values: &[Value]| {
        Vec::from_iter(
            values
                .iter()
                .map(|value| rebuilt[value.index()].expect("values are defined before use")),
        )
    };
    for &input in &graph.inputs {
        rebuilt[input.index()] = Some(builder.input(graph.ty(input).clone()));
    }
    for node in std::mem::take(&mut graph.nodes) {
        builder.set_origin(node.origin);
        let results = add(node.op, look_up(&rebuilt, &node.inputs), graph.types(&node.outputs));
        for (value, result) in node.outputs.iter().zip(results) {
            rebuilt[value.index()] = Some(result);
        }
    }
    builder.finish(&look_up(&rebuilt, &graph.outputs))
}

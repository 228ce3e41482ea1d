//! Builds a graph again, node by node, with some nodes replaced.

use rushlight_ir::{Builder, Graph, Module, Node, Op, Value, Values, Var};

/// Runs a pass on the module's graph and on each subgraph, the innermost first. Says whether it
/// built anything.
pub fn each_graph(
    module: &mut Module,
    pass: &dyn Fn(&Builder, Graph) -> Graph,
) -> Result<bool, String> {
    fn apply(
        builder: &Builder,
        mut graph: Graph,
        pass: &dyn Fn(&Builder, Graph) -> Graph,
    ) -> Graph {
        for subgraph in graph.nodes.iter_mut().flat_map(|node| node.op.subgraphs_mut()) {
            *subgraph = apply(&builder.nested(), std::mem::take(subgraph), pass);
        }
        pass(builder, graph)
    }
    replace_graph(module, |builder, graph| apply(builder, graph, pass))
}

pub fn replace_graph(
    module: &mut Module,
    pass: impl FnOnce(&Builder, Graph) -> Graph,
) -> Result<bool, String> {
    let builder = Builder::new(module.symbol_count);
    module.graph = pass(&builder, std::mem::take(&mut module.graph));
    module.symbol_count = builder.symbol_count();
    builder.take_fault().map_or(Ok(builder.has_finished_any()), Err)
}

/// A node of the old graph, whose inputs are in the new one.
pub struct Pending<'b> {
    pub op: Op,
    pub inputs: Vec<Var<'b>>,
    pub results: Vec<rushlight_ir::Type>,
    pub old_inputs: Values,
    pub old_outputs: Values,
    builder: &'b Builder,
}

impl<'b> Pending<'b> {
    /// Adds the node as it is.
    pub fn keep(self) -> Vec<Var<'b>> {
        self.builder.node(self.op, &self.inputs, self.results)
    }

    /// Gives `replacement` as the one result, or else keeps the node.
    pub fn replace(self, replacement: Option<Var<'b>>) -> Vec<Var<'b>> {
        replacement.map_or_else(|| self.keep(), |result| vec![result])
    }
}

/// Hands each node to `add`, which builds its results in the new graph.
pub fn rebuild<'b>(
    builder: &'b Builder,
    mut graph: Graph,
    mut add: impl FnMut(Pending<'b>) -> Vec<Var<'b>>,
) -> Graph {
    let mut rebuilt = vec![None; graph.value_count()];
    let look_up = |rebuilt: &[Option<Var<'b>>], values: &[Value]| {
        Vec::from_iter(
            values
                .iter()
                .map(|value| rebuilt[value.index()].expect("values are defined before use")),
        )
    };
    builder.reserve(graph.nodes.len());
    for &input in &graph.inputs {
        rebuilt[input.index()] = Some(builder.input(graph.ty(input).clone()));
    }
    for Node { op, inputs, outputs, origin } in std::mem::take(&mut graph.nodes) {
        builder.set_origin(origin);
        let results = add(Pending {
            op,
            inputs: look_up(&rebuilt, &inputs),
            results: graph.types(&outputs),
            old_inputs: inputs,
            old_outputs: outputs.clone(),
            builder,
        });
        for (value, result) in outputs.iter().zip(results) {
            rebuilt[value.index()] = Some(result);
        }
    }
    builder.finish(&look_up(&rebuilt, &graph.outputs))
}

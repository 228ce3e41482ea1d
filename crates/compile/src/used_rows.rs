//! Computes only the part of a value that is used, such as the one token that a classifier reads.

use rushlight_ir::{Builder, Graph, Node, Op, Size, Slice, Type, Var};
use rustc_hash::FxHashSet;

use crate::rebuild::rebuild;

#[derive(Clone, PartialEq)]
struct Part {
    slice: Slice,
    length: Size,
}

#[derive(Clone, PartialEq)]
enum Demand {
    Unused,
    Only(Part),
    All,
}

pub fn trim(builder: &Builder, graph: Graph) -> Graph {
    if !graph.nodes.iter().any(|node| matches!(node.op, Op::Slice(_))) {
        return graph;
    }
    let late: FxHashSet<usize> = graph
        .nodes
        .iter()
        .flat_map(|node| node.op.defines())
        .map(|symbol| symbol.index())
        .collect();
    let mut demands = vec![Demand::Unused; graph.value_count()];
    graph.outputs.iter().for_each(|output| demands[output.index()] = Demand::All);
    // For each node that is trimmed, the part of each input that it reads.
    let mut reads: Vec<Option<Vec<Option<Part>>>> = vec![None; graph.value_count()];
    for node in graph.nodes.iter().rev() {
        let output = node.outputs.first().map(|output| output.index());
        let parts = match (&node.op, output.map(|output| &demands[output])) {
            (Op::Slice(slice), _) => {
                let length = graph.ty(node.outputs[0]).shape[slice.axis].clone();
                let mut is_late = false;
                graph
                    .for_each_symbol(node, &mut |symbol| is_late |= late.contains(&symbol.index()));
                (!is_late).then(|| vec![Some(Part { slice: slice.clone(), length })])
            }
            (_, Some(Demand::Only(part))) => {
                let moved =
                    |axis| Part { slice: Slice { axis, ..part.slice.clone() }, ..part.clone() };
                let axes = input_axes(&graph, node, part.slice.axis);
                let parts =
                    axes.map(|axes| Vec::from_iter(axes.iter().map(|axis| axis.map(moved))));
                reads[node.outputs[0].index()] = parts.clone();
                parts
            }
            _ => None,
        };
        for (position, input) in node.inputs.iter().enumerate() {
            let part = parts.as_ref().and_then(|parts| parts[position].clone());
            let (demand, own) =
                (part.map_or(Demand::All, Demand::Only), &mut demands[input.index()]);
            *own = if *own == Demand::Unused || *own == demand { demand } else { Demand::All };
        }
    }
    if reads.iter().all(Option::is_none) {
        return graph;
    }

    rebuild(builder, graph, |node| {
        let is_trimmed = |position: usize| reads[node.old_inputs[position].index()].is_some();
        if matches!(node.op, Op::Slice(_)) && is_trimmed(0) {
            return node.inputs;
        }
        let output = node.old_outputs.first().map(|output| output.index());
        let Some((Some(parts), Demand::Only(part))) = output.map(|at| (&reads[at], &demands[at]))
        else {
            return node.keep();
        };
        let inputs = node.inputs.iter().zip(parts).enumerate().map(|(at, (&input, part))| {
            part.as_ref().filter(|_| !is_trimmed(at)).map_or(input, |part| part.of(input))
        });
        let mut shape = node.results[0].shape.clone();
        shape[part.slice.axis] = part.length.clone();
        let result = Type { dtype: node.results[0].dtype, shape };
        vec![builder.op(node.op.clone(), &Vec::from_iter(inputs), result)]
    })
}

impl Part {
    fn of<'b>(&self, x: Var<'b>) -> Var<'b> {
        x.slice(self.slice.axis, &self.slice.start, &self.length, self.slice.step)
    }
}

/// If the node treats each place on `axis` of its result alone, that axis of each input that has it.
fn input_axes(graph: &Graph, node: &Node, axis: usize) -> Option<Vec<Option<usize>>> {
    let (result, count) = (graph.ty(node.outputs[0]), node.inputs.len());
    let only_first = |axis| (0..count).map(|position| (position == 0).then_some(axis)).collect();
    let is_row = axis + 1 < result.rank();
    Some(match &node.op {
        // Integer arithmetic can raise on an element that is not used.
        Op::Elementwise(_) | Op::Cast if result.dtype.is_float() => vec![Some(axis); count],
        Op::Normalize { .. } | Op::Softmax { .. } if is_row => only_first(axis),
        Op::MatMul if is_row && graph.ty(node.inputs[1]).rank() == 2 => only_first(axis),
        Op::Attention { causal: false, .. } if axis == 2 => {
            [Some(2), None, None, Some(2)][..count].to_vec()
        }
        Op::Permute(axes) => only_first(axes[axis]),
        Op::Reshape => {
            let shape = &graph.ty(node.inputs[0]).shape;
            let before = |shape: &[Size], axis| shape.iter().take(axis).product::<Size>();
            let is_same = |&own: &usize| {
                shape[own] == result.shape[axis]
                    && before(shape, own) == before(&result.shape, axis)
            };
            only_first((0..shape.len()).find(is_same)?)
        }
        _ => return None,
    })
}

//! Merges products of one value with several constant weights, such as a query, key and value
//! projection, into one wider product.

use rushlight_ir::{Builder, DType, Function, Graph, Layout, Node, Op, Size, Tensor, Value, Var};
use rustc_hash::FxHashMap;

use crate::rebuild::rebuild;

/// A product and the bias after it.
struct Projection {
    product: Value,
    weights: Tensor,
    bias: Option<Tensor>,
    /// The product, or its sum with the bias.
    result: Value,
}

pub fn merge(builder: &Builder, graph: Graph) -> Graph {
    let families = families(&graph);
    if families.is_empty() {
        return graph;
    }
    let mut leaders = FxHashMap::default();
    leaders.extend(families.iter().map(|family| (family[0].product, family)));
    let mut merged = FxHashMap::<Value, Var<'_>>::default();
    rebuild(builder, graph, |node| {
        let Some(output) = node.old_outputs.first() else { return node.keep() };
        if let Some(family) = leaders.get(output) {
            merged.extend(family.iter().map(|one| one.result).zip(project(node.inputs[0], family)));
        }
        let result = merged.remove(output);
        node.replace(result)
    })
}

fn project<'b>(x: Var<'b>, family: &[Projection]) -> Vec<Var<'b>> {
    let (builder, width) = (x.builder, |one: &Projection| Size::from(one.weights.shape()[1]));
    let weights = family.iter().map(|one| builder.constant(one.weights.clone()).cast(DType::F32));
    let mut wide = x.matmul(builder.concat(&Vec::from_iter(weights), 1));
    if family.iter().any(|one| one.bias.is_some()) {
        let biases = family.iter().map(|one| match &one.bias {
            Some(bias) => builder.constant(bias.clone()),
            None => builder.full(DType::F32, &[width(one)], -0.0),
        });
        wide = wide + builder.concat(&Vec::from_iter(biases), 0);
    }
    let mut end = Size::ZERO;
    let columns = |one| {
        end = &end + width(one);
        wide.narrow(x.last_axis(), &end - width(one), width(one))
    };
    family.iter().map(columns).collect()
}

/// The projections of each value that has several, in the order in which they run.
fn families(graph: &Graph) -> Vec<Vec<Projection>> {
    if !graph.nodes.iter().any(|node| node.op == Op::MatMul) {
        return Vec::new();
    }
    let (counts, mut producers) = (graph.use_counts(), vec![None; graph.value_count()]);
    let (mut users, mut is_output) = (producers.clone(), vec![false; graph.value_count()]);
    graph.outputs.iter().for_each(|output| is_output[output.index()] = true);
    for node in &graph.nodes {
        node.outputs.iter().for_each(|output| producers[output.index()] = Some(node));
        node.inputs.iter().for_each(|input| users[input.index()] = Some(node));
    }
    let sole_user = |value: Value| users[value.index()].filter(|_| counts[value.index()] == 1);
    let behind = |value: Value, op: Op| {
        let source =
            producers[value.index()].filter(|node| node.op == op).map(|node| node.inputs[0]);
        match &producers[source.unwrap_or(value).index()]?.op {
            Op::Constant(tensor) => Some(tensor.clone()),
            _ => None,
        }
    };
    let projection = |node: &Node| {
        let (product, weights) = (node.outputs[0], behind(node.inputs[1], Op::Cast)?);
        (weights.shape().len() == 2 && graph.ty(product).dtype == DType::F32).then_some(())?;
        let sum = sole_user(product).filter(|sum| sum.op == Op::Elementwise(Function::Add));
        let bias = sum.and_then(|sum| {
            let other = sum.inputs[usize::from(sum.inputs[0] == product)];
            first_row(&behind(other, Op::Expand)?, weights.shape()[1])
        });
        let result = sum.filter(|_| bias.is_some()).map_or(product, |sum| sum.outputs[0]);
        // A sum or an output would then take a pass of its own.
        let is_better_alone = is_output[result.index()]
            || sole_user(result).is_some_and(|user| user.op == Op::Elementwise(Function::Add));
        (!is_better_alone).then_some(Projection { product, weights, bias, result })
    };
    let (mut families, mut stretch) = (FxHashMap::<_, Vec<Projection>>::default(), 0);
    for node in &graph.nodes {
        stretch += usize::from(node.op.is_control() && !matches!(node.op, Op::Check { .. }));
        if let Some(one) = (node.op == Op::MatMul).then(|| projection(node)).flatten() {
            let family = families.entry((node.inputs[0], one.weights.dtype(), stretch));
            family.or_default().push(one);
        }
    }
    // Larger families belong to different layers, whose results should not all be held at once.
    families.into_values().filter(|family| (2..=4).contains(&family.len())).collect()
}

/// The one row that a tensor repeats.
fn first_row(tensor: &Tensor, columns: usize) -> Option<Tensor> {
    let (&stride, leading) = tensor.strides().split_last()?;
    let repeats = leading.iter().zip(tensor.shape()).all(|(&by, &n)| n == 1 || n > 1 && by == 0);
    (repeats && tensor.shape().last() == Some(&columns)).then_some(())?;
    let (shape, strides) = (vec![columns.into()], vec![stride.into()]);
    tensor.with_layout(&Layout { shape, strides, offset: tensor.offset().into() })
}

//! Computes what depends only on constants, and computes nothing twice.

use rushlight_backend::Registry;
use rushlight_ir::{Builder, Graph, Module, Node, Op, Tensor, Type, Value, Var};
use rustc_hash::FxHashMap;

use crate::identities;
use crate::rebuild::{rebuild, replace_graph};

/// A folded result may take this many bytes, or a few times those of its inputs. Larger ones are
/// computed on each run, in memory that other values share.
const MOST_NEW_BYTES: usize = 16 << 20;
/// Unpacking 4-bit weights to float32 grows them this much.
const MOST_GROWTH: usize = 8;
/// Folding runs on the plain kernels, which would take seconds over a larger product.
const MOST_MULTIPLICATIONS: usize = 1 << 28;

pub fn fold(module: &mut Module, registry: &Registry) -> Result<(), String> {
    replace_graph(module, |builder, graph| fold_graph(builder, graph, registry))
}

fn fold_graph(builder: &Builder, graph: Graph, registry: &Registry) -> Graph {
    let mut seen = FxHashMap::<(Op, Vec<Value>, Vec<Type>), Vec<Var<'_>>>::default();
    rebuild(builder, graph, |mut op, mut inputs, results| {
        if !op.subgraphs().is_empty() {
            sink_constants(&mut op, &mut inputs, results.len());
            for subgraph in op.subgraphs_mut() {
                *subgraph = fold_graph(&builder.nested(), std::mem::take(subgraph), registry);
            }
            return builder.node(op, &inputs, results);
        }
        // A check that has passed once need not be repeated.
        if op.has_effect() && !matches!(op, Op::Check { .. }) {
            return builder.node(op, &inputs, results);
        }
        let key = (op, inputs.iter().map(|input| input.value).collect(), results);
        let build = |(op, _, results): &(Op, _, Vec<Type>)| match evaluate(
            registry, op, &inputs, results,
        ) {
            Some(tensors) => tensors.into_iter().map(|tensor| builder.constant(tensor)).collect(),
            None => match identities::shorten(op, &inputs, results) {
                Some(result) => vec![result],
                None => builder.node(op.clone(), &inputs, results.clone()),
            },
        };
        seen.entry(key).or_insert_with_key(build).clone()
    })
}

/// A node that fails is left in place, so that it fails only if a run reaches it.
fn evaluate(
    registry: &Registry,
    op: &Op,
    inputs: &[Var<'_>],
    results: &[Type],
) -> Option<Vec<Tensor>> {
    if matches!(op, Op::Constant(_)) || !rushlight_reference::takes(op) {
        return None;
    }
    let tensors = inputs.iter().map(|input| input.constant()).collect::<Option<Vec<_>>>()?;
    let new_bytes =
        results.iter().try_fold(0usize, |sum, ty| sum.checked_add(ty.bytes().known_usize()?))?;
    let old_bytes: usize = tensors.iter().map(|tensor| tensor.bytes().len()).sum();
    let depth = match op {
        Op::MatMul => *tensors[0].shape().last()?,
        Op::Convolution { .. } => tensors[1].shape()[1..].iter().product(),
        _ => 0,
    };
    let is_free = op.is_view() && op.view_layout(&tensors[0].layout(), &results[0].shape).is_some();
    let is_cheap = new_bytes <= MOST_NEW_BYTES.max(old_bytes.saturating_mul(MOST_GROWTH))
        && (new_bytes / results.first()?.dtype.size()).saturating_mul(depth)
            <= MOST_MULTIPLICATIONS;
    (is_free || is_cheap)
        .then(|| rushlight_reference::evaluate(registry, op, &tensors, results).ok())?
}

/// Moves constant operands into a node's subgraphs, where they can be folded and packed.
fn sink_constants(op: &mut Op, inputs: &mut Vec<Var<'_>>, result_count: usize) {
    let (skipped, carried) = if matches!(op, Op::While(_)) { (0, result_count) } else { (1, 0) };
    for position in (carried..inputs.len() - skipped).rev() {
        let Some(tensor) = inputs[position + skipped].constant() else { continue };
        inputs.remove(position + skipped);
        for graph in op.subgraphs_mut() {
            let outputs = vec![graph.inputs.remove(position)];
            let op = Op::Constant(tensor.clone());
            graph
                .nodes
                .insert(0, Node { op, inputs: Vec::new(), outputs, origin: Default::default() });
        }
    }
}

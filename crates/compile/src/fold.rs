//! Computes what depends only on constants, and computes nothing twice.

use std::cell::Cell;

use rushlight_backend::Registry;
use rushlight_ir::{
    Builder, DType, Graph, Layout, Module, Node, Op, OrderedMap, Size, Tensor, Type, Values, Var,
};

use crate::identities;
use crate::idioms::{self, is_narrow_weight};
use crate::patterns::input_of;
use crate::prune::prune;
use crate::rebuild::{rebuild, replace_graph};

/// A folded result may take this many bytes, or a few times those of its inputs. Larger ones are
/// computed on each run, in memory that other values share.
const MOST_NEW_BYTES: usize = 16 << 20;
/// Unpacking 4-bit weights to float32 grows them this much.
const MOST_GROWTH: usize = 8;
/// Folding runs on the plain kernels, which would take seconds over a larger product.
const MOST_MULTIPLICATIONS: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    /// Finds idioms, and leaves every narrow weight narrow for them to see.
    First,
    /// Finds the idioms that the first round's results form once they are folded.
    Second,
    Last,
}

/// Computes constants, until they have taken a given number of bytes.
pub struct Folder<'r> {
    registry: &'r Registry,
    bytes_left: Cell<usize>,
    /// Whether the round at hand has done more than copy nodes.
    has_changed: Cell<bool>,
}

impl<'r> Folder<'r> {
    pub fn new(registry: &'r Registry, most_bytes: usize) -> Folder<'r> {
        Folder { registry, bytes_left: most_bytes.into(), has_changed: false.into() }
    }
}

/// Says whether any node was folded, merged or rewritten.
pub fn fold(module: &mut Module, folder: &Folder<'_>, round: Round) -> Result<bool, String> {
    replace_graph(module, |builder, graph| fold_graph(builder, graph, folder, round))?;
    prune(&mut module.graph);
    Ok(folder.has_changed.take())
}

fn fold_graph(builder: &Builder, graph: Graph, folder: &Folder<'_>, round: Round) -> Graph {
    let mut seen = OrderedMap::<(Op, Values, usize), Values>::default();
    // Result types repeat, so keys hold their position here.
    let mut types = OrderedMap::<Vec<Type>, ()>::default();
    let is_weight = graph.weights_of_products();
    seen.reserve(graph.nodes.len());
    rebuild(builder, graph, |mut node| {
        if !node.op.subgraphs().is_empty() {
            sink_constants(&mut node.op, &mut node.inputs, node.results.len());
            folder.has_changed.update(|has| has || node.inputs.len() < node.old_inputs.len());
            for subgraph in node.op.subgraphs_mut() {
                *subgraph = fold_graph(&builder.nested(), std::mem::take(subgraph), folder, round);
            }
            return node.keep();
        }
        // A check that has passed once need not be repeated.
        if node.op.has_effect() && !matches!(node.op, Op::Check { .. }) {
            return node.keep();
        }
        // Backends widen and join weights as they pack them, with no copy in between.
        let is_packed = || is_weight[node.old_outputs[0].index()];
        let is_packable = |&x: &Var<'_>| {
            x.constant().is_some() || input_of(x, Op::Cast).is_some_and(is_narrow_weight)
        };
        let stays = match node.op {
            Op::Cast => is_narrow_weight(node.inputs[0]) && (round == Round::First || is_packed()),
            Op::Concat { axis: 1 } => is_packed() && node.inputs.iter().all(is_packable),
            _ => false,
        };
        let (mut inputs, mut results) = (node.inputs, node.results);
        let mut broadcast = None;
        if let Some((small, result)) = identities::before_broadcast(&node.op, &inputs, &results) {
            (inputs, broadcast) = (small, Some(std::mem::replace(&mut results[0], result).shape));
        }
        let types_at = types.insert_full(results, ()).0;
        let results = &types.keys()[types_at];
        let mut is_kept = false;
        let mut build = |op: &Op| {
            if let Some(tensors) =
                (!stays).then(|| evaluate(folder, op, &inputs, results)).flatten()
            {
                return tensors.into_iter().map(|tensor| builder.constant(tensor)).collect();
            }
            let idiom = || idioms::recognize(op, &inputs, results.first()?);
            identities::shorten(op, &inputs, results)
                .or_else(|| (round != Round::Last).then(idiom)?)
                .map_or_else(
                    || {
                        is_kept = true;
                        builder.node(op.clone(), &inputs, results.clone())
                    },
                    |x| vec![x],
                )
        };
        let values = |vars: &[Var<'_>]| vars.iter().map(|x| x.value).collect();
        let made = seen.entry((node.op, values(&inputs), types_at));
        let made = made.or_insert_with_key(|(op, ..)| values(&build(op)));
        folder.has_changed.update(|has| has || !is_kept || broadcast.is_some());
        let made = made.iter().map(|&value| Var { builder, value });
        match broadcast {
            Some(shape) => made.map(|x| expanded(x, &shape)).collect(),
            None => made.collect(),
        }
    })
}

fn expanded<'b>(x: Var<'b>, shape: &[Size]) -> Var<'b> {
    let constant =
        x.constant().and_then(|small| small.with_layout(&small.layout().expanded(shape)));
    constant.map_or_else(|| x.expand(shape), |tensor| x.builder.constant(tensor))
}

/// A node that fails is left in place, so that it fails only if a run reaches it.
fn evaluate(
    Folder { registry, bytes_left, .. }: &Folder<'_>,
    op: &Op,
    inputs: &[Var<'_>],
    results: &[Type],
) -> Option<Vec<Tensor>> {
    if matches!(op, Op::Constant(_) | Op::External(_)) || !rushlight_reference::takes(op) {
        return None;
    }
    let tensors = inputs.iter().map(|input| input.constant()).collect::<Option<Vec<_>>>()?;
    let new_bytes =
        results.iter().try_fold(0usize, |sum, ty| sum.checked_add(ty.bytes().known_usize()?))?;
    let old_bytes: usize = tensors.iter().map(|tensor| tensor.bytes().len()).sum();
    let depth = match op {
        Op::MatMul => *tensors[0].shape().last()?,
        Op::Convolution { .. } => tensors[1].shape()[1..].iter().product(),
        Op::Pool { window, .. } => {
            window.size.iter().fold(1usize, |count, &size| count.saturating_mul(size))
        }
        _ => 0,
    };
    // A broadcast input has far more elements than bytes.
    let elements = tensors.iter().map(Tensor::count).max().unwrap_or(0);
    let is_free = op.is_view() && op.view_layout(&tensors[0].layout(), &results[0].shape).is_some();
    let is_cheap = new_bytes <= MOST_NEW_BYTES.max(old_bytes.saturating_mul(MOST_GROWTH))
        && elements <= MOST_NEW_BYTES.max(old_bytes.saturating_mul(MOST_GROWTH))
        && (new_bytes / results.first()?.dtype.size()).saturating_mul(depth)
            <= MOST_MULTIPLICATIONS;
    if !is_free {
        bytes_left.set(bytes_left.get().checked_sub(new_bytes).filter(|_| is_cheap)?);
    }
    let tensors = rushlight_reference::evaluate(registry, op, &tensors, results).ok()?;
    Some(tensors.into_iter().map(|x| as_uniform(&x).filter(|_| !is_free).unwrap_or(x)).collect())
}

/// A mask that is all true or all false as one repeated element, which later rules can see.
fn as_uniform(mask: &Tensor) -> Option<Tensor> {
    let (first, rest) = mask.bytes().split_first().filter(|_| mask.dtype() == DType::Bool)?;
    rest.iter().all(|byte| byte == first).then_some(())?;
    mask.with_layout(&Layout { strides: vec![Size::ZERO; mask.shape().len()], ..mask.layout() })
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
            graph.nodes.insert(
                0,
                Node {
                    op,
                    inputs: Default::default(),
                    outputs: outputs.into(),
                    origin: Default::default(),
                },
            );
        }
    }
}

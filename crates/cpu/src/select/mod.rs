//! Chooses the calls for a graph, in one pass.
//!
//! Work is put off for as long as that can save a trip through memory. Elementwise nodes collect in
//! a [`Formula`] until something needs their result stored, in the layout that it wants. A product
//! stays open while the nodes after it fit its epilogue. Views only change strides.

mod bands;
mod elementwise;
mod epilogue;
mod flex;
mod formula;
mod layers;
mod movement;
mod pairwise;
mod products;
mod store;
mod uses;
mod weights;

use rushlight_backend::{Buffer, BufferId, Call, Operand, Schedule, Step};
use rushlight_ir::{DType, Graph, Node, Op, Origin, Size, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::packing::Packer;
pub use flex::takes_flex;
use formula::Formula;
pub use formula::element;
use products::Product;
use uses::Uses;

#[derive(Clone)]
enum Held {
    Stored(Operand),
    Pending(Formula),
}

struct Selector<'a> {
    graph: &'a Graph,
    packer: &'a Packer,
    uses: Uses,
    unmade_weights: FxHashMap<Value, Vec<Tensor>>,
    schedule: Schedule,
    values: Vec<Option<Held>>,
    /// Products that have no call yet, by the buffer that they fill. One value views each.
    open: FxHashMap<BufferId, Product>,
    /// That of the node at hand.
    origin: Origin,
}

pub fn schedule(graph: &Graph, packer: &Packer) -> Result<Schedule, String> {
    let (schedule, inputs) = Schedule::for_graph(graph);
    let mut selector = Selector {
        graph,
        packer,
        uses: Uses::of(graph),
        unmade_weights: weights::unmade_weights(graph),
        schedule,
        values: vec![None; graph.value_count()],
        open: FxHashMap::default(),
        origin: Origin::default(),
    };
    for (value, operand) in graph.inputs.iter().zip(inputs) {
        selector.values[value.index()] = Some(Held::Stored(operand));
    }
    for node in &graph.nodes {
        if node.outputs.first().is_some_and(|output| selector.unmade_weights.contains_key(output)) {
            continue;
        }
        selector.origin = node.origin.clone();
        let results = selector.select(node)?;
        node.outputs.iter().zip(results).for_each(|(&value, held)| selector.define(value, held));
    }
    for &output in &graph.outputs {
        let buffer = selector.whole(output).buffer;
        selector.schedule.outputs.push(buffer);
    }
    bands::join_convolutions(&mut selector.schedule);
    Ok(without_unused_buffers(selector.schedule))
}

impl Selector<'_> {
    fn select(&mut self, node: &Node) -> Result<Vec<Held>, String> {
        if node.op.is_view() {
            return Ok(vec![self.view(node)]);
        }
        if let Some(operand) = self.extend_epilogue(node) {
            return Ok(vec![Held::Stored(operand)]);
        }
        if !matches!(node.op, Op::Concat { .. }) {
            node.inputs.iter().for_each(|&input| self.close(input));
        }
        if let Some(formula) = self.elementwise(node) {
            return Ok(vec![Held::Pending(formula)]);
        }
        if let Some(results) = self.flex(node) {
            return Ok(results.into_iter().map(Held::Stored).collect());
        }
        let is_float32 =
            node.outputs.first().is_some_and(|&value| self.graph.ty(value).dtype == DType::F32);
        let results =
            match self.movement(node).or_else(|| is_float32.then(|| self.product(node))?) {
                Some(result) => vec![result],
                None => match is_float32.then(|| self.layer(node)).flatten() {
                    Some(results) => results,
                    None => self.by_reference(node)?,
                },
            };
        Ok(results.into_iter().map(Held::Stored).collect())
    }

    fn by_reference(&mut self, node: &Node) -> Result<Vec<Operand>, String> {
        if !rushlight_reference::takes(&node.op) {
            return Err(format!("the cpu backend cannot run {}{}", node.op, node.origin));
        }
        let inputs = node.inputs.iter().map(|&input| match node.op {
            Op::Kernel(_) => self.row_major(input),
            _ => self.stored(input),
        });
        let (inputs, types) = (Vec::from_iter(inputs), self.graph.types(&node.outputs));
        Ok(rushlight_reference::emit(&mut self.schedule, &node.op, &inputs, &types, &node.origin))
    }

    fn define(&mut self, value: Value, held: Held) {
        let is_pending = matches!(held, Held::Pending(_));
        self.values[value.index()] = Some(held);
        if !self.uses.can_wait(value) {
            self.close(value);
        }
        if is_pending && self.uses.is_output(value) {
            self.row_major(value);
        } else if is_pending && !self.uses.has_one_sink(value) {
            self.stored(value);
        }
    }

    fn held(&self, value: Value) -> &Held {
        self.values[value.index()]
            .as_ref()
            .expect("a verified graph defines a value before its use")
    }

    fn push(&mut self, call: Call) {
        self.schedule.steps.push(Step::Call(call));
    }
}

/// Lets go of constants that were packed or folded into a formula.
fn without_unused_buffers(mut schedule: Schedule) -> Schedule {
    let mut is_read = vec![false; schedule.buffers.len()];
    schedule.steps.iter().flat_map(Step::read).for_each(|buffer| is_read[buffer] = true);
    for (buffer, is_read) in schedule.buffers.iter_mut().zip(is_read) {
        if matches!(buffer, Buffer::Constant(_)) && !is_read {
            *buffer = Buffer::Temporary { bytes: Size::ZERO };
        }
    }
    schedule
}

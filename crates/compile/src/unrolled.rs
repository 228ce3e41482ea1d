//! Rolls up the LSTM and GRU layers that `run_decompositions()` writes out step by step.

use rushlight_ir::{Builder, Cell, DType, Function, Graph, Op, Size, Tensor, Value, Var};
use rustc_hash::FxHashMap;

use crate::patterns::{constant_row, either, operands, unshaped};
use crate::prune::prune;
use crate::rebuild::{Pending, rebuild};

/// The steps of a layer up to some step, as one primitive.
#[derive(Clone)]
struct Layer<'b> {
    step: Step<'b>,
    first_position: i64,
    initial: Vec<Var<'b>>,
    /// Every step's hidden state, then the last states.
    results: Vec<Var<'b>>,
}

/// The products that feed the gates of one step.
#[derive(Clone, PartialEq)]
struct Step<'b> {
    /// The projected inputs of all steps, and this one's position among them.
    sequence: Var<'b>,
    position: i64,
    hidden: Var<'b>,
    weights: Tensor,
    bias: Option<Tensor>,
}

#[derive(Default)]
struct Roller<'b> {
    /// By their last hidden state, and by their last cell state.
    layers: FxHashMap<Value, Layer<'b>>,
    steps: i64,
}

pub fn roll_up(builder: &Builder, graph: Graph) -> Graph {
    let has = |function| graph.nodes.iter().any(|node| node.op == Op::Elementwise(function));
    if !has(Function::Tanh) || !has(Function::Sigmoid) {
        return graph;
    }
    let mut roller = Roller::default();
    let mut rolled = rebuild(builder, graph.clone(), |node| {
        let result = roller.recognize(&node).map(|result| result.reshape(&node.results[0].shape));
        node.replace(result)
    });
    prune(&mut rolled);
    // If states along the way are read, the layers up to each of them would repeat one another.
    if recurrent_steps(&rolled) <= recurrent_steps(&graph) + roller.steps { rolled } else { graph }
}

fn recurrent_steps(graph: &Graph) -> i64 {
    let layers = graph.nodes.iter().filter(|node| matches!(node.op, Op::Recurrent { .. }));
    layers.map(|node| graph.ty(node.inputs[0]).shape[0].hint()).sum()
}

impl<'b> Roller<'b> {
    fn recognize(&mut self, node: &Pending<'b>) -> Option<Var<'b>> {
        node.results.first().filter(|result| result.dtype == DType::F32)?;
        match (&node.op, &node.inputs[..]) {
            (Op::Elementwise(Function::Add), &[a, b]) => {
                let (cell, step, states) = lstm_memory(a, b).or_else(|| gru(a, b))?;
                self.advance(cell, step, states).pop()
            }
            (Op::Elementwise(Function::Mul), &[gate_out, squashed]) => {
                let [memory] = operands(squashed, Function::Tanh)?;
                let layer = self.layers.get(&unshaped(memory).value)?;
                let gates = activated_gate(gate_out, Function::Sigmoid, 3, 4)?;
                let is_last_memory = layer.results.get(2) == Some(&unshaped(memory));
                (is_last_memory && either(gates, Function::Add, step_of)? == layer.step)
                    .then(|| layer.results[1])
            }
            (Op::Concat { axis: 0 }, parts) => self.join(parts),
            _ => None,
        }
    }

    /// The results of a layer that ends with this step.
    fn advance(&mut self, cell: Cell, step: Step<'b>, states: Vec<Var<'b>>) -> Vec<Var<'b>> {
        let earlier = self.layers.get(&step.hidden.value).filter(|earlier| {
            let Step { sequence, position, weights, bias, .. } = &earlier.step;
            (sequence, weights, bias) == (&step.sequence, &step.weights, &step.bias)
                && earlier.results[1..] == states
                && (step.position - position).abs() == 1
                && (step.position - earlier.first_position).abs()
                    > (position - earlier.first_position).abs()
        });
        let (first_position, initial) = earlier
            .map_or((step.position, states), |own| (own.first_position, own.initial.clone()));
        let (builder, &[size, gates]) = (step.hidden.builder, step.weights.shape()) else {
            unreachable!("a step's weights are a matrix")
        };
        let length = (step.position - first_position).abs() + 1;
        let projected = step.sequence.narrow(0, step.position.min(first_position), length);
        let zeros = || builder.full(DType::F32, &[gates.into()], 0);
        let bias = step.bias.clone().map_or_else(zeros, |bias| builder.constant(bias));
        let weights = builder.constant(step.weights.clone()).transposed();
        let shape = [projected.size(1), size.into()];
        let states = Vec::from_iter(initial.iter().map(|state| state.reshape(&shape)));
        let reverse = step.position < first_position;
        let results = projected.recurrent(cell, reverse, weights, bias, &states);
        let layer = Layer { step, first_position, initial, results: results.clone() };
        self.layers.extend(results[1..].iter().map(|state| (state.value, layer.clone())));
        self.steps += 1;
        results
    }

    /// A concatenation that holds all the hidden states of a layer, in order.
    fn join(&self, parts: &[Var<'b>]) -> Option<Var<'b>> {
        let layer_of = |part: Var<'b>| {
            let layer = self.layers.get(&unshaped(part).value)?;
            (layer.results[1] == unshaped(part) && part.size(0).is(1)).then_some(layer)
        };
        let layers = parts.iter().enumerate().filter_map(|(at, &part)| Some((at, layer_of(part)?)));
        let (last, layer) = layers.max_by_key(|(_, layer)| layer.results[0].size(0).known())?;
        let (sequence, length) = (layer.results[0], layer.results[0].size(0).known_usize()?);
        let lowest = layer.step.position.min(layer.first_position);
        let start = last.checked_sub((layer.step.position - lowest) as usize)?;
        for (&part, position) in parts.get(start..start + length)?.iter().zip(lowest..) {
            let own = layer_of(part)?;
            let key = |layer: &Layer<'b>| {
                let Step { sequence, weights, bias, .. } = layer.step.clone();
                (sequence, weights, bias, layer.first_position, layer.initial.clone())
            };
            (own.step.position == position && key(own) == key(layer)).then_some(())?;
        }
        let sequence = sequence.reshape(&parts[last].shape_with(0, length));
        Some(
            sequence
                .builder
                .concat(&[&parts[..start], &[sequence], &parts[start + length..]].concat(), 0),
        )
    }
}

/// `sigmoid(forget) * memory + sigmoid(input) * tanh(candidate)`.
fn lstm_memory<'b>(kept: Var<'b>, added: Var<'b>) -> Option<(Cell, Step<'b>, Vec<Var<'b>>)> {
    let ([forget, memory], [input, candidate]) =
        (operands(kept, Function::Mul)?, operands(added, Function::Mul)?);
    let gates = activated_gate(input, Function::Sigmoid, 0, 4)?;
    (activated_gate(forget, Function::Sigmoid, 1, 4)? == gates).then_some(())?;
    (activated_gate(candidate, Function::Tanh, 2, 4)? == gates).then_some(())?;
    let step = either(gates, Function::Add, step_of).filter(|step| step.has_gates(4))?;
    let states = vec![step.hidden, unshaped(memory)];
    Some((Cell::Lstm, step, states))
}

/// `(hidden - new) * update + new`.
fn gru<'b>(change: Var<'b>, new: Var<'b>) -> Option<(Cell, Step<'b>, Vec<Var<'b>>)> {
    let [difference, update] = operands(change, Function::Mul)?;
    let [hidden, subtracted] = operands(difference, Function::Sub)?;
    let [new_input, gated] = operands(operands::<1>(new, Function::Tanh)?[0], Function::Add)?;
    let [new_state, reset] = operands(gated, Function::Mul)?;
    let sources = [gate(new_state, 2, 3)?, gate(new_input, 2, 3)?];
    for (position, activated) in [reset, update].into_iter().enumerate() {
        let [sum] = operands(activated, Function::Sigmoid)?;
        let [state, input] = operands(sum, Function::Add)?;
        ([gate(state, position, 3)?, gate(input, position, 3)?] == sources).then_some(())?;
    }
    let step = step_of(sources[0], sources[1]).filter(|step| step.has_gates(3))?;
    let states = vec![step.hidden];
    (subtracted == new && unshaped(hidden) == step.hidden).then_some((Cell::Gru, step, states))
}

fn activated_gate(
    x: Var<'_>,
    function: Function,
    position: usize,
    count: usize,
) -> Option<Var<'_>> {
    gate(operands::<1>(x, function)?[0], position, count)
}

/// The value of which `x` is part number `position` of `count`, along the last axis.
fn gate(x: Var<'_>, position: usize, count: usize) -> Option<Var<'_>> {
    let (Op::Slice(slice), inputs) = unshaped(x).producer()? else { return None };
    let (gates, size) = (inputs[0], x.size(x.last_axis()));
    let is_part = (slice.axis, slice.step) == (gates.last_axis(), 1)
        && slice.start == &size * position
        && unshaped(x).size(slice.axis) == size
        && gates.size(slice.axis) == size * count;
    is_part.then_some(gates)
}

/// `hidden * weights + bias`, and one step of a sequence.
fn step_of<'b>(from_state: Var<'b>, from_input: Var<'b>) -> Option<Step<'b>> {
    let biased = either(unshaped(from_state), Function::Add, |product, bias| {
        Some((product, constant_row(bias)?.constant()))
    });
    let (product, bias) = biased.unwrap_or((unshaped(from_state), None));
    let (Op::MatMul, factors) = product.producer()? else { return None };
    let (Op::Slice(slice), sources) = unshaped(from_input).producer()? else { return None };
    let (weights, sequence) = (factors[1].constant()?, sources[0]);
    let gates = Size::from(*weights.shape().get(1).filter(|_| weights.shape().len() == 2)?);
    let fits = (slice.axis, sequence.rank()) == (0, 3)
        && unshaped(from_input).size(0).is(1)
        && [sequence, from_state, from_input].iter().all(|x| x.size(x.last_axis()) == gates)
        && product.count() == from_input.count();
    let position = slice.start.known().filter(|_| fits)?;
    Some(Step { sequence, position, hidden: unshaped(factors[0]), weights, bias })
}

impl Step<'_> {
    fn has_gates(&self, count: usize) -> bool {
        self.weights.shape()[1] == count * self.weights.shape()[0]
    }
}

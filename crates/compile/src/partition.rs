//! Cuts a graph into the parts that backends run, and the control nodes between them.

use rushlight_backend::Backend;
use rushlight_ir::{Graph, Node, Op, Value};
use rustc_hash::FxHashMap;

use crate::grouping::{grouped, is_repeatable, taker, takes};

pub enum Piece<'g> {
    Part(Box<Part>),
    /// A check may stand after the part that it guards, but never past the next other control node.
    Control(&'g Node),
}

/// A graph for one backend, and the values of the whole that its inputs and outputs stand for.
#[derive(Default)]
pub struct Part {
    /// A position in the list of backends.
    pub backend: usize,
    pub graph: Graph,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// The part's own value for each of the whole's that it has.
    own: FxHashMap<Value, Value>,
}

/// Gives each node to the first backend that takes it. The last is the host. Subgraphs are left whole.
pub fn partition<'g>(
    graph: &'g Graph,
    backends: &[&dyn Backend],
) -> Result<Vec<Piece<'g>>, String> {
    let mut cutter = Cutter {
        graph,
        backends,
        pieces: Vec::new(),
        open: None,
        sources: vec![Source::Given; graph.value_count()],
    };
    for node in grouped(graph, backends) {
        match &node.op {
            Op::Check { .. } => cutter.pieces.push(Piece::Control(node)),
            op if op.is_control() => {
                node.inputs.iter().for_each(|&value| cutter.materialize(value));
                cutter.open = None;
                cutter.pieces.push(Piece::Control(node));
            }
            op if is_repeatable(op) => {
                cutter.sources[node.outputs[0].index()] = Source::Repeatable(node);
            }
            op => {
                let backend = taker(graph, node, backends);
                cutter.place(
                    node,
                    backend.ok_or_else(|| format!("no backend runs {op}{}", node.origin))?,
                );
            }
        }
    }
    graph.outputs.iter().for_each(|&value| cutter.materialize(value));
    Ok(cutter.pieces)
}

#[derive(Clone, Copy)]
enum Source<'g> {
    /// The runtime has it: an input, a control node's result, or a part's output.
    Given,
    /// It is inside the part at this position.
    Part(usize),
    /// It costs less to make again in each part than to store.
    Repeatable(&'g Node),
}

struct Cutter<'g, 'b> {
    graph: &'g Graph,
    backends: &'b [&'b dyn Backend],
    pieces: Vec<Piece<'g>>,
    /// The position of the part that can still grow.
    open: Option<usize>,
    sources: Vec<Source<'g>>,
}

impl<'g> Cutter<'g, '_> {
    fn part(&mut self, position: usize) -> &mut Part {
        match &mut self.pieces[position] {
            Piece::Part(part) => part,
            Piece::Control(_) => unreachable!("only parts hold values"),
        }
    }

    fn place(&mut self, node: &'g Node, backend: usize) {
        if backend + 1 < self.backends.len() {
            node.inputs.iter().for_each(|&value| self.leave_to_host(value, backend));
        }
        let position =
            self.open.filter(|&open| self.part(open).backend == backend).unwrap_or_else(|| {
                self.pieces.push(Piece::Part(Box::new(Part { backend, ..Part::default() })));
                self.pieces.len() - 1
            });
        self.open = Some(position);
        node.inputs.iter().for_each(|&value| self.import(position, value));
        let graph = self.graph;
        self.part(position).add(graph, node);
        node.outputs.iter().for_each(|value| self.sources[value.index()] = Source::Part(position));
    }

    /// Has the host make the last repeatable node before `value` that a backend does not take.
    fn leave_to_host(&mut self, mut value: Value, backend: usize) {
        while let Source::Repeatable(node) = self.sources[value.index()] {
            match node.inputs.first() {
                _ if !takes(self.backends[backend], self.graph, node) => {
                    return self.materialize(value);
                }
                Some(&input) => value = input,
                None => return,
            }
        }
    }

    fn import(&mut self, position: usize, value: Value) {
        let (graph, mut repeated, mut next) = (self.graph, Vec::new(), Some(value));
        while let Some(value) =
            next.take().filter(|value| !self.part(position).own.contains_key(value))
        {
            if let Source::Repeatable(node) = self.sources[value.index()] {
                repeated.push(node);
                next = node.inputs.first().copied();
            } else {
                self.export(value);
                let part = self.part(position);
                part.own.insert(value, part.graph.add_input(graph.ty(value).clone()));
                part.inputs.push(value);
            }
        }
        repeated.iter().rev().for_each(|node| self.part(position).add(graph, node));
    }

    fn export(&mut self, value: Value) {
        if let Source::Part(position) =
            std::mem::replace(&mut self.sources[value.index()], Source::Given)
        {
            let part = self.part(position);
            part.graph.outputs.push(part.own[&value]);
            part.outputs.push(value);
        }
    }

    /// Makes a value available to the runtime.
    fn materialize(&mut self, value: Value) {
        if let Source::Repeatable(node) = self.sources[value.index()] {
            self.place(node, self.backends.len() - 1);
        }
        self.export(value);
    }
}

impl Part {
    /// Adds a node whose inputs the part has, unless it was repeated here before.
    fn add(&mut self, whole: &Graph, node: &Node) {
        if node.outputs.first().is_some_and(|value| self.own.contains_key(value)) {
            return;
        }
        let inputs = node.inputs.iter().map(|value| self.own[value]).collect();
        let outputs = Vec::from_iter(
            node.outputs.iter().map(|&value| self.graph.new_value(whole.ty(value).clone())),
        );
        self.own.extend(node.outputs.iter().copied().zip(outputs.iter().copied()));
        self.graph.nodes.push(Node {
            op: node.op.clone(),
            inputs,
            outputs: outputs.into(),
            origin: node.origin.clone(),
        });
    }
}

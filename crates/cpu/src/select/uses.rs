//! What happens to each value next, which decides what may be put off until then.

use rushlight_ir::{Graph, Op, Value};

/// The node in which a value's elements end up, by way of views and elementwise nodes.
#[derive(Clone, Copy, PartialEq)]
enum Sink {
    Unused,
    Node(usize),
    Several,
}

pub struct Uses {
    sinks: Vec<Sink>,
    /// Whether the one use of a value is an elementwise node or a join, or a view of which that holds.
    can_wait: Vec<bool>,
    is_output: Vec<bool>,
}

impl Uses {
    pub fn of(graph: &Graph) -> Uses {
        let (counts, values) = (graph.use_counts(), graph.value_count());
        let mut uses = Uses {
            sinks: vec![Sink::Unused; values],
            can_wait: vec![false; values],
            is_output: vec![false; values],
        };
        for output in &graph.outputs {
            (uses.sinks[output.index()], uses.is_output[output.index()]) = (Sink::Several, true);
        }
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            let is_elementwise = matches!(node.op, Op::Elementwise(_));
            let passes_on = is_elementwise || node.op.is_view() || node.op == Op::Cast;
            let sink = match passes_on.then(|| uses.sinks[node.outputs[0].index()]) {
                Some(Sink::Node(later)) => Sink::Node(later),
                _ => Sink::Node(position),
            };
            let takes_open_products = is_elementwise
                || matches!(node.op, Op::Concat { .. })
                || node.op.is_view() && uses.can_wait[node.outputs[0].index()];
            for input in node.inputs.iter().map(|input| input.index()) {
                let agrees = [Sink::Unused, sink].contains(&uses.sinks[input]);
                uses.sinks[input] = if agrees { sink } else { Sink::Several };
                uses.can_wait[input] = takes_open_products && counts[input] == 1;
            }
        }
        uses
    }

    /// Whether the value can be computed inside one later call, and never stored.
    pub fn has_one_sink(&self, value: Value) -> bool {
        self.sinks[value.index()] != Sink::Several
    }

    /// Whether a product that gives the value may stay open for its one use.
    pub fn can_wait(&self, value: Value) -> bool {
        self.can_wait[value.index()]
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.sinks[value.index()] != Sink::Unused
    }

    pub fn is_output(&self, value: Value) -> bool {
        self.is_output[value.index()]
    }
}

//! Branches and loops. The way back computes a branch, or one trip, again from its operands.

use rushlight_ir::{Builder, DType, Function, Graph, Node, Op, Size, Type, Value, Var};
use rushlight_ops::{random_state, set_random_state};

use crate::sweep::Sweep;
use crate::{Result, Shares, Step, activity};

/// What the way forward keeps of a branch or loop. Pruning drops whatever no gradient reads.
pub struct Record<'b> {
    trips: Size,
    /// Each carried value at the start of each trip.
    stacks: Vec<Var<'b>>,
    /// Where the random sequence stood, before a branch or before each trip.
    random: Option<Var<'b>>,
}

impl<'b> Record<'b> {
    /// Adds the node, and gives its results.
    pub fn run(
        builder: &'b Builder,
        op: &Op,
        inputs: &[Var<'b>],
        types: Vec<Type>,
    ) -> (Vec<Var<'b>>, Record<'b>) {
        let random = draws(op).then(|| random_state(builder));
        let Op::While(graphs) = op else {
            let record = Record { trips: Size::ONE, stacks: Vec::new(), random };
            return (builder.node(op.clone(), inputs, types), record);
        };
        let [condition, body] = &**graphs;
        let trips = known_trips(graphs, inputs).unwrap_or_else(|| count_trips(graphs, inputs));
        random.inspect(|&state| set_random_state(state));
        let (carried, fixed) = inputs.split_at(types.len());
        let empty =
            |row: &Var<'b>| row.scalar(0).expand(&[vec![trips.clone()], row.shape()].concat());
        let stacks = Vec::from_iter(carried.iter().chain(&random).map(empty));
        let mut last = builder.repeat(
            &trips,
            &[carried, &stacks].concat(),
            fixed,
            |nested, trip, all, fixed| {
                let (carried, stacks) = all.split_at(types.len());
                let operands = [carried, fixed].concat();
                nested.inline(condition, &operands);
                let rows = carried.iter().copied().chain(random.map(|_| random_state(nested)));
                let kept = stacks.iter().zip(rows);
                let stacks =
                    kept.map(|(stack, row)| stack.update_slice(0, trip, 1, row.unsqueeze(0)));
                let stacks = Vec::from_iter(stacks);
                [nested.inline(body, &operands), stacks].concat()
            },
        );
        let mut stacks = last.split_off(types.len());
        // The condition may draw random numbers or print, the last time too.
        builder.inline(condition, &[&last, fixed].concat());
        let random = random.and_then(|_| stacks.pop());
        (last, Record { trips, stacks, random })
    }

    pub fn shares(&self, s: &Step<'_, 'b>) -> Result<Shares<'b>> {
        let resumed = self.random.map(|_| random_state(s.builder));
        let shares = match s.op {
            Op::While(graphs) => self.of_loop(s, &graphs[1]),
            _ => self.of_branches(s),
        };
        resumed.inspect(|&state| set_random_state(state));
        shares
    }

    fn of_branches(&self, s: &Step<'_, 'b>) -> Result<Shares<'b>> {
        self.random.inspect(|&state| set_random_state(state));
        let (operands, needed) = (&s.inputs[1..], &s.needed[1..]);
        let reverse = |position: usize| {
            let (nested, branch) = (&s.builder.nested(), silenced(&s.op.subgraphs()[position]));
            let inputs = Vec::from_iter(operands.iter().map(|own| nested.input(own.ty())));
            let cotangents = inputs_like(nested, &s.cotangents);
            let sweep = Sweep::forward(nested, s.registry, &branch, &inputs, needed);
            let shares = sweep.backward(&cotangents, &[])?;
            Ok::<_, String>(nested.finish(&chosen(&shares, &inputs, needed)))
        };
        let operands =
            Vec::from_iter(operands.iter().chain(s.cotangents.iter().flatten()).copied());
        let results = s.builder.cond(s.inputs[0], [reverse(0)?, reverse(1)?], &operands);
        Ok(placed(results, &s.needed))
    }

    /// Carries the cotangents of the carried values, and the sums of those of the other operands.
    fn of_loop(&self, s: &Step<'_, 'b>, body: &Graph) -> Result<Shares<'b>> {
        let (carried, body) = (s.results.len(), silenced(body));
        let varied = activity::varied_in_loop(&body, &s.needed);
        let seeded = Vec::from_iter(s.cotangents.iter().map(Option::is_some));
        let reached = activity::reached_in_loop(&body, &seeded);
        let active = Vec::from_iter(
            varied.iter().zip(reached).map(|(&varies, is_reached)| varies && is_reached),
        );
        let mut starts = s.cotangents.clone();
        starts.resize(s.inputs.len(), None);
        let starts = chosen(&starts, &s.inputs, &active);

        let nested = &s.builder.nested();
        let operands = Vec::from_iter(s.inputs.iter().map(|own| nested.input(own.ty())));
        let mut sums = inputs_like(nested, &placed(starts.clone(), &active));
        let cotangents = Vec::from_iter(sums[..carried].iter_mut().map(Option::take));
        let sweep = Sweep::forward(nested, s.registry, &body, &operands, &active);
        let shares = sweep.backward(&cotangents, &sums)?;
        let mut trip = nested.finish(&chosen(&shares, &operands, &active));
        delay_updates(&mut trip);

        let others = [&self.stacks, &s.inputs[carried..], self.random.as_slice()].concat();
        let totals =
            s.builder.repeat(&self.trips, &starts, &others, |nested, step, sums, others| {
                let row = |stack| Var::slice(stack, 0, &self.trips - 1 - step, 1, 1).squeeze(0);
                let (operands, random) = others.split_at(s.inputs.len());
                random.iter().for_each(|&states| set_random_state(row(states)));
                let rows = Vec::from_iter(operands[..carried].iter().copied().map(row));
                nested.inline(&trip, &[&rows, &operands[carried..], sums].concat())
            });
        Ok(placed(totals, &active))
    }
}

fn inputs_like<'n>(builder: &'n Builder, values: &[Option<Var<'_>>]) -> Shares<'n> {
    values.iter().map(|value| value.map(|value| builder.input(value.ty()))).collect()
}

/// The marked shares, with zeros like its input for one that is absent.
fn chosen<'b>(shares: &[Option<Var<'b>>], inputs: &[Var<'b>], marks: &[bool]) -> Vec<Var<'b>> {
    let marked = (0..marks.len()).filter(|&position| marks[position]);
    marked.map(|at| shares[at].unwrap_or_else(|| inputs[at].filled(0))).collect()
}

/// Undoes [`chosen`].
fn placed<'b>(values: Vec<Var<'b>>, marks: &[bool]) -> Shares<'b> {
    let mut values = values.into_iter();
    marks.iter().map(|is_marked| is_marked.then(|| values.next()).flatten()).collect()
}

fn is_random(op: &Op) -> bool {
    matches!(op, Op::Kernel(call) if call.has_effect && call.operator.starts_with("reference::") && call.operator.contains("random"))
}

fn draws(op: &Op) -> bool {
    is_random(op)
        || op.subgraphs().iter().flat_map(|graph| &graph.nodes).any(|node| draws(&node.op))
}

/// The graph for a second run, which draws the same random numbers but prints nothing.
fn silenced(graph: &Graph) -> Graph {
    let mut graph = graph.clone();
    for node in &mut graph.nodes {
        node.op.subgraphs_mut().iter_mut().for_each(|own| *own = silenced(own));
        let stays = is_random(&node.op);
        if let Op::Kernel(call) = &mut node.op {
            call.has_effect = stays;
        }
    }
    graph
}

/// The number of trips of a loop that [`Builder::repeat`] made.
fn known_trips([condition, body]: &[Graph; 2], inputs: &[Var<'_>]) -> Option<Size> {
    fn maker(graph: &Graph, value: Value) -> Option<&Node> {
        graph.nodes.iter().find(|node| node.outputs[..] == [value])
    }
    let beside_counter = |graph: &Graph, function| {
        let node = maker(graph, *graph.outputs.first()?)?;
        (node.op == Op::Elementwise(function) && node.inputs[0] == graph.inputs[0]).then_some(())?;
        let Op::Scalar(value) = &maker(graph, node.inputs[1])?.op else { return None };
        value.as_size()
    };
    let is_counter = inputs[0].dtype() == DType::I64
        && inputs[0].producer()?.0 == Op::Scalar(0.into())
        && beside_counter(body, Function::Add)?.is(1)
        && condition.nodes.iter().all(|node| node.op.defines().is_empty());
    Some(beside_counter(condition, Function::Lt).filter(|_| is_counter)?.maximum(0))
}

/// Runs a loop only to count its trips, since its stacks must be sized first.
fn count_trips(graphs: &[Graph; 2], inputs: &[Var<'_>]) -> Size {
    let (builder, [condition, body]) = (inputs[0].builder, graphs.each_ref().map(silenced));
    let last = builder.while_loop(
        &[&[builder.scalar(DType::I64, 0)], inputs].concat(),
        |nested, all| nested.inline(&condition, &all[1..])[0],
        |nested, all| {
            let carried = nested.inline(&body, &all[1..]);
            [&[all[0] + 1], &carried[..], &all[1 + carried.len()..]].concat()
        },
    );
    last[0].item_up_to(&i64::from(i32::MAX).into())
}

/// Moves the updates that only give outputs to the end, where the old value is dead and they can be
/// made in place. The earliest goes last, since the others may read what it overwrites.
fn delay_updates(graph: &mut Graph) {
    let (counts, outputs) = (graph.use_counts(), &graph.outputs);
    let is_final = |node: &mut Node| {
        matches!(node.op, Op::UpdateSlice(_))
            && counts[node.outputs[0].index()] == 1
            && outputs.contains(&node.outputs[0])
    };
    let updates = Vec::from_iter(graph.nodes.extract_if(.., is_final));
    graph.nodes.extend(updates.into_iter().rev());
}

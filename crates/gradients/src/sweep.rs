//! Adds a graph to a builder, and then walks it backwards.

use rushlight_backend::Registry;
use rushlight_ir::{Builder, Graph, Node, Op, Value, Var};
use rustc_hash::FxHashMap;

use crate::primitives::{self, Record, choices};
use crate::sum::{Sum, Support};
use crate::{Result, Shares, Step, activity};

pub struct Sweep<'g, 'b> {
    builder: &'b Builder,
    registry: &'b Registry,
    graph: &'g Graph,
    values: Vec<Option<Var<'b>>>,
    varied: Vec<bool>,
    /// By the position of a branch or loop.
    records: FxHashMap<usize, Record<'b>>,
}

impl<'g, 'b> Sweep<'g, 'b> {
    /// Gradients will be those for the inputs marked in `varied`.
    pub fn forward(
        builder: &'b Builder,
        registry: &'b Registry,
        graph: &'g Graph,
        inputs: &[Var<'b>],
        varied: &[bool],
    ) -> Sweep<'g, 'b> {
        let (values, varied) = (vec![None; graph.value_count()], activity::varied(graph, varied));
        let records = FxHashMap::default();
        let mut sweep = Sweep { builder, registry, graph, values, varied, records };
        sweep.define(&graph.inputs, inputs);
        for (position, node) in graph.nodes.iter().enumerate() {
            builder.set_origin(node.origin.clone());
            let (inputs, types) = (sweep.look_up(&node.inputs), graph.types(&node.outputs));
            let is_varied = node.outputs.iter().any(|value| sweep.varied[value.index()]);
            let results = if is_varied && node.op.is_control() {
                let (results, record) = Record::run(builder, &node.op, &inputs, types);
                sweep.records.insert(position, record);
                results
            } else {
                builder.node(node.op.clone(), &inputs, types)
            };
            sweep.define(&node.outputs, &results);
        }
        sweep
    }

    fn define(&mut self, values: &[Value], vars: &[Var<'b>]) {
        values.iter().zip(vars).for_each(|(value, &var)| self.values[value.index()] = Some(var));
    }

    fn look_up(&self, values: &[Value]) -> Vec<Var<'b>> {
        let var = |value: &Value| self.values[value.index()].expect("it is defined before its use");
        values.iter().map(var).collect()
    }

    pub fn outputs(&self) -> Vec<Var<'b>> {
        self.look_up(&self.graph.outputs)
    }

    /// The inputs' cotangents, added to those in `earlier`. Either list may stop short.
    pub fn backward(
        self,
        cotangents: &[Option<Var<'b>>],
        earlier: &[Option<Var<'b>>],
    ) -> Result<Shares<'b>> {
        let (builder, graph) = (self.builder, self.graph);
        let mut sums = vec![Sum::default(); graph.value_count()];
        for (&value, start) in
            graph.inputs.iter().zip(earlier).chain(graph.outputs.iter().zip(cotangents))
        {
            if let Some(start) = start.filter(|_| self.varied[value.index()]) {
                sums[value.index()].add(start.conform(&graph.ty(value).shape), None);
            }
        }
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            builder.set_origin(node.origin.clone());
            let outcome = self.visit(node, self.records.get(&position), &mut sums);
            let outcome = builder.take_fault().map_or(outcome, Err);
            outcome.map_err(|fault| format!("{fault}{}", node.origin))?;
        }
        Ok(graph.inputs.iter().map(|&input| self.total(&mut sums, input)).collect())
    }

    fn total(&self, sums: &mut [Sum<'b>], value: Value) -> Option<Var<'b>> {
        std::mem::take(&mut sums[value.index()]).total(self.builder, self.graph.ty(value))
    }

    fn visit(&self, node: &Node, record: Option<&Record<'b>>, sums: &mut [Sum<'b>]) -> Result<()> {
        let support = node.outputs.first().and_then(|own| sums[own.index()].support(&node.origin));
        let cotangents = Vec::from_iter(node.outputs.iter().map(|&own| self.total(sums, own)));
        if cotangents.iter().all(Option::is_none) {
            return Ok(());
        }
        let step = Step {
            builder: self.builder,
            registry: self.registry,
            op: &node.op,
            inputs: self.look_up(&node.inputs),
            results: self.look_up(&node.outputs),
            cotangents,
            needed: node.inputs.iter().map(|input| self.varied[input.index()]).collect(),
        };
        let first = &mut sums[node.inputs[0].index()];
        let shares = match (&node.op, record) {
            (Op::Slice(slice), _) => {
                first.add_to_slice(slice, step.cotangent(0));
                return Ok(());
            }
            (&Op::Index(indexing), _) => {
                first.add_at(indexing, &step.inputs[1..], step.cotangent(0));
                return Ok(());
            }
            (_, Some(record)) => record.shares(&step)?,
            _ => primitives::shares(&step)?,
        };
        if shares.len() != node.inputs.len() {
            return Err(format!(
                "a gradient rule gave {} of {} gradients",
                shares.len(),
                node.inputs.len()
            ));
        }
        for (position, share) in shares.into_iter().enumerate() {
            let Some(share) = share.filter(|_| step.needed[position]) else { continue };
            let input = step.inputs[position];
            let mut share = share.cast(input.dtype()).conform(&input.shape());
            let mut mask = match node.op {
                Op::Elementwise(_) | Op::Cast | Op::Reshape => support,
                _ => None,
            }
            .map(|mask| mask.reshape(&input.shape()));
            share = mask.map_or(share, |mask| share.where_(mask, 0));
            if let Some(chosen) = choices(&step, position) {
                mask = Some(mask.map_or(chosen, |mask| mask & chosen));
            }
            let support = mask.map(|mask| Support { mask, origin: node.origin.clone() });
            sums[node.inputs[position].index()].add(share, support);
        }
        Ok(())
    }
}

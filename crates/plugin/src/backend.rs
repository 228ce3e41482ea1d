//! A plugin's backend, as one of ours.

use std::sync::Arc;

use rushlight_backend::{self as backend, Backend, Memory, Operand, Registry, Schedule, Step};
use rushlight_custom::{Call, Device, Result};
use rushlight_ir::{ExternalCall, Graph, Layout, Node, Op, Origin, Tensor, Type, Value};

use crate::Shared;
use crate::abi::RushlightBackend;
use crate::calls::Context;
use crate::host::HOST;
use crate::memory::{Functions, Gather};
use crate::subgraph::{self, SUBGRAPH, Subgraph};

const GATHER: &str = "plugin::gather";

/// Defines the kernels that every plugin's backend shares.
pub fn register(registry: &mut Registry) {
    registry.define_variadic::<Gather>(GATHER);
    registry.define_variadic::<Subgraph>(SUBGRAPH);
}

pub struct PluginBackend(Arc<Functions>);

impl PluginBackend {
    pub fn new(name: &str, table: RushlightBackend) -> Result<PluginBackend> {
        let RushlightBackend {
            allocate,
            release,
            upload,
            download,
            copy,
            compile,
            run,
            discard,
            ..
        } = table;
        if allocate.is_none() || release.is_none() || upload.and(download).and(copy).is_none() {
            return Err(format!(
                "the backend `{name}` needs `allocate`, `release`, `upload`, `download` and `copy`"
            ));
        }
        if compile.is_some() != run.is_some() || compile.is_some() != discard.is_some() {
            return Err(format!(
                "the backend `{name}` needs all of `compile`, `run` and `discard`, or none"
            ));
        }
        Ok(PluginBackend(Functions { name: name.into(), table: Shared(table) }.into()))
    }
}

impl Device for PluginBackend {
    fn runs(&self, call: &Call<'_>) -> Result<bool> {
        let RushlightBackend { takes: Some(takes), context, .. } = self.0.table.0 else {
            return Ok(true);
        };
        // SAFETY: the plugin's function and its context last as long as the process.
        let answer = Context::new(call).ask(|call| unsafe { takes(&HOST, call, context) });
        answer.map_err(|fault| format!("`takes` of the backend `{}` failed: {fault}", self.0.name))
    }

    fn takes_subgraphs(&self) -> bool {
        self.0.table.0.compile.is_some()
    }
}

impl Backend for PluginBackend {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn takes(&self, op: &Op, _: &[Type], _: &[Type]) -> bool {
        match op {
            Op::External(call) => call.device.as_deref() == Some(self.name()),
            Op::Constant(_) | Op::Reshape => true,
            _ => op.is_view() && self.0.table.0.gather.is_some(),
        }
    }

    fn schedule(&self, graph: &Graph) -> Result<Schedule> {
        let (schedule, inputs) = Schedule::for_graph(graph);
        let operands = vec![None; graph.value_count()];
        let mut writer = Writer { functions: &self.0, graph, schedule, operands };
        writer.define(&graph.inputs, inputs);
        for piece in subgraph::pieces(graph) {
            match piece {
                subgraph::Piece::Node(node) => writer.node(node)?,
                subgraph::Piece::Group(group) => writer.group(&group)?,
            }
        }
        for &output in &graph.outputs {
            let whole = writer.whole(output, &Origin::default());
            writer.schedule.outputs.push(whole.buffer);
        }
        Ok(writer.schedule)
    }

    fn memory(&self) -> Option<Arc<dyn Memory>> {
        Some(self.0.clone())
    }
}

struct Writer<'a> {
    functions: &'a Arc<Functions>,
    graph: &'a Graph,
    schedule: Schedule,
    operands: Vec<Option<Operand>>,
}

impl Writer<'_> {
    fn define(&mut self, values: &[Value], operands: Vec<Operand>) {
        values
            .iter()
            .zip(operands)
            .for_each(|(value, own)| self.operands[value.index()] = Some(own));
    }

    fn operand(&self, value: Value) -> Operand {
        self.operands[value.index()].clone().expect("a value is defined before its use")
    }

    fn temporaries(&mut self, values: &[Value]) -> Vec<Operand> {
        values.iter().map(|&value| self.schedule.temporary(self.graph.ty(value))).collect()
    }

    fn gathered(&mut self, operand: Operand, origin: &Origin) -> Operand {
        let (copy, gather) =
            (self.schedule.temporary(&operand.ty()), Gather(self.functions.clone()));
        let call = backend::Call::new(GATHER, gather, vec![operand], vec![copy.clone()], origin);
        self.schedule.steps.push(Step::Call(call));
        copy
    }

    fn row_major(&mut self, value: Value, origin: &Origin) -> Operand {
        let operand = self.operand(value);
        if operand.layout.is_contiguous() {
            let offset = operand.layout.offset.clone();
            return operand.with_layout(Layout { offset, ..Layout::contiguous(operand.shape()) });
        }
        let copy = self.gathered(operand, origin);
        self.operands[value.index()].insert(copy).clone()
    }

    fn whole(&mut self, value: Value, origin: &Origin) -> Operand {
        let operand = self.row_major(value, origin);
        if self.schedule.fills_buffer(&operand) { operand } else { self.gathered(operand, origin) }
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let results = match &node.op {
            Op::Constant(tensor) => vec![self.schedule.constant(&alone(tensor)?)],
            Op::External(call) => self.call(call, node),
            op => {
                let shape = &self.graph.ty(node.outputs[0]).shape;
                let viewed =
                    |own: Operand| Some(own.with_layout(op.view_layout(&own.layout, shape)?));
                let view = viewed(self.operand(node.inputs[0]))
                    .or_else(|| viewed(self.row_major(node.inputs[0], &node.origin)));
                vec![view.ok_or_else(|| format!("`{}` cannot run {op}", self.functions.name))?]
            }
        };
        self.define(&node.outputs, results);
        Ok(())
    }

    fn call(&mut self, call: &ExternalCall, node: &Node) -> Vec<Operand> {
        let outputs = self.temporaries(&node.outputs);
        let first_written = outputs.len() - call.written.len();
        let mut read = Vec::new();
        for (position, &input) in node.inputs.iter().enumerate() {
            match call.written.binary_search(&position) {
                Ok(index) => {
                    let from = self.whole(input, &node.origin).buffer;
                    self.schedule
                        .steps
                        .push(Step::Copy { from, to: outputs[first_written + index].buffer });
                }
                Err(_) => read.push(self.row_major(input, &node.origin)),
            }
        }
        let call = backend::Call::external(call, read, outputs.clone(), &node.origin);
        self.schedule.steps.push(Step::Call(call));
        outputs
    }

    fn group(&mut self, group: &subgraph::Group<'_>) -> Result<()> {
        let origin = &group.nodes[0].origin;
        let inputs =
            Vec::from_iter(group.inputs.iter().map(|&input| self.row_major(input, origin)));
        let is_constant = |own: &Operand| {
            matches!(self.schedule.buffers[own.buffer], backend::Buffer::Constant(_))
        };
        let constants = inputs.iter().map(is_constant).collect();
        let (kernel, scalars) =
            Subgraph::new(self.functions.clone(), self.graph, group, constants)?;
        let outputs = self.temporaries(&group.outputs);
        let call = backend::Call::new(SUBGRAPH, kernel, inputs, outputs.clone(), origin);
        let fused = group
            .nodes
            .iter()
            .filter(|node| !node.op.is_view())
            .map(|node| node.origin.clone())
            .collect();
        self.schedule.steps.push(Step::Call(backend::Call { scalars, fused, ..call }));
        self.define(&group.outputs, outputs);
        Ok(())
    }
}

/// A row-major constant whose storage holds nothing else, since all of that is uploaded.
fn alone(tensor: &Tensor) -> Result<Tensor> {
    let dense = tensor.to_contiguous().ok_or("there is no memory to lay out a weight")?;
    Ok(match dense.bytes().len() == dense.storage().bytes().len() {
        true => dense,
        false => Tensor::from_values(dense.dtype(), dense.shape(), dense.bytes()),
    })
}

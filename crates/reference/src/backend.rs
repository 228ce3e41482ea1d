//! The backend that runs every node by itself, with no fusion.

use rushlight_backend::{Backend, Operand, Schedule};
use rushlight_ir::{Graph, Op, Origin, Type, Value};

use crate::{emit, takes, whole};

/// Runs graphs with the plain kernels that [`register`](crate::register) defines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

impl Backend for Reference {
    fn name(&self) -> &str {
        "reference"
    }

    fn takes(&self, op: &Op, _: &[Type], _: &[Type]) -> bool {
        takes(op)
    }

    fn schedule(&self, graph: &Graph) -> Result<Schedule, String> {
        let (mut schedule, inputs) = Schedule::for_graph(graph);
        let mut operands = vec![None; graph.value_count()];
        define(&mut operands, &graph.inputs, inputs);
        for node in &graph.nodes {
            if !takes(&node.op) {
                return Err(format!("the reference backend cannot run {}{}", node.op, node.origin));
            }
            let inputs = look_up(&operands, &node.inputs)?;
            let types = graph.types(&node.outputs);
            let results = emit(&mut schedule, &node.op, &inputs, &types, &node.origin);
            define(&mut operands, &node.outputs, results);
        }
        for output in look_up(&operands, &graph.outputs)? {
            let buffer = whole(&mut schedule, &output, &Origin::default()).buffer;
            schedule.outputs.push(buffer);
        }
        Ok(schedule)
    }
}

fn define(table: &mut [Option<Operand>], values: &[Value], operands: Vec<Operand>) {
    for (value, operand) in values.iter().zip(operands) {
        table[value.index()] = Some(operand);
    }
}

fn look_up(table: &[Option<Operand>], values: &[Value]) -> Result<Vec<Operand>, String> {
    let operands: Option<_> = values.iter().map(|value| table[value.index()].clone()).collect();
    operands.ok_or_else(|| "a value is used before it is defined".into())
}

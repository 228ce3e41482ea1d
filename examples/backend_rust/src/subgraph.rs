//! Chains of elementwise operators and views, which run without storing what lies between them.

use std::collections::HashMap;

use crate::generated::{Call, Compiled, Registry, Result, Scalar, Tensor};
use crate::memory::{read, write};
use crate::strides;

pub fn register(registry: &Registry) -> Result {
    let operators = [
        (c"aten::add.Tensor", c"aten::add_.Tensor"),
        (c"aten::mul.Tensor", c"aten::mul_.Tensor"),
        (c"aten::relu", c"aten::relu_"),
        (c"aten::sigmoid", c"aten::sigmoid_"),
        (c"aten::tanh", c"aten::tanh_"),
    ];
    for (functional, in_place) in operators {
        registry.fuse(functional)?;
        registry.derive(in_place)?;
    }
    Ok(())
}

pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// The elements of each tensor, by its id.
type Values = HashMap<usize, Vec<f32>>;

type Step = Box<dyn Fn(&Values) -> Vec<f32> + Send + Sync>;

/// All that depends on sizes is worked out here, once.
pub fn compile(subgraph: Call) -> Result<Compiled> {
    let inputs = (0..subgraph.argument_count()).map(|at| Ok(subgraph.argument::<Tensor>(at)?.id));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let results = (0..subgraph.result_count()).map(|at| Ok(subgraph.result::<Tensor>(at)?.id));
    let results = results.collect::<Result<Vec<_>>>()?;
    let steps = subgraph.nodes().map(|node| Ok((node.result::<Tensor>(0)?.id, step(node)?)));
    let steps = steps.collect::<Result<Vec<_>>>()?;

    Ok(Box::new(move |call| {
        let mut values = Values::new();
        for (position, &id) in inputs.iter().enumerate() {
            values.insert(id, read(call.argument(position)?)?);
        }
        for (id, step) in &steps {
            values.insert(*id, step(&values));
        }
        let mut outputs = call.outputs().into_iter().zip(&results);
        outputs.try_for_each(|(output, id)| write(output.planned()?, &values[id]))
    }))
}

fn step(node: Call) -> Result<Step> {
    match node.name() {
        "aten::add.Tensor" => {
            let alpha = node.argument::<Scalar>(2)?.real()? as f32;
            binary(node, move |left, right| left + alpha * right)
        }
        "aten::mul.Tensor" => binary(node, |left, right| left * right),
        "aten::relu" => unary(node, |x| if x < 0.0 { 0.0 } else { x }),
        "aten::sigmoid" => unary(node, sigmoid),
        "aten::tanh" => unary(node, f32::tanh),
        "aten::as_strided_copy" => view(node),
        other => Err(format!("a subgraph cannot hold {other}").into()),
    }
}

fn unary(node: Call, function: fn(f32) -> f32) -> Result<Step> {
    let id = node.argument::<Tensor>(0)?.id;
    Ok(Box::new(move |values| values[&id].iter().copied().map(function).collect()))
}

fn binary(node: Call, function: impl Fn(f32, f32) -> f32 + Send + Sync + 'static) -> Result<Step> {
    let shape = node.result::<Tensor>(0)?.shape();
    let operand = |position| -> Result<_> {
        let tensor: Tensor = node.argument(position)?;
        Ok((tensor.id, strides::broadcast(tensor.shape(), shape)))
    };
    let ((left, left_offsets), (right, right_offsets)) = (operand(0)?, operand(1)?);
    Ok(Box::new(move |values| {
        let (left, right) = (&values[&left], &values[&right]);
        left_offsets
            .iter()
            .zip(&right_offsets)
            .map(|(&a, &b)| function(left[a], right[b]))
            .collect()
    }))
}

fn view(node: Call) -> Result<Step> {
    let id = node.argument::<Tensor>(0)?.id;
    let (shape, steps): (Vec<i64>, Vec<i64>) = (node.argument(1)?, node.argument(2)?);
    let offsets = strides::offsets(&shape, &steps, node.argument::<Option<i64>>(3)?.unwrap_or(0));
    Ok(Box::new(move |values| {
        let source = &values[&id];
        offsets.iter().map(|&offset| source[offset]).collect()
    }))
}

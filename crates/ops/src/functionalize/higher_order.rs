//! Operators that take graphs. Branches and loops stay what they are, and wrappers are inlined.

use rushlight_ir::{self as ir, Builder, DType, Layout, Var};
use rushlight_pt2::{Argument, Graph, Node};

use super::Result;
use super::alias::Alias;
use super::scope::{Named, Scope, flatten};

type HigherOrder = for<'b> fn(&mut Scope<'b>, &'b Node) -> Result<Vec<Named<'b>>>;

pub fn find(name: &str) -> Option<HigherOrder> {
    Some(match name {
        "cond" => cond,
        "while_loop" => while_loop,
        "wrap_with_set_grad_enabled" => |scope, node| inline(scope, node, 1, 2),
        _ => return None,
    })
}

const MALFORMED: &str = "its arguments are not laid out as PyTorch saves them";

fn graph_at(node: &Node, position: usize) -> Result<&Graph> {
    match node.inputs.get(position) {
        Some((_, Argument::Graph(graph))) => Ok(graph),
        _ => Err(MALFORMED.into()),
    }
}

/// The value, or the list of values, at one position.
fn operands_at<'b>(scope: &Scope<'b>, node: &Node, position: usize) -> Result<Vec<Named<'b>>> {
    let (_, argument) = node.inputs.get(position).ok_or(MALFORMED)?;
    flatten(std::slice::from_ref(argument)).into_iter().map(|item| scope.named(item)).collect()
}

/// Calls the graph at one position on the positional arguments from `first_operand` on.
fn inline<'b>(
    scope: &mut Scope<'b>,
    node: &'b Node,
    graph: usize,
    first_operand: usize,
) -> Result<Vec<Named<'b>>> {
    let positions =
        (first_operand..node.inputs.len()).filter(|&position| node.inputs[position].0.is_empty());
    let operands =
        positions.map(|position| operands_at(scope, node, position)).collect::<Result<Vec<_>>>()?;
    Scope::new(scope.builder, scope.context.clone(), graph_at(node, graph)?).run(operands.concat())
}

/// A value as a tensor, so that it can cross into or out of a subgraph.
fn as_tensor<'b>(builder: &'b Builder, value: &Named<'b>) -> Result<Option<Var<'b>>> {
    Ok(match value {
        Named::Scalar(scalar) => Some(builder.scalar_tensor(scalar)),
        other => other.read()?.as_tensor(),
    })
}

/// The tensors that a subgraph takes for these operands. Scalars are visible inside as they are,
/// except for the first `carried`, which change from trip to trip.
fn tensor_operands<'b>(
    builder: &'b Builder,
    operands: &[Named<'b>],
    carried: usize,
) -> Result<Vec<Var<'b>>> {
    let passed = operands
        .iter()
        .enumerate()
        .filter(|(position, operand)| *position < carried || !matches!(operand, Named::Scalar(_)));
    passed.filter_map(|(_, operand)| as_tensor(builder, operand).transpose()).collect()
}

/// Lowers a graph that takes the [`tensor_operands`]. `finish` turns its outputs into the results.
fn lower_subgraph<'b>(
    scope: &Scope<'b>,
    graph: &Graph,
    operands: &[Named<'b>],
    carried: usize,
    finish: impl for<'n> FnOnce(&'n Builder, Vec<Var<'n>>) -> Vec<Var<'n>>,
) -> Result<ir::Graph> {
    let nested = scope.builder.nested();
    let mut inputs = Vec::new();
    for (position, operand) in operands.iter().enumerate() {
        inputs.push(match operand {
            Named::Tensor(alias) => Named::Tensor(Alias::new(
                nested.input(alias.read()?.ty()),
                Layout { offset: 0.into(), ..alias.layout.clone() },
            )),
            Named::Scalar(value) if position < carried => {
                Named::Scalar(nested.input(scope.builder.scalar_tensor(value).ty()).item())
            }
            Named::Scalar(value) => Named::Scalar(value.clone()),
            Named::Nothing | Named::Subclass(_) => Named::Nothing,
        });
    }
    let outputs = Scope::new(&nested, scope.context.clone(), graph).run(inputs.clone())?;
    if inputs.iter().any(|input| matches!(input, Named::Tensor(alias) if alias.was_written())) {
        return Err(
            "a branch or loop body writes to one of its operands, which is not supported".into()
        );
    }
    let outputs = outputs
        .iter()
        .filter_map(|output| as_tensor(&nested, output).transpose())
        .collect::<Result<_>>()?;
    Ok(nested.finish(&finish(&nested, outputs)))
}

/// Gives each of a node's saved outputs its value, from the tensors that a subgraph gave.
fn name_results<'b>(
    scope: &Scope<'b>,
    node: &Node,
    results: Vec<Var<'b>>,
) -> Result<Vec<Named<'b>>> {
    scope.check_builder()?;
    let mut results = results.into_iter();
    let name = |output: &Argument| match output {
        Argument::None => Some(Named::Nothing),
        Argument::Tensor(_) => results.next().map(|value| match scope.recorded(output) {
            Some(meta) => Named::Tensor(Alias::new(value, meta.layout.clone())),
            None => Named::fresh(value),
        }),
        _ => results.next().map(|value| Named::Scalar(value.item())),
    };
    Ok(flatten(&node.outputs).into_iter().map(name).collect::<Option<_>>().ok_or(MALFORMED)?)
}

fn cond<'b>(scope: &mut Scope<'b>, node: &'b Node) -> Result<Vec<Named<'b>>> {
    let predicate =
        as_tensor(scope.builder, operands_at(scope, node, 0)?.first().ok_or(MALFORMED)?)?
            .ok_or(MALFORMED)?;
    let operands = operands_at(scope, node, 3)?;
    let branch = |position| {
        lower_subgraph(scope, graph_at(node, position)?, &operands, 0, |_, outputs| outputs)
    };
    let branches = [branch(1)?, branch(2)?];
    name_results(
        scope,
        node,
        scope.builder.cond(predicate, branches, &tensor_operands(scope.builder, &operands, 0)?),
    )
}

fn while_loop<'b>(scope: &mut Scope<'b>, node: &'b Node) -> Result<Vec<Named<'b>>> {
    let carried = operands_at(scope, node, 2)?;
    let operands = [&carried[..], &operands_at(scope, node, 3)?].concat();
    let tensors = tensor_operands(scope.builder, &operands, carried.len())?;
    let shapes = Vec::from_iter(tensors.iter().map(|tensor| tensor.shape()));
    let condition =
        lower_subgraph(scope, graph_at(node, 0)?, &operands, carried.len(), |_, outputs| {
            outputs.iter().map(|output| output.cast(DType::Bool).reshape(&[])).collect()
        })?;
    let body =
        lower_subgraph(scope, graph_at(node, 1)?, &operands, carried.len(), |_, outputs| {
            outputs.iter().zip(&shapes).map(|(output, shape)| output.conform(shape)).collect()
        })?;
    name_results(scope, node, scope.builder.while_loop(condition, body, &tensors))
}

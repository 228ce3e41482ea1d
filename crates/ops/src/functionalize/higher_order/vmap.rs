//! Saved `torch.vmap` calls. The nodes between two markers are traced for one row.

use rushlight_ir::{Graph, Op, Size, Var};
use rushlight_pt2::{Argument, Node, Target};
use rustc_hash::FxHashSet;

use super::subgraph::{Output, Role, Rows, Subgraph};
use super::wrappers::random_state;
use super::{MALFORMED, Result};
use crate::call::wrap_axis;
use crate::functionalize::alias::Alias;
use crate::functionalize::scope::{Body, Named, Scope, flatten, name_of, read_by};

const UNFINISHED: &str = "a vmap call does not end in the graph where it starts";

#[derive(Clone, Copy, PartialEq)]
enum Marker {
    /// `(count, randomness)`
    Start,
    /// `(tensor, axis, level)` gives one row of the tensor.
    Enter,
    /// `(row, level, count, axis)` gives all rows, stacked on the axis.
    Leave,
    End,
}

fn marker_named(name: &str) -> Option<Marker> {
    Some(match name.strip_prefix("torch._functorch.predispatch.")? {
        "_vmap_increment_nesting" => Marker::Start,
        "_add_batch_dim" => Marker::Enter,
        "_remove_batch_dim" => Marker::Leave,
        "_vmap_decrement_nesting" => Marker::End,
        _ => return None,
    })
}

fn marker(node: &Node) -> Option<Marker> {
    if let Target::Python(name) = &node.target { marker_named(name) } else { None }
}

pub fn is_marker(name: &str) -> bool {
    marker_named(name).is_some()
}

pub fn starts_region(node: &Node) -> bool {
    marker(node).is_some_and(|marker| marker != Marker::End)
}

/// One call's nodes. Those of a call inside it count as ordinary.
#[derive(Default)]
struct Region<'b> {
    entering: Vec<&'b Node>,
    ordinary: Vec<&'b Node>,
    leaving: Vec<&'b Node>,
    /// With the markers.
    length: usize,
}

impl<'b> Region<'b> {
    fn starting(nodes: &[&'b Node]) -> Result<Region<'b>> {
        if marker(nodes[0]) != Some(Marker::Start) {
            return Region::unmarked(nodes);
        }
        let (mut region, mut depth) = (Region::default(), 0);
        for (position, &node) in nodes.iter().enumerate().skip(1) {
            match (marker(node), depth) {
                (Some(Marker::End), 0) => return Ok(Region { length: position + 1, ..region }),
                (Some(Marker::Enter), 0) => region.entering.push(node),
                (Some(Marker::Leave), 0) => region.leaving.push(node),
                (marker, _) => {
                    depth += i32::from(marker == Some(Marker::Start))
                        - i32::from(marker == Some(Marker::End));
                    region.ordinary.push(node);
                }
            }
        }
        Err(UNFINISHED.into())
    }

    /// In a branch or loop body, export drops the markers at both ends. The levels remain.
    fn unmarked(nodes: &[&'b Node]) -> Result<Region<'b>> {
        let (mut region, own) = (Region::default(), level(nodes[0]));
        for &node in nodes {
            match marker(node).filter(|_| level(node) == own) {
                Some(Marker::Leave) => region.leaving.push(node),
                _ if !region.leaving.is_empty() => break,
                Some(Marker::Enter) => region.entering.push(node),
                _ => region.ordinary.push(node),
            }
            region.length += 1;
        }
        if region.leaving.is_empty() { Err(UNFINISHED.into()) } else { Ok(region) }
    }
}

fn level(node: &Node) -> Option<i64> {
    match input(node, if marker(node)? == Marker::Enter { 2 } else { 1 }) {
        Ok(Argument::Number(level)) => level.as_int(),
        _ => None,
    }
}

fn defined_by<'b>(nodes: &[&'b Node]) -> impl Iterator<Item = &'b Argument> {
    nodes.iter().flat_map(|node| flatten(&node.outputs))
}

fn input(node: &Node, position: usize) -> Result<&Argument> {
    Ok(&node.inputs.get(position).ok_or(MALFORMED)?.1)
}

fn axis(scope: &Scope<'_>, node: &Node, position: usize, tensor: Var<'_>) -> Result<usize> {
    Ok(wrap_axis(
        scope.evaluate(input(node, position)?)?.as_int().ok_or(MALFORMED)?,
        tensor.rank(),
    )?)
}

/// Lowers the call that starts at the first of `nodes`, and gives the number of nodes in it.
pub fn lower_region<'b>(scope: &mut Scope<'b>, nodes: &[&'b Node]) -> Result<usize> {
    let region = Region::starting(nodes)?;
    let (inside, after) = nodes.split_at(region.length);
    let (mut inputs, mut operands) = (Vec::new(), Vec::new());
    for &node in &region.entering {
        let operand = scope.named(input(node, 0)?)?;
        let axis = axis(scope, node, 1, operand.read()?.as_tensor().ok_or(MALFORMED)?)?;
        inputs.push(node.outputs.first().ok_or(MALFORMED)?);
        operands.push((operand, Role::Rows(axis)));
    }
    let mut results =
        region.leaving.iter().map(|node| input(node, 0)).collect::<Result<Vec<_>>>()?;
    let mut known = FxHashSet::from_iter(defined_by(inside).filter_map(name_of));
    for argument in read_by(&region.ordinary).chain(results.iter().copied()) {
        if name_of(argument).is_some_and(|name| known.insert(name)) {
            inputs.push(argument);
            operands.push((scope.named(argument)?, Role::Whole));
        }
    }
    // What is the same for all rows may be read later without a marker.
    let escaping = defined_by(&region.ordinary).filter(|output| {
        name_of(output).is_some_and(|name| scope.is_read_later(name, after.len()))
    });
    let escaping = Vec::from_iter(escaping);
    results.extend(&escaping);

    let body = Body { graph: scope.graph, inputs, nodes: region.ordinary, outputs: results };
    let row = Subgraph::lower(scope.builder, scope.context.clone(), &body, &operands)?;
    let (count, randomness) = match (marker(nodes[0]), input(nodes[0], 1)?) {
        (Some(Marker::Start), Argument::String(mode)) => (input(nodes[0], 0)?, &**mode),
        _ if may_draw(&row.graph) => {
            return Err("the file does not say whether the rows of this vmap call share their random numbers".into());
        }
        _ => (input(region.leaving.first().ok_or(MALFORMED)?, 2)?, ""),
    };
    let mut stacks = run_rows(scope, count, randomness, &row)?.into_iter();
    let targets = Vec::from_iter(defined_by(&region.leaving).chain(escaping));
    let mut values = Vec::new();
    for (position, output) in row.outputs.iter().enumerate() {
        let stack = if let Output::Nothing = output { None } else { stacks.next() };
        values.push(match (output, stack) {
            (Output::Scalar(value), _) if row.is_known_outside(value) => {
                Named::Scalar(value.clone())
            }
            (Output::Scalar(_), Some(stack)) => Named::Scalar(stack.select(0, 0).item()),
            (Output::Tensor(port), Some(stack)) => {
                let value = match region.leaving.get(position) {
                    Some(node) => stack.move_axis(0, axis(scope, node, 3, stack)?),
                    None => stack.select(0, 0),
                };
                let layout = scope.layout_of(targets.get(position), value);
                Named::Tensor(match port.and_then(|port| row.ports[port].alias.as_ref()) {
                    Some(source) => source.view(value, layout),
                    None => Alias::new(value, layout),
                })
            }
            _ => Named::Nothing,
        });
    }
    scope.check_builder()?;
    scope.define_all(&targets, values)?;
    Ok(region.length)
}

/// Gives the results stacked: from all rows at once where every primitive allows, else by a loop.
fn run_rows<'b>(
    scope: &Scope<'b>,
    count: &Argument,
    randomness: &str,
    row: &Subgraph<'b>,
) -> Result<Vec<Var<'b>>> {
    let builder = scope.builder;
    let count: Size =
        scope.evaluate(count)?.as_scalar().and_then(|count| count.as_size()).ok_or(MALFORMED)?;
    let differ = Vec::from_iter(row.ports.iter().map(|port| port.role != Role::Whole));
    if row.written().any(|position| !differ[position]) {
        return Err("a function under vmap writes to a tensor that all rows share".into());
    }
    let draws_differ = randomness == "different" && may_draw(&row.graph);
    let at_once = if draws_differ { None } else { builder.vectorized(&row.graph, &differ, &count) };
    let (last, stacks) = match at_once {
        Some(graph) => {
            let mut stacks = builder.inline(&graph, &row.values_with_rows(&count));
            (stacks.split_off(row.result_count()), stacks)
        }
        None => {
            let random_state = (randomness == "same").then(|| random_state(builder));
            row.over_rows(builder, Rows { random_state, ..Rows::new(count) })?
        }
    };
    row.write_all_back(&last)?;
    Ok(stacks)
}

fn may_draw(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| match &node.op {
        Op::Kernel(call) => call.operator.starts_with("reference::random_"),
        op => op.subgraphs().iter().any(may_draw),
    })
}

//! Branches and loops.

use rushlight_ir::{DType, Graph, Size, Var};
use rushlight_pt2::Argument;

use super::subgraph::{Role, Rows, Subgraph, as_tensor};
use super::wrappers::{random_state, set_random_state};
use super::{MALFORMED, Result, Site};
use crate::functionalize::scope::{Body, Context, Named};

type Operands<'b> = Vec<(Named<'b>, Role)>;

impl<'b> Site<'_, 'b> {
    /// The lists at these positions, joined.
    fn operands(&self, lists: &[(usize, Role)]) -> Result<Operands<'b>> {
        let mut operands = Vec::new();
        for &(position, role) in lists {
            operands.extend(self.values(position)?.into_iter().map(|value| (value, role)));
        }
        Ok(operands)
    }

    fn subgraph(&self, position: usize, operands: &Operands<'b>) -> Result<Subgraph<'b>> {
        self.subgraph_in(self.scope.context.clone(), position, operands)
    }

    fn subgraph_in(
        &self,
        context: Context<'b>,
        position: usize,
        operands: &Operands<'b>,
    ) -> Result<Subgraph<'b>> {
        Subgraph::lower(self.scope.builder, context, &Body::of(self.graph(position)?), operands)
    }

    /// The integer or boolean at a position where only torch 2.6 has one.
    fn old_setting(&self, position: usize) -> Option<usize> {
        let Argument::Number(value) = self.at(position).ok()? else { return None };
        value.as_int()?.try_into().ok()
    }
}

pub fn cond<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let builder = site.scope.builder;
    let predicate = as_tensor(builder, &site.scope.named(site.at(0)?)?)?.ok_or(MALFORMED)?;
    let operands = site.operands(&[(3, Role::Whole)])?;
    let branches = [site.subgraph(1, &operands)?, site.subgraph(2, &operands)?];
    run_one_of(site, &branches, |graphs, values| {
        builder.cond(predicate, graphs.try_into().expect("there are two branches"), values)
    })
}

pub fn switch<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let builder = site.scope.builder;
    let index = as_tensor(builder, &site.scope.named(site.at(0)?)?)?.ok_or(MALFORMED)?;
    let operands = site.operands(&[(2, Role::Whole)])?;
    let lower = |branch: &'b Argument| {
        let Argument::Graph(graph) = branch else { return Err(MALFORMED.into()) };
        Subgraph::lower(builder, site.scope.context.clone(), &Body::of(graph), &operands)
    };
    let Argument::List(branches) = site.at(1)? else { return Err(MALFORMED.into()) };
    let branches = branches.iter().map(lower).collect::<Result<Vec<_>>>()?;
    run_one_of(site, &branches, |graphs, values| {
        bisect(&graphs, 0, &[&[index.cast(DType::I64)], values].concat())
    })
}

/// Runs the graph that the first operand numbers, or the nearest, on the other operands.
fn bisect<'b>(graphs: &[Graph], first: usize, operands: &[Var<'b>]) -> Vec<Var<'b>> {
    let (builder, half) = (operands[0].builder, graphs.len() / 2);
    if half == 0 {
        return builder.inline(&graphs[0], &operands[1..]);
    }
    let halves = [(&graphs[..half], first), (&graphs[half..], first + half)];
    let halves = halves.map(|(graphs, first)| {
        builder.subgraph(operands, |_, inputs| bisect(graphs, first, inputs))
    });
    builder.cond(operands[0].lt(first + half), halves, operands)
}

/// `choose` runs one of the graphs on the values. Each gives its results, and then every operand
/// that any of them writes to.
fn run_one_of<'b>(
    site: &Site<'_, 'b>,
    branches: &[Subgraph<'b>],
    choose: impl FnOnce(Vec<Graph>, &[Var<'b>]) -> Vec<Var<'b>>,
) -> Result<Vec<Named<'b>>> {
    let first = branches.first().ok_or(MALFORMED)?;
    let mut written = Vec::from_iter(branches.iter().flat_map(Subgraph::written));
    written.sort_unstable();
    written.dedup();
    let graphs = branches.iter().map(|branch| {
        let mut graph = branch.graph.clone();
        let last = graph.outputs.split_off(branch.result_count());
        graph.outputs.extend(written.iter().map(|&position| last[position]));
        graph
    });
    let values = choose(graphs.collect(), &first.values());
    site.scope.check_builder()?;
    let (results, updates) = values.split_at(first.result_count());
    written
        .iter()
        .zip(updates)
        .try_for_each(|(&position, &value)| first.write_back(position, value))?;
    first.name_results(site.scope, site.outputs, results)
}

/// The condition and the body.
fn while_graphs<'b>(site: &Site<'_, 'b>, context: &Context<'b>) -> Result<[Subgraph<'b>; 2]> {
    let operands = site.operands(&[(2, Role::Carried), (3, Role::Whole)])?;
    let lower = |position| site.subgraph_in(context.clone(), position, &operands);
    let [condition, body] = [lower(0)?, lower(1)?];
    if condition.written().next().is_some() {
        return Err("a loop's condition writes to an operand, which is not supported".into());
    }
    if condition.result_count() != 1 || body.result_count() != body.carried_count() {
        return Err(MALFORMED.into());
    }
    Ok([condition, body])
}

/// Runs a while loop. Gives the ports at the end, and the number of trips if `counts`.
fn run_while<'b>(
    site: &Site<'_, 'b>,
    [condition, body]: &[Subgraph<'b>; 2],
    counts: bool,
) -> (Vec<Var<'b>>, Var<'b>) {
    let builder = site.scope.builder;
    let mut last = builder.while_loop(
        &[vec![builder.scalar(DType::I64, 0)], body.values()].concat(),
        |nested, inputs| condition.trip(nested, &inputs[1..]).0[0],
        |nested, inputs| {
            let trips = if counts { inputs[0] + 1 } else { inputs[0] };
            [vec![trips], body.trip(nested, &inputs[1..]).1].concat()
        },
    );
    (last.split_off(1), last[0])
}

pub fn while_loop<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let graphs @ [_, body] = &while_graphs(site, &site.scope.context)?;
    let (last, _) = run_while(site, graphs, false);
    body.write_all_back(&last)?;
    body.name_results(site.scope, site.outputs, &last)
}

/// The stacks can be sized only once the trips are counted, so a first pass does just that.
pub fn while_loop_stacked<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let builder = site.scope.builder;
    let state = random_state(builder);
    let silent = while_graphs(site, &Context { is_silent: true, ..site.scope.context.clone() })?;
    let count = run_while(site, &silent, true).1.item_up_to(&Size::from(i64::from(i32::MAX)));
    set_random_state(state);

    let [condition, mut body] = while_graphs(site, &site.scope.context)?;
    // The condition still runs before each trip, since it may draw random numbers or print.
    body.graph = builder.subgraph(&body.values(), |nested, inputs| {
        nested.inline(&condition.graph, inputs);
        nested.inline(&body.graph, inputs)
    });
    let (last, stacks) = body.over_rows(builder, Rows::new(count.clone()))?;
    condition.trip(builder, &last);
    body.write_all_back(&last)?;
    // With no trip, the initial values make the only row.
    let padded = stacks.iter().zip(&last).map(|(&stack, last)| {
        let missing = (Size::ONE - &count).maximum(0);
        let rows = builder.concat(&[stack, last.unsqueeze(0).slice(0, 0, missing, 1)], 0);
        site.scope.context.history.without_gradient(rows)
    });
    body.name_results(site.scope, site.outputs, &Vec::from_iter(padded))
}

fn row_count(body: &Subgraph<'_>) -> Result<Size> {
    let rows = body.ports.iter().find(|port| matches!(port.role, Role::Rows(_)));
    Ok(rows.ok_or(MALFORMED)?.value.size(0))
}

/// Gives the last carried values, and then the body's other results stacked.
fn fold_rows<'b>(
    site: &Site<'_, 'b>,
    operands: &Operands<'b>,
    reverse: bool,
) -> Result<Vec<Named<'b>>> {
    let body = site.subgraph(0, operands)?;
    let first_stacked = body.carried_count();
    let rows = Rows { count: row_count(&body)?, reverse, first_stacked, random_state: None };
    let (last, stacks) = body.over_rows(site.scope.builder, rows)?;
    body.write_all_back(&last)?;
    body.name_results(site.scope, site.outputs, &[&last[..first_stacked], &stacks].concat())
}

pub fn map<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    fold_rows(site, &site.operands(&[(1, Role::Rows(0)), (2, Role::Whole)])?, false)
}

pub fn scan<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (axis, reverse, extra) = match site.old_setting(3).zip(site.old_setting(4)) {
        Some((axis, reverse)) => (axis, reverse != 0, 5),
        None => (0, false, 3),
    };
    let lists = [(1, Role::Carried), (2, Role::Rows(axis)), (extra, Role::Whole)];
    fold_rows(site, &site.operands(&lists)?, reverse)
}

/// The first row starts a scan over the others.
pub fn associative_scan<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (builder, axis) = (site.scope.builder, site.old_setting(2));
    let (mut heads, mut carried, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for value in site.values(1)? {
        let rows = as_tensor(builder, &value)?.ok_or(MALFORMED)?.move_axis(axis.unwrap_or(0), 0);
        heads.push(rows.narrow(0, 0, 1));
        carried.push((Named::fresh(rows.select(0, 0)), Role::Carried));
        rest.push((Named::fresh(rows.slice(0, 1, rows.size(0) - 1, 1)), Role::Rows(0)));
    }
    let extra = if axis.is_none() { site.operands(&[(2, Role::Whole)])? } else { Vec::new() };
    let body = site.subgraph(0, &[carried, rest, extra].concat())?;
    if body.written().next().is_some() {
        return Err("the function of an associative scan writes to an operand".into());
    }
    let (_, tails) = body.over_rows(builder, Rows::new(row_count(&body)?))?;
    let joined = heads
        .iter()
        .zip(tails)
        .map(|(&head, tail)| builder.concat(&[head, tail], 0).move_axis(0, axis.unwrap_or(0)));
    body.name_results(site.scope, site.outputs, &Vec::from_iter(joined))
}

//! The body of a branch or loop, lowered by itself, and the values that cross into and out of it.

use rushlight_ir::{Builder, Expr, Graph, Size, Symbol, Type, Var};
use rushlight_pt2::Argument;

use super::{MALFORMED, Result};
use crate::functionalize::alias::Alias;
use crate::functionalize::operator::overwrite;
use crate::functionalize::scope::{Body, Context, Named, Scope};

/// What a body sees of an operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// At first the operand, and then what the trip before gave. These come first.
    Carried,
    /// One position of this axis at a time.
    Rows(usize),
    Whole,
}

/// An operand that crosses into a body as a tensor. Scalars do so only if they are carried.
pub struct Port<'b> {
    /// With any axis of rows moved to the front.
    pub value: Var<'b>,
    pub role: Role,
    pub alias: Option<Alias<'b>>,
}

/// What one of a body's saved outputs is.
pub enum Output {
    /// A tensor, and the port that it is a view of.
    Tensor(Option<usize>),
    /// A scalar, which crosses as a 0-d tensor.
    Scalar(Expr),
    Nothing,
}

pub struct Subgraph<'b> {
    /// Takes the ports. Gives the results, and then each port as the body's writes leave it.
    pub graph: Graph,
    pub ports: Vec<Port<'b>>,
    pub outputs: Vec<Output>,
    /// Symbols from this index on get their values inside.
    first_own_symbol: usize,
}

/// A tensor, or a scalar as one.
pub fn as_tensor<'b>(builder: &'b Builder, value: &Named<'b>) -> Result<Option<Var<'b>>> {
    Ok(match value {
        Named::Scalar(scalar) => Some(builder.scalar_tensor(scalar)),
        other => other.read()?.as_tensor(),
    })
}

impl<'b> Subgraph<'b> {
    pub fn lower(
        builder: &'b Builder,
        context: Context<'b>,
        body: &Body<'b>,
        operands: &[(Named<'b>, Role)],
    ) -> Result<Subgraph<'b>> {
        let (nested, first_own_symbol) = (&builder.nested(), builder.symbol_count());
        let mut scope = Scope::new(nested, context, body.graph);
        let (mut ports, mut inner_ports, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        let mut cross = |value: Var<'b>, alias: Option<&Alias<'b>>, role, name| -> Result<_> {
            let (value, shape) = match role {
                Role::Rows(axis) if axis >= value.rank() => return Err(MALFORMED.into()),
                Role::Rows(axis) => {
                    let rows = value.move_axis(axis, 0);
                    (rows, rows.shape().split_off(1))
                }
                _ => (value, value.shape()),
            };
            let input = nested.input(Type { dtype: value.dtype(), shape });
            ports.push(Port { value, role, alias: alias.cloned() });
            inner_ports.push(Alias::external(input, scope.layout_of(name, input)));
            Ok(inner_ports[inner_ports.len() - 1].clone())
        };
        for (position, (operand, role)) in operands.iter().enumerate() {
            let name = body.inputs.get(position);
            inputs.push(match operand {
                Named::Tensor(alias) => {
                    Named::Tensor(cross(alias.read()?, Some(alias), *role, name)?)
                }
                Named::Scalar(value) if *role == Role::Carried => Named::Scalar(
                    cross(builder.scalar_tensor(value), None, *role, name)?.read()?.item(),
                ),
                Named::Scalar(value) => Named::Scalar(value.clone()),
                Named::Subclass(parts) => {
                    let mut crossed = Vec::new();
                    for (attribute, part) in parts {
                        crossed.push((
                            attribute.clone(),
                            cross(part.read()?, Some(part), *role, None)?,
                        ));
                    }
                    Named::Subclass(crossed)
                }
                Named::Nothing => Named::Nothing,
            });
        }
        let (mut outputs, mut values) = (Vec::new(), Vec::new());
        for output in scope.run_body(body, inputs)? {
            values.extend(as_tensor(nested, &output)?);
            outputs.push(match output {
                Named::Tensor(alias) => {
                    Output::Tensor(inner_ports.iter().position(|port| port.shares_storage(&alias)))
                }
                Named::Scalar(value) => Output::Scalar(value),
                _ => Output::Nothing,
            });
        }
        for port in &inner_ports {
            values.push(port.read()?);
        }
        scope.check_builder()?;
        let subgraph = Subgraph { graph: nested.finish(&values), ports, outputs, first_own_symbol };
        subgraph.check_writes()?;
        Ok(subgraph)
    }

    /// Inside, each port has a storage of its own, so a write would not reach the others.
    fn check_writes(&self) -> Result<()> {
        for port in self.written().map(|position| &self.ports[position]) {
            let shares = |other: &&Port<'b>| {
                other
                    .alias
                    .as_ref()
                    .zip(port.alias.as_ref())
                    .is_some_and(|(a, b)| a.shares_storage(b))
            };
            if port.role == Role::Carried || self.ports.iter().filter(shares).count() > 1 {
                return Err("a branch or loop body writes to an operand that it carries, or that shares its storage with another; clone it first".into());
            }
        }
        Ok(())
    }

    pub fn result_count(&self) -> usize {
        self.graph.outputs.len() - self.ports.len()
    }

    pub fn carried_count(&self) -> usize {
        self.ports.iter().take_while(|port| port.role == Role::Carried).count()
    }

    pub fn values(&self) -> Vec<Var<'b>> {
        self.ports.iter().map(|port| port.value).collect()
    }

    /// The positions of the ports that the body writes to.
    pub fn written(&self) -> impl Iterator<Item = usize> {
        let last = &self.graph.outputs[self.result_count()..];
        (0..last.len()).filter(|&position| last[position] != self.graph.inputs[position])
    }

    /// Whether a scalar has its value outside the body too.
    pub fn is_known_outside(&self, value: &Expr) -> bool {
        let mut is_known = true;
        value.for_each_symbol(&mut |symbol: &Symbol| {
            is_known &= symbol.index() < self.first_own_symbol
        });
        is_known
    }

    /// Adds the body to a graph. Gives its results, and the ports as the next trip sees them.
    pub fn trip<'n>(
        &self,
        builder: &'n Builder,
        inputs: &[Var<'n>],
    ) -> (Vec<Var<'n>>, Vec<Var<'n>>) {
        let mut results = builder.inline(&self.graph, inputs);
        let mut next = results.split_off(self.result_count());
        next.iter_mut()
            .zip(&results)
            .take(self.carried_count())
            .for_each(|(next, &result)| *next = result);
        (results, next)
    }

    /// Runs the body once for each of `count` rows.
    /// Gives the ports at the end, and the results from `first_stacked` on, stacked.
    pub fn over_rows(
        &self,
        builder: &'b Builder,
        Rows { count, reverse, first_stacked, random_state }: Rows<'b>,
    ) -> Result<(Vec<Var<'b>>, Vec<Var<'b>>)> {
        let rows = self.graph.outputs.get(first_stacked..self.result_count()).ok_or(MALFORMED)?;
        let mut operands = self.values_with_rows(&count);
        for row in self.graph.types(rows) {
            if !row.shape.iter().all(|size| self.is_known_outside(&size.into())) {
                return Err(
                    "the results of a loop's trips are stacked, but their sizes depend on data"
                        .into(),
                );
            }
            operands.push(builder.full(row.dtype, &[vec![count.clone()], row.shape].concat(), 0));
        }
        let mut ports = builder.repeat(
            &count,
            &operands,
            random_state.as_slice(),
            |nested, trip, operands, state| {
                state.iter().for_each(|&state| super::wrappers::set_random_state(state));
                let row = if reverse { &count - 1 - trip } else { trip.clone() };
                let (ports, stacks) = operands.split_at(self.ports.len());
                let has_rows = |position: usize| matches!(self.ports[position].role, Role::Rows(_));
                let inputs =
                    ports.iter().enumerate().map(|(position, &port)| match has_rows(position) {
                        true => port.slice(0, &row, 1, 1).squeeze(0),
                        false => port,
                    });
                let inputs = Vec::from_iter(inputs);
                let (results, mut next) = self.trip(nested, &inputs);
                for position in (0..ports.len()).filter(|&position| has_rows(position)) {
                    next[position] = match next[position] == inputs[position] {
                        true => ports[position],
                        false => with_row(ports[position], &row, next[position]),
                    };
                }
                let rows = stacks.iter().zip(&results[first_stacked..]);
                next.extend(rows.map(|(&stack, &result)| with_row(stack, &row, result)));
                next
            },
        );
        let stacks = ports.split_off(self.ports.len());
        Ok((ports, stacks))
    }

    /// The ports, with those that have rows required to have `count` of them.
    pub fn values_with_rows(&self, count: &Size) -> Vec<Var<'b>> {
        let conformed = |port: &Port<'b>| match port.role {
            Role::Rows(_) => port.value.conform(&port.value.shape_with(0, count)),
            _ => port.value,
        };
        self.ports.iter().map(conformed).collect()
    }

    /// Applies the body's write to one port's operand.
    pub fn write_back(&self, position: usize, value: Var<'b>) -> Result<()> {
        let port = &self.ports[position];
        let value = if let Role::Rows(axis) = port.role { value.move_axis(0, axis) } else { value };
        port.alias.iter().try_for_each(|alias| overwrite(alias, value))
    }

    /// Applies all of the body's writes, given every port's last value.
    pub fn write_all_back(&self, last: &[Var<'b>]) -> Result<()> {
        self.written().try_for_each(|position| self.write_back(position, last[position]))
    }

    /// Gives each of a node's saved outputs its value, from the tensors that crossed out.
    pub fn name_results(
        &self,
        scope: &Scope<'b>,
        saved: &[&Argument],
        values: &[Var<'b>],
    ) -> Result<Vec<Named<'b>>> {
        scope.check_builder()?;
        let mut values = values.iter().copied();
        let name = |(position, output): (usize, &Output)| {
            let Output::Nothing = output else {
                let (value, name) = (values.next()?, saved.get(position));
                return Some(match name {
                    Some(Argument::Tensor(_)) => {
                        Named::Tensor(Alias::new(value, scope.layout_of(name, value)))
                    }
                    _ => Named::Scalar(value.item()),
                });
            };
            Some(Named::Nothing)
        };
        Ok(self.outputs.iter().enumerate().map(name).collect::<Option<_>>().ok_or(MALFORMED)?)
    }
}

/// How [`Subgraph::over_rows`] goes through them.
pub struct Rows<'b> {
    pub count: Size,
    pub reverse: bool,
    pub first_stacked: usize,
    /// A state from which every trip starts its random draws.
    pub random_state: Option<Var<'b>>,
}

impl Rows<'_> {
    /// From the first to the last, with every result stacked.
    pub fn new(count: Size) -> Self {
        Rows { count, reverse: false, first_stacked: 0, random_state: None }
    }
}

fn with_row<'b>(stack: Var<'b>, position: &Size, row: Var<'b>) -> Var<'b> {
    stack.update_slice(0, position, 1, row.unsqueeze(0))
}

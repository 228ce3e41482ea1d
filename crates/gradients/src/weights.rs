//! Turns weights into inputs, which can have gradients, and back again.

use rushlight_ir::{Layout, Module, Node, Op, ParameterKind, State, Tensor};
use rushlight_pt2::{InputKind, Program, Weight, WeightValue};

use crate::Result;

/// One saved tensor, with the names that are tied to it.
#[derive(Clone)]
pub struct Freed {
    pub names: Vec<String>,
    pub value: Tensor,
    is_state: bool,
}

fn plain(input: &InputKind) -> Option<(&String, &Tensor)> {
    match input {
        InputKind::Weight(Weight { name, value: WeightValue::Plain(value), .. }) => {
            Some((name, value))
        }
        _ => None,
    }
}

/// Makes inputs of the weights with these names, and of those tied to them. Also gives, for each of
/// the program's arguments, the weight's name if it is one of them.
pub fn free(program: &mut Program, names: &[&str]) -> (Vec<Freed>, Vec<Option<String>>) {
    let mut freed = Vec::<Freed>::new();
    for (name, value) in program.inputs.iter().filter_map(plain) {
        if names.contains(&&**name) && freed.iter().all(|other| other.value != *value) {
            freed.push(Freed { names: Vec::new(), value: value.clone(), is_state: false });
        }
    }
    let mut arguments = Vec::new();
    for input in &mut program.inputs {
        if let Some((name, value)) = plain(input)
            && let Some(weight) = freed.iter_mut().find(|weight| weight.value == *value)
        {
            weight.names.push(name.clone());
            arguments.push(Some(name.clone()));
            weight.is_state |= matches!(input, InputKind::Weight(own) if own.is_state);
            *input = InputKind::User;
        } else if matches!(input, InputKind::User | InputKind::Fixed { .. }) {
            arguments.push(None);
        }
    }
    (freed, arguments)
}

/// The graph input that the argument with this name is, if it is a tensor.
pub fn position_of(module: &Module, name: &str) -> Option<usize> {
    match module.parameters.iter().find(|parameter| parameter.name == name)?.kind {
        ParameterKind::Tensor(position) => Some(position),
        _ => None,
    }
}

impl Freed {
    pub fn positions(&self, module: &Module) -> Vec<usize> {
        self.names.iter().filter_map(|name| position_of(module, name)).collect()
    }

    /// As an input it has a storage of its own, which no write through another name would reach.
    pub fn check_writes(&self, module: &Module, rest: &Program) -> Result<()> {
        let shares = |other: &Tensor| other.storage() == self.value.storage();
        let is_shared = self.names.len() > 1
            || rest.inputs.iter().filter_map(plain).any(|(_, other)| shares(other));
        let is_written = self.is_state
            || self.positions(module).iter().any(|own| module.written.contains(own))
            || module.state.iter().any(|state| shares(&state.initial));
        match is_shared && is_written {
            true => Err(format!(
                "`{}` has no gradient: the model writes to its storage, which has other names",
                self.names[0]
            )),
            false => Ok(()),
        }
    }

    /// Makes it a constant again, or state if the model writes to it.
    pub fn bind(&self, module: &mut Module) {
        for name in &self.names {
            let Some(position) = position_of(module, name) else { continue };
            module.parameters.retain(|parameter| parameter.name != *name);
            let (graph, value) = (&mut module.graph, self.value.clone());
            let input = graph.inputs.remove(position);
            let last = graph.inputs.len();
            if self.is_state || module.written.contains(&position) {
                let names = vec![(name.clone(), Layout::contiguous(&graph.ty(input).shape))];
                module.state.push(State { initial: value, names });
                graph.inputs.push(input);
            } else {
                let (op, origin) = (Op::Constant(value), Default::default());
                graph.nodes.insert(
                    0,
                    Node { op, inputs: Default::default(), outputs: [input][..].into(), origin },
                );
            }
            let tensors = module.parameters.iter_mut().filter_map(|own| match &mut own.kind {
                ParameterKind::Tensor(position) => Some(position),
                _ => None,
            });
            for own in tensors.chain(&mut module.written) {
                *own = if *own == position { last } else { *own - usize::from(*own > position) };
            }
        }
    }
}

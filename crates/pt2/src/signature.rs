//! Says what each of a graph's inputs and outputs is.

use rustc_hash::FxHashMap;

use crate::error::{Result, damaged, unsupported};
use crate::json::{InputSpec, OutputSpec};
use crate::weights::{Home, Weights};
use crate::{Argument, Graph, InputKind, OutputKind, Weight, WeightRole, WeightValue};

fn check_count(what: &str, described: usize, present: usize) -> Result<()> {
    if described == present {
        return Ok(());
    }
    Err(damaged(format!("the signature describes {described} {what}, but the graph has {present}")))
}

pub(crate) fn inputs(
    specs: Vec<InputSpec>,
    graph: &Graph,
    weights: &mut Weights,
) -> Result<Vec<InputKind>> {
    check_count("inputs", specs.len(), graph.inputs.len())?;
    let describe = |(position, (spec, input)): (usize, (InputSpec, &Argument))| {
        let (name, role, home) = match spec {
            InputSpec::UserInput {} => return user_input(position, input, graph),
            InputSpec::ConstantInput { name } => return Ok(InputKind::Fixed { name }),
            InputSpec::Token {} => return Ok(InputKind::Token),
            InputSpec::CustomObj { arg, custom_obj_name } => {
                return Err(unsupported(format!(
                    "`{custom_obj_name}` is an object of class `{}`, whose code is not in the file",
                    arg.class_fqn
                )));
            }
            InputSpec::Parameter { parameter_name } => {
                (parameter_name, WeightRole::Parameter, Home::StateDict)
            }
            InputSpec::Buffer { buffer_name, persistent: true } => {
                (buffer_name, WeightRole::Buffer, Home::StateDict)
            }
            InputSpec::Buffer { buffer_name, .. } => {
                (buffer_name, WeightRole::Constant, Home::Constants)
            }
            InputSpec::TensorConstant { tensor_constant_name } => {
                (tensor_constant_name, WeightRole::Constant, Home::Constants)
            }
        };
        let weight = Weight { value: weights.value(&name, home)?, name, role, is_state: false };
        check_weight(&weight, input, graph)?;
        Ok(InputKind::Weight(weight))
    };
    specs.into_iter().zip(&graph.inputs).enumerate().map(describe).collect()
}

fn user_input(position: usize, input: &Argument, graph: &Graph) -> Result<InputKind> {
    match input {
        Argument::Tensor(name) if graph.tensors.contains_key(name) => Ok(InputKind::User),
        Argument::Scalar(name) if graph.scalars.contains_key(name) => Ok(InputKind::User),
        Argument::Tensor(name) | Argument::Scalar(name) => {
            Err(damaged(format!("the input `{name}` has no recorded type")))
        }
        Argument::Object(class) => Err(unsupported(format!(
            "an input is an object of class `{class}`, whose code is not in the file"
        ))),
        _ => Ok(InputKind::Fixed { name: format!("input_{position}") }),
    }
}

fn check_weight(
    Weight { name, value, .. }: &Weight,
    input: &Argument,
    graph: &Graph,
) -> Result<()> {
    let recorded = match input {
        Argument::Tensor(input) => graph.tensors.get(input),
        _ => None,
    };
    let recorded =
        recorded.ok_or_else(|| damaged(format!("the weight `{name}` has no recorded type")))?;
    let WeightValue::Plain(tensor) = value else { return Ok(()) };
    let shape = &recorded.layout.shape;
    let fits = shape.len() == tensor.shape().len()
        && (shape.iter().zip(tensor.shape()))
            .all(|(size, &stored)| size.known_usize().is_none_or(|size| size == stored));
    if fits && recorded.dtype == tensor.dtype() {
        return Ok(());
    }
    Err(damaged(format!(
        "the weight `{name}` is stored as {} {:?}, but the graph takes {} {shape:?}",
        tensor.dtype(),
        tensor.shape(),
        recorded.dtype,
    )))
}

pub(crate) fn outputs(
    specs: Vec<OutputSpec>,
    graph: &Graph,
    inputs: &[InputKind],
) -> Result<Vec<OutputKind>> {
    check_count("outputs", specs.len(), graph.outputs.len())?;
    let (mut weights, mut users) = (FxHashMap::default(), FxHashMap::default());
    for (position, (kind, input)) in inputs.iter().zip(&graph.inputs).enumerate() {
        match (kind, input) {
            (InputKind::Weight(weight), _) => weights.insert(weight.name.as_str(), position),
            (InputKind::User, Argument::Tensor(name)) => users.insert(name.as_str(), position),
            _ => None,
        };
    }
    let mutation = |positions: &FxHashMap<&str, usize>, name: &str| match positions.get(name) {
        Some(&input) => Ok(OutputKind::Mutation { input }),
        None => Err(damaged(format!("an output updates `{name}`, which is not an input"))),
    };
    let describe = |spec| match spec {
        OutputSpec::UserOutput {}
        | OutputSpec::LossOutput {}
        | OutputSpec::GradientToParameter {}
        | OutputSpec::GradientToUserInput {} => Ok(OutputKind::User),
        OutputSpec::BufferMutation { buffer_name: name }
        | OutputSpec::ParameterMutation { parameter_name: name } => mutation(&weights, &name),
        OutputSpec::UserInputMutation { user_input_name } => mutation(&users, &user_input_name),
        OutputSpec::Token {} => Ok(OutputKind::Token),
    };
    specs.into_iter().map(describe).collect()
}

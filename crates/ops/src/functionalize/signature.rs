//! The program as a whole: its parameters, weights, state and results.

use rushlight_backend::Registry;
use rushlight_ir::{
    Builder, DType, Expr, Graph, Layout, Message, Module, Op, Parameter, ParameterKind, State,
    Storage, Tensor, Type, Var, layout,
};
use rushlight_pt2::{Argument, InputKind, OutputKind, Program, Weight, WeightValue};
use rustc_hash::FxHashMap;

use super::alias::Alias;
use super::scope::{Context, Named, Scope};
use super::symbols::KnownSymbols;
use super::{History, Result};

/// Functionalizes and lowers a program in which every operator is supported.
pub fn lower(program: &Program, registry: &Registry) -> Result<Module> {
    lower_with(program, registry, History::Ignored)
}

/// As [`lower`]. A recorded history leaves markers in the graph, for differentiation.
pub fn lower_with(program: &Program, registry: &Registry, history: History) -> Result<Module> {
    let builder = &Builder::new(program.symbols.len());
    let mut module = Module::default();
    let mut context = Context {
        registry,
        symbols: KnownSymbols::default(),
        autocasts: false,
        is_silent: false,
        history,
    };
    let mut weights = Weights::new(builder, program);
    let mut tensor_parameters = Vec::new();
    let mut inputs = Vec::new();
    for (kind, argument) in program.inputs.iter().zip(&program.graph.inputs) {
        inputs.push(match kind {
            InputKind::Token => Named::Nothing,
            InputKind::Weight(weight) => weights.add(weight),
            InputKind::User | InputKind::Fixed { .. } => {
                let (parameter, input) =
                    add_parameter(builder, program, kind, argument, &mut context)?;
                module.parameters.push(parameter);
                if let Named::Tensor(alias) = &input {
                    tensor_parameters.push(alias.clone());
                }
                input
            }
        });
    }
    for guard in &program.guards {
        let condition = guard.condition.substitute(&|symbol| context.symbols.get(symbol));
        let condition = condition.ok_or_else(|| {
            format!("the guard `{}` reads a value that no input gives", guard.text)
        })?;
        builder.check(
            condition,
            Message::text(format!("the model was exported on the condition that {}", guard.text)),
        );
    }

    let mut scope = Scope::new(builder, context, &program.graph);
    let outputs = scope.run(inputs.clone())?;
    builder.set_origin(Default::default());
    let values = outputs.iter().map(Named::read).collect::<Result<Vec<_>>>()?;
    let mut results = Vec::new();
    for (kind, value) in program.outputs.iter().zip(values) {
        let Some(value) =
            value.as_tensor().or_else(|| Some(builder.scalar_tensor(value.as_scalar()?)))
        else {
            continue;
        };
        match kind {
            OutputKind::Token => {}
            OutputKind::User => results.push(value),
            OutputKind::Mutation { input } => {
                let Some(Named::Tensor(target)) = inputs.get(*input) else {
                    return Err("only a tensor can be written to".into());
                };
                let old = target.read()?;
                target.write(value.cast(old.dtype()).expand(&old.shape()))?;
            }
        }
    }
    module.result_count = results.len();

    let is_state = |payload: &&Payload<'_>| payload.is_state || payload.root.was_written();
    let state = Vec::from_iter(weights.payloads.iter().filter(is_state));
    let roots = tensor_parameters.iter().chain(state.iter().map(|payload| &payload.root));
    for (position, root) in roots.enumerate().filter(|(_, root)| root.was_written()) {
        module.written.push(position);
        results.push(root.read()?);
    }
    scope.check_builder()?;
    module.symbol_count = builder.symbol_count();
    module.graph = builder.finish(&results);
    for payload in state {
        make_input(&mut module.graph, payload.constant);
        module.state.push(payload.state.clone());
    }
    Ok(module)
}

fn add_parameter<'b>(
    builder: &'b Builder,
    program: &Program,
    kind: &InputKind,
    argument: &Argument,
    context: &mut Context<'_>,
) -> Result<(Parameter, Named<'b>)> {
    let mut bind =
        |symbol: &rushlight_ir::Symbol| context.symbols.learn(symbol, symbol.clone().into());
    let unrecorded = |name: &str| format!("the file does not describe the input `{name}`");
    let (name, kind, named) = match (kind, argument) {
        (_, Argument::Tensor(name)) => {
            let meta = program.graph.tensors.get(name).ok_or_else(|| unrecorded(name))?;
            meta.layout.shape.iter().for_each(|size| size.for_each_symbol(&mut bind));
            let kind = ParameterKind::Tensor(builder.graph().inputs.len());
            let input = builder.input(Type::new(meta.dtype, &meta.layout.shape));
            (name.clone(), kind, Named::Tensor(Alias::external(input, meta.layout.clone())))
        }
        (_, Argument::Scalar(name)) => {
            let value = program.graph.scalars.get(name).ok_or_else(|| unrecorded(name))?;
            value.for_each_symbol(&mut bind);
            (name.clone(), ParameterKind::Scalar(value.clone()), Named::Scalar(value.clone()))
        }
        (InputKind::Fixed { name }, Argument::Number(value)) => (
            name.clone(),
            ParameterKind::Scalar((*value).into()),
            Named::Scalar(Expr::from(*value)),
        ),
        (InputKind::Fixed { name }, Argument::String(text)) => {
            (name.clone(), ParameterKind::Fixed(format!("{text:?}")), Named::Nothing)
        }
        (InputKind::Fixed { name }, Argument::None) => {
            (name.clone(), ParameterKind::Fixed("None".into()), Named::Nothing)
        }
        _ => return Err("an input is neither a tensor, a number, a string nor None".into()),
    };
    Ok((Parameter { name, kind }, named))
}

/// Turns a constant that turned out to be written into the graph's last input.
fn make_input(graph: &mut Graph, constant: Var<'_>) {
    graph.nodes.retain(|node| {
        !(matches!(node.op, Op::Constant(_)) && node.outputs[..] == [constant.value])
    });
    graph.inputs.push(constant.value);
}

/// One saved storage. It is a constant unless something writes to it, and then it is state.
struct Payload<'b> {
    constant: Var<'b>,
    root: Alias<'b>,
    state: State,
    /// Whether it is state without being written.
    is_state: bool,
}

struct Weights<'b> {
    builder: &'b Builder,
    payloads: Vec<Payload<'b>>,
    /// The position in `payloads` of each storage that has been met.
    positions: FxHashMap<(Storage, DType), usize>,
    /// For each storage, the tensor that all of its names stand for, if they agree.
    sole_views: FxHashMap<(Storage, DType), Option<Tensor>>,
}

impl<'b> Weights<'b> {
    fn new(builder: &'b Builder, program: &Program) -> Weights<'b> {
        let mut sole_views = FxHashMap::default();
        for input in &program.inputs {
            let InputKind::Weight(weight) = input else { continue };
            let tensors = match &weight.value {
                WeightValue::Plain(tensor) => vec![tensor],
                WeightValue::Subclass { parts, .. } => {
                    parts.iter().map(|(_, tensor)| tensor).collect()
                }
            };
            for tensor in tensors {
                let covers = tensor.layout().is_dense()
                    && tensor.bytes().len() == tensor.storage().bytes().len();
                let sole = sole_views
                    .entry((tensor.storage().clone(), tensor.dtype()))
                    .or_insert(covers.then(|| tensor.clone()));
                sole.take_if(|sole| sole != tensor);
            }
        }
        Weights { builder, payloads: Vec::new(), positions: FxHashMap::default(), sole_views }
    }

    fn add(&mut self, Weight { name, value, is_state, .. }: &Weight) -> Named<'b> {
        match value {
            WeightValue::Plain(tensor) => {
                Named::Tensor(self.add_tensor(name.into(), tensor, *is_state))
            }
            WeightValue::Subclass { parts, .. } => {
                let part = |(attribute, tensor): &(String, Tensor)| {
                    (
                        attribute.clone(),
                        self.add_tensor(format!("{name}.{attribute}"), tensor, *is_state),
                    )
                };
                Named::Subclass(parts.iter().map(part).collect())
            }
        }
    }

    fn add_tensor(&mut self, name: String, tensor: &Tensor, is_state: bool) -> Alias<'b> {
        let key = (tensor.storage().clone(), tensor.dtype());
        let sole = self.sole_views[&key].clone();
        let position = *self.positions.entry(key).or_insert_with(|| {
            let elements = tensor.storage().bytes().len() / tensor.dtype().size();
            let flat =
                || Tensor::contiguous(tensor.dtype(), vec![elements], tensor.storage().clone());
            let initial = sole.clone().or_else(flat).expect("the elements fill the storage");
            let constant = self.builder.constant(initial.clone());
            let root = Alias::external(constant, initial.layout());
            self.payloads.push(Payload {
                constant,
                root,
                state: State { initial, names: Vec::new() },
                is_state,
            });
            self.payloads.len() - 1
        });
        let payload = &mut self.payloads[position];
        payload.is_state |= is_state;
        if sole.is_some() {
            payload.state.names.push((name, Layout::contiguous(&payload.constant.shape())));
            return payload.root.clone();
        }
        payload.state.names.push((name, tensor.layout()));
        let Layout { shape, offset, .. } = tensor.layout();
        // A slice is written in place, where a general view would need a scatter.
        let view = match layout::is_contiguous(tensor.shape(), tensor.strides()) {
            true => payload.constant.slice(0, offset, tensor.count(), 1).reshape(&shape),
            false => payload.constant.strided(tensor.layout()),
        };
        payload.root.view(view, tensor.layout())
    }
}

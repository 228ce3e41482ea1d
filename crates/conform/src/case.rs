//! One call with its data, and the program of one node that makes it.

use std::fmt;
use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_ir::{Builder, DType, Layout, Number, Tensor, Type};
use rushlight_ops::{Arg, Call};
use rushlight_pt2::{
    Argument, CallSignature, Graph, InputKind, MemoryFormat, Node, OutputKind, Program, Target,
    TensorMeta, Tree,
};
use rushlight_schema::{self as schema, Schema};

use crate::Result;

/// An argument.
#[derive(Clone)]
pub enum Given {
    None,
    Tensor(Tensor),
    Number(Number),
    Text(String),
    DType(DType),
    MemoryFormat(MemoryFormat),
    List(Vec<Given>),
}

/// A result of a call.
#[derive(Clone)]
pub enum Returned {
    None,
    Tensor(Type),
    Number,
}

impl Returned {
    pub fn of(result: &Arg<'_>) -> Returned {
        match result {
            Arg::Tensor(tensor) => Returned::Tensor(tensor.ty()),
            Arg::Scalar(_) => Returned::Number,
            _ => Returned::None,
        }
    }
}

/// What a built-in operator returns, if it takes these arguments. An absent one has its default.
pub fn infer(
    registry: &Registry,
    schema: &Arc<Schema>,
    arguments: &[Option<Given>],
) -> Result<Vec<Returned>> {
    fn traced<'b>(builder: &'b Builder, given: &Given) -> Arg<'b> {
        match given {
            Given::None => Arg::None,
            Given::Tensor(tensor) => builder.input(Type::of(tensor)).into(),
            Given::Number(number) => Arg::Scalar((*number).into()),
            Given::Text(text) => Arg::String(text.clone()),
            Given::DType(dtype) => Arg::DType(*dtype),
            Given::MemoryFormat(format) => Arg::MemoryFormat(*format),
            Given::List(items) => Arg::list(items.iter().map(|item| traced(builder, item))),
        }
    }
    let builder = &Builder::new(0);
    let given = arguments.iter().map(|given| Some(traced(builder, given.as_ref()?)));
    let lowered = Call::new(builder, registry, schema.clone(), given.collect())?.lower()?;
    Ok(lowered.results.iter().map(Returned::of).collect())
}

pub struct Case {
    pub schema: Arc<Schema>,
    /// An absent one has its default.
    pub arguments: Vec<Option<Given>>,
    /// Each item of a list has its own.
    pub results: Vec<Returned>,
}

impl Case {
    /// With the program's inputs.
    pub fn program(&self) -> (Program, Vec<(String, Tensor)>) {
        let (mut graph, mut tensors) = (Graph::default(), Vec::new());
        let mut inputs = Vec::new();
        for (declared, given) in self.schema.arguments().iter().zip(&self.arguments) {
            let argument = given.as_ref().map(|given| saved(given, &mut tensors));
            inputs.extend(argument.map(|argument| (declared.name.clone(), argument)));
        }
        for (name, tensor) in &tensors {
            graph.inputs.push(record(&mut graph.tensors, name.clone(), &Type::of(tensor)));
        }
        let results = if self.schema.returns().is_empty() { &[][..] } else { &self.results };
        for (index, result) in results.iter().enumerate() {
            let name = format!("result{index}");
            graph.outputs.push(match result {
                Returned::None => Argument::None,
                Returned::Tensor(ty) => record(&mut graph.tensors, name, ty),
                Returned::Number => Argument::Scalar(name),
            });
        }
        let outputs = match self.schema.returns() {
            [only] if matches!(only.ty, schema::Type::List(..)) => {
                vec![Argument::List(graph.outputs.clone())]
            }
            _ => graph.outputs.clone(),
        };
        let (name, overload) = (self.schema.qualified_name().into(), self.schema.overload().into());
        let target = Target::Operator { name, overload };
        graph.nodes.push(Node { target, inputs, outputs, origin: Default::default() });
        let program = Program {
            inputs: vec![InputKind::User; graph.inputs.len()],
            outputs: vec![OutputKind::User; graph.outputs.len()],
            graph,
            symbols: Vec::new(),
            guards: Vec::new(),
            call: CallSignature { inputs: Tree::Leaf, outputs: Tree::Leaf, argument_names: vec![] },
            torch_version: None,
        };
        (program, tensors)
    }
}

fn record(
    records: &mut impl Extend<(String, Arc<TensorMeta>)>,
    name: String,
    ty: &Type,
) -> Argument {
    let layout = Layout::contiguous(&ty.shape);
    let meta = TensorMeta { dtype: ty.dtype, layout, strided: true, accelerator: None };
    records.extend([(name.clone(), meta.into())]);
    Argument::Tensor(name)
}

fn saved(given: &Given, tensors: &mut Vec<(String, Tensor)>) -> Argument {
    match given {
        Given::None => Argument::None,
        Given::Tensor(tensor) => {
            let name = format!("tensor{}", tensors.len());
            tensors.push((name.clone(), tensor.clone()));
            Argument::Tensor(name)
        }
        Given::Number(number) => Argument::Number(*number),
        Given::Text(text) => Argument::String(text.clone()),
        Given::DType(dtype) => Argument::DType(*dtype),
        Given::MemoryFormat(format) => Argument::MemoryFormat(*format),
        Given::List(items) => Argument::List(items.iter().map(|own| saved(own, tensors)).collect()),
    }
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Given::None => f.write_str("None"),
            Given::Tensor(tensor) => write!(f, "{}", Type::of(tensor)),
            Given::Number(number) => write!(f, "{number}"),
            Given::Text(text) => write!(f, "{text:?}"),
            Given::DType(dtype) => write!(f, "{dtype}"),
            Given::MemoryFormat(format) => write!(f, "{format:?}"),
            Given::List(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Given::to_string)).join(", "))
            }
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = self.schema.arguments().iter().zip(&self.arguments);
        let shown =
            arguments.filter_map(|(own, given)| Some(format!("{}={}", own.name, given.as_ref()?)));
        write!(f, "{}({})", self.schema.full_name(), Vec::from_iter(shown).join(", "))
    }
}

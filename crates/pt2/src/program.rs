//! A saved program, as the reader hands it on: names resolved, expressions parsed, weights mapped.

use std::sync::Arc;

use rushlight_ir::{DType, Expr, Layout, Number, OrderedMap, Origin, Symbol, Tensor};

use crate::CallSignature;

/// One exported program.
#[derive(Clone, Debug)]
pub struct Program {
    pub graph: Graph,
    /// What each of the graph's inputs is.
    pub inputs: Vec<InputKind>,
    /// What each of the graph's outputs is.
    pub outputs: Vec<OutputKind>,
    /// Every symbol that the file names, by index. An input symbol (`sN`) has the range that
    /// PyTorch enforces, so a recorded minimum of 2 or less is 0 here, and the sample's value as
    /// its hint. A data-dependent symbol (`uN`, `zufN`) is unbounded.
    pub symbols: Vec<Symbol>,
    /// Conditions on the input symbols: `guards_code`, and the ranges of derived sizes.
    pub guards: Vec<Guard>,
    /// How the caller's arguments and the results nest.
    pub call: CallSignature,
    pub torch_version: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Guard {
    /// The condition, with each `L[...]` size or integer replaced by its recorded expression.
    pub condition: Expr,
    /// The condition as the user should see it.
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum InputKind {
    /// A tensor or a symbolic scalar that the caller gives.
    User,
    /// A Python value fixed at export. The graph's input is that literal.
    Fixed {
        name: String,
    },
    Weight(Weight),
    /// Orders side effects, and has no value.
    Token,
}

#[derive(Clone, Debug)]
pub struct Weight {
    /// The dotted name.
    pub name: String,
    pub role: WeightRole,
    pub value: WeightValue,
    /// Whether it must be state even if this program never writes to it. No file says so.
    pub is_state: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightRole {
    Parameter,
    Buffer,
    /// Anything outside the state dict, such as a buffer that is not persistent.
    Constant,
}

#[derive(Clone, Debug)]
pub enum WeightValue {
    /// Names for one payload share one storage.
    Plain(Tensor),
    /// A tensor subclass, with its inner tensors by attribute name.
    Subclass { class: String, parts: Vec<(String, Tensor)> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputKind {
    User,
    /// The new value of the graph input at this position: a buffer, parameter or user input.
    Mutation {
        input: usize,
    },
    Token,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub inputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Argument>,
    /// The recorded dtype, sizes and strides of each named tensor.
    pub tensors: OrderedMap<String, Arc<TensorMeta>>,
    /// The recorded expression of each named integer, float and boolean.
    pub scalars: OrderedMap<String, Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorMeta {
    pub dtype: DType,
    pub layout: Layout,
    /// False for sparse and other layouts that strides do not describe.
    pub strided: bool,
    /// The index of the device that it was traced on, unless that was the CPU.
    pub accelerator: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub target: Target,
    /// Arguments by name. The positional arguments of a higher-order operator have empty names.
    pub inputs: Vec<(String, Argument)>,
    pub outputs: Vec<Argument>,
    pub origin: Origin,
}

impl Node {
    /// The graphs among its inputs, and in lists among them.
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        let items = self.inputs.iter().flat_map(|(_, argument)| match argument {
            Argument::List(items) => &items[..],
            single => std::slice::from_ref(single),
        });
        items.filter_map(
            |item| if let Argument::Graph(graph) = item { Some(&**graph) } else { None },
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// `torch.ops.aten.add.Tensor` has the name `aten::add` and the overload `Tensor`. The default
    /// overload is empty.
    Operator { name: String, overload: String },
    /// `torch.ops.higher_order.cond` is `cond`.
    HigherOrder(String),
    /// Any other callable, spelt as saved: `_operator.add`, `torch.sym_max`.
    Python(String),
}

#[derive(Clone, Debug)]
pub enum Argument {
    None,
    Number(Number),
    String(String),
    /// The name of a tensor or a token.
    Tensor(String),
    /// The name of a run-time integer, float or boolean.
    Scalar(String),
    List(Vec<Argument>),
    Map(Vec<(String, Argument)>),
    DType(DType),
    /// A tensor layout: true if it is strided.
    Layout {
        strided: bool,
    },
    MemoryFormat(MemoryFormat),
    /// A device type, such as `cpu` or `cuda`.
    Device(String),
    Graph(Box<Graph>),
    Operator(Target),
    /// A custom object, by its class.
    Object(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryFormat {
    Contiguous,
    ChannelsLast,
    ChannelsLast3d,
    Preserve,
}

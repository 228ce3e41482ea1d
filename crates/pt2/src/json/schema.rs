//! The fields of torch's serialization schema that the reader uses, under their saved names.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Entries, Float};

#[derive(Deserialize)]
pub(crate) struct Program<'a> {
    #[serde(borrow)]
    pub graph_module: GraphModule<'a>,
    pub range_constraints: Entries<Range>,
    pub schema_version: Version,
    pub torch_version: Option<String>,
    #[serde(default)]
    pub guards_code: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct VersionOnly {
    pub schema_version: Version,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Version {
    pub major: u32,
    pub minor: u32,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Range {
    pub min_val: Option<i128>,
    pub max_val: Option<i128>,
}

#[derive(Deserialize)]
pub(crate) struct GraphModule<'a> {
    #[serde(borrow)]
    pub graph: Graph<'a>,
    pub signature: Signature,
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: NamedTuples,
}

/// A program, skipping everything but how it is called.
#[derive(Deserialize)]
pub(crate) struct CallOnly {
    pub graph_module: CallOnlyModule,
}

#[derive(Deserialize)]
pub(crate) struct CallOnlyModule {
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: NamedTuples,
}

pub(crate) type NamedTuples = FxHashMap<String, NamedTuple>;

#[derive(Deserialize)]
pub(crate) struct NamedTuple {
    pub field_names: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct ModuleCall {
    pub signature: Option<ModuleCallSignature>,
}

#[derive(Deserialize)]
pub(crate) struct ModuleCallSignature {
    pub in_spec: String,
    pub out_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(crate) struct TreeSpec {
    #[serde(rename = "type")]
    pub class: Option<String>,
    pub context: serde_json::Value,
    pub children_spec: Vec<TreeSpec>,
}

#[derive(Deserialize)]
pub(crate) struct Graph<'a> {
    #[serde(borrow)]
    pub inputs: Vec<Argument<'a>>,
    pub outputs: Vec<Argument<'a>>,
    pub nodes: Vec<Node<'a>>,
    pub tensor_values: Entries<TensorMeta<'a>>,
    pub sym_int_values: Entries<Symbolic<'a>>,
    pub sym_bool_values: Entries<Symbolic<'a>>,
    #[serde(default)]
    pub sym_float_values: Entries<Symbolic<'a>>,
}

#[derive(Deserialize)]
pub(crate) struct Node<'a> {
    #[serde(borrow)]
    pub target: Cow<'a, str>,
    pub inputs: Vec<NamedArgument<'a>>,
    pub outputs: Vec<Argument<'a>>,
    #[serde(default)]
    pub metadata: Metadata<'a>,
}

/// These are most of a file and repeat often, so they are left escaped until first seen.
#[derive(Default, Deserialize)]
pub(crate) struct Metadata<'a> {
    #[serde(borrow)]
    pub stack_trace: Option<&'a RawValue>,
    pub nn_module_stack: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(crate) struct NamedArgument<'a> {
    pub name: String,
    #[serde(borrow)]
    pub arg: Argument<'a>,
}

/// Some unions of the schema hold a few of these same members, so this stands for them too.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::enum_variant_names, reason = "the names are the file's")]
pub(crate) enum Argument<'a> {
    AsNone(IgnoredAny),
    AsTensor(Named),
    AsTensors(Vec<Named>),
    AsNestedTensors(Vec<Vec<Named>>),
    AsName(String),
    AsBool(bool),
    AsBools(Vec<bool>),
    AsInt(i64),
    AsInts(Vec<i64>),
    AsIntLists(Vec<Vec<i64>>),
    AsFloat(Float),
    AsFloats(Vec<Float>),
    AsFloatLists(Vec<Vec<Float>>),
    AsComplex {
        real: Float,
        imag: Float,
    },
    AsString(String),
    AsStrings(Vec<String>),
    #[serde(rename = "as_sym_int", alias = "as_sym_bool", alias = "as_sym_float")]
    #[serde(alias = "as_optional_tensor")]
    AsUnion(Box<Argument<'a>>),
    #[serde(rename = "as_sym_ints", alias = "as_sym_bools", alias = "as_sym_floats")]
    #[serde(alias = "as_optional_tensors")]
    AsUnions(Vec<Argument<'a>>),
    AsStringToArgument(Entries<Argument<'a>>),
    AsScalarType(u32),
    AsMemoryFormat(u32),
    AsLayout(u32),
    AsDevice(Device<'a>),
    AsGraph {
        #[serde(borrow)]
        graph: Box<Graph<'a>>,
    },
    AsOperator(String),
    AsCustomObj {
        class_fqn: String,
    },
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub(crate) struct Device<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    pub index: Option<i64>,
}

/// The saved number of `torch.strided`.
pub(crate) const STRIDED: u32 = 7;

#[derive(Deserialize)]
pub(crate) struct TensorMeta<'a> {
    pub dtype: u32,
    #[serde(borrow)]
    pub sizes: Vec<Symbolic<'a>>,
    pub strides: Vec<Symbolic<'a>>,
    pub storage_offset: Symbolic<'a>,
    pub device: Device<'a>,
    pub layout: u32,
}

#[derive(Deserialize)]
pub(crate) enum Symbolic<'a> {
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_expr")]
    Expr {
        #[serde(borrow)]
        expr_str: Cow<'a, str>,
        hint: Option<Hint>,
    },
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Hint {
    pub as_int: Option<i64>,
}

#[derive(Deserialize)]
pub(crate) struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InputSpec {
    UserInput {},
    ConstantInput { name: String },
    Parameter { parameter_name: String },
    Buffer { buffer_name: String, persistent: bool },
    TensorConstant { tensor_constant_name: String },
    CustomObj { arg: CustomObject, custom_obj_name: String },
    Token {},
}

#[derive(Deserialize)]
pub(crate) struct CustomObject {
    pub class_fqn: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputSpec {
    UserOutput {},
    LossOutput {},
    GradientToParameter {},
    GradientToUserInput {},
    BufferMutation { buffer_name: String },
    ParameterMutation { parameter_name: String },
    UserInputMutation { user_input_name: String },
    Token {},
}

#[derive(Deserialize)]
pub(crate) struct PayloadConfig<'a> {
    #[serde(borrow)]
    pub config: Entries<Payload<'a>>,
}

#[derive(Deserialize)]
pub(crate) struct Payload<'a> {
    pub path_name: String,
    pub use_pickle: bool,
    #[serde(borrow)]
    pub tensor_meta: Option<TensorMeta<'a>>,
}

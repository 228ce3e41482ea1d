//! Turns a saved graph into a [`Graph`].

use std::sync::Arc;

use rushlight_ir::{DType, Layout, MAX_RANK, Number, OrderedMap, Size};
use rustc_hash::FxHashMap;

use crate::error::{Result, damaged, over_limit, unsupported};
use crate::json::{self, Float, Named, STRIDED};
use crate::origin::Origins;
use crate::symbolic::Symbols;
use crate::{Argument, Graph, Limits, MemoryFormat, Node, Target, TensorMeta, encoding};

pub(crate) struct GraphReader<'r, 'a> {
    symbols: &'r mut Symbols,
    origins: Origins<'a>,
    /// By saved spelling, with the name that users know.
    targets: FxHashMap<String, (Target, Arc<str>)>,
    /// Records repeat, so equal ones are shared.
    metas: OrderedMap<TensorMeta, Arc<TensorMeta>>,
    /// Before torch 2.8, a subgraph node's only result is saved as a list of one.
    lone_results_are_lists: bool,
    limits: Limits,
    node_count: usize,
    /// How many graphs lie around the next one.
    depth: usize,
}

impl<'r, 'a> GraphReader<'r, 'a> {
    pub(crate) fn new(symbols: &'r mut Symbols, version: json::Version, limits: Limits) -> Self {
        let (origins, targets, metas) = Default::default();
        let lone_results_are_lists = version.minor < 8;
        Self {
            symbols,
            origins,
            targets,
            metas,
            lone_results_are_lists,
            limits,
            node_count: 0,
            depth: 0,
        }
    }

    pub(crate) fn graph(&mut self, saved: json::Graph<'a>) -> Result<Graph> {
        self.node_count += saved.nodes.len();
        if self.node_count > self.limits.nodes {
            let what = format!("the program has at least {} nodes", self.node_count);
            return Err(over_limit(what, "nodes", self.limits.nodes));
        }
        if self.depth > self.limits.nesting {
            let what = format!("the program has at least {} levels of subgraphs", self.depth);
            return Err(over_limit(what, "nesting", self.limits.nesting));
        }
        let mut tensors = OrderedMap::default();
        tensors.reserve_exact(saved.tensor_values.0.len());
        for (name, meta) in saved.tensor_values.0 {
            let meta = self.tensor_meta(&name, &meta)?;
            let shared = self.metas.entry(meta).or_insert_with_key(|meta| meta.clone().into());
            tensors.insert(name, shared.clone());
        }
        let scalars = [saved.sym_int_values, saved.sym_bool_values, saved.sym_float_values]
            .into_iter()
            .flat_map(|table| table.0)
            .map(|(name, value)| Ok((name, self.symbols.scalar(&value)?)))
            .collect::<Result<_>>()?;
        Ok(Graph {
            inputs: self.arguments(saved.inputs)?,
            nodes: saved.nodes.into_iter().map(|node| self.node(node)).collect::<Result<_>>()?,
            outputs: self.arguments(saved.outputs)?,
            tensors,
            scalars,
        })
    }

    fn tensor_meta(&mut self, name: &str, saved: &json::TensorMeta) -> Result<TensorMeta> {
        let rank = saved.sizes.len();
        if rank > MAX_RANK {
            return Err(unsupported(format!("`{name}` has {rank} axes; the limit is {MAX_RANK}")));
        }
        let mut sizes = |saved: &[json::Symbolic]| -> Result<Vec<Size>> {
            saved.iter().map(|size| self.symbols.size(size)).collect()
        };
        let shape = sizes(&saved.sizes)?;
        if shape.iter().any(|size| size.known().is_some_and(i64::is_negative)) {
            return Err(damaged(format!("`{name}` has a negative size")));
        }
        let strided = saved.layout == STRIDED;
        let layout = if !strided {
            Layout::contiguous(&shape)
        } else if saved.strides.len() == rank {
            let strides = sizes(&saved.strides)?;
            Layout { shape, strides, offset: self.symbols.size(&saved.storage_offset)? }
        } else {
            return Err(damaged(format!("the sizes and strides of `{name}` differ in number")));
        };
        let accelerator = (saved.device.kind != "cpu").then(|| saved.device.index.unwrap_or(0));
        Ok(TensorMeta { dtype: dtype(saved.dtype)?, layout, strided, accelerator })
    }

    fn node(&mut self, saved: json::Node<'a>) -> Result<Node> {
        let (target, operator) = self.target(&saved.target);
        let mut inputs = (saved.inputs.into_iter())
            .map(|input| Ok((input.name, self.argument(input.arg)?)))
            .collect::<Result<_>>()?;
        if matches!(target, Target::HigherOrder(_)) {
            inputs = encoding::regrouped(inputs)?;
        }
        let mut outputs = self.arguments(saved.outputs)?;
        if self.lone_results_are_lists
            && let (Target::HigherOrder(_), [Argument::List(results)]) = (&target, &mut outputs[..])
            && results.len() == 1
        {
            outputs = std::mem::take(results);
        }
        Ok(Node { target, inputs, outputs, origin: self.origins.of(operator, &saved.metadata) })
    }

    fn target(&mut self, spelling: &str) -> (Target, Arc<str>) {
        if let Some(known) = self.targets.get(spelling) {
            return known.clone();
        }
        let path = spelling.strip_prefix("torch.ops.").and_then(|path| path.split_once('.'));
        let (target, operator) = match path {
            None => (Target::Python(spelling.to_owned()), spelling.to_owned()),
            Some(("higher_order", name)) => {
                (Target::HigherOrder(name.to_owned()), format!("higher_order::{name}"))
            }
            Some((namespace, rest)) => {
                let operator =
                    format!("{namespace}::{}", rest.strip_suffix(".default").unwrap_or(rest));
                let (name, overload) = operator.split_once('.').unwrap_or((&operator, ""));
                (Target::Operator { name: name.into(), overload: overload.into() }, operator)
            }
        };
        self.targets.entry(spelling.to_owned()).or_insert((target, operator.into())).clone()
    }

    fn arguments(&mut self, saved: Vec<json::Argument<'a>>) -> Result<Vec<Argument>> {
        saved.into_iter().map(|argument| self.argument(argument)).collect()
    }

    fn argument(&mut self, saved: json::Argument<'a>) -> Result<Argument> {
        use json::Argument::*;
        let tensor = |tensor: Named| Argument::Tensor(tensor.name);
        let boolean = |value| Argument::Number(Number::Bool(value));
        let int = |value| Argument::Number(Number::Int(value));
        let float = |Float(value)| Argument::Number(Number::Float(value));
        Ok(match saved {
            AsNone(_) => Argument::None,
            AsTensor(value) => tensor(value),
            AsTensors(values) => list(values, tensor),
            AsNestedTensors(lists) => list(lists, |values| list(values, tensor)),
            AsName(name) => Argument::Scalar(name),
            AsBool(value) => boolean(value),
            AsBools(values) => list(values, boolean),
            AsInt(value) => int(value),
            AsInts(values) => list(values, int),
            AsIntLists(lists) => list(lists, |values| list(values, int)),
            AsFloat(value) => float(value),
            AsFloats(values) => list(values, float),
            AsFloatLists(lists) => list(lists, |values| list(values, float)),
            AsComplex { real, imag } => Argument::Number(Number::Complex(real.0, imag.0)),
            AsString(value) => Argument::String(value),
            AsStrings(values) => list(values, Argument::String),
            AsUnion(member) => self.argument(*member)?,
            AsUnions(members) => Argument::List(self.arguments(members)?),
            AsStringToArgument(entries) => Argument::Map(
                (entries.0.into_iter())
                    .map(|(key, value)| Ok((key, self.argument(value)?)))
                    .collect::<Result<_>>()?,
            ),
            AsScalarType(number) => Argument::DType(dtype(number)?),
            AsMemoryFormat(number) => Argument::MemoryFormat(memory_format(number)?),
            AsLayout(number) => Argument::Layout { strided: number == STRIDED },
            AsDevice(device) => Argument::Device(device.kind.into_owned()),
            AsGraph { graph } => {
                self.depth += 1;
                let graph = self.graph(*graph)?;
                self.depth -= 1;
                Argument::Graph(Box::new(graph))
            }
            AsOperator(spelling) => Argument::Operator(self.target(&spelling).0),
            AsCustomObj { class_fqn } => Argument::Object(class_fqn),
        })
    }
}

fn list<T>(values: Vec<T>, convert: impl Fn(T) -> Argument) -> Argument {
    Argument::List(values.into_iter().map(convert).collect())
}

pub(crate) fn dtype(number: u32) -> Result<DType> {
    Ok(match number {
        1 => DType::U8,
        2 => DType::I8,
        3 => DType::I16,
        4 => DType::I32,
        5 => DType::I64,
        6 => DType::F16,
        7 => DType::F32,
        8 => DType::F64,
        9 => DType::C32,
        10 => DType::C64,
        11 => DType::C128,
        12 => DType::Bool,
        13 => DType::BF16,
        28 => DType::U16,
        29 => DType::F8E4M3Fn,
        30 => DType::F8E5M2,
        31 => DType::F8E4M3Fnuz,
        32 => DType::F8E5M2Fnuz,
        33 => DType::F8E8M0Fnu,
        34 => DType::U32,
        35 => DType::U64,
        _ => {
            return Err(unsupported(format!("the program uses an unknown dtype, number {number}")));
        }
    })
}

fn memory_format(number: u32) -> Result<MemoryFormat> {
    match number {
        1 => Ok(MemoryFormat::Contiguous),
        2 => Ok(MemoryFormat::ChannelsLast),
        3 => Ok(MemoryFormat::ChannelsLast3d),
        4 => Ok(MemoryFormat::Preserve),
        _ => {
            Err(unsupported(format!("the program uses an unknown memory format, number {number}")))
        }
    }
}

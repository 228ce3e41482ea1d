//! Walks one saved graph, and holds what its names stand for.

use rushlight_backend::Registry;
use rushlight_ir::{Builder, Expr, Layout, Size, Symbol, Var};
use rushlight_pt2::{Argument, Graph, Node, Target, TensorMeta};
use rustc_hash::FxHashMap;

use super::alias::Alias;
use super::higher_order::{self, Site, vmap};
use super::symbols::KnownSymbols;
use super::{History, LowerError, Result, python};
use crate::call::Arg;
use crate::table::HasSpuriousAxes;

/// What a name stands for.
#[derive(Clone)]
pub enum Named<'b> {
    Tensor(Alias<'b>),
    Scalar(Expr),
    /// A tensor subclass, as its inner tensors.
    Subclass(Vec<(String, Alias<'b>)>),
    /// `None`, a token, or a literal that nothing computes with.
    Nothing,
}

/// What a subgraph inherits from the graph around it.
#[derive(Clone)]
pub struct Context<'r> {
    pub registry: &'r Registry,
    pub symbols: KnownSymbols,
    /// Whether this lies inside an autocast region.
    pub autocasts: bool,
    /// Whether printing is left out.
    pub is_silent: bool,
    pub history: History,
}

/// Nodes of a saved graph, with the names that they are given and those that they give.
pub struct Body<'g> {
    pub graph: &'g Graph,
    pub inputs: Vec<&'g Argument>,
    pub nodes: Vec<&'g Node>,
    pub outputs: Vec<&'g Argument>,
}

impl<'g> Body<'g> {
    pub fn of(graph: &'g Graph) -> Body<'g> {
        let (inputs, outputs) = (flatten(&graph.inputs), flatten(&graph.outputs));
        Body { graph, inputs, nodes: graph.nodes.iter().collect(), outputs }
    }
}

pub struct Scope<'b> {
    pub builder: &'b Builder,
    pub context: Context<'b>,
    pub graph: &'b Graph,
    /// Each is forgotten after its last reader.
    names: FxHashMap<&'b str, Named<'b>>,
    /// For each name that is read, how many nodes are left at its last reader. For an output, none.
    last_reads: FxHashMap<&'b str, usize>,
    /// The length of each list among the results of the node at hand.
    pub list_lengths: Vec<usize>,
}

impl<'b> Named<'b> {
    /// A new tensor with a storage of its own.
    pub fn fresh(value: Var<'b>) -> Named<'b> {
        Named::Tensor(Alias::new(value, Layout::contiguous(&value.shape())))
    }

    pub fn as_alias(&self) -> Option<&Alias<'b>> {
        if let Named::Tensor(alias) = self { Some(alias) } else { None }
    }

    pub fn read(&self) -> Result<Arg<'b>> {
        match self {
            Named::Tensor(alias) => Ok(alias.read()?.into()),
            Named::Scalar(value) => Ok(value.clone().into()),
            Named::Nothing => Ok(Arg::None),
            Named::Subclass(_) => {
                Err("a tensor subclass is used whole; call run_decompositions() before saving"
                    .into())
            }
        }
    }
}

/// The arguments with each list replaced by its items.
pub fn flatten(arguments: &[Argument]) -> Vec<&Argument> {
    let items = arguments.iter().map(|argument| match argument {
        Argument::List(items) => flatten(items),
        single => vec![single],
    });
    items.flatten().collect()
}

pub fn name_of(argument: &Argument) -> Option<&str> {
    if let Argument::Tensor(name) | Argument::Scalar(name) = argument { Some(name) } else { None }
}

/// The arguments that some nodes read.
pub fn read_by<'b>(nodes: &[&'b Node]) -> impl Iterator<Item = &'b Argument> {
    nodes.iter().flat_map(|node| &node.inputs).flat_map(|(_, argument)| match argument {
        Argument::Map(entries) => entries.iter().map(|(_, item)| item).collect(),
        other => flatten(std::slice::from_ref(other)),
    })
}

impl<'b> Scope<'b> {
    pub fn new(builder: &'b Builder, context: Context<'b>, graph: &'b Graph) -> Scope<'b> {
        Scope {
            builder,
            context,
            graph,
            names: FxHashMap::default(),
            last_reads: FxHashMap::default(),
            list_lengths: Vec::new(),
        }
    }

    /// Lowers the graph's nodes on these inputs, and gives its outputs.
    pub fn run(&mut self, inputs: Vec<Named<'b>>) -> Result<Vec<Named<'b>>> {
        self.run_body(&Body::of(self.graph), inputs)
    }

    pub fn run_body(&mut self, body: &Body<'b>, inputs: Vec<Named<'b>>) -> Result<Vec<Named<'b>>> {
        self.last_reads.reserve(body.nodes.len());
        for (done, &node) in body.nodes.iter().enumerate() {
            let left = body.nodes.len() - done;
            self.last_reads.extend(read_by(&[node]).filter_map(name_of).map(|name| (name, left)));
        }
        self.last_reads.extend(body.outputs.iter().filter_map(|own| Some((name_of(own)?, 0))));
        self.define_all(&body.inputs, inputs)?;
        let mut rest = &body.nodes[..];
        while let Some(&node) = rest.first() {
            self.builder.set_origin(node.origin.clone());
            let lowered = match vmap::starts_region(node) {
                true => vmap::lower_region(self, rest),
                false => self.lower_node(node).map(|()| 1),
            };
            let done;
            (done, rest) = rest.split_at(lowered.map_err(|error| LowerError {
                origin: error.origin.or(Some(node.origin.clone())),
                ..error
            })?);
            for name in read_by(done).filter_map(name_of) {
                if !self.is_read_later(name, rest.len()) {
                    self.names.remove(name);
                }
            }
        }
        body.outputs.iter().map(|output| self.named(output)).collect()
    }

    /// Whether an output reads the name, or one of the body's last `left` nodes.
    pub fn is_read_later(&self, name: &str, left: usize) -> bool {
        self.last_reads.get(name).is_some_and(|&own| own <= left)
    }

    fn lower_node(&mut self, node: &'b Node) -> Result<()> {
        let outputs = flatten(&node.outputs);
        let length = |output: &Argument| {
            if let Argument::List(items) = output { Some(items.len()) } else { None }
        };
        self.list_lengths = node.outputs.iter().filter_map(length).collect();
        let mut results = self.call(&node.target, &node.inputs, &outputs)?;
        self.check_builder()?;
        let is_token = |position| position == 0 && matches!(&node.target, Target::HigherOrder(_));
        for (position, (output, result)) in outputs.iter().zip(&mut results).enumerate() {
            let is_read = name_of(output).is_some_and(|name| self.last_reads.contains_key(name));
            match result {
                // Side results, such as saved statistics, differ from one device to another.
                Named::Tensor(_) if !is_read && position > 0 => *result = Named::Nothing,
                Named::Nothing if is_read && !is_token(position) => {
                    return Err(format!("result {position} is not supported").into());
                }
                _ => {}
            }
        }
        if let (Some(output), Some(Named::Tensor(first))) = (outputs.first(), results.first())
            && self.is_misrecorded(node, output, first.read()?)
        {
            for (&output, result) in outputs.iter().zip(results) {
                if let (Some(meta), Some(value)) =
                    (self.recorded(output), result.read()?.as_tensor())
                {
                    self.learn_sizes(&meta.layout.shape, value);
                    self.names.extend(name_of(output).map(|name| (name, Named::fresh(value))));
                }
            }
            return Ok(());
        }
        self.define_all(&outputs, results)
    }

    /// Whether tracing made a known mistake, which spoils its record of the later results too.
    fn is_misrecorded(&self, node: &Node, output: &Argument, value: Var<'b>) -> bool {
        self.recorded(output).is_some_and(|meta| meta.layout.shape.len() > value.rank())
            && self.schema_of(&node.target).is_ok_and(|schema| {
                self.context.registry.find::<HasSpuriousAxes>(schema.full_name()).is_some()
            })
    }

    fn learn_sizes(&mut self, recorded: &[Size], value: Var<'b>) {
        let pairs = recorded.iter().zip(value.shape());
        pairs.for_each(|(size, own)| self.learn(size.as_symbol(), own.into()));
    }

    /// `outputs` are the saved names of the results, flattened.
    pub fn call(
        &self,
        target: &Target,
        inputs: &'b [(String, Argument)],
        outputs: &[&'b Argument],
    ) -> Result<Vec<Named<'b>>> {
        let unknown = |name| format!("{name} is not supported here");
        match target {
            Target::Operator { .. } => self.call_operator(target, inputs, outputs),
            Target::HigherOrder(name) => {
                higher_order::find(name).ok_or_else(|| unknown(name))?(&Site {
                    scope: self,
                    inputs,
                    outputs,
                })
            }
            Target::Python(name) => {
                python::find(name).ok_or_else(|| unknown(name))?.call(self, inputs)
            }
        }
    }

    pub fn check_builder(&self) -> Result<()> {
        self.builder.take_fault().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub fn named(&self, argument: &Argument) -> Result<Named<'b>> {
        match argument {
            Argument::Tensor(name) | Argument::Scalar(name) => Ok(self
                .names
                .get(&**name)
                .cloned()
                .ok_or_else(|| format!("the value `{name}` is used before it is defined"))?),
            Argument::Number(value) => Ok(Named::Scalar((*value).into())),
            _ => Ok(Named::Nothing),
        }
    }

    /// The current value of a saved argument.
    pub fn evaluate(&self, argument: &Argument) -> Result<Arg<'b>> {
        Ok(match argument {
            Argument::None | Argument::Layout { strided: true } => Arg::None,
            Argument::Number(_) | Argument::Tensor(_) | Argument::Scalar(_) => {
                self.named(argument)?.read()?
            }
            Argument::String(text) | Argument::Device(text) => Arg::String(text.clone()),
            Argument::List(items) => {
                Arg::List(items.iter().map(|item| self.evaluate(item)).collect::<Result<_>>()?)
            }
            Argument::DType(dtype) => Arg::DType(*dtype),
            Argument::MemoryFormat(format) => Arg::MemoryFormat(*format),
            Argument::Layout { strided: false } => {
                return Err("sparse tensors are not supported".into());
            }
            Argument::Object(class) => {
                return Err(format!("an object of class {class} cannot be run from a file").into());
            }
            Argument::Map(_) | Argument::Graph(_) | Argument::Operator(_) => {
                return Err(
                    "only a higher-order operator takes a graph, an operator or a dictionary"
                        .into(),
                );
            }
        })
    }

    pub fn recorded(&self, argument: &Argument) -> Option<&'b TensorMeta> {
        let Argument::Tensor(name) = argument else { return None };
        self.graph.tensors.get(name).map(|meta| &**meta)
    }

    /// The strides that the file records for an output, or else row-major ones.
    pub fn layout_of(&self, output: Option<&&Argument>, value: Var<'_>) -> Layout {
        let meta = output.and_then(|output| self.recorded(output));
        meta.map_or_else(|| Layout::contiguous(&value.shape()), |meta| meta.layout.clone())
    }

    /// One of the file's sizes in our symbols, if all of its own have been met.
    pub fn translate(&self, size: &Size) -> Option<Size> {
        size.substitute(&|symbol| self.context.symbols.get(symbol))
    }

    pub fn translate_all(&self, sizes: &[Size]) -> Option<Vec<Size>> {
        sizes.iter().map(|size| self.translate(size)).collect()
    }

    pub fn translate_layout(&self, layout: &Layout) -> Option<Layout> {
        Some(Layout {
            shape: self.translate_all(&layout.shape)?,
            strides: self.translate_all(&layout.strides)?,
            offset: self.translate(&layout.offset)?,
        })
    }

    fn learn(&mut self, symbol: Option<&Symbol>, value: Expr) {
        if let Some(symbol) = symbol {
            self.context.symbols.learn(symbol, value);
        }
    }

    pub fn define_all(&mut self, targets: &[&'b Argument], values: Vec<Named<'b>>) -> Result<()> {
        let unnamed = targets.iter().all(|target| matches!(target, Argument::None));
        if targets.len() != values.len() && !unnamed {
            return Err(format!(
                "the file expects {} values where there are {}",
                targets.len(),
                values.len()
            )
            .into());
        }
        for (&target, value) in targets.iter().zip(values) {
            let (Argument::Tensor(name) | Argument::Scalar(name)) = target else { continue };
            let value = match (value, self.recorded(target)) {
                (Named::Tensor(alias), Some(meta)) => Named::Tensor(self.conform(alias, meta)?),
                (Named::Scalar(value), None) => {
                    self.learn(
                        self.graph.scalars.get(name).and_then(Expr::as_symbol),
                        value.clone(),
                    );
                    Named::Scalar(value)
                }
                (Named::Scalar(_), Some(_)) => {
                    return Err(
                        format!("`{name}` is a number where the file records a tensor").into()
                    );
                }
                (other, _) => other,
            };
            self.names.insert(name, value);
        }
        Ok(())
    }

    /// Holds a tensor against the file's record of it, and adopts the record's form of its sizes.
    fn conform(&mut self, alias: Alias<'b>, meta: &TensorMeta) -> Result<Alias<'b>> {
        let (value, recorded) = (alias.read()?, &meta.layout.shape);
        if !meta.strided {
            return Err("sparse tensors are not supported".into());
        }
        let ty = value.ty();
        self.learn_sizes(recorded, value);
        let adopt =
            |(size, own): (&Size, &Size)| self.translate(size).unwrap_or_else(|| own.clone());
        let conformed = value.conform(&Vec::from_iter(recorded.iter().zip(&ty.shape).map(adopt)));
        if self.builder.take_fault().is_some()
            || ty.dtype != meta.dtype
            || ty.rank() != recorded.len()
        {
            return Err(format!(
                "a value has the type {ty}, but the file records {}{recorded:?}",
                meta.dtype
            )
            .into());
        }
        Ok(alias.view(conformed, meta.layout.clone()))
    }
}

//! What our own front ends need and users are not promised. Anything here may change.

use std::path::Path;

pub use rushlight_backend::{Location, Remote};
pub use rushlight_cuda::{DLPACK_CUDA, add_package_folders as search_packages};
pub use rushlight_ir::Origin;
use rushlight_ir::{self as ir, Number};
pub use rushlight_ops::Unsupported;
use rushlight_pt2::{InputKind, Program, Sample, WeightValue};
pub use rushlight_pt2::{Key, Tree};
pub use rushlight_runtime::{Access, Division, MemoryUse, Outline, Residence, StepReport};

pub use crate::call::{Call, Leaf};
pub use crate::gpu::{RemoteTensor, remote_input, run_on_gpu};
use crate::toolchain::Toolchain;
use crate::{DType, Error, Model, Options, Outputs, Result, Session, Tensor, custom, load};

pub mod tensor_file {
    pub use crate::tensor_file::{decode, encode, replace};
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Saved,
    Functional,
    Lowered,
    Planned,
}

fn read(path: &Path, options: &Options) -> Result<Program> {
    let program = load::open(path, options).and_then(|archive| load::read(&archive, options));
    program.map_err(|error| error.in_file(path))
}

/// The graph at a stage, as text. Later stages need not succeed.
pub fn graph_text(path: &Path, options: &Options, stage: Stage) -> Result<String> {
    if stage == Stage::Planned {
        return Ok(Model::load_with(path, options.clone())?.0.program.to_string());
    }
    let program = read(path, options)?;
    if stage == Stage::Saved {
        return Ok(program.graph.to_string());
    }
    let toolchain = Toolchain::of(options)?;
    let mut module = load::lower(&program, toolchain.registry())?;
    if stage == Stage::Lowered {
        toolchain.simplify(&mut module)?;
    }
    Ok(module.graph.to_string())
}

pub fn unsupported(path: &Path, options: &Options) -> Result<Vec<Unsupported>> {
    Ok(rushlight_ops::unsupported(&read(path, options)?, Toolchain::of(options)?.registry()))
}

pub fn unsupported_in_bytes(bytes: &[u8], options: &Options) -> Result<Vec<Unsupported>> {
    let program = load::read(&*load::copy(bytes, options)?, options)?;
    Ok(rushlight_ops::unsupported(&program, Toolchain::of(options)?.registry()))
}

pub struct WeightSummary {
    pub name: String,
    pub dtype: String,
    pub shape: Vec<usize>,
    pub bytes: usize,
}

pub fn weights(model: &Model) -> Result<Vec<WeightSummary>> {
    let summary = |name: String, tensor: &ir::Tensor| WeightSummary {
        name,
        dtype: tensor.dtype().to_string(),
        shape: tensor.shape().to_vec(),
        bytes: tensor.bytes().len(),
    };
    let mut summaries = Vec::new();
    for input in load::read(&model.0.archive, &model.0.options)?.inputs {
        let InputKind::Weight(weight) = input else { continue };
        match &weight.value {
            WeightValue::Plain(tensor) => summaries.push(summary(weight.name, tensor)),
            WeightValue::Subclass { parts, .. } => {
                summaries.extend(
                    parts
                        .iter()
                        .map(|(part, tensor)| summary(format!("{}.{part}", weight.name), tensor)),
                );
            }
        }
    }
    Ok(summaries)
}

/// The inputs that the model was exported with, by name and with scalars as 0-d tensors.
pub fn sample_inputs(model: &Model) -> Result<Option<Vec<(String, Tensor)>>> {
    let (archive, options) = (&model.0.archive, &model.0.options);
    let samples =
        archive.sample_inputs(load::program_name(archive, options)).map_err(load::read_error)?;
    let Some(samples) = samples else { return Ok(None) };
    let given = model.inputs().iter().zip(samples).filter(|(port, _)| !port.is_fixed());
    let tensors = given.map(|(port, sample)| {
        let tensor = match sample {
            Sample::Tensor(tensor) => Tensor::of_constant(&tensor),
            Sample::Number(Number::Bool(value)) => Tensor::new(&[value], []),
            Sample::Number(Number::Int(value)) => Tensor::new(&[value], []),
            Sample::Number(Number::Float(value)) => Tensor::new(&[value], []),
            _ => Err(Error::input(format!(
                "the saved sample of `{}` is neither a tensor nor a real number",
                port.name()
            ))),
        };
        Ok((port.name().to_owned(), tensor?))
    });
    tensors.collect::<Result<_>>().map(Some)
}

pub struct Operator {
    pub name: String,
    pub schema: String,
    pub kind: String,
    pub out: Option<String>,
    pub scratch: Option<String>,
}

/// The operators that a saved graph may call, sorted by name.
pub fn operators(options: &Options) -> Result<Vec<Operator>> {
    let toolchain = Toolchain::of(options)?;
    let (registry, catalog) = (toolchain.registry(), toolchain.registry().catalog());
    let schemas = catalog.names().into_iter().flat_map(|name| catalog.overloads(name));
    let mut operators = Vec::from_iter(
        schemas.filter(|schema| rushlight_ops::is_supported(registry, schema)).map(|schema| {
            let out = catalog.out_variant(&schema).ok();
            Operator {
                name: schema.full_name().into(),
                schema: schema.to_string(),
                kind: format!("{:?}", schema.kind()).to_lowercase(),
                scratch: out
                    .as_ref()
                    .and_then(|out| catalog.scratch_variant(out))
                    .map(|scratch| scratch.full_name().into()),
                out: out.map(|out| out.full_name().into()),
            }
        }),
    );
    operators.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(operators)
}

pub fn saved(model: &Model) -> Result<Program> {
    load::read(&model.0.archive, &model.0.options)
}

pub fn constant(tensor: Tensor) -> ir::Tensor {
    tensor.into_constant()
}

pub fn division(model: &Model) -> Division {
    model.0.program.division()
}

pub fn library(registry: &mut custom::Registry) -> &mut rushlight_custom::Library {
    &mut registry.0
}

/// The library that the options will load a model with, before their plugins.
pub fn library_of(options: &mut Options) -> &mut rushlight_custom::Library {
    &mut options.registry.get_or_insert_default().0
}

pub fn inner_dtype(dtype: DType) -> ir::DType {
    dtype.inner()
}

pub fn outer_dtype(dtype: ir::DType) -> DType {
    DType::of(dtype)
}

pub fn memory_use(session: &mut Session) -> MemoryUse {
    session.machine.memory_use()
}

pub fn outline(session: &mut Session) -> Outline {
    session.machine.outline()
}

pub fn start_profiling(session: &mut Session) {
    session.machine.start_profiling();
}

pub fn profile(session: &Session) -> Vec<StepReport> {
    session.machine.profile()
}

/// Stops a run with an error when `should_stop`, which is asked before each trip of a loop.
pub fn set_interrupt(session: &mut Session, should_stop: impl FnMut() -> bool + Send + 'static) {
    session.machine.stops.interrupt = Some(Box::new(should_stop));
}

pub fn call(model: &Model) -> &Call {
    &model.0.call
}

pub fn archive_bytes(model: &Model) -> &[u8] {
    model.0.archive.bytes()
}

pub fn program_name(model: &Model) -> &str {
    load::program_name(&model.0.archive, &model.0.options)
}

/// The model compiled again, with these tensors of the saved graph after its own outputs.
pub fn probing(model: &Model, probes: Vec<String>) -> Result<Model> {
    Model::compile(model.0.archive.clone(), Options { probes, ..model.0.options.clone() })
}

/// That of the node of the saved graph that gives this tensor, if any does.
pub fn origin(model: &Model, name: &str) -> Result<Origin> {
    let nodes = load::read(&model.0.archive, &model.0.options)?.graph.nodes;
    let node = nodes.into_iter().find(|node| crate::probe::tensors_of(node).any(|own| own == name));
    Ok(node.map(|node| node.origin).unwrap_or_default())
}

pub fn input_error(message: impl std::fmt::Display) -> Error {
    Error::input(message)
}

pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let length = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
    let bytes = ir::AlignedBytes::zeroed(length).ok_or_else(|| Error::memory(length))?;
    Ok(Tensor(rushlight_runtime::Owned { dtype: dtype.inner(), shape: shape.to_vec(), bytes }))
}

pub fn bytes_mut(tensor: &mut Tensor) -> &mut [u8] {
    tensor.0.bytes.as_mut()
}

/// Any tensor may be put here, and the next run reuses its memory.
pub fn tensors_mut(outputs: &mut Outputs) -> &mut [Tensor] {
    &mut outputs.tensors
}

/// Leaves an empty tensor.
pub fn take(tensor: &mut Tensor) -> Tensor {
    std::mem::replace(tensor, Tensor::empty())
}

//! The road from an archive to a program that can run.

use std::fmt::Write;
use std::sync::LazyLock;

use rushlight_backend::{Backend, Registry};
use rushlight_ir::{Module, Tensor};
use rushlight_ops::Unsupported;
use rushlight_pt2::{Archive, InputKind, Program, ReadError, Weight, WeightValue};

use crate::{Error, ErrorKind, Options, Result};

/// Source lines shown for each unsupported operator.
const MOST_SOURCES: usize = 3;

/// Everything that is built in.
pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::new();
        rushlight_ops::register(&mut registry);
        rushlight_reference::register(&mut registry);
        rushlight_numerics::register(&mut registry);
        rushlight_cpu::register(&mut registry);
        registry
    });
    &REGISTRY
}

pub fn read_error(error: ReadError) -> Error {
    let kind = if matches!(error, ReadError::Unsupported(_)) {
        ErrorKind::Unsupported
    } else {
        ErrorKind::File
    };
    Error::new(kind, error)
}

pub fn program_name<'a>(archive: &'a Archive, options: &'a Options) -> &'a str {
    match (&options.program, archive.program_names()) {
        (Some(name), _) | (None, [name]) => name,
        (None, _) => "model",
    }
}

/// The saved program, with the caller's weights in place of its own.
pub fn read(archive: &Archive, options: &Options) -> Result<Program> {
    let mut program = archive.program(program_name(archive, options)).map_err(read_error)?;
    let mut weights = Vec::from_iter(program.inputs.iter_mut().filter_map(|input| match input {
        InputKind::Weight(Weight { name, value: WeightValue::Plain(tensor), .. }) => {
            Some((&**name, tensor))
        }
        _ => None,
    }));
    let mut replacements = std::collections::HashMap::<Tensor, &Tensor>::new();
    for (name, new) in &options.weights {
        let (_, old) = weights
            .iter()
            .find(|(own, _)| own == name)
            .ok_or_else(|| Error::unknown("weight", name, weights.iter().map(|(name, _)| *name)))?;
        if (old.dtype(), old.shape()) != (new.dtype(), new.shape()) {
            let [old, new] = [&**old, new].map(rushlight_ir::Type::of);
            return Err(Error::input(format!(
                "the weight `{name}` is given as {new}, but it must be {old}"
            )));
        }
        if replacements
            .insert((*old).clone(), new)
            .is_some_and(|earlier| earlier.bytes() != new.bytes())
        {
            return Err(Error::input(format!(
                "the weight `{name}` is tied to another, and the two are given different values"
            )));
        }
    }
    for (_, tensor) in &mut weights {
        replacements.get(*tensor).inspect(|&&new| **tensor = new.clone());
    }
    if !options.probes.is_empty() {
        crate::probe::add_outputs(&mut program, &options.probes)?;
    }
    Ok(program)
}

/// The program in primitives, before any simplification.
pub fn lower(program: &Program) -> Result<Module> {
    let unsupported = rushlight_ops::unsupported(program, registry());
    if !unsupported.is_empty() {
        return Err(Error::unsupported(describe(&unsupported)));
    }
    rushlight_ops::lower(program, registry()).map_err(Error::unsupported)
}

fn describe(unsupported: &[Unsupported]) -> String {
    let counted =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut text =
        format!("the model calls {}:", counted(unsupported.len(), "unsupported operator"));
    for Unsupported { operator, count, sources, remedy } in unsupported {
        _ = write!(text, "\n  {operator}, {}: {remedy}", counted(*count, "time"));
        sources.iter().take(MOST_SOURCES).for_each(|source| _ = write!(text, "\n    at {source}"));
        if sources.len() > MOST_SOURCES {
            _ = write!(text, "\n    and {}", counted(sources.len() - MOST_SOURCES, "more line"));
        }
    }
    text
}

pub fn backend(options: &Options) -> Result<Box<dyn Backend>> {
    match &*options.device {
        "cpu" => Ok(Box::new(
            rushlight_cpu::CpuBackend::from_environment(options.threads, options.winograd)
                .map_err(Error::input)?,
        )),
        "reference" => Ok(Box::new(rushlight_reference::Reference)),
        other => Err(Error::input(format!(
            "there is no device `{other}`; there are `cpu` and `reference`"
        ))),
    }
}

pub fn simplify(module: &mut Module, backend: &dyn Backend) -> Result<()> {
    rushlight_compile::simplify(module, registry()).map_err(Error::unsupported)?;
    rushlight_compile::decompose(module, &[backend], registry()).map_err(Error::unsupported)
}

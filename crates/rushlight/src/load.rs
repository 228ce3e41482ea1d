//! The road from an archive to a program that can run.

use std::fmt::Write;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rushlight_backend::Registry;
use rushlight_ir::Module;
use rushlight_ops::Unsupported;
use rushlight_pt2::{Archive, Program, ReadError};

use crate::{Error, ErrorKind, Options, Result, weights};

/// Source lines shown for each unsupported operator.
const MOST_SOURCES: usize = 3;

/// Everything that is built in.
pub fn built_in() -> &'static Registry {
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

pub fn open(path: &Path, options: &Options) -> Result<Arc<Archive>> {
    Ok(Archive::open(path, options.limits.for_reading()).map_err(read_error)?.into())
}

pub fn copy(bytes: &[u8], options: &Options) -> Result<Arc<Archive>> {
    Ok(Archive::from_bytes(bytes, options.limits.for_reading()).map_err(read_error)?.into())
}

/// Gives what `compile` does, unless a weight fails its checksum.
pub fn verified<T>(
    archive: &Archive,
    options: &Options,
    compile: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if !options.verify {
        return compile();
    }
    let threads = match options.threads {
        0 => std::thread::available_parallelism().map_or(1, usize::from),
        threads => threads,
    };
    archive.verify_during(threads, compile).map_err(read_error)?
}

pub fn program_name<'a>(archive: &'a Archive, options: &'a Options) -> &'a str {
    match (&options.program, archive.program_names()) {
        (Some(name), _) | (None, [name]) => name,
        (None, _) => "model",
    }
}

/// The saved program, with the caller's weights in place of its own.
pub fn read(archive: &Archive, options: &Options) -> Result<Program> {
    let mut program = read_all(archive, &[program_name(archive, options)], options)?.remove(0);
    if !options.probes.is_empty() {
        crate::probe::add_outputs(&mut program, &options.probes)?;
    }
    Ok(program)
}

/// As [`read`], for several programs. Their equal weights get one storage.
pub fn read_all(archive: &Archive, names: &[&str], options: &Options) -> Result<Vec<Program>> {
    let programs = names.iter().map(|name| archive.program(name).map_err(read_error));
    let mut programs = programs.collect::<Result<Vec<_>>>()?;
    weights::replace(&mut programs, &options.weights)?;
    if programs.len() > 1 {
        weights::share_equal(&mut programs);
    }
    Ok(programs)
}

/// The program in primitives, before any simplification.
pub fn lower(program: &Program, registry: &Registry) -> Result<Module> {
    let unsupported = rushlight_ops::unsupported(program, registry);
    if !unsupported.is_empty() {
        return Err(Error::unsupported(describe(&unsupported)));
    }
    rushlight_ops::lower(program, registry).map_err(Error::unsupported)
}

fn describe(unsupported: &[Unsupported]) -> String {
    let counted =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut text =
        format!("the model calls {}:", counted(unsupported.len(), "unsupported operator"));
    for Unsupported { operator, count, sources, remedy, .. } in unsupported {
        _ = write!(text, "\n  {operator}, {}: {remedy}", counted(*count, "time"));
        sources.iter().take(MOST_SOURCES).for_each(|source| _ = write!(text, "\n    at {source}"));
        if sources.len() > MOST_SOURCES {
            _ = write!(text, "\n    and {}", counted(sources.len() - MOST_SOURCES, "more line"));
        }
    }
    text
}

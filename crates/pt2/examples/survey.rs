//! Reads every program and sample of each archive named, and prints a line about it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use rushlight_pt2::{Archive, Limits, ReadError};

fn survey(path: &Path) -> Result<(), ReadError> {
    let mut start = Instant::now();
    let archive = Archive::open(path, Limits::NONE)?;
    for name in archive.program_names() {
        let program = archive.program(name)?;
        let elapsed = start.elapsed();
        let samples = archive.sample_inputs(name)?.unwrap_or_default();
        let guards: Vec<&str> = program.guards.iter().map(|guard| guard.text.as_str()).collect();
        println!(
            "{} [{name}]: {elapsed:.1?}, {} nodes, {} samples, symbols {:?}, guards {guards:?}",
            path.display(),
            program.graph.nodes.len(),
            samples.len(),
            program.symbols,
        );
        start = Instant::now();
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args_os().skip(1).map(PathBuf::from) {
        if let Err(error) = survey(&path) {
            eprintln!("{}: {error}", path.display());
            status = ExitCode::FAILURE;
        }
    }
    status
}

//! The `rushlight` command. It exits with 0 on success, 1 on a refusal and 2 on wrong usage.

mod arguments;
mod commands;
mod excerpt;
mod inputs;
mod tensor_files;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use arguments::{Arguments, Command};

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let out = &mut std::io::stdout();
    let outcome = match &arguments.command {
        Command::Run(run) => commands::run::run(run, arguments.json, out),
        Command::Bench(bench) => commands::bench::bench(bench, arguments.json, out),
        Command::Check(model) => commands::check::check(model, arguments.json, out),
        Command::Inspect(inspect) => commands::inspect::inspect(inspect, arguments.json, out),
        Command::Ops { pattern } => commands::ops::ops(pattern.as_deref(), arguments.json, out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen all it wants.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! The `rushlight` command, for the binary and for the Python package.

mod arguments;
mod commands;
mod excerpt;
mod inputs;
mod page;
mod progress;
mod skeleton;
mod tensor_files;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::Parser;
use clap::builder::styling::AnsiColor;

use arguments::{Arguments, Command};

/// Gives the exit status: 0 on success, 1 on a refusal and 2 on wrong usage.
pub fn command(words: Vec<OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let out = &mut std::io::stdout();
    let outcome = match &arguments.command {
        Command::Run(run) => commands::run::run(run, arguments.json, out),
        Command::Grad(grad) => commands::grad::grad(grad, arguments.json, out),
        Command::Bench(bench) => commands::bench::bench(bench, arguments.json, out),
        Command::Check(check) => commands::check::check(check, arguments.json, out),
        Command::Inspect(inspect) => commands::inspect::inspect(inspect, arguments.json, out),
        Command::Ops { pattern, plugins } => {
            commands::ops::ops(pattern.as_deref(), plugins, arguments.json, out)
        }
        Command::GenBackend(flags) => {
            commands::gen_backend::gen_backend(flags, arguments.json, out)
        }
        Command::Conform(flags) => commands::conform::conform(flags, arguments.json, out),
        Command::Devices => commands::devices::devices(arguments.json, out),
        Command::Completions { shell } => commands::completions::completions(*shell, out),
    };
    match outcome {
        Ok(()) => 0,
        // A reader such as `head` has seen all it wants.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            let red = AnsiColor::Red.on_default().bold();
            let _ = writeln!(anstream::stderr(), "{red}error:{red:#} {error:#}");
            1
        }
    }
}

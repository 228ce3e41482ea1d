//! The `rushlight` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    rushlight_cli::command(std::env::args_os().collect()).into()
}

//! `rushlight completions`.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::arguments::Arguments;

pub fn completions(shell: Shell, out: &mut impl Write) -> Result<()> {
    // The generator would panic if it could not write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "rushlight", &mut script);
    Ok(out.write_all(&script)?)
}

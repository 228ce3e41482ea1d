//! `rushlight gen-backend`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use rushlight_stubs::{Language, Request};
use serde_json::json;

#[derive(Args)]
pub struct GenBackend {
    /// The manifest, in torchgen's format
    #[arg(short, long, alias = "source_yaml", value_name = "MANIFEST")]
    source_yaml: PathBuf,
    /// The folder to write into
    #[arg(short, long, alias = "output_dir", value_name = "DIR")]
    output_dir: PathBuf,
    /// Check that this source defines each kernel once
    #[arg(long, alias = "impl_path", value_name = "FILE")]
    impl_path: Option<PathBuf>,
    /// Run the checks, and write nothing
    #[arg(long, alias = "dry_run")]
    dry_run: bool,
    /// The language of the backend
    #[arg(long, default_value = "cpp")]
    lang: Lang,
    /// Also write a project that builds, leaving alone any of its files that exist
    #[arg(long)]
    scaffold: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Lang {
    Cpp,
    Rust,
}

pub fn gen_backend(flags: &GenBackend, json: bool, out: &mut impl Write) -> Result<()> {
    let report = rushlight_stubs::generate(&Request {
        manifest: &flags.source_yaml,
        folder: &flags.output_dir,
        definitions: flags.impl_path.as_deref(),
        language: match flags.lang {
            Lang::Cpp => Language::Cpp,
            Lang::Rust => Language::Rust,
        },
        scaffold: flags.scaffold,
        dry_run: flags.dry_run,
    })?;
    if json {
        let report = json!({
            "device": report.device,
            "generated": report.generated,
            "written": report.written,
            "removed": report.removed,
            "kernels": report.kernels,
            "registered": report.registered,
        });
        return Ok(writeln!(out, "{report}")?);
    }
    let Some(device) = report.device else {
        return Ok(writeln!(out, "Nothing is generated, since `supported` lists no operator.")?);
    };
    let verbs = if flags.dry_run { ["would write", "would remove"] } else { ["wrote", "removed"] };
    for (verb, names) in verbs.iter().zip([&report.written, &report.removed]) {
        for name in names {
            writeln!(out, "{verb} {}", flags.output_dir.join(name).display())?;
        }
    }
    let (kernels, operators) = (report.kernels.len(), report.registered.len());
    Ok(writeln!(out, "device: {device}, kernels: {kernels}, operators: {operators}")?)
}

//! `rushlight conform`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use rushlight::{Model, Options, Port, custom, unstable};
use rushlight_conform::{Suite, Tally, Verdict};
use serde_json::{Value, json};

use crate::{progress, tensor_files};

#[derive(Args)]
pub struct Conform {
    /// Models whose calls are tried too, on the data that they have in a run
    #[arg(value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The shared library with the backend. Repeat it for any other that the models need
    #[arg(long, value_name = "LIBRARY", required = true)]
    plugin: Vec<PathBuf>,
    /// The backend's name
    #[arg(long, value_name = "NAME")]
    device: String,
    /// A .safetensors or .npz file of inputs by name [default: the sample saved with each model]
    #[arg(long, value_name = "FILE", requires = "models")]
    inputs: Option<PathBuf>,
    /// Which program to use, in archives that hold several
    #[arg(long, value_name = "NAME", requires = "models")]
    program: Option<String>,
    /// Seed for the samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The relative error that floats may have [default: by dtype, 1e-4 for float32]
    #[arg(long, value_name = "ERROR", value_parser = tolerance)]
    tolerance: Option<f64>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number));
    number.ok_or("write a number that is not negative, such as 1e-3")
}

pub fn conform(flags: &Conform, json: bool, out: &mut impl Write) -> Result<()> {
    let mut registry = custom::Registry::new();
    flags.plugin.iter().try_for_each(|path| registry.load_plugin(path))?;
    let options = Options::new().registry(&registry).device(&flags.device);
    let options = flags.program.iter().fold(options, |options, name| options.program(name));
    let suite =
        Suite::new(unstable::library(&mut registry), &flags.device, flags.seed, flags.tolerance);
    let suite = suite.map_err(|fault| anyhow!(fault))?;

    let mut text = (!json).then_some(&mut *out);
    let mut models = Vec::new();
    for path in &flags.models {
        let model = Model::load_with(path, options.clone())?;
        let tally = progress::while_waiting("Running", || try_model(&suite, &model, flags))
            .with_context(|| path.display().to_string())?;
        models.push((path.display().to_string(), tally));
    }
    let mut operators = Vec::new();
    for name in suite.operators() {
        // The name comes first, so that a kernel which crashes is known by it.
        start_row(&mut text, &name)?;
        let findings = suite.try_samples(&name);
        end_row(&mut text, &findings.forward)?;
        operators.push((name.clone(), findings.forward));
        if let Some(tally) = findings.backward {
            let name = format!("{name} (backward)");
            start_row(&mut text, &name)?;
            end_row(&mut text, &tally)?;
            operators.push((name, tally));
        }
    }
    for (name, tally) in &models {
        start_row(&mut text, name)?;
        end_row(&mut text, tally)?;
    }
    if json {
        let rows = |rows: &[(String, Tally)]| rows.iter().map(row_json).collect::<Value>();
        writeln!(out, "{}", json!({"operators": rows(&operators), "models": rows(&models)}))?;
    }

    let failed =
        operators.iter().chain(&models).filter(|(_, own)| own.verdict() == Verdict::Failed);
    let failed = Vec::from_iter(failed.map(|(name, _)| name.as_str()));
    ensure!(failed.is_empty(), "`{}` fails on {}", flags.device, failed.join(", "));
    Ok(())
}

fn try_model(suite: &Suite, model: &Model, flags: &Conform) -> Result<Tally> {
    let inputs = match &flags.inputs {
        Some(path) => tensor_files::read_named(path)?,
        None if model.inputs().iter().all(Port::is_fixed) => Vec::new(),
        None => unstable::sample_inputs(model)?
            .context("no sample was saved with the model; pass --inputs")?,
    };
    let inputs = inputs.into_iter().map(|(name, tensor)| (name, unstable::constant(tensor)));
    suite
        .try_model(&unstable::saved(model)?, &Vec::from_iter(inputs))
        .map_err(|fault| anyhow!(fault))
}

fn verdict(tally: &Tally) -> &'static str {
    match tally.verdict() {
        Verdict::Passed => "passed",
        Verdict::Failed => "failed",
        Verdict::Declined => "declined",
        Verdict::WithoutSample => "no sample",
    }
}

fn start_row(out: &mut Option<&mut impl Write>, name: &str) -> Result<()> {
    let Some(out) = out else { return Ok(()) };
    write!(out, "{name:<36} ")?;
    Ok(out.flush()?)
}

fn end_row(out: &mut Option<&mut impl Write>, tally: &Tally) -> Result<()> {
    let Some(out) = out else { return Ok(()) };
    let counts = [(tally.failed, "failed"), (tally.passed, "passed"), (tally.declined, "declined")];
    let counts = counts.into_iter().filter(|&(count, _)| count > 0);
    let mut details = Vec::from_iter(counts.map(|(count, word)| format!("{count} {word}")));
    if tally.failed + tally.passed > 0 && tally.worst_error.is_finite() {
        details.push(format!("worst error {:.1e}", tally.worst_error));
    }
    writeln!(out, "{}", format!("{:<9} {}", verdict(tally), details.join(", ")).trim_end())?;
    if let Some(failure) = &tally.failure {
        writeln!(out, "  {}\n  {}", failure.call, failure.cause)?;
    }
    Ok(())
}

fn row_json((name, tally): &(String, Tally)) -> Value {
    let failure = tally.failure.as_ref().map(|own| json!({"call": own.call, "cause": own.cause}));
    json!({
        "name": name,
        "verdict": verdict(tally),
        "passed": tally.passed,
        "failed": tally.failed,
        "declined": tally.declined,
        "worst_error": tally.worst_error,
        "failure": failure,
    })
}

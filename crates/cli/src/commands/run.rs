//! `rushlight run`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use rushlight::{Outputs, Tensor};
use serde_json::json;

use crate::arguments::Run;
use crate::excerpt::excerpt;
use crate::inputs::Inputs;
use crate::tensor_files;

pub fn run(flags: &Run, json: bool, out: &mut impl Write) -> Result<()> {
    let model = flags.model.load()?;
    let mut inputs = Inputs::gather(&flags.inputs, &model)?;
    let mut outputs = Outputs::new();
    flags.model.session(&model)?.run_into(inputs.by_position(), &mut outputs)?;
    report(&Vec::from_iter(outputs.iter()), flags.output.as_deref(), json, out)
}

/// Writes tensors to a file, or else prints them.
pub fn report(
    outputs: &[(&str, &Tensor)],
    file: Option<&Path>,
    json: bool,
    out: &mut impl Write,
) -> Result<()> {
    if let Some(path) = file {
        tensor_files::write(path, outputs)?;
    }
    if json {
        let described: Vec<_> = outputs
            .iter()
            .map(|(name, tensor)| json!({"name": name, "dtype": tensor.dtype().to_string(), "shape": tensor.shape()}))
            .collect();
        writeln!(out, "{}", json!({"outputs": described}))?;
    } else if file.is_none() {
        for (name, tensor) in outputs {
            writeln!(out, "{name}: {}{:?} = {}", tensor.dtype(), tensor.shape(), excerpt(tensor)?)?;
        }
    }
    Ok(())
}

//! `rushlight run`.

use std::io::Write;

use anyhow::Result;
use rushlight::Outputs;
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

    if let Some(path) = &flags.output {
        tensor_files::write(path, &outputs.iter().collect::<Vec<_>>())?;
    }
    if json {
        let described: Vec<_> = outputs
            .iter()
            .map(|(name, tensor)| json!({"name": name, "dtype": tensor.dtype().to_string(), "shape": tensor.shape()}))
            .collect();
        writeln!(out, "{}", json!({"outputs": described}))?;
    } else if flags.output.is_none() {
        for (name, tensor) in outputs.iter() {
            writeln!(out, "{name}: {}{:?} = {}", tensor.dtype(), tensor.shape(), excerpt(tensor)?)?;
        }
    }
    Ok(())
}

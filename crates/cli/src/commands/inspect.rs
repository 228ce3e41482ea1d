//! `rushlight inspect`.

use std::io::Write;

use anyhow::Result;
use rushlight::{Model, Port, unstable};
use serde_json::{Value, json};

use crate::arguments::{Inspect, Stage};
use crate::page::page;

pub fn inspect(flags: &Inspect, json: bool, out: &mut impl Write) -> Result<()> {
    if let Some(path) = &flags.html {
        unstable::tensor_file::replace(path, page(flags)?.as_bytes())?;
        return if json {
            Ok(writeln!(out, "{}", json!({"html": path.to_string_lossy()}))?)
        } else {
            Ok(())
        };
    }
    let Some(stage) = flags.stage else {
        let model = flags.model.load()?;
        return if json {
            Ok(writeln!(out, "{}", summary_json(&model)?)?)
        } else {
            write_summary(&model, out)
        };
    };
    let stage = match stage {
        Stage::Saved => unstable::Stage::Saved,
        Stage::Functional => unstable::Stage::Functional,
        Stage::Lowered => unstable::Stage::Lowered,
        Stage::Planned => unstable::Stage::Planned,
    };
    let graph = unstable::graph_text(&flags.model.path, &flags.model.options()?, stage)?;
    Ok(if json {
        writeln!(out, "{}", json!({"graph": graph}))
    } else {
        writeln!(out, "{}", graph.trim_end())
    }?)
}

/// Each dynamic dimension once: its name, least value and greatest value if it has one.
fn ranges(model: &Model) -> Vec<(String, usize, Option<usize>)> {
    let dimensions = model.inputs().iter().filter_map(Port::shape).flatten();
    let mut ranges: Vec<_> = dimensions
        .filter(|dimension| dimension.fixed().is_none())
        .map(|dimension| {
            let (least, greatest) = dimension.range().into_inner();
            (dimension.to_string(), least, (greatest != usize::MAX).then_some(greatest))
        })
        .collect();
    ranges.sort();
    ranges.dedup();
    ranges
}

fn port_json(port: &Port) -> Value {
    let shape = port.shape().map(|shape| {
        shape
            .iter()
            .map(|size| size.fixed().map_or_else(|| json!(size.to_string()), Value::from))
            .collect::<Value>()
    });
    let dtype = port.dtype().map(|dtype| dtype.to_string());
    json!({"name": port.name(), "dtype": dtype, "shape": shape, "fixed": port.is_fixed()})
}

fn summary_json(model: &Model) -> Result<Value> {
    let ranges = ranges(model)
        .into_iter()
        .map(|(name, min, max)| json!({"name": name, "min": min, "max": max}));
    let weights = unstable::weights(model)?
        .into_iter()
        .map(|weight| json!({"name": weight.name, "dtype": weight.dtype, "shape": weight.shape, "bytes": weight.bytes}));
    let division = unstable::division(model);
    let devices = division
        .devices
        .iter()
        .map(|(name, operators)| json!({"name": name, "operators": operators}));
    Ok(json!({
        "devices": devices.collect::<Value>(),
        "transfers": division.transfers,
        "inputs": model.inputs().iter().map(port_json).collect::<Value>(),
        "outputs": model.outputs().iter().map(port_json).collect::<Value>(),
        "ranges": ranges.collect::<Value>(),
        "state": model.state_names().collect::<Vec<_>>(),
        "weights": weights.collect::<Value>(),
    }))
}

/// Says what went where, if there was a choice.
fn write_division(model: &Model, out: &mut impl Write) -> Result<()> {
    let division = unstable::division(model);
    if division.devices.len() > 1 {
        for (device, operators) in &division.devices {
            writeln!(out, "steps on {device}")?;
            operators.iter().try_for_each(|(name, count)| writeln!(out, "  {name}: {count}"))?;
        }
        writeln!(out, "transfers: {}", division.transfers)?;
    }
    Ok(())
}

fn write_summary(model: &Model, out: &mut impl Write) -> Result<()> {
    for (title, ports) in [("inputs", model.inputs()), ("outputs", model.outputs())] {
        writeln!(out, "{title}")?;
        for port in ports {
            writeln!(
                out,
                "  {}: {port}{}",
                port.name(),
                if port.is_written() { ", written in place" } else { "" }
            )?;
        }
    }
    let ranges = ranges(model);
    if !ranges.is_empty() {
        writeln!(out, "ranges")?;
    }
    for (name, least, greatest) in ranges {
        let end = greatest.map_or("or more".to_owned(), |greatest| format!("to {greatest}"));
        writeln!(out, "  {name}: {least} {end}")?;
    }
    write_division(model, out)?;
    let weights = unstable::weights(model)?;
    writeln!(
        out,
        "weights ({:.3} MB)",
        weights.iter().map(|weight| weight.bytes as f64).sum::<f64>() / 1e6 + 0.0
    )?;
    for weight in weights {
        let is_state = model.state_names().any(|name| name == weight.name);
        writeln!(
            out,
            "  {}: {}{:?}{}",
            weight.name,
            weight.dtype,
            weight.shape,
            if is_state { ", state" } else { "" }
        )?;
    }
    Ok(())
}

//! `rushlight inspect --html`: one page that needs no other file.

use std::time::{Duration, Instant};

use anyhow::Result;
use rushlight::unstable::{self, Access, Origin, Residence, StepReport};
use rushlight::{Model, Outputs, Port, Session};
use serde_json::{Value, json};

use crate::arguments::Inspect;
use crate::inputs::Inputs;
use crate::progress;

/// A step's time is its median over this many runs, or as many as start within the time.
const MOST_RUNS: usize = 20;
const PROFILE_TIME: Duration = Duration::from_secs(2);

/// Runs the model, and gives the page.
pub fn page(flags: &Inspect) -> Result<String> {
    let model = flags.model.load()?;
    let mut inputs = Inputs::gather(&flags.inputs, &model)?;
    let mut session = flags.model.session(&model)?;
    let runs = progress::while_waiting("Profiling", || profile(&mut session, &mut inputs))?;
    let name = flags.model.path.file_name().unwrap_or_default().to_string_lossy();
    // With no `<` in the data, nothing that the model names can end its element.
    let data = data(&name, &model, &mut session, &runs)?.to_string().replace('<', "\\u003c");
    let scripts = [
        include_str!("elements.js"),
        include_str!("modules.js"),
        include_str!("charts.js"),
        include_str!("graph.js"),
        include_str!("main.js"),
    ];
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        data = data,
        script = scripts.join("\n"),
    ))
}

/// The steps' reports for each run. Every run starts from the same state.
fn profile(session: &mut Session, inputs: &mut Inputs) -> Result<Vec<Vec<StepReport>>> {
    let mut outputs = Outputs::new();
    session.run_into(inputs.by_position(), &mut outputs)?;
    let (started, mut runs) = (Instant::now(), Vec::new());
    while runs.is_empty() || runs.len() < MOST_RUNS && started.elapsed() < PROFILE_TIME {
        session.reset();
        unstable::start_profiling(session);
        session.run_into(inputs.by_position(), &mut outputs)?;
        runs.push(unstable::profile(session));
    }
    Ok(runs)
}

fn origin_json(origin: &Origin) -> Value {
    json!({
        "operator": origin.operator.as_deref(),
        "module": origin.module.as_deref().unwrap_or(""),
        "source": origin.source.as_ref().map(ToString::to_string),
    })
}

fn accesses_json(accesses: &[Access]) -> Value {
    accesses.iter().map(|access| json!({"buffer": access.buffer, "type": access.ty})).collect()
}

fn ports_json(ports: &[Port]) -> Value {
    ports.iter().map(|port| format!("{}: {port}", port.name())).collect()
}

fn data(
    name: &str,
    model: &Model,
    session: &mut Session,
    runs: &[Vec<StepReport>],
) -> Result<Value> {
    let outline = unstable::outline(session);
    let mut steps = Vec::from_iter(outline.steps.iter().map(|step| {
        json!({
            "kernel": step.kernel,
            "origin": origin_json(&step.origin),
            "fused": step.fused.iter().map(origin_json).collect::<Value>(),
            "reads": accesses_json(&step.reads),
            "writes": accesses_json(&step.writes),
            "ms": 0,
        })
    }));
    let mut reports = Vec::from_iter(runs.iter().flatten());
    reports.sort_by_key(|report| (report.position, report.time));
    for same_step in reports.chunk_by(|a, b| a.position == b.position) {
        let median = same_step[same_step.len() / 2];
        let step = &mut steps[median.position];
        step["ms"] = json!(median.time.as_secs_f64() * 1e3);
        step["flops"] = json!(median.flops);
        step["bytes"] = json!(median.bytes);
    }
    let tensors = model.inputs().iter().filter(|port| port.shape().is_some());
    let inputs = Vec::from_iter(tensors.map(Port::name));
    let buffers = outline.buffers.iter().map(|&(residence, bytes)| match residence {
        Residence::Arena { offset, first, last } => {
            json!({"bytes": bytes, "offset": offset, "first": first, "last": last})
        }
        Residence::Input(position) => json!({"name": inputs.get(position).unwrap_or(&"state")}),
        Residence::Result(position) => json!({"name": format!("output {position}")}),
        Residence::Elsewhere => json!({}),
    });
    let weights = unstable::weights(model)?.into_iter();
    let memory = unstable::memory_use(session);
    Ok(json!({
        "name": name,
        "runs": runs.len(),
        "inputs": ports_json(model.inputs()),
        "outputs": ports_json(model.outputs()),
        "weights": weights.map(|weight| json!({"name": weight.name, "bytes": weight.bytes})).collect::<Value>(),
        "steps": steps,
        "buffers": buffers.collect::<Value>(),
        "arenaBytes": memory.arena_bytes,
        "peakLiveBytes": memory.peak_live_bytes,
    }))
}

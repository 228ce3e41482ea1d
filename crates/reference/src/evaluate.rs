//! Runs one primitive on constants, as constant folding needs.

use rushlight_backend::{
    Arena, Binding, Buffer, Call, Frame, Operand, Place, Registry, Schedule, Slot, Step,
};
use rushlight_ir::{AlignedBytes, Op, Origin, Size, Storage, Tensor, Type};

use crate::{emit, takes};

/// Runs one verified node on constants. Its result types and scalars must have known values. A
/// view shares its input's storage where strides can express it.
pub fn evaluate(
    registry: &Registry,
    op: &Op,
    inputs: &[Tensor],
    results: &[Type],
) -> Result<Vec<Tensor>, String> {
    if !takes(op) {
        return Err(format!("the reference backend cannot run {op}"));
    }
    let mut schedule = Schedule::default();
    let inputs = Vec::from_iter(inputs.iter().map(|input| schedule.constant(input)));
    let results = emit(&mut schedule, op, &inputs, results, &Origin::default());
    let storages = run(registry, &schedule)?;
    let tensor = |result: &Operand| {
        Tensor::contiguous(result.dtype, vec![0], storages[result.buffer].clone())
            .and_then(|empty| empty.with_layout(&result.layout))
            .ok_or_else(|| format!("the result of {op} is no view that lies inside its storage"))
    };
    results.iter().map(tensor).collect()
}

/// Gives the final contents of every buffer. Each has a region of its own, and scratch follows.
fn run(registry: &Registry, schedule: &Schedule) -> Result<Vec<Storage>, String> {
    /// No step can have more buffers to write.
    const MOST_SCRATCH_BUFFERS: usize = 64;
    let buffers = &schedule.buffers;
    let places = Vec::from_iter((0..buffers.len() + MOST_SCRATCH_BUFFERS).map(Place::whole));
    let mut arena = Arena::new(places.len());
    for (region, buffer) in buffers.iter().enumerate() {
        match buffer {
            Buffer::Constant(storage) => arena.set_constant(region, storage.clone()),
            Buffer::Input { bytes } | Buffer::Temporary { bytes } => {
                arena.enter().resize(region, known(bytes)?).map_err(|error| error.0)?;
            }
        }
    }
    let mut frame = arena.enter();
    for step in &schedule.steps {
        match *step {
            Step::Call(ref call) => run_call(registry, call, &mut frame, &places, buffers.len())?,
            Step::Copy { from, to } => {
                let length = frame.bytes(places[from]).len();
                frame.copy(places[from], places[to], length).map_err(|error| error.0)?;
            }
        }
    }
    let storages = buffers.iter().enumerate().map(|(region, buffer)| match buffer {
        Buffer::Constant(storage) => storage.clone(),
        _ => {
            let mut bytes = AlignedBytes::default();
            frame.swap(region, &mut bytes);
            Storage::new(bytes)
        }
    });
    Ok(storages.collect())
}

fn run_call(
    registry: &Registry,
    call: &Call,
    frame: &mut Frame<'_>,
    places: &[Place],
    first_scratch: usize,
) -> Result<(), String> {
    let planned = registry.plan(&call.operator, call.attributes.clone(), call.results.len())?;
    let mut words = Vec::new();
    let (inputs, outputs) = (slots(&call.inputs, &mut words)?, slots(&call.results, &mut words)?);
    let scalars = call.scalars.iter().map(|scalar| {
        scalar.evaluate(&[][..]).ok_or_else(|| format!("the scalar {scalar} has no known value"))
    });
    let scalars = scalars.collect::<Result<Vec<_>, _>>()?;
    let binding = Binding { inputs: &inputs, outputs: &outputs, scalars: &scalars, words: &words };
    let scratch = Vec::from_iter(first_scratch..first_scratch + planned.scratch_buffers);
    for (index, &region) in scratch.iter().enumerate() {
        let bytes = planned.kernel.try_scratch_bytes(&binding, index).map_err(|error| error.0)?;
        frame.resize(region, bytes).map_err(|error| error.0)?;
    }
    frame.run(&*planned.kernel, binding, &scratch, places).map_err(|error| error.0)
}

fn slots(operands: &[Operand], words: &mut Vec<usize>) -> Result<Vec<Slot>, String> {
    let slot = |Operand { buffer, dtype, layout }: &Operand| {
        let start = words.len();
        for size in [&layout.offset].into_iter().chain(&layout.shape).chain(&layout.strides) {
            words.push(known(size)?);
        }
        Ok(Slot { buffer: *buffer, dtype: *dtype, rank: layout.shape.len(), words: start })
    };
    operands.iter().map(slot).collect()
}

fn known(size: &Size) -> Result<usize, String> {
    size.known_usize().ok_or_else(|| format!("the size {size} is unknown, negative or too large"))
}

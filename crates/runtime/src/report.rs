//! What a program does and what it costs, for people to read.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rushlight_backend::Slot;
use rushlight_ir::Origin;

use crate::Machine;
use crate::program::{Program, Step};

/// Figures for the sizes of the last run.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    /// The regions that hold intermediate values and scratch.
    pub arena_bytes: usize,
    /// The most that those values need at any one step.
    pub peak_live_bytes: usize,
    /// Bytes of whole values that were copied because they could not be updated in place.
    pub bytes_copied: usize,
}

/// Totals for one step since profiling began.
pub struct StepReport {
    pub position: usize,
    pub name: String,
    pub origin: Origin,
    pub time: Duration,
    pub flops: f64,
    pub bytes: f64,
}

impl Machine {
    pub fn start_profiling(&mut self) {
        self.times = Some(vec![Default::default(); self.program.steps.len()]);
    }

    /// Work is counted at the sizes that each step last ran with.
    pub fn profile(&self) -> Vec<StepReport> {
        let tables = &self.bound.tables;
        let report = |(position, (step, &(time, count))): (usize, (&Step, &(Duration, usize)))| {
            let (name, origin, flops, bytes) = match *step {
                Step::Call(index) => {
                    let call = &self.program.calls[index];
                    let binding = call.binding(tables);
                    let shapes = (0..call.inputs.len()).map(|index| binding.input(index));
                    let shapes = Vec::from_iter(
                        shapes.chain((0..call.outputs.len()).map(|index| binding.output(index))),
                    );
                    let bytes = shapes.iter().map(|shape| {
                        let sizes = shape
                            .sizes
                            .iter()
                            .zip(shape.strides)
                            .filter(|(_, stride)| **stride > 0);
                        sizes.map(|(size, _)| size).product::<usize>() * shape.dtype.size()
                    });
                    let sizes =
                        Vec::from_iter(shapes.iter().map(|shape| format!("{:?}", shape.sizes)));
                    let name = format!("{} {}", call.variant.qualified_name(), sizes.join(" "));
                    let flops = call.flops.evaluate(&self.bound.symbols[..]).unwrap_or(0);
                    (name, call.origin.clone(), flops, bytes.sum::<usize>() + call.attribute_bytes)
                }
                Step::Copy { from, .. } => {
                    ("copy".into(), Origin::default(), 0, 2 * tables.lengths[from])
                }
                _ => ("control".into(), Origin::default(), 0, 0),
            };
            (count > 0).then_some(StepReport {
                position,
                name,
                origin,
                time,
                flops: flops as f64 * count as f64,
                bytes: bytes as f64 * count as f64,
            })
        };
        self.program
            .steps
            .iter()
            .zip(self.times.iter().flatten())
            .enumerate()
            .filter_map(report)
            .collect()
    }

    pub fn memory_use(&mut self) -> MemoryUse {
        let (frame, mut arena_bytes) = (self.arena.enter(), 0);
        let mut changes = BTreeMap::<usize, isize>::new();
        for pool in self.program.segments.iter().flat_map(|segment| &segment.pools) {
            arena_bytes += frame.length(pool.region);
            for life in &pool.lives {
                let bytes = self.bound.tables.lengths[life.buffer] as isize;
                *changes.entry(life.first).or_default() += bytes;
                *changes.entry(life.last + 1).or_default() -= bytes;
            }
        }
        let totals = changes.values().scan(0, |total, change| {
            *total += change;
            Some(*total as usize)
        });
        MemoryUse {
            arena_bytes,
            peak_live_bytes: totals.max().unwrap_or(0),
            bytes_copied: self.bytes_copied,
        }
    }
}

/// What runs where.
pub struct Division {
    /// For each backend, the steps that do the work of each saved operator.
    pub devices: Vec<(String, BTreeMap<String, usize>)>,
    /// Copies between memories, besides those of weights at load.
    pub transfers: usize,
}

impl Program {
    pub fn division(&self) -> Division {
        let mut devices =
            Vec::from_iter(self.devices.iter().map(|own| (own.clone(), BTreeMap::new())));
        for call in &self.calls {
            let origins = if call.fused.is_empty() {
                std::slice::from_ref(&call.origin)
            } else {
                &call.fused
            };
            for operator in origins.iter().filter_map(|origin| origin.operator.as_deref()) {
                *devices[call.backend].1.entry(operator.into()).or_default() += 1;
            }
        }
        let crosses = |step: &&Step| matches!(**step, Step::Copy { from, to } if self.memories[from] != self.memories[to]);
        Division { devices, transfers: self.steps.iter().filter(crosses).count() }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::from_iter(self.tables.words.iter().map(usize::to_string));
        for formula in self.segments.iter().flat_map(|segment| &segment.formulas) {
            formula.words.iter().for_each(|&word| words[word] = formula.size.to_string());
        }
        let slots = |slots: &[Slot]| {
            let text = |slot: &Slot| {
                format!(
                    "b{}: {}[{}]",
                    slot.buffer,
                    slot.dtype,
                    words[slot.words + 1..][..slot.rank].join(", ")
                )
            };
            Vec::from_iter(slots.iter().map(text)).join(", ")
        };
        for (position, step) in self.steps.iter().enumerate() {
            write!(f, "{position:5}  ")?;
            match step {
                Step::Call(index) => {
                    let call = &self.calls[*index];
                    write!(
                        f,
                        "{}({}) -> {}",
                        call.variant.full_name(),
                        slots(&call.inputs),
                        slots(&call.outputs)
                    )?;
                    if call.backend + 1 < self.devices.len() {
                        write!(f, " on {}", self.devices[call.backend])?;
                    }
                    call.origin.operator.iter().try_for_each(|operator| write!(f, "  # {operator}"))
                }
                Step::Bind(segment) => write!(f, "bind segment {segment}"),
                &Step::Copy { from, to } if self.memories[from] != self.memories[to] => {
                    write!(f, "transfer b{from} -> b{to} on {}", self.devices[self.memories[to]])
                }
                Step::Copy { from, to } => write!(f, "copy b{from} -> b{to}"),
                Step::Item { buffer, symbol, .. } => write!(f, "{symbol} = b{buffer}"),
                Step::Define { symbol, value } => write!(f, "{symbol} = {value}"),
                Step::Jump(target) => write!(f, "go to {target}"),
                Step::JumpUnless { buffer, target } => {
                    write!(f, "unless b{buffer}, go to {target}")
                }
            }?;
            writeln!(f)?;
        }
        Ok(())
    }
}

//! A program's steps and buffers at the sizes of the last run, for drawing.

use rushlight_backend::{Place, Slot};
use rushlight_ir::Origin;

use crate::Machine;
use crate::program::Step;

pub struct Outline {
    pub steps: Vec<StepOutline>,
    /// Where each buffer is, and its bytes.
    pub buffers: Vec<(Residence, usize)>,
}

#[derive(Default)]
pub struct StepOutline {
    pub kernel: String,
    pub origin: Origin,
    /// Each saved operator whose work the step does, if the backend says.
    pub fused: Vec<Origin>,
    pub reads: Vec<Access>,
    pub writes: Vec<Access>,
}

pub struct Access {
    pub buffer: usize,
    pub ty: String,
}

#[derive(Clone, Copy)]
pub enum Residence {
    /// The offset counts through all of the arena's regions. Both steps are included.
    Arena {
        offset: usize,
        first: usize,
        last: usize,
    },
    /// The graph input at this position.
    Input(usize),
    Result(usize),
    /// It is a constant, or is not used.
    Elsewhere,
}

impl Machine {
    pub fn outline(&mut self) -> Outline {
        let steps = self.program.steps.iter().map(|step| self.step_outline(step)).collect();
        let (tables, inputs) = (&self.bound.tables, self.program.parameters.input_count());
        let residence = |place: &Place| match place.region {
            _ if *place != Place::whole(place.region) => Residence::Elsewhere,
            region if region < inputs => Residence::Input(region),
            region if region - inputs < self.program.results.len() => {
                Residence::Result(region - inputs)
            }
            _ => Residence::Elsewhere,
        };
        let residences = tables.places.iter().map(residence);
        let mut buffers = Vec::from_iter(residences.zip(tables.lengths.iter().copied()));
        let (frame, mut base) = (self.arena.enter(), 0);
        for pool in self.program.segments.iter().flat_map(|segment| &segment.pools) {
            let length = frame.length(pool.region);
            // A branch that never ran has no memory.
            for life in pool.lives.iter().filter(|_| length > 0) {
                let offset = base + tables.places[life.buffer].start;
                buffers[life.buffer].0 =
                    Residence::Arena { offset, first: life.first, last: life.last };
            }
            base += length;
        }
        Outline { steps, buffers }
    }

    fn step_outline(&self, step: &Step) -> StepOutline {
        let tables = &self.bound.tables;
        let whole = |buffer: usize| {
            vec![Access { buffer, ty: format!("{} bytes", tables.lengths[buffer]) }]
        };
        let control = |kernel, reads| StepOutline { kernel, reads, ..StepOutline::default() };
        match step {
            Step::Call(index) => {
                let call = &self.program.calls[*index];
                let access = |slot: &Slot| {
                    let sizes = &tables.words[slot.words + 1..][..slot.rank];
                    Access { buffer: slot.buffer, ty: format!("{}{sizes:?}", slot.dtype) }
                };
                StepOutline {
                    kernel: call.variant.qualified_name().to_string(),
                    origin: call.origin.clone(),
                    fused: call.fused.clone(),
                    reads: call.inputs.iter().map(access).collect(),
                    writes: call.outputs.iter().map(access).collect(),
                }
            }
            Step::Copy { from, to } => {
                let memories = &self.program.memories;
                let kernel = if memories[*from] == memories[*to] { "copy" } else { "transfer" };
                StepOutline { writes: whole(*to), ..control(kernel.into(), whole(*from)) }
            }
            Step::Item { buffer, origin, .. } => {
                StepOutline { origin: origin.clone(), ..control("item".into(), whole(*buffer)) }
            }
            Step::Bind(_) | Step::Define { .. } => control("sizes".into(), Vec::new()),
            Step::Jump(target) => control(format!("go to {target}"), Vec::new()),
            Step::JumpUnless { buffer, target } => {
                control(format!("or go to {target}"), whole(*buffer))
            }
        }
    }
}

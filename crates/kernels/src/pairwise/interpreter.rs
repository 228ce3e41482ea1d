//! Runs a function of pairs on one patch.

use bytemuck::{cast_slice, cast_slice_mut};

use super::bounds::{Bounds, verdict};
use super::{PATCH, PairFault, PairFunction, PairStep, Patch, Source, integers};
use crate::elementwise::select;
use crate::simd::{Vector, vectorized};
use crate::{Cpu, Instruction, Lanes, binary, unary};

/// Words from one register to the next. The gap keeps them out of each other's sets in the cache.
const REGISTER: usize = PATCH + 40;

pub(crate) struct Interpreter<'a> {
    cpu: &'a Cpu,
    function: &'a PairFunction,
    sources: &'a [Source<'a>],
    /// One more than the function uses, for the offsets of a gather.
    registers: &'a mut [i64],
    /// How many values each step gave. One stands for the whole patch.
    lens: [u16; PairFunction::MAX_STEPS],
    bounds: [Bounds; PairFunction::MAX_STEPS],
}

/// The registers but the one that a step writes.
struct Operands<'a> {
    steps: &'a [(PairStep, usize)],
    lens: &'a [u16],
    scores: &'a [f32],
    before: &'a [i64],
    after: &'a [i64],
}

impl<'a> Operands<'a> {
    #[inline(always)]
    fn words(&self, step: usize) -> &'a [i64] {
        let start = self.steps[step].1 * REGISTER;
        match start.checked_sub(self.before.len() + REGISTER) {
            Some(start) => &self.after[start..],
            None => &self.before[start..],
        }
    }

    #[inline(always)]
    fn integers(&self, step: usize) -> &'a [i64] {
        &self.words(step)[..self.lens[step].into()]
    }

    #[inline(always)]
    fn floats(&self, step: usize) -> &'a [f32] {
        match self.steps[step].0 {
            PairStep::Score => self.scores,
            _ => &cast_slice(self.words(step))[..self.lens[step].into()],
        }
    }

    #[inline(always)]
    fn lanes(&self, step: usize) -> Lanes<'a> {
        as_lanes(self.floats(step))
    }
}

#[inline(always)]
fn as_lanes(values: &[f32]) -> Lanes<'_> {
    if let [value] = *values { Lanes::All(value) } else { Lanes::Each(values) }
}

impl<'a> Interpreter<'a> {
    /// The floats that [`Interpreter::new`] needs, in whole cache lines.
    pub(crate) fn scratch(function: &PairFunction) -> usize {
        2 * (function.registers + 1) * REGISTER
    }

    /// `scratch` starts a cache line.
    pub(crate) fn new(
        cpu: &'a Cpu,
        function: &'a PairFunction,
        sources: &'a [Source<'a>],
        scratch: &'a mut [f32],
    ) -> Self {
        let registers = cast_slice_mut(&mut scratch[..Self::scratch(function)]);
        Interpreter { cpu, function, sources, registers, lens: [0; _], bounds: [None; _] }
    }

    /// The truth of all pairs in a patch of any size, if the ranges of the sources there settle it.
    pub(crate) fn verdict<V: Vector>(&mut self, patch: &Patch) -> Option<bool> {
        vectorized!(V, verdict(self.function, self.sources, patch, &mut self.bounds))
    }

    /// The values for a patch of at most [`PATCH`] pairs. `scores` has one for each, if it is read.
    pub(crate) fn run<V: Vector>(
        &mut self,
        patch: &Patch,
        scores: &[f32],
    ) -> Result<Lanes<'_>, PairFault> {
        let steps = &self.function.steps;
        for position in 0..steps.len() {
            self.lens[position] = self.step::<V>(position, patch, scores)? as u16;
        }
        let (last, register) = &steps[steps.len() - 1];
        let values = cast_slice_mut(&mut self.registers[register * REGISTER..]);
        let values = &mut values[..self.lens[steps.len() - 1].into()];
        if matches!(last, PairStep::Score) {
            values.copy_from_slice(scores);
        }
        Ok(as_lanes(values))
    }

    /// Gives the number of values.
    fn step<V: Vector>(
        &mut self,
        position: usize,
        patch: &Patch,
        scores: &[f32],
    ) -> Result<usize, PairFault> {
        let (steps, lens, sources) = (&self.function.steps[..], &self.lens[..], self.sources);
        let (step, register) = &steps[position];
        let (registers, spare) = self.registers.split_at_mut(self.function.registers * REGISTER);
        let (before, rest) = registers.split_at_mut(register * REGISTER);
        let (own, after) = rest.split_at_mut(REGISTER);
        let given = Operands { steps, lens, scores, before, after };
        let len = step.operands().iter().fold(1, |len, &operand| lens[operand].max(len)).into();
        match *step {
            PairStep::Score => return Ok(scores.len()),
            PairStep::Load(source, element) => {
                return Ok(vectorized!(V, sources[source].load(element, patch, own)));
            }
            PairStep::Gather { source, element, ref indices, wraps } => {
                let (source, offsets, mut start) = (&sources[source], &mut spare[..len], [0]);
                vectorized!(V, {
                    offsets.fill(0);
                    for (axis, &index) in indices.iter().enumerate() {
                        let indices = given.integers(index);
                        let sums = if indices.len() == 1 { &mut start[..] } else { &mut *offsets };
                        source.add_offsets(axis, indices, wraps, sums)?;
                    }
                    source.gather(element, start[0] as usize, offsets, own);
                    Ok(())
                })?;
            }
            PairStep::Float(instruction) => {
                float::<V>(self.cpu, instruction, &given, &mut cast_slice_mut(own)[..len]);
            }
            PairStep::Integer(op, [a, b]) => {
                let (a, b) = (given.integers(a), given.integers(b));
                vectorized!(V, integers::apply(op, a, b, &mut own[..len]))?;
            }
            PairStep::Compare(op, [a, b]) => {
                let (a, b) = (given.integers(a), given.integers(b));
                vectorized!(V, integers::compare(op, a, b, &mut cast_slice_mut(own)[..len]));
            }
            PairStep::SelectInteger([condition, a, b]) => {
                let (a, b) = (given.integers(a), given.integers(b));
                vectorized!(V, integers::select(given.floats(condition), a, b, &mut own[..len]));
            }
            PairStep::ToFloat(x) => {
                vectorized!(V, integers::to_floats(given.integers(x), cast_slice_mut(own)));
            }
            PairStep::ToInteger(bits, x) => {
                vectorized!(V, integers::from_floats(bits, given.floats(x), own));
            }
            PairStep::Wrap(element, x) => {
                vectorized!(V, integers::wrap(element, given.integers(x), own));
            }
        }
        Ok(len)
    }
}

fn float<V: Vector>(cpu: &Cpu, instruction: Instruction, given: &Operands, out: &mut [f32]) {
    match instruction {
        Instruction::Load(..) => panic!("a function of pairs has loads of its own"),
        Instruction::Constant(value) => out.fill(value),
        Instruction::Unary(op, x) => unary(cpu, op, given.floats(x), out),
        Instruction::Binary(op, [a, b]) => binary(cpu, op, given.lanes(a), given.lanes(b), out),
        Instruction::Select(operands) => select::<V>(operands.map(|step| given.lanes(step)), out),
        Instruction::Round(element, x) => vectorized!(V, element.round(given.floats(x), out)),
        Instruction::Scalar(function, operands) => {
            let [a, b] = operands.map(|step| given.lanes(step));
            for (index, out) in out.iter_mut().enumerate() {
                *out = function(a.at(index).into(), b.at(index).into()) as f32;
            }
        }
    }
}

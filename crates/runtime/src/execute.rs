//! The loop that runs a program's steps.

use std::time::Instant;

use rushlight_ir::{Category, Number};

use crate::program::Step;
use crate::{Fault, Run};

impl Run<'_> {
    pub(crate) fn execute(&mut self) -> Result<(), Fault> {
        let (program, mut next) = (self.program, 0);
        let deadline = self.stops.deadline();
        while let Some(step) = program.steps.get(next) {
            self.stops.before_step(deadline)?;
            let started = self.times.is_some().then(Instant::now);
            let jump = self.step(step)?;
            if let Some((times, started)) = self.times.as_mut().zip(started) {
                // Without waiting, a device's work would count for the next transfer.
                self.devices.finish()?;
                times[next] = (times[next].0 + started.elapsed(), times[next].1 + 1);
            }
            if jump.is_some_and(|target| target <= next) {
                self.stops.before_trip()?;
            }
            next = jump.unwrap_or(next + 1);
        }
        Ok(())
    }

    /// Gives the position of the next step, if that is not the one after this.
    #[inline]
    fn step(&mut self, step: &Step) -> Result<Option<usize>, Fault> {
        let tables = &self.bound.tables;
        match *step {
            Step::Call(index) => {
                let call = &self.program.calls[index];
                let (frame, binding) = (&mut self.frame, call.binding(tables));
                let outcome = match call.is_external {
                    true => self.devices.in_turn(call.backend, &mut || {
                        frame.run(&*call.kernel, binding, &call.scratch, &tables.places)
                    }),
                    false => frame.run(&*call.kernel, binding, &call.scratch, &tables.places),
                };
                outcome.map_err(|error| call.fault(error))?;
            }
            Step::Bind(segment) => self.bound.bind(self.program, segment, &mut self.frame)?,
            Step::Copy { from, to } => {
                let length = tables.lengths[from];
                let outcome = self.frame.copy(tables.places[from], tables.places[to], length);
                outcome.map_err(|error| Fault::of_device(error.0))?;
                *self.bytes_copied += length;
            }
            Step::Item { buffer, ref symbol, ref origin } => {
                let value =
                    Number::read(symbol.category(), self.frame.bytes(tables.places[buffer]));
                if symbol.category() == Category::Integer
                    && value.as_int().is_some_and(|value| !symbol.range().contains(&value))
                {
                    let message = format!("a count is {value}, outside {:?}", symbol.range());
                    return Err(Fault::Model { message, origin: origin.clone() });
                }
                self.bound.symbols[symbol.index()] = Some(value);
            }
            Step::Define { ref symbol, ref value } => {
                self.bound.symbols[symbol.index()] = Some(self.size(value).into())
            }
            Step::Jump(target) => return Ok(Some(target)),
            Step::JumpUnless { buffer, target } => {
                return Ok((self.frame.bytes(tables.places[buffer])[0] == 0).then_some(target));
            }
        }
        Ok(None)
    }
}

//! Turns a foreign caller's arguments into a run's inputs.

use std::fmt::Display;
use std::ops::Range;

use rushlight::{Error, Input, Port, Result, unstable};

use crate::Loan;

// A box would allocate on every run.
#[allow(clippy::large_enum_variant)]
pub enum Argument {
    Tensor(Loan),
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Left out, as one that export fixed may be.
    Absent,
}

pub fn refuse_input(port: &Port, fault: impl Display) -> Error {
    unstable::input_error(format!("the input `{}` {fault}", port.name()))
}

/// Lends each argument to the port at its position, mutably where the model writes to it.
#[inline]
pub fn inputs<'a>(
    arguments: &'a mut [Argument],
    ports: &'a [Port],
) -> Result<impl Iterator<Item = Input<'a>>> {
    if arguments.len() != ports.len() {
        let (given, taken) = (arguments.len(), ports.len());
        let message = format!("the number of inputs is {given}, but the model takes {taken}");
        return Err(unstable::input_error(message));
    }
    for position in (0..ports.len()).filter(|&position| ports[position].is_written()) {
        require_own_memory(position, arguments, ports)?;
    }
    for (argument, port) in arguments.iter_mut().zip(ports) {
        // SAFETY: no loan that is written overlaps another.
        unsafe { argument.input(port) }?;
    }
    // SAFETY: as above.
    let input = |(argument, port)| unsafe { Argument::input(argument, port) };
    Ok(arguments.iter_mut().zip(ports).map(input).map(|input| input.expect("it was checked")))
}

/// Export took the inputs to be distinct, so a write to one must not show in another.
fn require_own_memory(position: usize, arguments: &[Argument], ports: &[Port]) -> Result<()> {
    let Argument::Tensor(own) = &arguments[position] else { return Ok(()) };
    let overlaps =
        |&other: &usize| other != position && arguments[other].overlaps(&own.addresses());
    let Some(other) = (0..arguments.len()).find(overlaps) else { return Ok(()) };
    let other = ports[other].name();
    let fault = format!("is written to, so its memory must not overlap the input `{other}`");
    Err(refuse_input(&ports[position], fault))
}

impl Argument {
    /// A run's results stay on the GPU if any of its arguments is there.
    #[inline]
    pub fn is_on_gpu(&self) -> bool {
        matches!(self, Argument::Tensor(loan) if loan.is_on_gpu())
    }

    pub fn overlaps(&self, addresses: &Range<usize>) -> bool {
        let Argument::Tensor(loan) = self else { return false };
        let own = loan.addresses();
        own.start.max(addresses.start) < own.end.min(addresses.end)
    }

    /// # Safety
    ///
    /// If the port is written, no other loan that is in use may overlap this one.
    #[inline]
    unsafe fn input(&mut self, port: &Port) -> Result<Input<'_>> {
        Ok(match self {
            Argument::Tensor(loan) => {
                let fault =
                    if port.is_written() { "is written to, but" } else { "cannot be read:" };
                let refuse = |error| refuse_input(port, format!("{fault} {error}"));
                // SAFETY: the caller vouches for it.
                unsafe { loan.input(port.is_written()) }.map_err(refuse)?
            }
            Argument::Bool(value) => (*value).into(),
            Argument::Int(value) => (*value).into(),
            Argument::Float(value) => (*value).into(),
            Argument::Absent => Input::fixed(),
        })
    }
}

//! Out-variant conversion, memory planning, binding and running.
//!
//! [`Program::compile`] flattens a module into steps over buffers, merges buffers to drop copies,
//! and maps each call to its out or scratch variant. A [`Machine`] is one caller's memory for it.

#![forbid(unsafe_code)]

mod assemble;
mod bind;
mod coalesce;
mod execute;
mod flatten;
mod flow;
mod machine;
mod outline;
mod parameters;
mod placement;
mod program;
mod remote;
mod report;
mod stop;

pub use machine::{Data, Fault, Given, Machine, Owned, Run};
pub use outline::{Access, Outline, Residence};
pub use program::Program;
pub use report::{Division, MemoryUse, StepReport};
pub use stop::Stops;

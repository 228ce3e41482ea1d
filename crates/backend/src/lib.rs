//! The backend trait, the kernels' calling convention, and the registry.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod arena;
mod kernel;
#[allow(unsafe_code)]
mod memory;
mod registry;
mod schedule;

pub use arena::{Arena, Arguments, Frame, MOST_OUTPUTS, Place};
pub use kernel::{Binding, Kernel, KernelError, Shape, Slot, View, ViewMut};
pub use memory::{Allocation, Location, Memory, Remote};
pub use registry::{Attributes, KernelSignature, PlannedKernel, Registry};
pub use schedule::{Buffer, BufferId, Call, Operand, Schedule, Step};

use std::sync::Arc;

use rushlight_ir::{Graph, Op, Type};

/// Something that runs primitives in memory of its own.
pub trait Backend: Send + Sync {
    fn name(&self) -> &str;

    /// Whether it runs this node, which is no control primitive. A node that no backend takes is
    /// replaced by its decomposition. A view, constant, scalar or `Iota` that it takes is made
    /// again in each of its parts that reads it. The host takes them all.
    fn takes(&self, op: &Op, inputs: &[Type], results: &[Type]) -> bool;

    /// Turns a graph of nodes that it takes into calls of functional operators whose kernels are
    /// in the registry. Fusion, layout and packing happen here.
    fn schedule(&self, graph: &Graph) -> Result<Schedule, String>;

    /// Where its buffers are, unless that is the host's memory.
    fn memory(&self) -> Option<Arc<dyn Memory>> {
        None
    }
}

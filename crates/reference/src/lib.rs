//! The plain evaluator for primitives, also usable as a backend.
//!
//! It is the oracle for fast kernels, the constant folder, and the fallback for whatever another
//! backend has no kernel for. Kernels widen a block of elements to 64 bits, compute and round once.

#![forbid(unsafe_code)]

mod backend;
mod element;
mod emit;
mod evaluate;
mod float8;
mod kernels;
mod routines;
pub mod scalar;
mod walk;
mod wide;

pub use backend::Reference;
pub use emit::{emit, emit_copy, takes, whole};
pub use evaluate::evaluate;

/// Defines the `reference::*` operators and their kernels.
pub fn register(registry: &mut rushlight_backend::Registry) {
    kernels::register(registry);
    routines::register(registry);
}

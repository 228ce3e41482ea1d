//! Reverse-mode differentiation, from graph to graph.
//!
//! A gradient is a graph of the same primitives, so it is compiled like any model and can be
//! differentiated again. Rules come in three kinds:
//!
//! - `primitives` has one for each primitive.
//! - `routines` attaches a [`Rule`] to each opaque kernel. Anyone else's kernel gets one likewise.
//! - `operators` has those of the ATen operators whose gradient is not that of their lowering.
//!
//! Complex gradients follow PyTorch: each is the gradient for the real part, plus `i` times that
//! for the imaginary part.

#![forbid(unsafe_code)]

mod activity;
mod markers;
mod module;
mod operators;
mod optimizer;
mod primitives;
mod routines;
mod split;
mod step;
mod sum;
mod sweep;
mod weights;

pub use module::{Differentiable, Seed};
pub use operators::HasBackward;
pub use optimizer::{Optimizer, all_finite};
pub use split::Halves;
pub use step::{Rule, Shares, Step};

/// Why there is no gradient.
pub type Result<T> = std::result::Result<T, String>;

//! Operators and kernels that users write, in whatever language.
//!
//! A [`Library`] holds their definitions, and installs them in a registry as lowerings. Each call
//! becomes one node with a [`Site`], which says where its arguments and results are. At run time a
//! user's function sees them through a [`Call`].

#![forbid(unsafe_code)]

mod backward;
mod call;
mod composites;
mod definition;
mod forward;
mod install;
mod library;
mod lower;
mod placement;
mod results;
mod shapes;
mod site;

pub use call::{Call, Described, Operand, Value};
pub use definition::{Definition, Function, Order};
pub use forward::{Derivative, Forward};
pub use library::{Device, Library};
pub use site::{Outcome, Place, Site, Template};

/// A refusal, in words.
pub type Result<T> = std::result::Result<T, String>;

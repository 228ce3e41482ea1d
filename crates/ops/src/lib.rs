//! Functionalization, and the lowering of ATen operators to primitives.

#![forbid(unsafe_code)]

mod aten;
mod call;
mod functionalize;
mod guess;
mod line;
mod promotion;
mod results;
mod support;
mod table;
pub mod windows;

pub use aten::linalg::{matrix, routines};
pub use call::{Arg, Call};
pub use functionalize::higher_order::wrappers::{random_state, set_random_state};
pub use functionalize::{
    DEAD_END, History, LowerError, REDIRECT, Record, Traced, lower, lower_with,
};
pub use support::{Unsupported, is_supported, unsupported};
pub use table::{IsOpaque, Lowering, Refusal, full_names, lowering_of};

use rushlight_backend::Registry;

/// A lowering's failure. The caller adds the operator and the source line.
type Result<T> = std::result::Result<T, String>;

/// Attaches a lowering to every operator that has one.
pub fn register(registry: &mut Registry) {
    aten::register(&mut table::Table::new(registry));
}

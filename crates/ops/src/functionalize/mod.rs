//! Turns a saved program, with its views and writes, into a graph of pure primitives.
//!
//! Operators are lowered on values. Around each one, this module tracks which names share a
//! storage, so that a write reaches every view of it.

mod alias;
mod autocast;
pub mod higher_order;
mod history;
mod opaque;
mod operator;
pub mod python;
mod reinterpret;
mod scope;
mod signature;
mod symbols;

use std::fmt;

pub use history::{DEAD_END, History, REDIRECT};
pub use opaque::{Record, Traced};
use rushlight_ir::Origin;
pub use signature::{lower, lower_with};

/// Reads a part of a tensor subclass. It has no lowering, since it only picks a name.
pub const INNER_TENSOR: &str = "export::access_subclass_inner_tensor";

/// Why a program cannot be lowered, and where.
#[derive(Clone, Debug)]
pub struct LowerError {
    pub message: String,
    /// Absent until a node claims the error.
    pub origin: Option<Origin>,
}

impl<T: Into<String>> From<T> for LowerError {
    fn from(message: T) -> LowerError {
        LowerError { message: message.into(), origin: None }
    }
}

impl fmt::Display for LowerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.message, self.origin.clone().unwrap_or_default())
    }
}

type Result<T> = std::result::Result<T, LowerError>;

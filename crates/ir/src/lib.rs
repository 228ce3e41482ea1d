//! Dtypes, symbolic sizes, graphs of primitives, their verifier and their text form.

#![forbid(unsafe_code)]

mod dtype;
mod expr;
pub mod layout;
mod number;
mod origin;
mod size;
mod symbol;
mod tensor;

pub use dtype::{Category, DType};
pub use expr::{BinaryOperator, Expr, UnaryOperator};
pub use layout::Layout;
pub use number::Number;
pub use origin::{Origin, SourceLine};
pub use size::Size;
pub use symbol::{Bindings, Hints, Symbol};
pub use tensor::{AlignedBytes, Bytes, Storage, Tensor};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 16;

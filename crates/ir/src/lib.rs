//! Dtypes, symbolic sizes, graphs of primitives, their verifier and their text form.

#![forbid(unsafe_code)]

mod build;
mod dtype;
mod expr;
mod external;
mod flex;
mod function;
mod graph;
pub mod layout;
mod number;
mod op;
mod origin;
mod size;
mod symbol;
mod tensor;
mod text;
mod verify;

pub use build::{Attended, Builder, IntoVar, ScoreFunctions, Strip, Var};
pub use dtype::{Category, DType};
pub use expr::{BinaryOperator, Expr, UnaryOperator};
pub use external::ExternalCall;
pub use flex::{BlockCounts, BlockState, FlexAttention, Pairwise};
pub use function::Function;
pub use graph::{Graph, Module, Node, Parameter, ParameterKind, State, Type, Value, Values};
pub use layout::Layout;
pub use number::Number;
pub use op::{Cell, Indexing, KernelCall, Message, Op, Reduction, Slice, Window};
pub use origin::{Origin, SourceLine};
pub use size::Size;
pub use symbol::{Bindings, Hints, Symbol};
pub use tensor::{AlignedBytes, Bytes, Storage, Tensor};
pub use verify::verify;

/// For maps that grow with the graph and own memory. A hash table frees its entries in a random
/// order, which scatters the heap and slows every later pass.
pub type OrderedMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 16;

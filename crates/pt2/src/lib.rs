//! Reads .pt2 archives into ATen graphs.

mod program;

pub use program::*;

//! Reads .pt2 archives into ATen graphs.
//!
//! ```no_run
//! use rushlight_pt2::{Archive, Limits};
//!
//! let archive = Archive::open("model.pt2".as_ref(), Limits::NONE)?;
//! let program = archive.program("model")?;
//! println!("{} nodes", program.graph.nodes.len());
//! # Ok::<(), rushlight_pt2::ReadError>(())
//! ```

#![deny(unsafe_code)]

mod archive;
mod blob;
mod checksums;
mod encoding;
mod error;
mod foreign;
mod graph;
mod json;
#[allow(unsafe_code)]
mod mapping;
mod origin;
mod pickle;
mod program;
mod samples;
mod signature;
mod symbolic;
mod text;
mod tree;
mod weights;
mod zip;

pub use archive::{Archive, Limits};
pub use error::ReadError;
pub use foreign::Foreign;
pub use program::*;
pub use samples::Sample;
pub use tree::{CallSignature, Key, Tree};

//! Brings the Rust that is written out for backends before rustfmt and clippy.

#![allow(dead_code)]

#[path = "../../plugin/src/abi.rs"]
mod abi;
#[path = "../support/rust/backend.rs"]
mod backend;
#[path = "../support/rust/call.rs"]
mod call;
#[path = "../support/rust/registry.rs"]
mod registry;
#[path = "../support/rust/results.rs"]
mod results;
#[path = "../support/rust/values.rs"]
mod values;

//! A backend with out-form kernels, subgraphs, a backward kernel and a custom operator.
//!
//! ```sh
//! rushlight gen-backend -s manifest.yaml -o src/generated --lang rust --impl-path src/kernels.rs
//! cargo build --release
//! ```

mod custom;
mod generated;
mod kernels;
mod memory;
mod strides;
mod subgraph;

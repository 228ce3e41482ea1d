//! Builds backends in Rust, and runs on them the programs of `scripts/backend_fixtures.py`.

mod conform;
mod faults;
mod generate;
mod plugins;
mod split;
#[allow(dead_code)]
#[path = "../command/support.rs"]
mod support;

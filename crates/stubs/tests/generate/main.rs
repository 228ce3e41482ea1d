//! Generates from manifests, and checks the verdicts, the files and that Rust builds them.

mod building;
mod definitions;
mod files;
mod golden;
mod manifests;
mod support;

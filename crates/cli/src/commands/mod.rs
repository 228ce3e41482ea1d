//! One module for each command.

pub mod bench;
pub mod check;
pub mod completions;
pub mod conform;
pub mod devices;
pub mod gen_backend;
pub mod grad;
pub mod inspect;
pub mod ops;
mod profile;
pub mod run;

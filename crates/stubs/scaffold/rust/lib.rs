//! A backend for rushlight: `--plugin LIBRARY --device @device@`.

mod device;
#[path = "mod.rs"]
mod generated;
mod kernels;

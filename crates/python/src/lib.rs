//! `rushlight._native`: flat calls on arrays. The package in `python/` gives them their structure.

mod arrays;
mod capsules;
mod devices;
mod errors;
mod gradients;
mod kernels;
mod model;
mod registry;
mod remote;
mod results;
mod session;
mod values;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::devices::Device;
    #[pymodule_export]
    use crate::gradients::{Tape, Trainer};
    #[pymodule_export]
    use crate::model::{Model, Options};
    #[pymodule_export]
    use crate::registry::Registry;
    #[pymodule_export]
    use crate::session::{Cancel, Session};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and gives its exit status.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
        crate::errors::detached(py, || Ok(rushlight_cli::command(arguments)))
    }
}

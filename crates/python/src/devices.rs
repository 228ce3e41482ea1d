//! Describes the machine's processors.

use std::collections::HashMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use rushlight::unstable;

use crate::errors::{detached, raised};

#[pyclass(frozen, module = "rushlight._native")]
pub struct Device(rushlight::Device);

#[pymethods]
impl Device {
    #[staticmethod]
    fn all(py: Python<'_>) -> PyResult<Vec<Device>> {
        detached(py, || Ok(rushlight::Device::all().into_iter().map(Device).collect()))
    }

    #[staticmethod]
    fn named(py: Python<'_>, name: &str) -> PyResult<Device> {
        detached(py, || rushlight::Device::named(name).map(Device))
    }

    #[staticmethod]
    fn warm_up(py: Python<'_>) -> PyResult<()> {
        detached(py, rushlight::testing::warm_up)
    }

    /// Where NVIDIA's pip packages may be.
    #[staticmethod]
    fn search_packages(folders: Vec<PathBuf>) {
        unstable::search_packages(folders);
    }

    fn summary(&self) -> (&str, &str, Option<usize>) {
        (self.0.name(), self.0.product(), self.0.memory_bytes())
    }

    fn has(&self, capability: &str) -> PyResult<bool> {
        self.0.has(capability).map_err(raised)
    }

    fn capabilities(&self) -> Vec<(&'static str, bool)> {
        self.0.capabilities().collect()
    }

    fn versions(&self) -> HashMap<&'static str, (u32, u32)> {
        self.0.versions().collect()
    }
}

//! Results that stay on a GPU.

use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use rushlight::unstable::{Location, RemoteTensor};
use rushlight_foreign::dlpack;

use crate::capsules;

/// A result on a GPU, for the `from_dlpack` of any library, or for another call.
#[pyclass(frozen, module = "rushlight._native")]
pub struct GpuArray(pub Arc<RemoteTensor>);

#[pymethods]
impl GpuArray {
    /// The run has waited for its work, so no stream needs to.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<Bound<'py, PyAny>>,
        dl_device: Option<Location>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        drop((stream, max_version));
        if copy == Some(true) || dl_device.is_some_and(|wanted| wanted != self.0.location) {
            return Err(PyBufferError::new_err("a result on a GPU can be shared, but not copied"));
        }
        capsules::holding(py, self.0.clone(), |own, extents| {
            dlpack::describing_remote(own, extents)
        })
    }

    fn __dlpack_device__(&self) -> Location {
        self.0.location
    }
}

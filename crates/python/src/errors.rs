//! Refusals and panics, as the package's exceptions.

use pyo3::import_exception;
use pyo3::prelude::*;
use rushlight::ErrorKind;

import_exception!(rushlight._errors, Error);
import_exception!(rushlight._errors, FileError);
import_exception!(rushlight._errors, InputError);
import_exception!(rushlight._errors, OutOfMemoryError);
import_exception!(rushlight._errors, RunError);
import_exception!(rushlight._errors, UnsupportedError);

pub fn raised(error: rushlight::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::File => FileError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::Input => InputError::new_err(message),
        ErrorKind::Run => RunError::new_err(message),
        ErrorKind::Memory => OutOfMemoryError::new_err(message),
        _ => Error::new_err(message),
    }
}

/// Does the work without the GIL. An exception that it left pending, as Ctrl-C does, is the cause
/// of its failure.
#[inline]
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> rushlight::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(|| rushlight_foreign::catch_panic(work)).map_err(Error::new_err)?;
    outcome.map_err(|error| PyErr::take(py).unwrap_or_else(|| raised(error)))
}

//! Refusals and panics, as the package's exceptions.

use std::cell::Cell;

use pyo3::exceptions::PyException;
use pyo3::import_exception;
use pyo3::prelude::*;
use rushlight::ErrorKind;

import_exception!(rushlight._errors, Error);
import_exception!(rushlight._errors, FileError);
import_exception!(rushlight._errors, InputError);
import_exception!(rushlight._errors, OutOfMemoryError);
import_exception!(rushlight._errors, RunError);
import_exception!(rushlight._errors, StoppedError);
import_exception!(rushlight._errors, UnsupportedError);

pub fn raised(error: rushlight::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::File => FileError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::Input => InputError::new_err(message),
        ErrorKind::Run => RunError::new_err(message),
        ErrorKind::Memory => OutOfMemoryError::new_err(message),
        ErrorKind::Stopped => StoppedError::new_err(message),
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
    outcome.map_err(|error| PyErr::take(py).unwrap_or_else(|| with_cause(py, raised(error))))
}

thread_local! {
    static CAUSE: Cell<Option<PyErr>> = Cell::default();
}

/// Keeps what a user's kernel raised for the run that it ends, and gives its text.
pub fn keep_cause(error: PyErr) -> String {
    let text = error.to_string();
    CAUSE.set(Some(error));
    text
}

fn with_cause(py: Python<'_>, error: PyErr) -> PyErr {
    match CAUSE.take() {
        // Ctrl-C and `sys.exit` go through as they are.
        Some(cause) if !cause.is_instance_of::<PyException>(py) => cause,
        cause => {
            error.set_cause(py, cause);
            error
        }
    }
}

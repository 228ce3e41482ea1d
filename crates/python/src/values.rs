//! Reads the Python values that stand for tensors and scalars.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyFloat, PyInt};
use rushlight::{Port, Tensor};
use rushlight_foreign::{Argument, Loan};

use crate::errors::{InputError, raised};
use crate::{arrays, capsules};

/// Borrows a NumPy array or a DLPack capsule. An error completes a sentence about the value.
///
/// # Safety
///
/// The value must outlive the loan. As with any NumPy function that releases the GIL, it is for
/// the program not to write to the elements from another thread.
#[inline]
unsafe fn loan(value: &Bound<'_, PyAny>) -> Result<Loan, String> {
    if let Ok(array) = value.cast::<PyUntypedArray>() {
        // SAFETY: the caller keeps the array alive.
        return unsafe { arrays::loan(array) };
    }
    let capsule = value.cast::<PyCapsule>().map_err(|_| "must be an array or a tensor")?;
    // SAFETY: the caller keeps the capsule alive.
    unsafe { capsules::loan(capsule) }
}

/// One argument for each port. `None` leaves an input out.
///
/// # Safety
///
/// The values must outlive the arguments.
#[inline]
pub unsafe fn arguments(values: &[Bound<'_, PyAny>], ports: &[Port]) -> PyResult<Vec<Argument>> {
    let mut arguments = Vec::with_capacity(values.len());
    for (value, port) in values.iter().zip(ports) {
        let argument = if value.is_none() {
            Ok(Argument::Absent)
        } else if let Ok(truth) = value.cast::<PyBool>() {
            Ok(Argument::Bool(truth.is_true()))
        } else if value.is_instance_of::<PyInt>() {
            value.extract().map(Argument::Int).map_err(|_| "does not fit in 64 bits".to_owned())
        } else if let Ok(real) = value.cast::<PyFloat>() {
            Ok(Argument::Float(real.value()))
        } else {
            // SAFETY: the caller keeps the value alive.
            unsafe { loan(value) }.map(Argument::Tensor)
        };
        arguments
            .push(argument.map_err(|fault| raised(rushlight_foreign::refuse_input(port, fault)))?);
    }
    Ok(arguments)
}

/// A copy of the array or capsule that is given for `name`.
pub fn copied(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    // SAFETY: the loan ends with this function.
    let loan = unsafe { loan(value) };
    let loan = loan.map_err(|fault| InputError::new_err(format!("`{name}` {fault}")))?;
    loan.view().and_then(Tensor::copied_from).map_err(raised)
}

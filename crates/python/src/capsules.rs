//! DLPack capsules, in which torch tensors come and go.

use std::ffi::CStr;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rushlight_foreign::Loan;
use rushlight_foreign::dlpack::{self, DLManagedTensor, DLTensor, Extents};

use crate::results::Handed;

/// Whoever takes the tensor out of a capsule renames it.
const UNUSED: &CStr = c"dltensor";

/// The tensor stays the capsule's, which frees it.
///
/// # Safety
///
/// The capsule must outlive the loan.
pub unsafe fn loan(capsule: &Bound<'_, PyCapsule>) -> Result<Loan, String> {
    let managed = capsule.pointer_checked(Some(UNUSED)).map_err(|_| "holds no DLPack tensor")?;
    // SAFETY: a capsule of this name holds a live tensor. This form of it is always writable.
    unsafe { dlpack::loan(&managed.cast::<DLManagedTensor>().as_ref().dl_tensor, true) }
}

/// A capsule that owns the result.
pub fn owning(py: Python<'_>, result: Handed) -> PyResult<Bound<'_, PyAny>> {
    holding(py, result, |result, extents| dlpack::describing(result.tensor(), extents))
}

/// A capsule that keeps `owner` for as long as its tensor is used.
pub fn holding<T: Send>(
    py: Python<'_>,
    owner: T,
    describe: impl FnOnce(&mut T, &mut Extents) -> DLTensor,
) -> PyResult<Bound<'_, PyAny>> {
    let context = Box::into_raw(Box::new((owner, Extents::default())));
    // SAFETY: nothing else has the pointer yet.
    let (owner, extents) = unsafe { &mut *context };
    let managed = Box::into_raw(Box::new(DLManagedTensor {
        dl_tensor: describe(owner, extents),
        manager_ctx: context.cast(),
        deleter: Some(delete::<T>),
    }));
    // SAFETY: the name is static. If no capsule is made, the tensor is still ours to free.
    unsafe {
        let capsule =
            ffi::PyCapsule_New(managed.cast(), UNUSED.as_ptr(), Some(delete_if_unused::<T>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete::<T>(managed))
    }
}

unsafe extern "C" fn delete<T>(managed: *mut DLManagedTensor) {
    // SAFETY: `holding` made both boxes, and DLPack calls a deleter once.
    unsafe {
        let context = (*managed).manager_ctx;
        drop((Box::from_raw(context.cast::<(T, Extents)>()), Box::from_raw(managed)));
    }
}

unsafe extern "C" fn delete_if_unused<T>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes a capsule that `holding` made, which under this name still owns it.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) != 0 {
            delete::<T>(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr()).cast());
        }
    }
}

//! NumPy arrays, in and out without a copy.

use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rushlight::{DType, unstable};
use rushlight_foreign::{Loan, dlpack};

use crate::errors::raised;
use crate::results::Handed;

/// The dtypes that NumPy has, each with its `kind`.
const KINDS: [(DType, u8); 14] = [
    (DType::F32, b'f'),
    (DType::I64, b'i'),
    (DType::Bool, b'b'),
    (DType::F16, b'f'),
    (DType::F64, b'f'),
    (DType::I8, b'i'),
    (DType::I16, b'i'),
    (DType::I32, b'i'),
    (DType::U8, b'u'),
    (DType::U16, b'u'),
    (DType::U32, b'u'),
    (DType::U64, b'u'),
    (DType::C64, b'c'),
    (DType::C128, b'c'),
];

fn dtype_of(descriptor: &Bound<'_, PyArrayDescr>) -> Result<DType, String> {
    if descriptor.is_native_byteorder() == Some(false) {
        return Err(format!("is {descriptor}, but it must have this machine's byte order"));
    }
    let own = (descriptor.kind(), descriptor.itemsize());
    let built_in = KINDS.iter().find(|&&(dtype, kind)| (kind, dtype.size()) == own);
    // The package ml_dtypes adds bfloat16 and float8, under PyTorch's names.
    (built_in.map(|&(dtype, _)| dtype))
        .or_else(|| dlpack::dtype_named(&descriptor.to_string()))
        .ok_or_else(|| format!("has the dtype {descriptor}, which no tensor has"))
}

/// # Safety
///
/// The array must outlive the loan.
#[inline]
pub unsafe fn loan(array: &Bound<'_, PyUntypedArray>) -> Result<Loan, String> {
    let dtype = dtype_of(&array.dtype())?;
    // SAFETY: the pointer is that of a live array, whose fields describe its elements.
    unsafe {
        let fields = &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr());
        let is_writable = fields.flags & NPY_ARRAY_WRITEABLE != 0;
        Loan::new(fields.data.cast(), dtype, array.shape(), array.strides(), is_writable)
    }
}

/// Keeps an array's elements alive.
#[pyclass(frozen, module = "rushlight._native")]
struct Memory {
    _result: Handed,
}

/// What stands in for a dtype that NumPy lacks.
pub fn widened(dtype: DType) -> Option<DType> {
    let wider = if dtype == DType::C32 { DType::C64 } else { DType::F32 };
    KINDS.iter().all(|&(own, _)| own != dtype).then_some(wider)
}

/// An array that owns the result. A dtype that NumPy lacks is widened, which loses nothing.
#[inline]
pub fn owning(py: Python<'_>, mut result: Handed) -> PyResult<Bound<'_, PyAny>> {
    static DESCRIPTORS: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let tensor = result.tensor();
    let Some(position) = KINDS.iter().position(|&(dtype, _)| dtype == tensor.dtype()) else {
        let wider = widened(tensor.dtype()).unwrap_or(DType::F32);
        return owning(py, tensor.cast(wider).map_err(raised)?.into());
    };
    let descriptors = DESCRIPTORS.get_or_try_init(py, || {
        let descriptor = |(dtype, _): &(DType, u8)| PyArrayDescr::new(py, dtype.to_string());
        KINDS.iter().map(|kind| Ok(descriptor(kind)?.unbind())).collect::<PyResult<_>>()
    })?;
    // SAFETY: the elements are on the heap, and the array's base keeps them there. The sizes fit
    // an `isize`, and NumPy copies them. Each call takes over the reference that it is given.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptors[position].bind(py).clone().into_dtype_ptr(),
            tensor.shape().len() as i32,
            tensor.shape().as_ptr().cast_mut().cast(),
            ptr::null_mut(),
            unstable::bytes_mut(tensor).as_mut_ptr().cast(),
            NPY_ARRAY_WRITEABLE,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        let base = Bound::new(py, Memory { _result: result })?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

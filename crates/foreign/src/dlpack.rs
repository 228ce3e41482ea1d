//! DLPack's description of a tensor, under DLPack's own names.

use std::ffi::c_void;

use rushlight::unstable::{DLPACK_CUDA, Location, RemoteTensor};
use rushlight::{DType, Tensor, unstable};
use rushlight_ir::MAX_RANK;
use rushlight_plugin::DTYPES;
pub use rushlight_plugin::abi::{DLDataType, DLDevice, DLTensor};

use crate::Loan;

const CPU: i32 = 1;

/// Host memory that CUDA or ROCm has pinned.
const PINNED: [i32; 2] = [3, 11];

#[repr(C)]
pub struct DLManagedTensor {
    pub dl_tensor: DLTensor,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut DLManagedTensor)>,
}

/// The dtype that PyTorch gives this name.
pub fn dtype_named(name: &str) -> Option<DType> {
    DTYPES
        .iter()
        .find(|(dtype, _)| dtype.name() == name)
        .map(|&(dtype, _)| unstable::outer_dtype(dtype))
}

pub fn data_type(dtype: DType) -> DLDataType {
    DLDataType::of(unstable::inner_dtype(dtype))
}

/// Room for the sizes and strides that a [`DLTensor`] points to.
#[derive(Clone, Default)]
pub struct Extents {
    shape: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
}

/// The result points into both arguments.
pub fn describing(tensor: &mut Tensor, extents: &mut Extents) -> DLTensor {
    let data = unstable::bytes_mut(tensor).as_mut_ptr().cast();
    row_major(data, (CPU, 0), tensor.dtype(), tensor.shape(), extents)
}

/// As [`describing`].
pub fn describing_remote(tensor: &RemoteTensor, extents: &mut Extents) -> DLTensor {
    let data = std::ptr::without_provenance_mut(tensor.address());
    row_major(data, tensor.location, tensor.dtype, &tensor.shape, extents)
}

fn row_major(
    data: *mut c_void,
    (device_type, device_id): Location,
    dtype: DType,
    shape: &[usize],
    extents: &mut Extents,
) -> DLTensor {
    let mut stride = 1i64;
    for (axis, &size) in shape.iter().enumerate().rev() {
        (extents.shape[axis], extents.strides[axis]) = (size as i64, stride);
        stride = stride.saturating_mul(size.max(1) as i64);
    }
    DLTensor {
        data,
        device: DLDevice { device_type, device_id },
        ndim: shape.len() as i32,
        dtype: data_type(dtype),
        shape: extents.shape.as_mut_ptr(),
        strides: extents.strides.as_mut_ptr(),
        byte_offset: 0,
    }
}

/// An error completes a sentence that starts with the tensor's name.
///
/// # Safety
///
/// `shape` and `strides` must each be null or point to `ndim` numbers, and the elements must
/// be as [`Loan::new`] requires.
pub unsafe fn loan(tensor: &DLTensor, is_writable: bool) -> Result<Loan, String> {
    let DLTensor { data, device, ndim, dtype, shape, strides, byte_offset } = *tensor;
    let gpu = (device.device_type == DLPACK_CUDA).then_some((DLPACK_CUDA, device.device_id));
    if gpu.is_none() && device.device_type != CPU && !PINNED.contains(&device.device_type) {
        let kind = device.device_type;
        return Err(format!("is on a device of type {kind}, but it must be on the CPU or CUDA"));
    }
    let dtype = dtype
        .dtype()
        .map(unstable::outer_dtype)
        .ok_or_else(|| format!("has the unknown type {dtype:?}"))?;
    let rank = usize::try_from(ndim).ok().filter(|&rank| rank <= MAX_RANK);
    let rank = rank.ok_or_else(|| format!("has {ndim} axes, and the limit is {MAX_RANK}"))?;
    if shape.is_null() && rank > 0 {
        return Err("has a null shape".into());
    }
    let (mut sizes, mut steps) = ([0; MAX_RANK], [0; MAX_RANK]);
    let mut row_major = 1i64;
    for axis in (0..rank).rev() {
        // SAFETY: the pointer is not null, so it leads to `ndim` numbers.
        let size = unsafe { *shape.add(axis) };
        // SAFETY: likewise.
        let stride = if strides.is_null() { row_major } else { unsafe { *strides.add(axis) } };
        sizes[axis] =
            usize::try_from(size).map_err(|_| format!("has the size {size} on axis {axis}"))?;
        steps[axis] = (stride as isize).saturating_mul(dtype.size() as isize);
        row_major = row_major.saturating_mul(size);
    }
    let offset = if data.is_null() { 0 } else { byte_offset as usize };
    let first = data.cast::<u8>().wrapping_add(offset);
    // SAFETY: the caller vouches for the elements.
    unsafe { Loan::at(gpu, first, dtype, &sizes[..rank], &steps[..rank], is_writable) }
}

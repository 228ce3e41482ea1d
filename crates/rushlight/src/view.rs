//! Tensors that borrow the caller's memory.

use std::fmt;

use crate::geometry::Geometry;
use crate::{DType, Element, Error, Result};

/// A tensor in the caller's memory. Strides count elements.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    pub(crate) geometry: Geometry<'a>,
    pub(crate) bytes: &'a [u8],
}

/// A tensor in the caller's memory that the model may write to. Strides count elements.
pub struct TensorViewMut<'a> {
    pub(crate) geometry: Geometry<'a>,
    pub(crate) bytes: &'a mut [u8],
}

impl<'a> TensorView<'a> {
    /// Views values in row-major order, which must fill the shape.
    #[inline]
    pub fn new<T: Element>(values: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let bytes = T::to_bytes(values);
        Ok(TensorView {
            geometry: Geometry::over(bytes.len(), T::DTYPE, shape.as_ref(), None)?,
            bytes,
        })
    }

    /// Views values through any strides.
    pub fn strided<T: Element>(
        values: &'a [T],
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        Self::from_bytes(T::DTYPE, T::to_bytes(values), shape, strides)
    }

    /// Views bytes, which must be aligned for the dtype, through any strides.
    pub fn from_bytes(
        dtype: DType,
        bytes: &'a [u8],
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        Ok(TensorView {
            geometry: Geometry::over_bytes(bytes, dtype, shape.as_ref(), strides.as_ref())?,
            bytes,
        })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.geometry.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.geometry.shape()
    }

    /// The step along each axis.
    pub fn strides(&self) -> &[usize] {
        self.geometry.strides()
    }

    /// The elements, which must be in row-major order. `T` must stand for the dtype.
    #[inline(always)]
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        let bytes = &self.bytes[..self.geometry.slice_length::<T>(self.bytes.len())?];
        T::from_bytes(bytes).ok_or_else(|| Error::input("a boolean is neither 0 nor 1"))
    }

    /// The bytes from the first element on, to be read through the strides.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

impl<'a> TensorViewMut<'a> {
    /// Views values in row-major order, which must fill the shape. Booleans need [`Self::from_bytes`].
    #[inline]
    pub fn new<T: Element>(values: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let bytes = T::to_bytes_mut(values)
            .ok_or_else(|| Error::input("mutable booleans must be passed as bytes"))?;
        Ok(TensorViewMut {
            geometry: Geometry::over(bytes.len(), T::DTYPE, shape.as_ref(), None)?,
            bytes,
        })
    }

    /// Views bytes, which must be aligned for the dtype, through strides under which no elements overlap.
    pub fn from_bytes(
        dtype: DType,
        bytes: &'a mut [u8],
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let geometry = Geometry::over_bytes(bytes, dtype, shape.as_ref(), strides.as_ref())?
            .without_overlap()?;
        Ok(TensorViewMut { geometry, bytes })
    }

    /// Borrows it for reading, which gives the dtype, shape and strides too.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView { geometry: self.geometry, bytes: self.bytes }
    }

    /// The elements, which must be in row-major order. Booleans need [`Self::into_bytes`].
    #[inline(always)]
    pub fn into_slice<T: Element>(self) -> Result<&'a mut [T]> {
        let length = self.geometry.slice_length::<T>(self.bytes.len())?;
        T::from_bytes_mut(&mut self.bytes[..length])
            .ok_or_else(|| Error::input("mutable booleans must be taken as bytes"))
    }

    /// The bytes from the first element on, to be written through the strides.
    pub fn into_bytes(self) -> &'a mut [u8] {
        self.bytes
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorView").field(&self.geometry).finish()
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorViewMut").field(&self.geometry).finish()
    }
}

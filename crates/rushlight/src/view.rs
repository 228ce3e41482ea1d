//! Tensors that borrow the caller's memory.

use std::fmt;

use rushlight_ir::{MAX_RANK, layout};

use crate::{DType, Element, Error, Result};

/// A dtype, sizes and strides, held without allocating.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
}

impl Geometry {
    /// The shape must have at most `MAX_RANK` axes.
    #[inline]
    pub fn row_major(dtype: DType, sizes: &[usize]) -> Geometry {
        let (mut shape, mut strides, mut stride) = ([0; MAX_RANK], [0; MAX_RANK], 1usize);
        for (axis, &size) in sizes.iter().enumerate().rev() {
            (shape[axis], strides[axis]) = (size, stride);
            stride = stride.saturating_mul(size);
        }
        Geometry { dtype, rank: sizes.len(), shape, strides }
    }

    #[inline]
    pub fn of(own: &rushlight_backend::Shape<'_>) -> Geometry {
        let (mut shape, mut strides) = ([0; MAX_RANK], [0; MAX_RANK]);
        for (axis, (&size, &stride)) in own.sizes.iter().zip(own.strides).enumerate() {
            (shape[axis], strides[axis]) = (size, stride);
        }
        Geometry { dtype: DType::of(own.dtype), rank: own.sizes.len(), shape, strides }
    }

    /// How many of a tensor's `available` bytes a slice of `T` takes.
    #[inline]
    fn slice_length<T: Element>(&self, available: usize) -> Result<usize> {
        let length = self.shape().iter().product::<usize>() * size_of::<T>();
        if T::DTYPE != self.dtype {
            Err(Error::input(format!("the tensor is {}, not {}", self.dtype, T::DTYPE)))
        } else if !layout::is_contiguous(self.shape(), self.strides()) {
            Err(Error::input(format!("a slice needs row-major order, and the tensor is {self:?}")))
        } else if length > available {
            Err(Error::input("tensors have no data in an abstract kernel"))
        } else {
            Ok(length)
        }
    }

    /// Without strides, the elements must fill `bytes` exactly.
    #[inline]
    pub fn over(
        bytes: usize,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[usize]>,
    ) -> Result<Geometry> {
        let countable =
            shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
        if shape.len() > MAX_RANK || countable.is_none_or(|bytes| bytes > isize::MAX as usize) {
            return Err(Error::input(format!(
                "the shape {shape:?} has more than {MAX_RANK} axes, or too many elements"
            )));
        }
        let (mut geometry, elements) = (Geometry::row_major(dtype, shape), bytes / dtype.size());
        match strides {
            None if shape.iter().product::<usize>() * dtype.size() == bytes => {}
            None => {
                return Err(Error::input(format!(
                    "{bytes} bytes ({elements} elements of {dtype}) do not fill the shape {shape:?}"
                )));
            }
            Some(strides)
                if strides.len() == shape.len()
                    && layout::span(shape, strides).is_some_and(|span| span <= elements) =>
            {
                geometry.strides[..shape.len()].copy_from_slice(strides);
            }
            Some(strides) => {
                return Err(Error::input(format!(
                    "{elements} elements cannot have the shape {shape:?} and the strides {strides:?}"
                )));
            }
        }
        Ok(geometry)
    }

    fn over_bytes(
        bytes: &[u8],
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Geometry> {
        let alignment = dtype.inner().real().size();
        if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(alignment) {
            return Err(Error::input(format!(
                "elements of {dtype} must be aligned to {alignment} bytes"
            )));
        }
        Geometry::over(bytes.len(), dtype, shape, Some(strides))
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    /// Refuses strides under which a write to one element could change another.
    pub fn without_overlap(self) -> Result<Geometry> {
        let mut axes: [_; MAX_RANK] =
            std::array::from_fn(|axis| (self.strides[axis], self.shape[axis]));
        axes.sort_unstable();
        let nests = |reach: usize, &(stride, size): &(usize, usize)| {
            (stride > reach).then(|| reach + stride * (size - 1))
        };
        if !self.shape().contains(&0)
            && axes.iter().filter(|(_, size)| *size > 1).try_fold(0, nests).is_none()
        {
            return Err(Error::input(format!(
                "a mutable tensor's elements must not overlap, as they may in {self:?}"
            )));
        }
        Ok(self)
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} with the strides {:?}", self.dtype, self.shape(), self.strides())
    }
}

/// A tensor in the caller's memory. Strides count elements.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    pub(crate) geometry: Geometry,
    pub(crate) bytes: &'a [u8],
}

/// A tensor in the caller's memory that the model may write to. Strides count elements.
pub struct TensorViewMut<'a> {
    pub(crate) geometry: Geometry,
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
    #[inline]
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
    #[inline]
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

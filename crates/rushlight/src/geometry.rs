//! How a borrowed tensor's elements lie.

use std::fmt;

use rushlight_ir::{MAX_RANK, layout};

use crate::{DType, Element, Error, Result};

/// A dtype, sizes and strides, held without allocating.
#[derive(Clone, Copy)]
pub(crate) struct Geometry<'a> {
    pub dtype: DType,
    axes: Axes<'a>,
}

#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "a box would allocate")]
enum Axes<'a> {
    Own {
        rank: usize,
        shape: [usize; MAX_RANK],
        strides: [usize; MAX_RANK],
    },
    /// Filling and moving the arrays would be a third of a custom call's overhead.
    Borrowed {
        shape: &'a [usize],
        strides: &'a [usize],
    },
}

impl<'a> Geometry<'a> {
    /// The shape must have at most `MAX_RANK` axes.
    #[inline]
    pub fn row_major(dtype: DType, sizes: &[usize]) -> Self {
        let (mut shape, mut strides, mut stride) = ([0; MAX_RANK], [0; MAX_RANK], 1usize);
        for (axis, &size) in sizes.iter().enumerate().rev() {
            (shape[axis], strides[axis]) = (size, stride);
            stride = stride.saturating_mul(size);
        }
        Geometry { dtype, axes: Axes::Own { rank: sizes.len(), shape, strides } }
    }

    #[inline(always)]
    pub fn of(own: &rushlight_backend::Shape<'a>) -> Self {
        let axes = Axes::Borrowed { shape: own.sizes, strides: own.strides };
        Geometry { dtype: DType::of(own.dtype), axes }
    }

    /// How many of a tensor's `available` bytes a slice of `T` takes.
    #[inline(always)]
    pub fn slice_length<T: Element>(&self, available: usize) -> Result<usize> {
        let (dtype, shape, strides) = (self.dtype, self.shape(), self.strides());
        let length = shape.iter().product::<usize>() * size_of::<T>();
        if T::DTYPE == dtype && layout::is_contiguous(shape, strides) && length <= available {
            return Ok(length);
        }
        Err(why_no_slice(T::DTYPE, dtype, shape, strides))
    }

    /// Without strides, the elements must fill `bytes` exactly.
    #[inline]
    pub fn over(
        bytes: usize,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[usize]>,
    ) -> Result<Self> {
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
                if let Axes::Own { strides: own, .. } = &mut geometry.axes {
                    own[..shape.len()].copy_from_slice(strides);
                }
            }
            Some(strides) => {
                return Err(Error::input(format!(
                    "{elements} elements cannot have the shape {shape:?} and the strides {strides:?}"
                )));
            }
        }
        Ok(geometry)
    }

    pub fn over_bytes(
        bytes: &[u8],
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        let alignment = dtype.inner().real().size();
        if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(alignment) {
            return Err(Error::input(format!(
                "elements of {dtype} must be aligned to {alignment} bytes"
            )));
        }
        Geometry::over(bytes.len(), dtype, shape, Some(strides))
    }

    #[inline(always)]
    pub fn shape(&self) -> &[usize] {
        match &self.axes {
            Axes::Own { rank, shape, .. } => &shape[..*rank],
            Axes::Borrowed { shape, .. } => shape,
        }
    }

    #[inline(always)]
    pub fn strides(&self) -> &[usize] {
        match &self.axes {
            Axes::Own { rank, strides, .. } => &strides[..*rank],
            Axes::Borrowed { strides, .. } => strides,
        }
    }

    /// Refuses strides under which a write to one element could change another.
    pub fn without_overlap(self) -> Result<Self> {
        let mut own = self.strides().iter().copied().zip(self.shape().iter().copied());
        let mut axes = [(); MAX_RANK].map(|()| own.next().unwrap_or_default());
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

#[cold]
fn why_no_slice(wanted: DType, dtype: DType, shape: &[usize], strides: &[usize]) -> Error {
    let geometry = Geometry { dtype, axes: Axes::Borrowed { shape, strides } };
    if wanted != dtype {
        Error::input(format!("the tensor is {dtype}, not {wanted}"))
    } else if !layout::is_contiguous(shape, strides) {
        Error::input(format!("a slice needs row-major order, and the tensor is {geometry:?}"))
    } else {
        Error::input("tensors have no data in an abstract kernel")
    }
}

impl fmt::Debug for Geometry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} with the strides {:?}", self.dtype, self.shape(), self.strides())
    }
}

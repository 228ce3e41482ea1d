//! Tensors that own their memory.

use std::fmt;

use rushlight_ir::{self as ir, AlignedBytes, Op, Storage, Type, layout};
use rushlight_runtime::Owned;

use crate::geometry::Geometry;
use crate::{DType, Element, Error, ErrorKind, Result, TensorView, TensorViewMut, load};

/// A row-major tensor that owns its memory.
#[derive(Clone)]
pub struct Tensor(pub(crate) Owned);

impl Tensor {
    /// Copies values in row-major order, which must fill the shape.
    pub fn new<T: Element>(values: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor> {
        Tensor::from_bytes(T::DTYPE, T::to_bytes(values), shape)
    }

    /// Copies the bytes of elements in row-major order, which must fill the shape.
    pub fn from_bytes(dtype: DType, bytes: &[u8], shape: impl AsRef<[usize]>) -> Result<Tensor> {
        Tensor::copied_from(TensorView {
            geometry: Geometry::over(bytes.len(), dtype, shape.as_ref(), None)?,
            bytes,
        })
    }

    /// Copies a view's elements.
    pub fn copied_from(view: TensorView<'_>) -> Result<Tensor> {
        let (dtype, shape) = (view.dtype().inner(), view.shape().to_vec());
        let length = shape.iter().product::<usize>() * dtype.size();
        let mut bytes = AlignedBytes::zeroed(length).ok_or_else(|| Error::memory(length))?;
        layout::gather(view.bytes, dtype.size(), &shape, view.geometry.strides(), bytes.as_mut());
        Ok(Tensor(Owned { dtype, shape, bytes }))
    }

    pub(crate) fn empty() -> Tensor {
        Tensor(Owned { dtype: ir::DType::F32, shape: vec![0], bytes: AlignedBytes::default() })
    }

    pub(crate) fn of_constant(tensor: &ir::Tensor) -> Result<Tensor> {
        Tensor::copied_from(TensorView::from_bytes(
            DType::of(tensor.dtype()),
            tensor.bytes(),
            tensor.shape(),
            tensor.strides(),
        )?)
    }

    pub(crate) fn into_constant(self) -> ir::Tensor {
        let Owned { dtype, shape, bytes } = self.0;
        ir::Tensor::contiguous(dtype, shape, Storage::new(bytes)).expect("the bytes fill the shape")
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        DType::of(self.0.dtype)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The device whose memory holds the elements, as [`Options::device`](crate::Options::device) names it.
    pub fn device(&self) -> &str {
        "cpu"
    }

    /// The elements in row-major order. `T` must stand for the tensor's dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype() {
            return Err(Error::input(format!("the tensor is {}, not {}", self.dtype(), T::DTYPE)));
        }
        T::from_bytes(self.as_bytes()).ok_or_else(|| Error::input("a boolean is neither 0 nor 1"))
    }

    /// The bytes of the elements in row-major order.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.bytes.as_ref()
    }

    /// Borrows the tensor.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView {
            geometry: Geometry::row_major(self.dtype(), self.shape()),
            bytes: self.as_bytes(),
        }
    }

    /// Borrows the tensor, for a model to write to.
    #[inline]
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        TensorViewMut {
            geometry: Geometry::row_major(self.dtype(), self.shape()),
            bytes: self.0.bytes.as_mut(),
        }
    }

    /// Converts the elements, as PyTorch's `Tensor.to` does.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        let result = Type::new(dtype.inner(), self.shape().iter().copied());
        let cast = rushlight_reference::evaluate(
            load::built_in(),
            &Op::Cast,
            &[self.clone().into_constant()],
            &[result],
        );
        Tensor::of_constant(&cast.map_err(|message| Error::new(ErrorKind::Memory, message))?[0])
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}{:?})", self.dtype(), self.shape())
    }
}

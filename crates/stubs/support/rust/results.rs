//! What a kernel gives back: results, and in a backward kernel, gradients.

use super::abi::RushlightKind as Kind;
use super::call::{Call, Result, filled, require};
use super::values::{DType, Scalar, Tensor, TensorMut, Value};

/// A result that a kernel must give, by one of these functions.
pub struct Output<'a> {
    pub(super) call: Call<'a>,
    pub(super) index: usize,
}

impl<'a> Output<'a> {
    /// False for a result that this call does not have, such as a gradient that is masked out.
    pub fn is_present(&self) -> Result<bool> {
        Ok(self.call.result::<Value>(self.index)?.kind != Kind::None)
    }

    /// The memory that was planned for it.
    pub fn planned(self) -> Result<TensorMut<'a>> {
        let (host, raw) = self.call.raw();
        // SAFETY: the call is live, and the host checks the index and stores a tensor.
        unsafe { self.call.memory(|tensor| (host.output)(raw, self.index, tensor)) }
    }

    /// Memory for a result whose shape depends on data.
    pub fn sized(self, dtype: DType, shape: &[i64]) -> Result<TensorMut<'a>> {
        let ((host, raw), rank) = (self.call.raw(), shape.len().try_into()?);
        // SAFETY: as in `planned`, and the shape has that many sizes.
        unsafe {
            self.call.memory(|tensor| {
                (host.new_output)(raw, self.index, dtype.0, rank, shape.as_ptr(), tensor)
            })
        }
    }

    /// For a result that is a number.
    pub fn set(self, number: Scalar) -> Result {
        let mut value: Value = self.call.result(self.index)?;
        (value.kind, value.integer, value.real, value.imaginary) = match number {
            Scalar::Bool(truth) => (Kind::Bool, truth.into(), truth.into(), 0.0),
            Scalar::Int(whole) => (Kind::Int, whole, whole as f64, 0.0),
            Scalar::Float(real) => (Kind::Float, 0, real, 0.0),
            Scalar::Complex(real, imaginary) => (Kind::Complex, 0, real, imaginary),
        };
        let (host, raw) = self.call.raw();
        // SAFETY: the call is live, and the host checks the index.
        require(unsafe { (host.set_number)(raw, self.index, &value) })
    }
}

/// A result of the forward kernel, as the backward one sees it.
pub struct Outcome<'a> {
    pub(super) call: Call<'a>,
    pub(super) index: usize,
}

impl<'a> Outcome<'a> {
    pub fn value(&self) -> Result<Tensor<'a>> {
        self.call.result(self.index)
    }

    /// Its gradient, which is zeros if the result is unused.
    pub fn cotangent(&self) -> Result<Tensor<'a>> {
        let (host, raw) = self.call.raw();
        // SAFETY: the call is live, and the host checks the index and stores a value.
        let value: Value = unsafe { filled(|value| (host.cotangent)(raw, self.index, value)) }?;
        match value.kind {
            // SAFETY: a call's tensors last as long as it does.
            Kind::Tensor => Ok(unsafe { Tensor::new(value.tensor) }),
            _ => Err("the result has no gradient".into()),
        }
    }
}

/// The gradient of a tensor argument. If it is needed, the kernel must call `planned` or `zero`.
pub struct Gradient<'a> {
    call: Call<'a>,
    position: usize,
    index: usize,
    is_needed: bool,
}

impl<'a> Gradient<'a> {
    pub(super) fn new(call: Call<'a>, position: usize, index: usize, of: Value) -> Result<Self> {
        let ((host, raw), is_tensor) = (call.raw(), of.kind == Kind::Tensor);
        // SAFETY: the call is live, and the host checks both numbers.
        let is_needed = is_tensor && unsafe { (host.needs_gradient)(raw, position, index) };
        let gradient = Gradient { call, position, index, is_needed };
        if is_tensor && !is_needed {
            gradient.omit()?;
        }
        Ok(gradient)
    }

    pub fn is_needed(&self) -> bool {
        self.is_needed
    }

    /// The memory to fill.
    pub fn planned(self) -> Result<TensorMut<'a>> {
        if !self.is_needed {
            return Err("the gradient is not needed, and has no memory".into());
        }
        let (host, raw) = self.call.raw();
        // SAFETY: the call is live, and the host checks both numbers and stores a tensor.
        unsafe {
            self.call.memory(|memory| (host.gradient)(raw, self.position, self.index, memory))
        }
    }

    pub fn zero(self) -> Result {
        if self.is_needed { self.omit() } else { Ok(()) }
    }

    fn omit(&self) -> Result {
        let (host, raw) = self.call.raw();
        // SAFETY: the call is live, and the host checks both numbers.
        require(unsafe { (host.no_gradient)(raw, self.position, self.index) })
    }
}

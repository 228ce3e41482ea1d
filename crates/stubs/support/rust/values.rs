//! What a kernel's arguments are made of.

use std::marker::PhantomData;
use std::ops::Deref;

use super::abi::{DLDataType, DLTensor, RushlightValue};
use super::call::Result;

/// An argument as the ABI has it, for the types that have no struct here.
pub type Value = RushlightValue;

/// Every size is known by the time that a kernel runs.
pub type SymInt = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DType(pub DLDataType);

impl DType {
    pub const BOOL: DType = DType::new(6, 8);
    pub const I32: DType = DType::new(0, 32);
    pub const I64: DType = DType::new(0, 64);
    pub const BF16: DType = DType::new(4, 16);
    pub const F16: DType = DType::new(2, 16);
    pub const F32: DType = DType::new(2, 32);
    pub const F64: DType = DType::new(2, 64);

    /// From DLPack's code for a kind of number.
    pub const fn new(code: u8, bits: u8) -> DType {
        DType(DLDataType { code, bits, lanes: 1 })
    }

    pub fn size(self) -> usize {
        usize::from(self.0.bits / 8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(f64, f64),
}

impl Scalar {
    pub fn real(self) -> Result<f64> {
        match self {
            Scalar::Bool(value) => Ok(value.into()),
            Scalar::Int(value) => Ok(value as f64),
            Scalar::Float(value) => Ok(value),
            Scalar::Complex(..) => Err("the number is complex".into()),
        }
    }
}

/// A tensor to read. It is row-major, except in `gather`.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    raw: DLTensor,
    /// In a subgraph, a number that this tensor alone has.
    pub id: usize,
    /// In a subgraph, whether it is an input that never changes.
    pub is_constant: bool,
    call: PhantomData<&'a ()>,
}

impl<'a> Tensor<'a> {
    /// # Safety
    /// The shape, and the strides unless null, must have `ndim` entries that last for `'a`.
    pub unsafe fn new(raw: DLTensor) -> Tensor<'a> {
        Tensor { raw, id: 0, is_constant: false, call: PhantomData }
    }

    /// In the device's memory. It is null where a call is only described.
    pub fn address(&self) -> *const u8 {
        self.raw.data.cast()
    }

    pub fn dtype(&self) -> DType {
        DType(self.raw.dtype)
    }

    pub fn shape(&self) -> &'a [i64] {
        self.axes(self.raw.shape)
    }

    /// In elements. There are none where a call is only described.
    pub fn strides(&self) -> &'a [i64] {
        self.axes(self.raw.strides)
    }

    pub fn count(&self) -> usize {
        self.shape().iter().product::<i64>().max(0) as usize
    }

    pub fn raw(&self) -> &DLTensor {
        &self.raw
    }

    fn axes(&self, first: *mut i64) -> &'a [i64] {
        if first.is_null() || self.raw.ndim <= 0 {
            return &[];
        }
        // SAFETY: `new` requires this many entries, for this long.
        unsafe { std::slice::from_raw_parts(first, self.raw.ndim as usize) }
    }
}

/// A tensor to write.
pub struct TensorMut<'a>(pub(super) Tensor<'a>);

impl TensorMut<'_> {
    pub fn address(&self) -> *mut u8 {
        self.0.raw.data.cast()
    }
}

impl<'a> Deref for TensorMut<'a> {
    type Target = Tensor<'a>;

    fn deref(&self) -> &Tensor<'a> {
        &self.0
    }
}

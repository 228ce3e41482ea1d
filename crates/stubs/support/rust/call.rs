//! One call of a plugin's function: its arguments, and the way to its results.

use std::ffi::{CStr, CString};
use std::fmt;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::abi::{DLTensor, RushlightCall, RushlightHost, RushlightKind as Kind};
use super::results::{Gradient, Outcome, Output};
use super::values::{DType, Scalar, Tensor, TensorMut, Value};

pub type Error = Box<dyn std::error::Error>;
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Rushlight has refused a request, and has itself recorded why.
#[derive(Debug)]
struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("rushlight refused a request")
    }
}

impl std::error::Error for Refused {}

pub(super) fn require(granted: bool) -> Result {
    if granted { Ok(()) } else { Err(Refused.into()) }
}

/// Stops a panic. A failure has no cause if rushlight has recorded it.
pub(super) fn attempt<T>(
    work: impl FnOnce() -> Result<T>,
) -> std::result::Result<T, Option<CString>> {
    let described = || work().map_err(|error| (!error.is::<Refused>()).then(|| error.to_string()));
    let outcome = catch_unwind(AssertUnwindSafe(described)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(Some(format!("it panicked: {}", text.unwrap_or("no message"))))
    });
    outcome.map_err(|cause| CString::new(cause?.replace('\0', " ")).ok())
}

/// Gives what a function of the host stores.
///
/// # Safety
/// `fill` must store a whole `T` whenever it gives true.
pub(super) unsafe fn filled<T>(fill: impl FnOnce(*mut T) -> bool) -> Result<T> {
    let mut place = MaybeUninit::uninit();
    require(fill(place.as_mut_ptr()))?;
    // SAFETY: it gave true.
    Ok(unsafe { place.assume_init() })
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    host: &'a RushlightHost,
    raw: *mut RushlightCall,
}

impl<'a> Call<'a> {
    /// Runs `work`, and tells rushlight why it failed, if it did.
    ///
    /// # Safety
    /// Both pointers must be those of a call that lasts until this returns.
    pub(super) unsafe fn answer<T>(
        host: *const RushlightHost,
        raw: *mut RushlightCall,
        work: impl FnOnce(Call) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: the host lasts until the process ends.
        let host = unsafe { &*host };
        let outcome = attempt(|| work(Call { host, raw }));
        if let Err(Some(cause)) = &outcome {
            // SAFETY: the call is live, and the text ends with a zero.
            unsafe { (host.fail)(raw, cause.as_ptr()) };
        }
        outcome.ok()
    }

    /// Such as `aten::add.Tensor`.
    pub fn name(self) -> &'a str {
        // SAFETY: the call is live, and its name lasts as long.
        unsafe { CStr::from_ptr((self.host.name)(self.raw)) }.to_str().unwrap_or_default()
    }

    pub fn argument_count(self) -> usize {
        // SAFETY: the call is live.
        unsafe { (self.host.argument_count)(self.raw) }
    }

    pub fn result_count(self) -> usize {
        // SAFETY: the call is live.
        unsafe { (self.host.result_count)(self.raw) }
    }

    pub fn argument<T: Argument<'a>>(self, position: usize) -> Result<T> {
        // SAFETY: the call is live, and the host checks the position and stores a value.
        let value = unsafe { filled(|value| (self.host.argument)(self.raw, position, value)) }?;
        T::read(Given { call: self, position, value })
    }

    /// Describes a result.
    pub fn result<T: Argument<'a>>(self, index: usize) -> Result<T> {
        // SAFETY: the call is live, and the host checks the index and stores a value.
        let value = unsafe { filled(|value| (self.host.result)(self.raw, index, value)) }?;
        T::read(Given { call: self, position: 0, value })
    }

    /// The tensors in one argument: itself, the items of a list, or none.
    pub fn tensors(self, position: usize) -> Result<Vec<Tensor<'a>>> {
        let value: Value = self.argument(position)?;
        let items = if value.kind == Kind::List { self.argument(position)? } else { vec![value] };
        let tensors = items.into_iter().filter(|item| item.kind == Kind::Tensor);
        tensors.map(|value| Tensor::read(Given { call: self, position, value })).collect()
    }

    /// Whether every tensor among the arguments and results has this dtype.
    pub fn is_all(self, dtype: DType) -> Result<bool> {
        for position in 0..self.argument_count() {
            if self.tensors(position)?.iter().any(|tensor| tensor.dtype() != dtype) {
                return Ok(false);
            }
        }
        for index in 0..self.result_count() {
            let result: Value = self.result(index)?;
            if result.kind == Kind::Tensor && result.tensor.dtype != dtype.0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn output(self, index: usize) -> Output<'a> {
        Output { call: self, index }
    }

    pub fn outputs(self) -> Vec<Output<'a>> {
        (0..self.result_count()).map(|index| self.output(index)).collect()
    }

    /// In a backward kernel, as are `outcomes`, `gradient` and `gradients`.
    pub fn outcome(self, index: usize) -> Outcome<'a> {
        Outcome { call: self, index }
    }

    pub fn outcomes(self) -> Vec<Outcome<'a>> {
        (0..self.result_count()).map(|index| self.outcome(index)).collect()
    }

    pub fn gradient(self, position: usize) -> Result<Gradient<'a>> {
        Gradient::new(self, position, 0, self.argument(position)?)
    }

    pub fn gradients(self, position: usize) -> Result<Vec<Gradient<'a>>> {
        let items: Option<Vec<Value>> = self.argument(position)?;
        let items = items.into_iter().flatten().enumerate();
        items.map(|(index, item)| Gradient::new(self, position, index, item)).collect()
    }

    /// In an abstract kernel: gives a result its dtype and shape.
    pub fn declare(self, index: usize, dtype: DType, shape: &[i64]) -> Result {
        let rank = shape.len().try_into()?;
        // SAFETY: the call is live, and the shape has that many sizes.
        require(unsafe { (self.host.declare)(self.raw, index, dtype.0, rank, shape.as_ptr()) })
    }

    /// In `compile`: the subgraph's operators, in an order in which they can run.
    pub fn nodes(self) -> impl Iterator<Item = Call<'a>> {
        // SAFETY: the call is live, and its nodes last as long.
        let nodes = (0..).map(move |index| unsafe { (self.host.node)(self.raw, index) });
        nodes.take_while(|raw| !raw.is_null()).map(move |raw| Call { raw, ..self })
    }

    /// For the rest of the ABI.
    pub fn raw(self) -> (&'a RushlightHost, *mut RushlightCall) {
        (self.host, self.raw)
    }

    /// # Safety
    /// `fill` must store a tensor of this call whenever it gives true.
    pub(super) unsafe fn memory(
        self,
        fill: impl FnOnce(*mut DLTensor) -> bool,
    ) -> Result<TensorMut<'a>> {
        // SAFETY: a call's tensors last as long as it does.
        Ok(TensorMut(unsafe { Tensor::new(filled(fill)?) }))
    }
}

/// A value that the host gave. Only a call can make one, so its pointers can be trusted.
pub struct Given<'a> {
    call: Call<'a>,
    position: usize,
    value: Value,
}

impl Given<'_> {
    fn expect(&self, kinds: &[Kind], wanted: &str) -> Result<Value> {
        match self.value.kind {
            kind if kinds.contains(&kind) => Ok(self.value),
            Kind::Unknown => {
                Err(format!("a value was read as {wanted}, but changes from run to run").into())
            }
            _ => Err(format!("a value was read as {wanted}, which it is not").into()),
        }
    }
}

/// Any type that a generated declaration has.
pub trait Argument<'a>: Sized {
    fn read(given: Given<'a>) -> Result<Self>;
}

impl Argument<'_> for Value {
    fn read(given: Given) -> Result<Value> {
        Ok(given.value)
    }
}

impl Argument<'_> for i64 {
    fn read(given: Given) -> Result<i64> {
        Ok(given.expect(&[Kind::Int, Kind::Bool], "an integer")?.integer)
    }
}

impl Argument<'_> for bool {
    fn read(given: Given) -> Result<bool> {
        Ok(i64::read(given)? != 0)
    }
}

impl Argument<'_> for f64 {
    fn read(given: Given) -> Result<f64> {
        Scalar::read(given)?.real()
    }
}

impl Argument<'_> for Scalar {
    fn read(given: Given) -> Result<Scalar> {
        let value =
            given.expect(&[Kind::Bool, Kind::Int, Kind::Float, Kind::Complex], "a number")?;
        Ok(match value.kind {
            Kind::Bool => Scalar::Bool(value.integer != 0),
            Kind::Int => Scalar::Int(value.integer),
            Kind::Float => Scalar::Float(value.real),
            _ => Scalar::Complex(value.real, value.imaginary),
        })
    }
}

impl Argument<'_> for DType {
    fn read(given: Given) -> Result<DType> {
        Ok(DType(given.expect(&[Kind::Dtype], "a dtype")?.dtype))
    }
}

impl<'a> Argument<'a> for &'a str {
    fn read(given: Given<'a>) -> Result<&'a str> {
        let value = given.expect(&[Kind::Text], "text")?;
        // SAFETY: the host's text ends with a zero, and lasts as long as the call.
        Ok(unsafe { CStr::from_ptr(value.text) }.to_str()?)
    }
}

impl<'a> Argument<'a> for Tensor<'a> {
    fn read(given: Given<'a>) -> Result<Tensor<'a>> {
        let value = given.expect(&[Kind::Tensor], "a tensor")?;
        // SAFETY: a call's tensors last as long as it does.
        let mut tensor = unsafe { Tensor::new(value.tensor) };
        (tensor.id, tensor.is_constant) = (value.id, value.is_constant);
        Ok(tensor)
    }
}

impl<'a> Argument<'a> for TensorMut<'a> {
    fn read(given: Given<'a>) -> Result<TensorMut<'a>> {
        Tensor::read(given).map(TensorMut)
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    fn read(given: Given<'a>) -> Result<Option<T>> {
        (given.value.kind != Kind::None).then(|| T::read(given)).transpose()
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    fn read(given: Given<'a>) -> Result<Vec<T>> {
        let Given { call, position, .. } = given;
        let item = |index| {
            // SAFETY: the call is live, and the host checks both numbers and stores a value.
            let value =
                unsafe { filled(|item| (call.host.item)(call.raw, position, index, item)) }?;
            T::read(Given { call, position, value })
        };
        (0..given.expect(&[Kind::List], "a list")?.count).map(item).collect()
    }
}

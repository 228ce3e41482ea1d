//! What a plugin's function can ask during a call. Each function here needs the pointers that the
//! ABI describes.

use std::cell::{Cell, OnceCell};
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use rushlight_backend::{MOST_OUTPUTS, Shape};
use rushlight_custom::{Call, Operand, Place, Result, Value};
use rushlight_ir::{DType, MAX_RANK, Number};

use crate::abi::*;
use crate::text;

/// `kDLCPU`, and `kDLExtDev` for any other memory.
const DEVICE_TYPES: [i32; 2] = [1, 12];

/// What a `RushlightCall` points to.
pub struct Context<'c> {
    call: &'c Call<'c>,
    fault: OnceCell<String>,
    /// A bit for each output whose address is in `outputs`. A plugin may ask for one many times.
    taken: Cell<u64>,
    outputs: [Cell<MaybeUninit<*mut c_void>>; MOST_OUTPUTS],
    kept: OnceCell<Box<Kept>>,
    /// In a subgraph, its operators.
    pub nodes: &'c [Context<'c>],
    /// In a subgraph, each output's `id`, and whether each input is a constant.
    pub boundary: (&'c [usize], &'c [bool]),
}

struct Kept(*mut c_void, Option<unsafe extern "C" fn(*mut c_void)>);

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: the plugin gave this function for this value.
        self.1.into_iter().for_each(|release| unsafe { release(self.0) });
    }
}

/// A description of elements at `data`, which borrows the sizes and strides.
#[inline]
pub fn tensor_at(data: *mut c_void, shape: Shape<'_>, is_on_device: bool) -> DLTensor {
    DLTensor {
        data,
        device: DLDevice { device_type: DEVICE_TYPES[usize::from(is_on_device)], device_id: 0 },
        ndim: shape.sizes.len() as i32,
        dtype: DLDataType::of(shape.dtype),
        shape: shape.sizes.as_ptr().cast_mut().cast(),
        strides: shape.strides.as_ptr().cast_mut().cast(),
        byte_offset: 0,
    }
}

impl<'c> Context<'c> {
    #[inline]
    pub fn new(call: &'c Call<'c>) -> Context<'c> {
        let outputs = [const { Cell::new(MaybeUninit::uninit()) }; MOST_OUTPUTS];
        let (fault, taken, kept) = Default::default();
        Context { call, fault, taken, outputs, kept, nodes: &[], boundary: (&[], &[]) }
    }

    #[inline]
    fn pointer(&self) -> *mut RushlightCall {
        ptr::from_ref(self).cast_mut().cast()
    }

    /// What a function answered, unless it recorded a fault.
    #[inline]
    pub fn ask(&self, function: impl FnOnce(*mut RushlightCall) -> bool) -> Result<bool> {
        let answer = function(self.pointer());
        let fault = [self].into_iter().chain(self.nodes).find_map(|own| own.fault.get());
        fault.map_or(Ok(answer), |fault| Err(fault.clone()))
    }

    #[inline]
    pub fn run(&self, function: impl FnOnce(*mut RushlightCall) -> bool) -> Result<()> {
        if self.ask(function)? { Ok(()) } else { Err("it gave false, without a message".into()) }
    }

    #[inline(always)]
    fn tensor(&self, operand: &Operand<'_>) -> Result<DLTensor> {
        let (call, is_on_device) = (self.call, self.call.site.is_on_device);
        let data = match operand.place {
            _ if !call.has_data() => ptr::null_mut(),
            _ if is_on_device => {
                ptr::with_exposed_provenance_mut(call.address(operand).unwrap_or(0))
            }
            Place::Input(_) => call.read(operand)?.as_ptr().cast_mut().cast(),
            Place::Output(index) => {
                if self.taken.get() & 1 << index == 0 {
                    self.outputs[index]
                        .set(MaybeUninit::new(call.write(operand)?.as_mut_ptr().cast()));
                    self.taken.set(self.taken.get() | 1 << index);
                }
                // SAFETY: its bit is set, so it has been stored.
                unsafe { self.outputs[index].get().assume_init() }
            }
        };
        let mut tensor = tensor_at(data, operand.shape, is_on_device);
        if let Some((device_type, device_id)) = is_on_device.then(|| call.location()).flatten() {
            tensor.device = DLDevice { device_type, device_id };
        }
        Ok(tensor)
    }

    #[inline(always)]
    fn value(&self, value: Value<'_>) -> Result<RushlightValue> {
        // SAFETY: every field is a number or a pointer, and the kind numbered 0 is `None`.
        let none = unsafe { std::mem::zeroed::<RushlightValue>() };
        Ok(match value {
            Value::None => none,
            Value::Unknown => RushlightValue { kind: RushlightKind::Unknown, ..none },
            Value::Tensor(operand) => {
                let (ids, constants) = self.boundary;
                let id = match operand.place {
                    _ if !self.call.has_data() => self.call.slot(operand.place).buffer,
                    Place::Input(index) => index,
                    Place::Output(index) => ids.get(index).copied().unwrap_or(0),
                };
                let (tensor, is_constant) =
                    (self.tensor(&operand)?, constants.get(id) == Some(&true));
                RushlightValue { kind: RushlightKind::Tensor, tensor, id, is_constant, ..none }
            }
            Value::Number(number) => {
                let (kind, imaginary) = match number {
                    Number::Bool(_) => (RushlightKind::Bool, 0.0),
                    Number::Int(_) => (RushlightKind::Int, 0.0),
                    Number::Float(_) => (RushlightKind::Float, 0.0),
                    Number::Complex(_, imaginary) => (RushlightKind::Complex, imaginary),
                };
                let integer = number.as_int().unwrap_or(0);
                RushlightValue { kind, integer, real: number.to_f64(), imaginary, ..none }
            }
            Value::Text(text) => {
                RushlightValue { kind: RushlightKind::Text, text: text.as_ptr(), ..none }
            }
            Value::DType(dtype) => {
                RushlightValue { kind: RushlightKind::Dtype, dtype: DLDataType::of(dtype), ..none }
            }
            Value::List(items) => {
                RushlightValue { kind: RushlightKind::List, count: items.len(), ..none }
            }
        })
    }
}

#[inline]
unsafe fn context<'c>(call: *mut RushlightCall) -> &'c Context<'c> {
    // SAFETY: the plugin hands back what `Context::pointer` gave it, during that call.
    unsafe { &*call.cast() }
}

/// Stores an answer, or records why there is none.
#[inline]
unsafe fn answer<'c, T>(
    call: *mut RushlightCall,
    out: *mut T,
    work: impl FnOnce(&'c Context<'c>) -> Result<T>,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        let own = context(call);
        let outcome =
            if out.is_null() { Err("a pointer to store to is null".into()) } else { work(own) };
        outcome.map(|value| out.write(value)).map_err(|fault| _ = own.fault.set(fault)).is_ok()
    }
}

unsafe fn perform<'c>(
    call: *mut RushlightCall,
    work: impl FnOnce(&'c Call<'c>) -> Result<()>,
) -> bool {
    // SAFETY: the pointer is as the ABI says.
    unsafe { answer(call, &mut (), |own| work(own.call)) }
}

unsafe fn stated<'s>(
    dtype: DLDataType,
    ndim: i32,
    shape: *const i64,
) -> Result<(DType, &'s [usize])> {
    let dtype = dtype.dtype().ok_or_else(|| format!("{dtype:?} is no dtype"))?;
    match usize::try_from(ndim) {
        Ok(0) => Ok((dtype, &[])),
        Ok(rank @ ..=MAX_RANK) if !shape.is_null() => {
            // SAFETY: the ABI requires that many sizes, which are as wide as ours.
            Ok((dtype, unsafe { std::slice::from_raw_parts(shape.cast(), rank) }))
        }
        _ => Err(format!("a shape is null, or has {ndim} axes")),
    }
}

/// Functions of a call whose bodies rely only on the ABI's promises about their pointers.
macro_rules! entries {
    ($(fn $name:ident($call:ident $(, $argument:ident: $ty:ty)*) -> $result:ty $body:block)*) => {$(
        pub unsafe extern "C" fn $name($call: *mut RushlightCall $(, $argument: $ty)*) -> $result {
            // SAFETY: the pointers are as the ABI says.
            unsafe { $body }
        }
    )*};
}

entries! {
    fn fail(call, message: *const c_char) -> bool {
        perform(call, |_| Err(text(message).unwrap_or("no message".into())))
    }

    fn name(call) -> *const c_char {
        context(call).call.site.name.as_ptr()
    }

    fn argument_count(call) -> usize {
        context(call).call.site.arguments.len()
    }

    fn argument(call, position: usize, value: *mut RushlightValue) -> bool {
        answer(call, value, |own| own.value(own.call.argument(position)?))
    }

    fn item(call, position: usize, index: usize, value: *mut RushlightValue) -> bool {
        answer(call, value, |own| match own.call.argument(position)? {
            Value::List(items) if index < items.len() => own.value(own.call.value(&items[index])),
            _ => Err(format!("{} has no item {index}", own.call.site.describe(position))),
        })
    }

    fn result_count(call) -> usize {
        context(call).call.site.results.len()
    }

    fn result(call, index: usize, value: *mut RushlightValue) -> bool {
        answer(call, value, |own| own.value(own.call.result(index)?))
    }

    fn output(call, index: usize, tensor: *mut DLTensor) -> bool {
        answer(call, tensor, |own| own.tensor(&own.call.output(index)?))
    }

    fn new_output(call, index: usize, dtype: DLDataType, ndim: i32, shape: *const i64,
                  tensor: *mut DLTensor) -> bool {
        answer(call, tensor, |own| {
            let (dtype, sizes) = stated(dtype, ndim, shape)?;
            match own.call.planned(index, dtype, sizes)? {
                Some(operand) => own.tensor(&operand),
                None => own.call.stage(index, dtype, sizes, |shape, bytes| {
                    tensor_at(bytes.as_mut_ptr().cast(), shape, false)
                }),
            }
        })
    }

    fn set_number(call, index: usize, value: *const RushlightValue) -> bool {
        perform(call, |call| {
            let value = value.as_ref().ok_or("a number is null")?;
            call.give_number(index, match value.kind {
                RushlightKind::Bool => Number::Bool(value.integer != 0),
                RushlightKind::Int => Number::Int(value.integer),
                RushlightKind::Float => Number::Float(value.real),
                RushlightKind::Complex => Number::Complex(value.real, value.imaginary),
                kind => return Err(format!("a value of the kind {kind:?} is no number")),
            })
        })
    }

    fn scratch(call, address: *mut *mut c_void, bytes: *mut usize) -> bool {
        answer(call, address, |own| {
            let (start, length) = match own.call.scratch_addresses() {
                Some(range) => (ptr::with_exposed_provenance_mut(range.start), range.len()),
                None => own.call.scratch().map(|all| (all.as_mut_ptr().cast(), all.len()))?,
            };
            bytes.as_mut().into_iter().for_each(|bytes| *bytes = length);
            Ok(start)
        })
    }

    fn declare(call, index: usize, dtype: DLDataType, ndim: i32, shape: *const i64) -> bool {
        perform(call, |call| {
            let (dtype, sizes) = stated(dtype, ndim, shape)?;
            call.declare(index, dtype, sizes)
        })
    }

    fn new_size(call, least: i64, most: i64, size: *mut i64) -> bool {
        answer(call, size, |own| Ok(own.call.new_size(least, most)? as i64))
    }

    fn reserve(call, bytes: usize) -> bool {
        perform(call, |call| call.reserve(bytes))
    }

    fn keep(call, saved: *mut c_void, release: Option<unsafe extern "C" fn(*mut c_void)>) -> bool {
        perform(call, |call| call.keep(Box::new(Kept(saved, release))))
    }

    fn kept(call) -> *mut c_void {
        let own = context(call);
        if let Some(kept) = own.call.kept().and_then(|kept| kept.downcast().ok()) {
            _ = own.kept.set(kept);
        }
        own.kept.get().map_or(ptr::null_mut(), |kept| kept.0)
    }

    fn cotangent(call, index: usize, value: *mut RushlightValue) -> bool {
        answer(call, value, |own| own.value(own.call.cotangent(index)?))
    }

    fn needs_gradient(call, position: usize, index: usize) -> bool {
        let mut is_needed = false;
        answer(call, &mut is_needed, |own| own.call.needs_gradient(position, index)) && is_needed
    }

    fn gradient(call, position: usize, index: usize, tensor: *mut DLTensor) -> bool {
        answer(call, tensor, |own| own.tensor(&own.call.gradient(position, index)?))
    }

    fn no_gradient(call, position: usize, index: usize) -> bool {
        perform(call, |call| call.no_gradient(position, index))
    }

    fn node(call, index: usize) -> *mut RushlightCall {
        context(call).nodes.get(index).map_or(ptr::null_mut(), Context::pointer)
    }
}

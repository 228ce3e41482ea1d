//! A device. Any function that you give may fail or panic, and may run on any thread.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::OnceLock;

use super::abi::{DLTensor, RushlightBackend, RushlightCall, RushlightHost, RushlightKind};
use super::call::{Call, Result, attempt};
use super::registry::Registry;
use super::values::{Tensor, TensorMut, Value};

/// Runs a subgraph: it reads the call's arguments, and fills its outputs.
pub type Compiled = Box<dyn Fn(Call) -> Result + Send + Sync>;

/// Rushlight passes places that hold `bytes` bytes, and do not overlap.
type Transfer = unsafe fn(to: *mut u8, from: *const u8, bytes: usize) -> Result;

pub struct Backend {
    /// Gives an address that is aligned to 64 bytes. `bytes` is never 0.
    pub allocate: fn(bytes: usize) -> Result<*mut u8>,
    /// Rushlight passes what `allocate` gave, once.
    pub release: unsafe fn(address: *mut u8),
    /// From the host to the device.
    pub upload: Transfer,
    /// From the device to the host, once all earlier work has ended.
    pub download: Transfer,
    /// Within the device.
    pub copy: Transfer,
    /// For `--device`, in place of the manifest's `backend` in lower case.
    pub name: Option<&'static CStr>,
    /// Copies a tensor with any strides. Without it, views other than reshapes are made on the host.
    pub gather: Option<fn(to: TensorMut, from: Tensor) -> Result>,
    /// Says, at load, whether a call runs here. Tensors have no data, and a size that can change is -1.
    pub takes: Option<fn(Call) -> Result<bool>>,
    /// Prepares a subgraph of the operators that were given to `Registry::fuse`, for one set of sizes.
    pub compile: Option<fn(subgraph: Call) -> Result<Compiled>>,
    /// For `device_guard`: makes a device current, and gives the one that was.
    pub make_current: Option<fn(device: i32) -> Result<i32>>,
    /// Registers what the manifest cannot list.
    pub extend: Option<fn(&Registry) -> Result>,
}

pub(super) static BACKEND: OnceLock<Backend> = OnceLock::new();

fn backend() -> &'static Backend {
    BACKEND.get().expect("the plugin has been loaded")
}

impl Backend {
    /// A backend with memory, and nothing optional.
    pub fn new(
        allocate: fn(bytes: usize) -> Result<*mut u8>,
        release: unsafe fn(address: *mut u8),
        upload: Transfer,
        download: Transfer,
        copy: Transfer,
    ) -> Backend {
        Backend {
            allocate,
            release,
            upload,
            download,
            copy,
            name: None,
            gather: None,
            takes: None,
            compile: None,
            make_current: None,
            extend: None,
        }
    }

    pub(super) fn describe(&self, name: &CStr) -> RushlightBackend {
        RushlightBackend {
            size: size_of::<RushlightBackend>() as u32,
            name: name.as_ptr(),
            context: ptr::null_mut(),
            allocate: Some(allocate),
            release: Some(release),
            upload: Some(upload),
            download: Some(download),
            copy: Some(copy),
            gather: self.gather.and(Some(gather)),
            takes: self.takes.and(Some(takes)),
            compile: self.compile.and(Some(compile)),
            run: self.compile.and(Some(run)),
            discard: self.compile.and(Some(discard)),
        }
    }
}

/// Null, or the cause of a failure, which lasts until this thread's next one.
fn cause_of(work: impl FnOnce() -> Result) -> *const c_char {
    thread_local!(static CAUSE: RefCell<CString> = RefCell::default());
    let Err(cause) = attempt(work) else { return ptr::null() };
    let kept = CAUSE.try_with(|kept| {
        *kept.borrow_mut() = cause.unwrap_or_default();
        kept.borrow().as_ptr()
    });
    kept.unwrap_or(c"it failed while its thread was ending".as_ptr())
}

unsafe extern "C" fn allocate(_: *mut c_void, bytes: usize, to: *mut *mut c_void) -> *const c_char {
    // SAFETY: rushlight passes a place for one address.
    cause_of(|| (backend().allocate)(bytes).map(|address| unsafe { to.write(address.cast()) }))
}

unsafe extern "C" fn release(_: *mut c_void, address: *mut c_void) {
    _ = attempt(|| {
        // SAFETY: rushlight passes what `allocate` gave, once.
        unsafe { (backend().release)(address.cast()) };
        Ok(())
    });
}

macro_rules! transfers {
    ($($name:ident)*) => {$(
        unsafe extern "C" fn $name(
            _: *mut c_void,
            to: *mut c_void,
            from: *const c_void,
            bytes: usize,
        ) -> *const c_char {
            // SAFETY: rushlight passes places that hold that many bytes, and do not overlap.
            cause_of(|| unsafe { (backend().$name)(to.cast(), from.cast(), bytes) })
        }
    )*};
}

transfers!(upload download copy);

unsafe extern "C" fn gather(
    _: *mut c_void,
    to: *const DLTensor,
    from: *const DLTensor,
) -> *const c_char {
    // SAFETY: rushlight passes tensors that last until this returns.
    let (to, from) = unsafe { (TensorMut(Tensor::new(*to)), Tensor::new(*from)) };
    cause_of(|| backend().gather.ok_or("there is no `gather`")?(to, from))
}

unsafe extern "C" fn takes(
    host: *const RushlightHost,
    call: *mut RushlightCall,
    _: *mut c_void,
) -> bool {
    // SAFETY: the call lasts until this returns.
    let taken = unsafe {
        Call::answer(host, call, |call| backend().takes.ok_or("there is no `takes`")?(call))
    };
    taken == Some(true)
}

unsafe extern "C" fn compile(
    host: *const RushlightHost,
    call: *mut RushlightCall,
    _: *mut c_void,
    to: *mut *mut c_void,
) -> bool {
    // SAFETY: the call lasts until this returns, and rushlight passes a place for one address.
    unsafe {
        Call::answer(host, call, |call| backend().compile.ok_or("there is no `compile`")?(call))
            .map(|compiled| to.write(Box::into_raw(Box::new(compiled)).cast()))
            .is_some()
    }
}

unsafe extern "C" fn run(
    host: *const RushlightHost,
    call: *mut RushlightCall,
    compiled: *mut c_void,
) -> bool {
    // SAFETY: the call lasts until this returns, and `compile` stored this, which is not discarded.
    unsafe { Call::answer(host, call, &*compiled.cast::<Compiled>()).is_some() }
}

unsafe extern "C" fn discard(_: *mut c_void, compiled: *mut c_void) {
    _ = attempt(|| {
        // SAFETY: `compile` stored this box, and rushlight discards it once.
        drop(unsafe { Box::from_raw(compiled.cast::<Compiled>()) });
        Ok(())
    });
}

/// Checks that a call's tensors are on one device, and keeps that current for as long as it lives.
pub struct DeviceGuard {
    previous: Option<i32>,
}

impl DeviceGuard {
    /// Without tensors at these positions, the device is that of the first result.
    pub fn new(call: Call, positions: &[usize]) -> Result<DeviceGuard> {
        let device_of = |tensor: &DLTensor| (tensor.device.device_type, tensor.device.device_id);
        let mut device = None;
        for &position in positions {
            for own in call.tensors(position)?.iter().map(|tensor| device_of(tensor.raw())) {
                if *device.get_or_insert(own) != own {
                    return Err(format!("argument {position} is on another device").into());
                }
            }
        }
        if device.is_none() && call.result_count() > 0 {
            let result: Value = call.result(0)?;
            device = (result.kind == RushlightKind::Tensor).then(|| device_of(&result.tensor));
        }
        let exchange = backend().make_current.zip(device);
        let previous = exchange.map(|(make_current, (_, index))| make_current(index));
        Ok(DeviceGuard { previous: previous.transpose()? })
    }
}

impl Drop for DeviceGuard {
    fn drop(&mut self) {
        if let Some((make_current, previous)) = backend().make_current.zip(self.previous) {
            _ = attempt(|| make_current(previous));
        }
    }
}

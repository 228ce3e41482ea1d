//! Adds a backend and its operators to rushlight.

use std::ffi::{CStr, c_void};
use std::panic::Location;
use std::ptr;

use super::abi::{
    RushlightCall, RushlightFunction, RushlightHost, RushlightOrder, RushlightRegistry,
};
use super::backend::{BACKEND, Backend};
use super::call::{Call, Result, attempt, require};

pub type Kernel = fn(Call) -> Result;

/// Operators have full names, such as `aten::add.Tensor` or `demo::scale`.
pub struct Registry {
    host: &'static RushlightHost,
    raw: *mut RushlightRegistry,
    device: &'static CStr,
}

impl Registry {
    /// Gives this backend a kernel for a built-in or defined operator, and perhaps its backward.
    #[track_caller]
    pub fn implement(&self, name: &CStr, kernel: Kernel, backward: Option<Kernel>) -> Result {
        self.add(name, wrap(Some(kernel)), wrap(backward))
    }

    /// Has an in-place or out form run as the functional one does.
    pub fn derive(&self, name: &CStr) -> Result {
        // SAFETY: the registry is live, and each text ends with a zero.
        require(unsafe { (self.host.derive)(self.raw, name.as_ptr(), self.device.as_ptr()) })
    }

    /// Sends an operator's calls to [`Backend::compile`].
    #[track_caller]
    pub fn fuse(&self, name: &CStr) -> Result {
        self.add(name, wrap(None), wrap(None))
    }

    /// Defines a custom operator, such as `demo::scale(Tensor x, float factor=2.0) -> Tensor`.
    #[track_caller]
    pub fn define(&self, schema: &CStr) -> Result {
        let (RushlightFunction { file, line, .. }, order) = (wrap(None), RushlightOrder::RowMajor);
        // SAFETY: the registry is live, and each text ends with a zero.
        require(unsafe { (self.host.define)(self.raw, schema.as_ptr(), order, file, line) })
    }

    /// A custom operator's kernel for `cpu`, or for a backend.
    #[track_caller]
    pub fn kernel(&self, name: &CStr, device: &CStr, kernel: Kernel) -> Result {
        let kernel = wrap(Some(kernel));
        // SAFETY: the registry is live, and each text ends with a zero.
        require(unsafe { (self.host.kernel)(self.raw, name.as_ptr(), device.as_ptr(), kernel) })
    }

    /// It must `declare` each result of a custom operator.
    #[track_caller]
    pub fn abstract_kernel(&self, name: &CStr, kernel: Kernel) -> Result {
        let kernel = wrap(Some(kernel));
        // SAFETY: the registry is live, and the name ends with a zero.
        require(unsafe { (self.host.abstract_kernel)(self.raw, name.as_ptr(), kernel) })
    }

    /// For the rest of the ABI.
    pub fn raw(&self) -> (&'static RushlightHost, *mut RushlightRegistry) {
        (self.host, self.raw)
    }

    fn add(&self, name: &CStr, kernel: RushlightFunction, backward: RushlightFunction) -> Result {
        let (name, device) = (name.as_ptr(), self.device.as_ptr());
        // SAFETY: the registry is live, and each text ends with a zero.
        require(unsafe { (self.host.implement)(self.raw, name, device, kernel, backward) })
    }

    /// The plugin's `load`.
    ///
    /// # Safety
    /// Both pointers must be those that rushlight gave to it.
    pub(super) unsafe fn load(
        host: *const RushlightHost,
        raw: *mut RushlightRegistry,
        name: &'static CStr,
        make: fn() -> Backend,
        steps: &[fn(&Registry) -> Result],
    ) -> bool {
        // SAFETY: the host lasts until the process ends.
        let host = unsafe { &*host };
        let outcome = attempt(|| {
            let backend = BACKEND.get_or_init(make);
            let registry = Registry { host, raw, device: backend.name.unwrap_or(name) };
            // SAFETY: the registry is live, and the host copies the description.
            require(unsafe { (host.add_backend)(raw, &backend.describe(registry.device)) })?;
            steps.iter().chain(&backend.extend).try_for_each(|step| step(&registry))
        });
        if let Err(Some(cause)) = &outcome {
            // SAFETY: the registry is live, and the text ends with a zero.
            unsafe { (host.refuse)(raw, cause.as_ptr()) };
        }
        outcome.is_ok()
    }
}

#[track_caller]
fn wrap(kernel: Option<Kernel>) -> RushlightFunction {
    unsafe extern "C" fn run(
        host: *const RushlightHost,
        call: *mut RushlightCall,
        kernel: *mut c_void,
    ) -> bool {
        // SAFETY: the data was made from a `Kernel` below, and the call lasts until this returns.
        unsafe {
            Call::answer(host, call, std::mem::transmute::<*mut c_void, Kernel>(kernel)).is_some()
        }
    }
    let place = Location::caller();
    RushlightFunction {
        run: kernel.and(Some(run)),
        data: kernel.map_or(ptr::null_mut(), |kernel| kernel as *mut c_void),
        file: place.file_as_c_str().as_ptr(),
        line: place.line(),
    }
}

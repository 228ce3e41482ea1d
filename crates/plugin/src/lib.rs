//! The host's side of the plugin ABI: it turns a plugin's functions into a library's definitions,
//! and its backend into one of ours.

pub mod abi;
mod backend;
mod calls;
mod dtypes;
mod host;
mod memory;
mod registration;
mod subgraph;

use std::ffi::{CStr, c_char};
use std::path::Path;

use rushlight_custom::{Library, Result};

pub use backend::register;
pub use dtypes::DTYPES;
pub use registration::add;

// Kernels are shown the runtime's own tables of sizes.
const _: () = assert!(size_of::<usize>() == size_of::<i64>());

/// Loads a shared library, which runs its code, and adds what it holds. It is never unloaded,
/// since its threads and thread-local values may outlive every model.
pub fn load(path: &Path, library: &mut Library) -> Result<()> {
    // A bare name would be looked for among the system's libraries.
    let whole = std::path::absolute(path).map_err(|error| error.to_string())?;
    // SAFETY: the user chose to run this library's code.
    let shared = unsafe { libloading::Library::new(whole) };
    let shared =
        shared.map_err(|error| format!("it cannot be loaded as a shared library: {error}"))?;
    let shared = Box::leak(Box::new(shared));
    // SAFETY: a library that exports this name promises that it has this type.
    let entry = unsafe {
        shared.get::<unsafe extern "C" fn() -> *const abi::RushlightPlugin>(b"rushlight_plugin")
    };
    let entry = entry.map_err(|_| "it is no plugin: it does not export `rushlight_plugin`")?;
    // SAFETY: likewise, and the library stays loaded.
    unsafe { add(entry(), library) }
}

/// # Safety
///
/// The pointer must be null, or lead to a string that ends with a zero.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for it.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

/// An address that a plugin gave us to hand back, on any thread.
#[derive(Clone, Copy)]
struct Shared<T>(T);

// SAFETY: the ABI says that a plugin's functions may run on any thread, and on several at once.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

//! NVIDIA's libraries, loaded on first use.
//!
//! `cudarc` gives the types, constants and signatures. Its own loader panics where a library or a
//! function is missing, and knows nothing of pip's folders, so the functions are looked up here.

pub mod blas;
pub mod driver;
pub mod nvrtc;
pub mod search;

use std::ffi::{CStr, c_char};

use libloading::Library;

/// Declares a table of a library's functions. Each gives its status as a number, since a newer
/// library may give one that `cudarc`'s enum lacks.
macro_rules! functions {
    ($table:ident, $sys:ident, $($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct $table {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        // The build fails if the parameters are not those that `cudarc` read from the header.
        const _: fn() = || {
            $(let _: unsafe fn($($parameter),*) -> _ = $sys::$name;)*
        };

        impl $table {
            fn of(library: &'static libloading::Library, title: &str) -> Result<$table, String> {
                // SAFETY: each type is the function's own, and the library is never unloaded.
                Ok(unsafe { $table { $($name: super::function(library, title, stringify!($name))?,)* } })
            }
        }
    };
}
use functions;

/// # Safety
///
/// `F` must be the function's type.
unsafe fn function<F: Copy>(
    library: &'static Library,
    title: &str,
    name: &str,
) -> Result<F, String> {
    // SAFETY: the caller vouches for the type.
    let symbol = unsafe { library.get::<F>(name) };
    symbol.map(|symbol| *symbol).map_err(|_| format!("{title} is too old: it lacks {name}"))
}

/// # Safety
///
/// The pointer must be null or lead to text that ends in a zero.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return "unknown error".into();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// The version of cuDNN as it numbers it, or 0 without it. Only capabilities ask.
pub fn cudnn_version() -> usize {
    let names = ["libcudnn.so.9".into(), "libcudnn.so.8".into()];
    let Ok((library, _)) = search::open(&names, "cudnn") else { return 0 };
    // SAFETY: that is its type in cudnn_graph.h, and it only gives a number.
    unsafe {
        function::<unsafe extern "C" fn() -> usize>(library, "cuDNN", "cudnnGetVersion")
            .map_or(0, |version| version())
    }
}

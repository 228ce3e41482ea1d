//! The C interface. `include/rushlight.h` is generated from these files, and its first comment
//! states what every function requires of its pointers.

mod cancel;
mod gradients;
mod model;
mod options;
mod session;
mod status;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use rushlight::{Result, Tensor, unstable};
use rushlight_foreign::dlpack::{self, DLTensor};

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| unstable::input_error(format!("`{name}` is null")))
}

/// Stores a new handle, or null if there is none.
fn create<T>(
    out: Option<&mut MaybeUninit<Option<Box<T>>>>,
    name: &str,
    make: impl FnOnce() -> Result<T>,
) -> Result<()> {
    let out = required(out, name)?.write(None);
    *out = Some(Box::new(make()?));
    Ok(())
}

/// # Safety
///
/// The pointer must be null, or lead to a string that ends with a zero and outlives the result.
unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for it.
    let text = required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)?;
    text.to_str().map_err(|_| unstable::input_error(format!("`{name}` is not UTF-8")))
}

/// # Safety
///
/// The pointer must be null, or lead to `count` items that outlive the result.
unsafe fn items<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller vouches for it.
    required(
        (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, count) }),
        name,
    )
}

/// # Safety
///
/// The tensor must describe readable memory.
unsafe fn copied(name: &str, value: Option<&DLTensor>) -> Result<Tensor> {
    // SAFETY: the caller vouches for it.
    let loan = unsafe { dlpack::loan(required(value, "value")?, false) };
    let loan = loan.map_err(|fault| unstable::input_error(format!("`{name}` {fault}")))?;
    Tensor::copied_from(loan.view()?)
}

fn at<'a, T>(list: &'a [T], position: usize, what: &str) -> Result<&'a T> {
    let count = list.len();
    let missing = || format!("there is no {what} {position}: the model has {count}");
    list.get(position).ok_or_else(|| unstable::input_error(missing()))
}

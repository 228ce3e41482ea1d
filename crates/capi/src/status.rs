//! Statuses, and the message behind the last one.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use rushlight::ErrorKind;

/// The outcome of a call. Later releases may add failures.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RushlightStatus {
    Ok = 0,
    /// The file cannot be read, is damaged, or is not an exported program.
    File = 1,
    /// The model uses something that rushlight cannot run.
    Unsupported = 2,
    /// An argument is null, or is not what the model or the function takes.
    Input = 3,
    /// The model refused its data where PyTorch would: a failed guard or assertion, a bad index.
    Run = 4,
    /// There is not enough memory.
    Memory = 5,
    /// A bug in rushlight.
    Internal = 6,
    /// A run was cancelled, or reached its timeout.
    Stopped = 7,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Why this thread's last failed call failed, in UTF-8. It is never null, and lasts until another
/// call fails on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero is left")
}

/// The body of every function that can fail.
#[inline]
pub fn status(work: impl FnOnce() -> rushlight::Result<()>) -> RushlightStatus {
    let (status, message) = match rushlight_foreign::catch_panic(work) {
        Ok(Ok(())) => return RushlightStatus::Ok,
        Ok(Err(error)) => (RushlightStatus::of(error.kind()), error.to_string()),
        Err(message) => (RushlightStatus::Internal, message),
    };
    // A thread that is exiting has nowhere to keep it.
    _ = MESSAGE.try_with(|last| last.replace(c_string(&message)));
    status
}

impl RushlightStatus {
    fn of(kind: ErrorKind) -> RushlightStatus {
        match kind {
            ErrorKind::File => RushlightStatus::File,
            ErrorKind::Unsupported => RushlightStatus::Unsupported,
            ErrorKind::Input => RushlightStatus::Input,
            ErrorKind::Run => RushlightStatus::Run,
            ErrorKind::Memory => RushlightStatus::Memory,
            ErrorKind::Stopped => RushlightStatus::Stopped,
            _ => RushlightStatus::Internal,
        }
    }
}

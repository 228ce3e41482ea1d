//! What the Python and C interfaces share: tensors in memory that another language owns.

mod arguments;
pub mod dlpack;
mod loan;

use std::panic::{self, AssertUnwindSafe};

pub use arguments::{Argument, inputs, refuse_input};
pub use loan::Loan;

/// Stops a panic before it reaches the other language, and gives a message for it.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        format!("rushlight has a bug, so please report this: {text}")
    })
}

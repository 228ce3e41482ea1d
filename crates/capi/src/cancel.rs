//! Stopping a run from another thread.

use std::mem::MaybeUninit;

use rushlight::Cancel;

use crate::status::{RushlightStatus, status};
use crate::{create, required};

/// A request to stop. Any thread may use it at any time.
pub struct RushlightCancel(pub Cancel);

/// Makes a request to stop, for `rushlight_session_set_cancel`.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_cancel_new(
    cancel: Option<&mut MaybeUninit<Option<Box<RushlightCancel>>>>,
) -> RushlightStatus {
    status(|| create(cancel, "cancel", || Ok(RushlightCancel(Cancel::new()))))
}

/// Frees the handle, which sessions do not need. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_cancel_free(cancel: Option<Box<RushlightCancel>>) {
    drop(cancel);
}

/// Stops the runs of every session that has the request: those under way, and all later ones.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_cancel(cancel: Option<&RushlightCancel>) -> RushlightStatus {
    status(|| required(cancel, "cancel").map(|own| own.0.cancel()))
}

//! Stopping a run from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A request to stop, for [`Session::set_cancel`](crate::Session::set_cancel). Its clones are the
/// same request.
#[derive(Clone, Debug, Default)]
pub struct Cancel(pub(crate) Arc<AtomicBool>);

impl Cancel {
    /// One that has not been made yet.
    pub fn new() -> Cancel {
        Cancel::default()
    }

    /// Stops the runs of every session that has it: those under way, and all later ones.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

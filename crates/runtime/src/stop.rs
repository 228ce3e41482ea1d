//! What can end a run early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::Fault;

#[derive(Default)]
pub struct Stops {
    /// The longest that one run may take.
    pub timeout: Option<Duration>,
    pub cancel: Option<Arc<AtomicBool>>,
    /// Costs more than the others, so it is asked only before each trip of a loop.
    pub interrupt: Option<Box<dyn FnMut() -> bool + Send>>,
}

impl Stops {
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.timeout.and_then(|timeout| Instant::now().checked_add(timeout))
    }

    #[inline]
    pub(crate) fn before_step(&self, deadline: Option<Instant>) -> Result<(), Fault> {
        if self.cancel.as_ref().is_some_and(|cancel| cancel.load(Ordering::Relaxed)) {
            return Err(Fault::Stopped("the run was cancelled".into()));
        }
        match self.timeout.zip(deadline) {
            Some((timeout, deadline)) if Instant::now() >= deadline => {
                Err(Fault::Stopped(format!("the run was stopped at its timeout of {timeout:?}")))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn before_trip(&mut self) -> Result<(), Fault> {
        match self.interrupt.as_mut().is_some_and(|should_stop| should_stop()) {
            true => Err(Fault::Stopped("the run was interrupted".into())),
            false => Ok(()),
        }
    }
}

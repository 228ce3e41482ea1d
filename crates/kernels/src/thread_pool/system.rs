//! What the protocol needs of the system. Its test has loom's versions of the same names.

use std::hint;
pub(super) use std::sync::atomic::{AtomicBool, AtomicU64};
pub(super) use std::thread;
use std::time::{Duration, Instant};

pub(super) use super::cores::Whereabouts;

/// A waiting thread spins this long before it starts to offer its core to others.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// A waiting thread sleeps after this long, which bridges serial layers and the gaps between calls.
const AWAKE_TIME: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(super) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(super) fn with_mut(&self, write: impl FnOnce(*mut T)) {
        write(self.0.get())
    }
}

pub(super) fn doze() {
    thread::sleep(SPIN_TIME);
}

/// Spins, then yields, until `ready` holds. Returns false when it is time to sleep instead.
pub(super) fn wait_briefly(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > AWAKE_TIME {
            return false;
        }
        if waited > SPIN_TIME {
            thread::yield_now();
        }
    }
}

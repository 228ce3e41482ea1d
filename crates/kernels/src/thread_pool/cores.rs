//! Keeps the threads of a job on different cores.
//!
//! Linux may wake a worker on its caller's core, above all in a virtual machine, and was seen to leave the two there
//! for a second while another core idled. A worker that finds itself there moves. Nothing stays pinned.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const BETWEEN_LOOKS: Duration = Duration::from_millis(1);
/// Longer, since on a busy machine the scheduler has its reasons.
const AFTER_A_MOVE: Duration = Duration::from_millis(20);

/// The core that a thread was last seen on.
#[derive(Default)]
pub(super) struct Whereabouts(AtomicUsize);

impl Whereabouts {
    /// Notes the calling thread's core.
    #[inline]
    pub(super) fn update(&self) {
        if let Some(core) = system::current_core() {
            self.0.store(core, Relaxed);
        }
    }

    fn core(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Moves the calling thread if it shares a core with one of `others` that has the right of way, which the first
    /// `senior` have. Gives the time at which to look again.
    pub(super) fn give_way<'a>(
        &self,
        others: impl Iterator<Item = &'a Whereabouts> + Clone,
        senior: usize,
    ) -> Instant {
        self.update();
        let taken = others.map(Whereabouts::core);
        if !taken.clone().take(senior).any(|core| core == self.core()) {
            return Instant::now() + BETWEEN_LOOKS;
        }
        system::move_away_from(taken);
        self.update();
        Instant::now() + AFTER_A_MOVE
    }
}

#[cfg(target_os = "linux")]
mod system {
    #[inline]
    pub fn current_core() -> Option<usize> {
        // SAFETY: the call has no preconditions.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    /// Does nothing if the thread is allowed no other core.
    pub fn move_away_from(taken: impl Iterator<Item = usize>) {
        let size = size_of::<libc::cpu_set_t>();
        // SAFETY: zeros are an empty set, each call is given a set of `size` bytes, and only bits inside it are cleared.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, size, &mut allowed) != 0 {
                return;
            }
            let mut free = allowed;
            taken.filter(|&core| core < 8 * size).for_each(|core| libc::CPU_CLR(core, &mut free));
            if libc::CPU_COUNT(&free) > 0 && libc::sched_setaffinity(0, size, &free) == 0 {
                libc::sched_setaffinity(0, size, &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn current_core() -> Option<usize> {
        None
    }

    pub fn move_away_from(_: impl Iterator<Item = usize>) {}
}

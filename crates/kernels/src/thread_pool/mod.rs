//! The process-wide thread pool.

mod cores;
mod protocol;
mod system;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::{ptr, thread};

use protocol::Pool;
pub(crate) use protocol::{Tasks, Work};

/// The most threads that work on one job.
pub(crate) const MAX_THREADS: usize = 256;

struct Workers {
    pool: Pool<MAX_THREADS>,
    started_seats: AtomicUsize,
}

static WORKERS: AtomicPtr<Workers> = AtomicPtr::new(ptr::null_mut());

/// Runs `work` on up to `threads` threads, which share `tasks` tasks. Seat numbers are distinct and below `threads`.
pub(crate) fn run(threads: usize, tasks: usize, work: &Work<'_>) {
    let (workers, threads) = (Workers::get(), threads.min(MAX_THREADS));
    if workers.started_seats.load(Relaxed) < threads {
        workers.start(threads);
    }
    workers.pool.run(threads, tasks, work);
}

impl Workers {
    fn get() -> &'static Workers {
        // SAFETY: `WORKERS` holds null or a value that is never freed.
        unsafe { WORKERS.load(Acquire).as_ref() }.unwrap_or_else(Workers::create)
    }

    #[cold]
    fn create() -> &'static Workers {
        forget_pool_after_fork();
        let workers = Workers { pool: Pool::new(), started_seats: AtomicUsize::new(1) };
        // The loser of a race leaves behind a pool without threads, once.
        _ = WORKERS.compare_exchange(ptr::null_mut(), Box::leak(workers.into()), AcqRel, Acquire);
        Workers::get()
    }

    #[cold]
    fn start(&'static self, threads: usize) {
        for seat in self.started_seats.fetch_max(threads, Relaxed)..threads {
            // If the system refuses a thread, its share of each job falls to the others.
            let _ = thread::Builder::new()
                .name(format!("rushlight-{seat}"))
                .spawn(move || self.pool.serve(seat, || true));
        }
    }
}

/// A forked child has none of the workers, so it abandons the parent's pool and starts its own.
fn forget_pool_after_fork() {
    #[cfg(unix)]
    {
        static REGISTERED: AtomicBool = AtomicBool::new(false);
        extern "C" fn forget() {
            WORKERS.store(ptr::null_mut(), Release);
        }
        if !REGISTERED.swap(true, AcqRel) {
            // SAFETY: the handler only stores to an atomic, which is allowed in a child of a threaded process.
            unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        }
    }
}

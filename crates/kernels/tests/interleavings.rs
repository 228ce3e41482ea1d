//! The thread pool's protocol under loom, which tries the orders that the memory model allows.

#![cfg(target_arch = "x86_64")]

#[path = "../src/thread_pool/protocol.rs"]
mod protocol;

mod system {
    use std::time::Instant;

    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicBool, AtomicU64};
    pub use loom::thread::{self, yield_now as doze};

    pub fn wait_briefly(ready: impl Fn() -> bool) -> bool {
        ready()
    }

    #[derive(Default)]
    pub struct Whereabouts(());

    impl Whereabouts {
        pub fn update(&self) {}

        pub fn give_way<'a>(&self, _: impl Iterator<Item = &'a Whereabouts>, _: usize) -> Instant {
            Instant::now()
        }
    }
}

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use protocol::Pool;
use system::{AtomicBool, UnsafeCell, thread};

/// A count for each task, in plain memory, so that loom sees a race on it.
struct Counts(Vec<UnsafeCell<usize>>);

// SAFETY: loom runs one thread at a time, and fails on any access that is not ordered.
unsafe impl Sync for Counts {}

impl Counts {
    fn add_one(&self, task: usize) -> usize {
        // SAFETY: as above.
        self.0[task].with_mut(|count| unsafe { count.replace(*count + 1) })
    }
}

fn run_each_task_once(pool: &Pool<3>, threads: usize, tasks: usize) {
    let counts = Counts((0..tasks).map(|_| UnsafeCell::new(0)).collect());
    pool.run(threads, tasks, &|_, own| own.for_each(|task| _ = counts.add_one(task)));
    assert!((0..tasks).all(|task| counts.add_one(task) == 1));
}

/// `LOOM_MAX_PREEMPTIONS` deepens the search.
#[expect(clippy::arc_with_non_send_sync, reason = "loom's threads share one real thread")]
fn with_workers(workers: usize, caller: fn(&Arc<Pool<3>>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(1);
    model.check(move || {
        let (pool, stop) = (Arc::new(Pool::new()), Arc::new(AtomicBool::new(false)));
        let start = |seat| {
            let (pool, stop) = (pool.clone(), stop.clone());
            thread::spawn(move || pool.serve(seat, || !stop.load(Acquire)))
        };
        let workers = Vec::from_iter((1..=workers).map(start));
        caller(&pool);
        stop.store(true, Release);
        for worker in workers {
            worker.thread().unpark();
            worker.join().unwrap();
        }
    });
}

#[test]
fn a_late_worker_does_not_mix_two_jobs() {
    with_workers(1, |pool| [2, 3].into_iter().for_each(|tasks| run_each_task_once(pool, 2, tasks)));
}

#[test]
fn two_workers_share_a_job() {
    with_workers(2, |pool| run_each_task_once(pool, 3, 3));
}

#[test]
fn two_callers_take_turns_or_work_alone() {
    with_workers(1, |pool| {
        let shared = pool.clone();
        let other = thread::spawn(move || run_each_task_once(&shared, 2, 1));
        run_each_task_once(pool, 2, 2);
        other.join().unwrap();
    });
}

//! The thread pool, in a process of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use rushlight_kernels::Cpu;

/// A busy pool runs tasks inline, so a test whose tasks wait for each other must have it to itself.
fn exclusive() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn runs_each_task_once(cpu: &Cpu, tasks: usize) -> bool {
    let counts: Vec<AtomicUsize> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    cpu.for_each(tasks, |task| _ = counts[task].fetch_add(1, Relaxed));
    counts.iter().all(|count| count.load(Relaxed) == 1)
}

/// Returns the threads that ran one task each, all at the same time.
fn meet(threads: usize) -> usize {
    let (barrier, seen) = (Barrier::new(threads), Mutex::new(std::collections::HashSet::new()));
    Cpu::new(None, threads).for_each(threads, |_| {
        barrier.wait();
        seen.lock().unwrap().insert(thread::current().id());
    });
    seen.into_inner().unwrap().len()
}

#[test]
fn every_task_runs_once() {
    let _turn = exclusive();
    for round in 0..5000 {
        assert!(runs_each_task_once(&Cpu::new(None, 1 + round % 5), round % 37));
    }
}

#[test]
fn parts_cover_the_data() {
    let _turn = exclusive();
    let mut data = vec![usize::MAX; 1003];
    Cpu::new(None, 3).for_each_part(&mut data, 10, |index, part| part.fill(index));
    assert!(data.iter().enumerate().all(|(at, &index)| index == at / 10));
}

#[test]
fn workers_take_part_again_after_sleeping() {
    let _turn = exclusive();
    for _ in 0..3 {
        assert_eq!(meet(3), 3);
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn callers_may_be_many_and_nested() {
    let _turn = exclusive();
    let cpu = Cpu::new(None, 2);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..200).for_each(|_| cpu.for_each(4, |_| assert!(runs_each_task_once(&cpu, 9))))
            });
        }
    });
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_survives() {
    let _turn = exclusive();
    let (cpu, barrier) = (Cpu::new(None, 2), Barrier::new(2));
    for failing in 0..2usize {
        let job = || {
            cpu.for_each(2, |task| {
                barrier.wait();
                if task == failing {
                    std::panic::panic_any(task);
                }
            })
        };
        assert_eq!(catch_unwind(AssertUnwindSafe(job)).unwrap_err().downcast_ref(), Some(&failing));
        assert!(runs_each_task_once(&cpu, 100));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_starts_its_own_workers() {
    let _turn = exclusive();
    assert_eq!(meet(2), 2);
    let mut status = -1;
    // SAFETY: the child uses only the allocator and new threads, which glibc allows, and leaves without unwinding.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!matches!(catch_unwind(|| meet(2)), Ok(2))));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0);
}

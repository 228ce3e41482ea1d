//! How a job is shared among threads.
//!
//! A caller opens a job, works on it, closes it, and waits only for the workers that joined in between. A worker that
//! is asleep or descheduled therefore delays nobody: the others take its tasks.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use super::system::{AtomicBool, AtomicU64, UnsafeCell, Whereabouts, doze, thread, wait_briefly};

// The fields of `Board::state`, from the low bits up: workers inside the job, seats, whether it is open, its number.
const JOINED_MASK: u64 = 0xFFF;
const SEATS_SHIFT: u32 = 12;
const OPEN: u64 = 1 << 24;
const JOB_SHIFT: u32 = 25;

/// What each thread of a job runs, given its seat number and its tasks.
pub(crate) type Work<'a> = dyn Fn(usize, Tasks<'_>) + Sync + 'a;

/// The tasks that one thread takes: its own share from the front, then the others' shares from the back.
pub(crate) struct Tasks<'a>(Source<'a>);

enum Source<'a> {
    Alone(Range<usize>),
    Shared { seats: &'a [Seat], own: usize, emptied: usize },
}

impl Tasks<'_> {
    /// All of `count` tasks, for a job that stays on one thread.
    pub(crate) fn all(count: usize) -> Self {
        Tasks(Source::Alone(0..count))
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        match &mut self.0 {
            Source::Alone(range) => range.next(),
            Source::Shared { seats, own, emptied } => claim(seats, *own, emptied),
        }
    }
}

fn claim(seats: &[Seat], own: usize, emptied: &mut usize) -> Option<usize> {
    while *emptied < seats.len() {
        let from_front = *emptied == 0;
        let taken =
            seats[(own + *emptied) % seats.len()].share.fetch_update(Relaxed, Relaxed, |share| {
                (share as u32 != (share >> 32) as u32)
                    .then(|| if from_front { share + 1 } else { share - (1 << 32) })
            });
        match taken {
            Ok(share) if from_front => return Some(share as u32 as usize),
            Ok(share) => return Some((share >> 32) as usize - 1),
            Err(_) => *emptied += 1,
        }
    }
    None
}

/// One thread's place in the pool. Seat 0 belongs to the caller.
#[repr(align(128))]
#[derive(Default)]
struct Seat {
    /// Unclaimed tasks: the start in the low half and the end in the high half.
    share: AtomicU64,
    parked: AtomicBool,
    whereabouts: Whereabouts,
    thread: OnceLock<thread::Thread>,
}

/// What workers watch, on a cache line of its own.
#[repr(align(128))]
#[derive(Default)]
struct Board {
    state: AtomicU64,
    work: UnsafeCell<Option<*const Work<'static>>>,
}

// SAFETY: `work` is written only by the holder of `Pool::busy` while no job is open and no worker is inside one, and
// is read only by workers inside a job. The closure it points to is `Sync`.
unsafe impl Sync for Board {}

pub(super) struct Pool<const SEATS: usize> {
    board: Board,
    seats: [Seat; SEATS],
    busy: AtomicBool,
    panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

fn seats_of(state: u64) -> usize {
    (state >> SEATS_SHIFT & JOINED_MASK) as usize
}

impl<const SEATS: usize> Pool<SEATS> {
    pub(super) fn new() -> Self {
        Pool {
            board: Board::default(),
            seats: std::array::from_fn(|_| Seat::default()),
            busy: AtomicBool::new(false),
            panicked: AtomicBool::new(false),
            panic: Mutex::new(None),
        }
    }

    /// A caller that finds the pool busy does all the tasks itself.
    pub(super) fn run(&self, threads: usize, tasks: usize, work: &Work<'_>) {
        if u32::try_from(tasks).is_err() || self.busy.swap(true, Acquire) {
            return work(0, Tasks::all(tasks));
        }
        let panic = self.run_job(threads.clamp(1, SEATS), tasks as u64, work);
        self.busy.store(false, Release);
        if let Some(payload) = panic {
            panic::resume_unwind(payload);
        }
    }

    /// The caller holds `busy`. Returns the panic of a task, if there was one.
    fn run_job(&self, threads: usize, tasks: u64, work: &Work<'_>) -> Option<Box<dyn Any + Send>> {
        let seats = &self.seats[..threads];
        seats[0].whereabouts.update();
        let boundary = |seat: usize| (tasks * seat as u64).div_ceil(threads as u64);
        for (index, seat) in seats.iter().enumerate() {
            seat.share.store(boundary(index) | boundary(index + 1) << 32, Relaxed);
        }
        self.board.work.with_mut(|cell| {
            // SAFETY: no job is open, so nobody reads the cell. The erased lifetime is never outlived, because this
            // function cannot unwind or return before the job is closed and every worker has left it.
            unsafe { *cell = Some(std::mem::transmute::<&Work<'_>, *const Work<'static>>(work)) }
        });
        let state = &self.board.state;
        let job = (state.load(Relaxed) >> JOB_SHIFT).wrapping_add(1);
        state.store(job << JOB_SHIFT | OPEN | (threads as u64) << SEATS_SHIFT, SeqCst);
        for seat in &seats[1..] {
            if seat.parked.load(SeqCst)
                && seat.parked.swap(false, SeqCst)
                && let Some(thread) = seat.thread.get()
            {
                thread.unpark();
            }
        }

        self.take_part(0, threads, work);

        state.fetch_and(!OPEN, AcqRel);
        while !wait_briefly(|| state.load(Acquire) & JOINED_MASK == 0) {
            doze();
        }
        if !self.panicked.load(Relaxed) {
            return None;
        }
        self.panicked.store(false, Relaxed);
        self.panic.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn take_part(&self, seat: usize, threads: usize, work: &Work<'_>) {
        let tasks = Tasks(Source::Shared { seats: &self.seats[..threads], own: seat, emptied: 0 });
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(seat, tasks))) {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
            self.panicked.store(true, Relaxed);
        }
    }

    /// Takes part in jobs from the seat `index`, for as long as `goes_on` holds.
    pub(super) fn serve(&self, index: usize, goes_on: impl Fn() -> bool) {
        let (seat, state) = (&self.seats[index], &self.board.state);
        seat.thread.get_or_init(thread::current);
        let (mut last_job, mut next_look) = (0, Instant::now());
        while goes_on() {
            let invites = |state: u64| {
                state & OPEN != 0 && state >> JOB_SHIFT != last_job && index < seats_of(state)
            };
            if !wait_briefly(|| invites(state.load(Relaxed))) {
                // Either the caller sees this flag, or this thread sees the caller's job.
                seat.parked.store(true, SeqCst);
                if !invites(state.load(SeqCst)) {
                    thread::park();
                }
                seat.parked.store(false, SeqCst);
            }
            // Before joining, so that nobody waits for the move.
            if Instant::now() >= next_look {
                let seats = &self.seats[..seats_of(state.load(Relaxed))];
                next_look =
                    seat.whereabouts.give_way(seats.iter().map(|seat| &seat.whereabouts), index);
            }
            if let Ok(joined) =
                state.fetch_update(Acquire, Relaxed, |state| invites(state).then_some(state + 1))
            {
                last_job = joined >> JOB_SHIFT;
                let work = self.board.work.with(|cell| {
                    // SAFETY: this thread joined an open job, whose caller keeps the closure alive and the cell unchanged
                    // until the count of joined workers is zero again.
                    unsafe { (*cell).map(|work| &*work) }
                });
                if let Some(work) = work {
                    self.take_part(index, seats_of(joined), work);
                }
                state.fetch_sub(1, Release);
            }
        }
    }
}

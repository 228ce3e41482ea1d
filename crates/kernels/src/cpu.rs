//! The handle that tells kernels which instructions and how many threads to use.

use crate::Isa;
use crate::memory::{LINE_FLOATS, Shared};
use crate::thread_pool::{self, MAX_THREADS, Tasks};

/// The least work that pays for one more thread, in multiply-adds: a few microseconds.
const WORK_PER_THREAD: usize = 1 << 17;

/// What it costs to move one element through the caches, in multiply-adds.
pub(crate) const ELEMENT_WORK: usize = 12;

/// An instruction set that this machine has, and a share of the process-wide thread pool.
#[derive(Clone, Debug)]
pub struct Cpu {
    isa: Isa,
    threads: usize,
    spare_adders: bool,
}

impl Cpu {
    /// Uses the best instruction set up to `cap`, and `threads` threads, the caller included. Zero means one per core.
    pub fn new(cap: Option<Isa>, threads: usize) -> Cpu {
        let isa = cap.map_or_else(Isa::best, Isa::best_up_to);
        let threads = if threads == 0 {
            std::thread::available_parallelism().map_or(1, usize::from)
        } else {
            threads
        };
        let spare_adders = isa != Isa::Portable && crate::isa::has_spare_adders();
        Cpu { isa, threads: threads.min(MAX_THREADS), spare_adders }
    }

    /// Overrides whether the cores are taken to have adders beside their multipliers, which decides whether
    /// [`PackedMatrix::with_winograd`](crate::PackedMatrix::with_winograd) pays. Either setting runs on any machine.
    pub fn with_spare_adders(self, spare_adders: bool) -> Cpu {
        Cpu { spare_adders, ..self }
    }

    pub(crate) fn has_spare_adders(&self) -> bool {
        self.spare_adders
    }

    /// The instruction set in use.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The most threads that one call uses.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task` once for each index below `tasks`, in parallel, and passes on its panic.
    ///
    /// Each thread starts on the same contiguous share of the indices on every call. One task runs on the calling
    /// thread, and so do all of them while the pool serves another call.
    pub fn for_each(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        self.run(tasks, |_, claimed| claimed.for_each(&task));
    }

    /// Calls `task` in parallel on each of `data.chunks_mut(part_len)`, with its index.
    pub fn for_each_part<T: Send>(
        &self,
        data: &mut [T],
        part_len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let len = data.len();
        if len == 0 {
            return;
        }
        assert!(part_len > 0, "parts must not be empty");
        let data = Shared::new(data);
        self.for_each(len.div_ceil(part_len), |index| {
            let start = index * part_len;
            // SAFETY: each index is handed out once, and different parts do not overlap.
            task(index, unsafe { data.slice(start, part_len.min(len - start)) });
        });
    }

    /// This handle, with only as many threads as `work` multiply-adds pay for.
    #[inline]
    pub(crate) fn for_work(&self, work: usize) -> Cpu {
        Cpu { threads: (work / WORK_PER_THREAD).clamp(1, self.threads), ..*self }
    }

    /// How many tasks to cut a job into, so that the others can relieve a thread that falls behind.
    #[inline]
    pub(crate) fn preferred_tasks(&self) -> usize {
        if self.threads == 1 { 1 } else { 4 * self.threads }
    }

    /// Fills `out` in parallel, in parts of whole rows. `task` gets the index of its first row.
    pub(crate) fn for_each_rows<T: Send>(
        &self,
        out: &mut [T],
        row_len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        if !out.is_empty() {
            let rows = (out.len() / row_len).div_ceil(self.preferred_tasks());
            self.for_each_part(out, rows * row_len, |index, part| task(index * rows, part));
        }
    }

    /// The scratch that [`Cpu::run_with_scratch`] needs to give each thread `per_thread` floats.
    #[inline]
    pub(crate) fn scratch_len(&self, per_thread: usize) -> usize {
        if per_thread == 0 {
            0
        } else {
            self.threads * per_thread.next_multiple_of(LINE_FLOATS) + LINE_FLOATS
        }
    }

    /// Calls `work` once per thread, with the tasks it claims and its own `per_thread` floats, aligned to a cache line.
    #[inline]
    pub(crate) fn run_with_scratch(
        &self,
        tasks: usize,
        scratch: &mut [f32],
        per_thread: usize,
        work: impl Fn(Tasks<'_>, &mut [f32]) + Sync,
    ) {
        assert!(scratch.len() >= self.scratch_len(per_thread), "the scratch is too short");
        let skipped = if per_thread == 0 {
            0
        } else {
            (scratch.as_ptr().addr() / 4).wrapping_neg() % LINE_FLOATS
        };
        let scratch = Shared::new(&mut scratch[skipped..]);
        self.run(tasks, |seat, claimed| {
            // SAFETY: the threads of a job have distinct seats, so their parts do not overlap.
            work(claimed, unsafe {
                scratch.slice(seat * per_thread.next_multiple_of(LINE_FLOATS), per_thread)
            });
        });
    }

    #[inline]
    fn run(&self, tasks: usize, work: impl Fn(usize, Tasks<'_>) + Sync) {
        match self.threads.min(tasks) {
            0 => {}
            1 => work(0, Tasks::all(tasks)),
            threads => thread_pool::run(threads, tasks, &work),
        }
    }
}

/// Part `index` of `0..len`, cut into `parts` parts whose sizes differ by at most one.
#[inline]
pub(crate) fn even_part(len: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    if parts == 1 { 0..len } else { len * index / parts..len * (index + 1) / parts }
}

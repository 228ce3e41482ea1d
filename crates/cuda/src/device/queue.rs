//! One session's stream.
//!
//! Kernels only add launches to a list. When the runtime next needs the GPU's memory, the list is
//! issued: launch by launch the first time, and from then on as a CUDA graph. A graph is used only
//! for a list that is equal in every address and size, so no change can be missed.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rushlight_backend::{KernelError, Location, Memory};
use rushlight_ir::Origin;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Gpu;
use crate::api::blas::Product;
use crate::api::driver::{Current, DEFAULT_STREAM, Function, Replay, Stream};
use crate::generate::THREADS;

/// Bounds on what is remembered, for sessions whose sizes keep changing.
const MOST_GRAPHS: usize = 256;
const MOST_SEEN: usize = 4096;

/// The words of `Fault` in values.cuh: who reported, the kind of fault, an index and a size.
type Record = [[u8; 8]; 4];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Launch {
    /// `words` are positions in the list's words.
    Kernel {
        function: Function,
        blocks: u32,
        words: Range<usize>,
    },
    Product(Product),
    Clear(Range<usize>),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct List {
    launches: Vec<Launch>,
    words: Vec<u64>,
}

pub struct Queue {
    gpu: &'static Gpu,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The stream and the address of its record of faults, made on first use.
    open: Option<(Stream, usize)>,
    pending: List,
    /// The kernels that may have reported a fault since the record was read. They count from 1.
    suspects: Vec<Origin>,
    /// What went wrong where it could not be returned.
    failure: Option<String>,
    seen: FxHashSet<u64>,
    graphs: FxHashMap<List, Replay>,
}

impl Queue {
    pub fn new(gpu: &'static Gpu) -> Queue {
        Queue { gpu, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    ///
    /// The launch must stay within memory of this queue's session, or of its model.
    pub unsafe fn push(&self, launch: Launch) {
        self.state().pending.launches.push(launch);
    }

    /// Launches a generated kernel `trips` times. `suspect` is given if it may report a fault.
    ///
    /// # Safety
    ///
    /// As for [`Queue::push`], and `words` must be those that the kernel takes after the leading ones.
    pub unsafe fn push_kernel(
        &self,
        function: Function,
        [blocks, trips]: [u32; 2],
        suspect: Option<&Origin>,
        words: impl Iterator<Item = u64> + Clone,
    ) -> Result<(), String> {
        let state = &mut *self.state();
        let reporting = match suspect {
            Some(origin) => {
                let (_, record) = state.open(self.gpu)?;
                state.suspects.push(origin.clone());
                [record as u64, state.suspects.len() as u64]
            }
            None => [0, 0],
        };
        let list = &mut state.pending;
        for trip in 0..trips {
            let start = list.words.len();
            list.words.extend(reporting.into_iter().chain([trip.into()]).chain(words.clone()));
            list.launches.push(Launch::Kernel { function, blocks, words: start..list.words.len() });
        }
        Ok(())
    }

    /// Runs `transfer` on the stream, after all that is pending.
    fn in_order(
        &self,
        checks_faults: bool,
        transfer: impl FnOnce(&Current, Stream) -> Result<(), String>,
    ) -> Result<(), String> {
        let (state, current) = (&mut *self.state(), self.gpu.enter()?);
        let issued = state.issue(self.gpu, &current);
        let (stream, record) = state.open(self.gpu)?;
        let checked = match checks_faults && !state.suspects.is_empty() {
            true => state.check(&current, stream, record),
            false => Ok(()),
        };
        let outcome = state.failure.take().map_or(issued, Err).and(checked);
        if outcome.is_err() {
            // SAFETY: the stream lives as long as the queue.
            _ = unsafe { current.wait(stream) };
        }
        outcome.and_then(|()| transfer(&current, stream))
    }
}

impl State {
    fn open(&mut self, gpu: &Gpu) -> Result<(Stream, usize), String> {
        if let Some(open) = self.open {
            return Ok(open);
        }
        let (current, record) = (gpu.enter()?, gpu.allocate(size_of::<Record>())?);
        // SAFETY: the record is new, and only this function has its address so far.
        unsafe {
            let cleared = current.upload(DEFAULT_STREAM, record, Record::default().as_flattened());
            let stream = cleared.and_then(|()| current.new_stream());
            Ok(*self.open.insert((stream.inspect_err(|_| current.release(record))?, record)))
        }
    }

    fn issue(&mut self, gpu: &Gpu, current: &Current) -> Result<(), String> {
        let outcome = self.open(gpu).and_then(|(stream, _)| self.issue_on(gpu, current, stream));
        self.pending.launches.clear();
        self.pending.words.clear();
        outcome
    }

    fn issue_on(&mut self, gpu: &Gpu, current: &Current, stream: Stream) -> Result<(), String> {
        if self.pending.launches.len() < 2 {
            return self.pending.issue(gpu, current, stream);
        }
        let replay = match self.graphs.get(&self.pending) {
            Some(&replay) => replay,
            None => {
                if self.seen.len() == MOST_SEEN {
                    self.seen.clear();
                }
                if self.seen.insert(FxBuildHasher.hash_one(&self.pending)) {
                    return self.pending.issue(gpu, current, stream);
                }
                if self.graphs.len() == MOST_GRAPHS {
                    self.forget_graphs(current);
                }
                // SAFETY: the stream lives as long as the queue, and only this thread is using it.
                let replay =
                    unsafe { current.record(stream, || self.pending.issue(gpu, current, stream)) }?;
                self.graphs.insert(self.pending.clone(), replay);
                replay
            }
        };
        // SAFETY: the graph does just what the pending launches would.
        unsafe { current.replay(stream, replay) }
    }

    fn forget_graphs(&mut self, current: &Current) {
        // SAFETY: each is destroyed once, and the driver lets one that is running finish.
        self.graphs.drain().for_each(|(_, replay)| unsafe { current.destroy_replay(replay) });
    }

    fn check(&mut self, current: &Current, stream: Stream, address: usize) -> Result<(), String> {
        let mut record = Record::default();
        // SAFETY: the stream and the record live as long as the queue.
        let fetched = unsafe { current.download(stream, record.as_flattened_mut(), address) };
        let [suspect, kind, index, size] = record.map(i64::from_ne_bytes);
        let origin =
            (suspect as usize).checked_sub(1).and_then(|own| self.suspects.get(own)).cloned();
        self.suspects.clear();
        if suspect == 0 {
            return fetched;
        }
        // SAFETY: as above.
        unsafe { current.clear(stream, address, size_of::<Record>()) }?;
        Err(format!("{}{}", describe(kind, index, size), origin.unwrap_or_default()))
    }
}

/// In the words of the CPU's kernels.
fn describe(kind: i64, index: i64, size: i64) -> String {
    let (wraps, is_table) = match kind {
        0 => return "integer division by zero".into(),
        1 => return "an empty axis has no largest or smallest element".into(),
        _ => (kind & 1 != 0, kind & 2 != 0),
    };
    let place = match is_table {
        true => format!("a table of {size} row{}", if size == 1 { "" } else { "s" }),
        false => format!("an axis of size {size}"),
    };
    let expected = match size {
        0 => "no index is valid".into(),
        _ => format!("expected {} to {}", if wraps { -size } else { 0 }, size - 1),
    };
    format!("index {index} is out of range for {place}: {expected}")
}

impl List {
    fn issue(&self, gpu: &Gpu, current: &Current, stream: Stream) -> Result<(), String> {
        // SAFETY: whoever added a launch vouched for it, and its memory is released only after it.
        self.launches.iter().try_for_each(|launch| unsafe {
            match launch {
                Launch::Kernel { function, blocks, words } => {
                    let grid = [*blocks, THREADS as u32];
                    current.launch(stream, *function, grid, &self.words[words.clone()])
                }
                Launch::Product(product) => gpu.blas(current)?.multiply(product, stream, current),
                Launch::Clear(bytes) => current.clear(stream, bytes.start, bytes.len()),
            }
        })
    }
}

impl Memory for Queue {
    fn allocate(&self, bytes: usize) -> Result<usize, String> {
        self.gpu.allocate(bytes)
    }

    unsafe fn release(&self, address: usize) {
        // SAFETY: the stream lives as long as the queue.
        let waited = self.in_order(false, |current, stream| unsafe { current.wait(stream) });
        let state = &mut *self.state();
        state.failure = waited.err();
        if let Ok(current) = self.gpu.enter() {
            state.forget_graphs(&current);
            // SAFETY: the caller vouches for the address, and no work that uses it is left.
            unsafe { current.release(address) }
        }
    }

    unsafe fn upload(&self, to: usize, from: &[u8]) -> Result<(), String> {
        // SAFETY: the caller vouches for the address.
        self.in_order(false, |current, stream| unsafe { current.upload(stream, to, from) })
    }

    /// Nothing that was computed after a fault reaches the host.
    unsafe fn download(&self, to: &mut [u8], from: usize) -> Result<(), String> {
        // SAFETY: the caller vouches for the address.
        self.in_order(true, |current, stream| unsafe { current.download(stream, to, from) })
    }

    /// Nor does it reach the caller's tensors or the state.
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<(), String> {
        // SAFETY: the caller vouches for the addresses until the run ends, which waits.
        self.in_order(true, |current, stream| unsafe { current.copy(stream, to, from, bytes) })
    }

    fn finish(&self) -> Result<(), String> {
        // SAFETY: the stream lives as long as the queue.
        self.in_order(true, |current, stream| unsafe { current.wait(stream) })
    }

    /// The kernel finds the GPU's context current, and may leave work on the default stream.
    fn in_turn(
        &self,
        kernel: &mut dyn FnMut() -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        self.finish()?;
        let current = self.gpu.enter()?;
        let outcome = kernel();
        // SAFETY: every context has a default stream.
        outcome.and(unsafe { current.wait(DEFAULT_STREAM) }.map_err(KernelError))
    }

    fn location(&self) -> Option<Location> {
        Some(self.gpu.location())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        let Some(((stream, record), current)) = state.open.zip(self.gpu.enter().ok()) else {
            return;
        };
        state.forget_graphs(&current);
        // SAFETY: both are this queue's alone, and their work has been waited for.
        unsafe {
            _ = current.wait(stream);
            current.destroy_stream(stream);
            current.release(record);
        }
    }
}

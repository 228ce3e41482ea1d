//! A session's memory, and the one place where offsets become slices.
//!
//! Every step's operands are checked to lie inside their regions, and what it writes to overlap
//! nothing else that it sees. Soundness therefore does not depend on the memory plan.

mod arguments;

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use rushlight_ir::{AlignedBytes, Storage};

pub use arguments::Arguments;

use crate::{Allocation, Binding, Kernel, KernelError, Memory, Remote};

/// The most outputs and scratch buffers that one step can have.
pub const MOST_OUTPUTS: usize = u64::BITS as usize;

/// A run of bytes in a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub region: usize,
    pub start: usize,
    /// May lie past the region's end, to mean all of it.
    pub end: usize,
}

impl Place {
    pub fn whole(region: usize) -> Place {
        Place { region, start: 0, end: usize::MAX }
    }

    #[inline]
    fn overlaps(&self, other: &Place) -> bool {
        self.region == other.region && self.start.max(other.start) < self.end.min(other.end)
    }
}

/// Regions of bytes: owned, constant, or lent by the caller for one run.
pub struct Arena {
    regions: Vec<Region>,
    /// The regions that the last frame was lent.
    lent: Vec<usize>,
    /// The bytes that the regions own on the host, and the most that they may.
    held: usize,
    limit: usize,
    random_state: Cell<u64>,
    handover: Cell<Option<Box<dyn Any + Send>>>,
}

struct Region {
    /// Points at `length` bytes of `constant`, of `owned` or of a loan. While it points into
    /// `owned`, those bytes are reached through it alone.
    start: NonNull<u8>,
    length: usize,
    writable: bool,
    owned: AlignedBytes,
    constant: Option<Storage>,
    /// The bytes of a region on a device, which has none on the host.
    remote: Option<Arc<Allocation>>,
}

// SAFETY: the pointers lead to memory that the arena owns, to storage that is `Send` and `Sync`, or
// to loans, which only a `Frame` follows, and only while it holds their borrow.
unsafe impl Send for Arena {}

impl Region {
    fn point_at_owned(&mut self) {
        let bytes = self.owned.as_mut();
        (self.length, self.writable, self.constant) = (bytes.len(), true, None);
        self.start = NonNull::from(bytes).cast();
    }

    fn point_at(&mut self, bytes: NonNull<[u8]>, writable: bool) {
        (self.start, self.length, self.writable) = (bytes.cast(), bytes.len(), writable);
    }

    /// The device addresses of the part of `place` that lies inside the region.
    fn addresses(&self, place: &Place) -> Option<(&dyn Memory, Range<usize>)> {
        let remote = self.remote.as_deref()?;
        let end = place.end.min(remote.length);
        Some((&*remote.memory, remote.address + place.start.min(end)..remote.address + end))
    }

    /// The part of `place` that lies inside the region.
    #[inline]
    fn locate(&self, place: &Place) -> NonNull<[u8]> {
        let end = place.end.min(self.length);
        let start = place.start.min(end);
        // SAFETY: `start` is at most the region's length, so the pointer stays in its allocation.
        NonNull::slice_from_raw_parts(unsafe { self.start.add(start) }, end - start)
    }
}

impl Arena {
    /// That many empty regions.
    pub fn new(regions: usize) -> Arena {
        let empty = |_| Region {
            start: NonNull::dangling(),
            length: 0,
            writable: true,
            owned: AlignedBytes::default(),
            constant: None,
            remote: None,
        };
        Arena {
            regions: (0..regions).map(empty).collect(),
            lent: Vec::with_capacity(regions),
            held: 0,
            limit: usize::MAX,
            random_state: 0.into(),
            handover: Cell::default(),
        }
    }

    pub fn set_constant(&mut self, region: usize, storage: Storage) {
        let region = &mut self.regions[region];
        region.point_at(storage.bytes().into(), false);
        region.constant = Some(storage);
    }

    /// Puts a region that has no bytes yet on a device.
    pub fn set_memory(&mut self, region: usize, memory: Arc<dyn Memory>) {
        self.regions[region].remote = Some(Allocation::empty(memory).into());
    }

    pub fn set_remote_constant(&mut self, region: usize, allocation: Arc<Allocation>) {
        (self.regions[region].remote, self.regions[region].writable) = (Some(allocation), false);
    }

    pub fn set_limit(&mut self, bytes: usize) {
        self.limit = bytes;
    }

    pub fn seed(&mut self, seed: u64) {
        self.random_state.set(seed);
    }

    /// Gives access to the regions, after ending the loans of the frame before.
    #[inline]
    pub fn enter(&mut self) -> Frame<'_> {
        for region in self.lent.drain(..) {
            self.regions[region].point_at_owned();
            self.regions[region].remote = None;
        }
        Frame { arena: self }
    }
}

/// An arena together with what it was lent.
pub struct Frame<'a> {
    arena: &'a mut Arena,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn lend(&mut self, region: usize, bytes: &'a [u8]) {
        self.arena.lent.push(region);
        self.arena.regions[region].point_at(bytes.into(), false);
    }

    #[inline]
    pub fn lend_mut(&mut self, region: usize, bytes: &'a mut [u8]) {
        self.arena.lent.push(region);
        self.arena.regions[region].point_at(bytes.into(), true);
    }

    /// Only copies may touch the region, which must be one on the host otherwise.
    pub fn lend_remote(&mut self, region: usize, memory: Arc<dyn Memory>, bytes: Remote<'a>) {
        assert!(bytes.is_in(&*memory), "a loan is on another device");
        let Remote { address, length, is_writable, .. } = bytes;
        self.arena.lent.push(region);
        let region = &mut self.arena.regions[region];
        region.point_at(NonNull::from(&[][..]), is_writable);
        region.remote = Some(Allocation { memory, address, length, is_owned: false }.into());
    }

    /// Has a region of the host's take its bytes from a queue, until [`Frame::take_remote`].
    pub fn move_to(&mut self, region: usize, queue: Arc<dyn Memory>) {
        self.arena.lent.push(region);
        self.arena.set_memory(region, queue);
    }

    /// The bytes of such a region, which go back to `memory` and no longer need the queue.
    pub fn take_remote(&mut self, region: usize, memory: Arc<dyn Memory>) -> Option<Allocation> {
        let mut own = Arc::into_inner(self.arena.regions[region].remote.take()?)?;
        assert!(
            own.is_owned && own.memory.location() == memory.location(),
            "it is not ours to give"
        );
        own.memory = memory;
        Some(own)
    }

    /// Exchanges a region's own memory for the caller's.
    #[inline]
    pub fn swap(&mut self, region: usize, bytes: &mut AlignedBytes) {
        let region = &mut self.arena.regions[region];
        self.arena.held = self.arena.held - region.owned.as_ref().len() + bytes.as_ref().len();
        std::mem::swap(&mut region.owned, bytes);
        region.point_at_owned();
    }

    /// Gives a region that much memory of its own, with arbitrary contents.
    #[inline]
    pub fn resize(&mut self, region: usize, length: usize) -> Result<(), KernelError> {
        let region = &mut self.arena.regions[region];
        if let Some(remote) = &mut region.remote {
            return resize_remote(remote, length);
        }
        let others = self.arena.held - region.owned.as_ref().len();
        if length > region.owned.as_ref().len() && others.saturating_add(length) > self.arena.limit
        {
            return Err(over_limit(others.saturating_add(length), self.arena.limit));
        }
        let resized = region.owned.resize_for_overwrite(length);
        self.arena.held = others + region.owned.as_ref().len();
        region.point_at_owned();
        resized.ok_or_else(|| format!("{length} bytes of memory are not available").into())
    }

    #[inline]
    pub fn bytes(&self, place: Place) -> &[u8] {
        // SAFETY: the region's memory is alive for the frame, and writing needs `&mut self`.
        unsafe { self.arena.regions[place.region].locate(&place).as_ref() }
    }

    #[inline]
    pub fn bytes_mut(&mut self, place: Place) -> &mut [u8] {
        let region = &self.arena.regions[place.region];
        assert!(region.writable, "a write to a read-only region");
        // SAFETY: a writable region is reached through this frame alone, which is borrowed mutably.
        unsafe { region.locate(&place).as_mut() }
    }

    /// The bytes that a region has, wherever they are.
    pub fn length(&self, region: usize) -> usize {
        let region = &self.arena.regions[region];
        region.remote.as_ref().map_or(region.length, |remote| remote.length)
    }

    /// Copies the first `length` bytes of one place to another, in any memory.
    pub fn copy(&mut self, from: Place, to: Place, length: usize) -> Result<(), KernelError> {
        assert!(!from.overlaps(&to), "a copy between overlapping places");
        let (source, target) = (&self.arena.regions[from.region], &self.arena.regions[to.region]);
        if source.remote.is_none() && target.remote.is_none() {
            self.copy_on_host(from, to, length);
            return Ok(());
        }
        if length == 0 {
            return Ok(());
        }
        assert!(target.writable, "a write to a read-only region");
        let start = |(memory, range): (_, Range<usize>)| {
            assert!(range.len() >= length, "a copy is longer than its place");
            (memory, range.start)
        };
        // SAFETY: both sides have room for `length` bytes and do not overlap, and the target is
        // writable, so reached only through this frame, which is borrowed mutably.
        let outcome = unsafe {
            match (source.addresses(&from).map(start), target.addresses(&to).map(start)) {
                (Some((own, from)), Some((memory, to))) => {
                    assert!(std::ptr::addr_eq(own, memory), "a copy between two devices");
                    memory.copy(to, from, length)
                }
                (Some((memory, from)), _) => {
                    memory.download(&mut target.locate(&to).as_mut()[..length], from)
                }
                (_, Some((memory, to))) => {
                    memory.upload(to, &source.locate(&from).as_ref()[..length])
                }
                (None, None) => Ok(()),
            }
        };
        Ok(outcome?)
    }

    fn copy_on_host(&mut self, from: Place, to: Place, length: usize) {
        let source = self.arena.regions[from.region].locate(&from);
        let target = &mut self.bytes_mut(to)[..length];
        // SAFETY: the source is alive for the frame, and overlaps no part of the target: they are
        // disjoint within a region, and a writable region shares no memory with another.
        target.copy_from_slice(&unsafe { source.as_ref() }[..length]);
    }

    /// Runs a kernel. `scratch` and the slots' buffers are indices into `places`.
    #[inline(always)]
    pub fn run(
        &mut self,
        kernel: &dyn Kernel,
        binding: Binding<'_>,
        scratch: &[usize],
        places: &[Place],
    ) -> Result<(), KernelError> {
        let outputs = binding.outputs;
        assert!(outputs.len() + scratch.len() <= MOST_OUTPUTS, "a step has too many outputs");
        for (position, slot) in outputs.iter().enumerate() {
            let others = binding.inputs.iter().chain(&outputs[..position]).map(|own| own.buffer);
            assert!(self.is_exclusive(slot.buffer, others, places), "an output is shared");
        }
        for (position, &buffer) in scratch.iter().enumerate() {
            let others = binding.inputs.iter().chain(outputs).map(|own| own.buffer);
            let others = others.chain(scratch[..position].iter().copied());
            assert!(self.is_exclusive(buffer, others, places), "scratch is shared");
        }
        kernel.run(&Arguments { binding, scratch, places, arena: self.arena, taken: 0.into() })
    }

    #[inline(always)]
    fn is_exclusive(
        &self,
        buffer: usize,
        mut others: impl Iterator<Item = usize>,
        places: &[Place],
    ) -> bool {
        let own = &places[buffer];
        self.arena.regions[own.region].writable && others.all(|other| !places[other].overlaps(own))
    }
}

#[cold]
fn over_limit(needed: usize, limit: usize) -> KernelError {
    format!(
        "the run needs at least {needed} bytes of memory, and the limit `arena_bytes` is {limit}"
    )
    .into()
}

#[cold]
fn resize_remote(remote: &mut Arc<Allocation>, length: usize) -> Result<(), KernelError> {
    if length > remote.length {
        let memory = remote.memory.clone();
        // The old bytes go first, so that the device never needs room for both.
        *remote = Allocation::empty(memory.clone()).into();
        *remote = Allocation::new(memory, length)?.into();
    }
    Ok(())
}

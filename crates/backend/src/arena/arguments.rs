//! A step's view of the arena.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use bytemuck::Pod;
use rushlight_ir::Number;

use super::{Arena, Place};
use crate::{Binding, Memory, Slot, View, ViewMut};

/// What a kernel is called with.
pub struct Arguments<'a> {
    pub(super) binding: Binding<'a>,
    pub(super) scratch: &'a [usize],
    pub(super) places: &'a [Place],
    pub(super) arena: &'a Arena,
    /// One bit for each output and scratch buffer that has been handed out.
    pub(super) taken: Cell<u64>,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn binding(&self) -> &Binding<'a> {
        &self.binding
    }

    #[inline]
    pub fn input_count(&self) -> usize {
        self.binding.inputs.len()
    }

    #[inline]
    pub fn scalar(&self, index: usize) -> Number {
        self.binding.scalars[index]
    }

    #[inline(always)]
    pub fn input(&self, index: usize) -> View<'a> {
        let slot = &self.binding.inputs[index];
        // SAFETY: the frame is borrowed for `'a`, and no output or scratch buffer overlaps an input.
        let bytes = unsafe { self.locate(slot.buffer, self.offset(slot)).as_ref() };
        View { shape: self.binding.shape(slot), bytes }
    }

    /// Each output can be had once.
    #[inline(always)]
    pub fn output(&self, index: usize) -> ViewMut<'a> {
        let slot = &self.binding.outputs[index];
        ViewMut {
            shape: self.binding.shape(slot),
            bytes: self.take(index, slot.buffer, self.offset(slot)),
        }
    }

    /// Each scratch buffer can be had once. It starts on a cache line.
    #[inline]
    pub fn scratch<T: Pod>(&self, index: usize) -> &'a mut [T] {
        let bytes = self.take(self.binding.outputs.len() + index, self.scratch[index], 0);
        let whole = bytes.len() - bytes.len() % size_of::<T>();
        if whole == 0 { &mut [] } else { bytemuck::cast_slice_mut(&mut bytes[..whole]) }
    }

    /// Where an operand's first element is on its device. `None` if it is on the host.
    #[inline]
    pub fn address(&self, slot: &Slot) -> Option<usize> {
        let place = self.places[slot.buffer];
        let place = Place { start: place.start.saturating_add(self.offset(slot)), ..place };
        Some(self.arena.regions[place.region].addresses(&place)?.1.start)
    }

    /// As [`Arguments::address`], for all of a scratch buffer.
    pub fn scratch_addresses(&self, index: usize) -> Option<Range<usize>> {
        let place = self.places[self.scratch[index]];
        Some(self.arena.regions[place.region].addresses(&place)?.1)
    }

    /// The memory that holds a scratch buffer, and so all of the step's operands.
    pub fn scratch_memory(&self, index: usize) -> Option<&'a dyn Memory> {
        let region = &self.arena.regions[self.places[self.scratch[index]].region];
        Some(&*region.remote.as_deref()?.memory)
    }

    /// Carries results whose sizes depend on data to the step that has room for them.
    pub fn handover(&self) -> &Cell<Option<Box<dyn Any + Send>>> {
        &self.arena.handover
    }

    /// The next number of the session's seeded sequence, from which to start a stream of draws.
    pub fn random_key(&self) -> u64 {
        const ODD_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        self.arena.random_state.replace(self.arena.random_state.get().wrapping_add(ODD_STEP))
    }

    /// Where that sequence stands, to be saved or set.
    pub fn random_state(&self) -> &Cell<u64> {
        &self.arena.random_state
    }

    #[inline]
    fn offset(&self, slot: &Slot) -> usize {
        self.binding.words[slot.words].saturating_mul(slot.dtype.size())
    }

    #[inline]
    fn locate(&self, buffer: usize, offset: usize) -> NonNull<[u8]> {
        let place = self.places[buffer];
        self.arena.regions[place.region]
            .locate(&Place { start: place.start.saturating_add(offset), ..place })
    }

    #[inline]
    fn take(&self, bit: usize, buffer: usize, offset: usize) -> &'a mut [u8] {
        let taken = self.taken.replace(self.taken.get() | 1 << bit);
        assert!(taken & 1 << bit == 0, "an output was asked for twice");
        // SAFETY: `Frame::run` found this buffer writable and disjoint from all other operands, the
        // frame is borrowed mutably for `'a`, and the bit shows that it is handed out only once.
        unsafe { self.locate(buffer, offset).as_mut() }
    }
}

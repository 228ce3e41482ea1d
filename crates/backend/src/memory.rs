//! Memory that the host cannot read.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::KernelError;

/// A device as DLPack numbers it: its type, and which one of that type.
pub type Location = (i32, i32);

/// A device's allocator and transfers. Its addresses can be added to.
///
/// # Safety
///
/// Every address passed in must come from `allocate`, must not have been released, and must have
/// room after it for the bytes that are moved. Nothing else may be writing to those bytes.
#[allow(clippy::missing_safety_doc)]
pub trait Memory: Any + Send + Sync {
    /// Gives an address that is aligned to a cache line. `bytes` is not 0.
    fn allocate(&self, bytes: usize) -> Result<usize, String>;
    unsafe fn release(&self, address: usize);
    unsafe fn upload(&self, to: usize, from: &[u8]) -> Result<(), String>;
    /// Waits for all earlier work.
    unsafe fn download(&self, to: &mut [u8], from: usize) -> Result<(), String>;
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<(), String>;

    /// The same memory for one caller, where work may go on after its call has returned.
    fn queue(&self) -> Option<Arc<dyn Memory>> {
        None
    }

    /// Waits for all of a queue's work, and gives any fault in it. Each run ends with this.
    fn finish(&self) -> Result<(), String> {
        Ok(())
    }

    /// Runs a kernel that knows nothing of the queue, in its turn.
    fn in_turn(
        &self,
        kernel: &mut dyn FnMut() -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        kernel()
    }

    /// Given if inputs, results and state may stay in this memory.
    fn location(&self) -> Option<Location> {
        None
    }
}

/// Bytes on a device, borrowed for a run.
pub struct Remote<'a> {
    pub(crate) location: Option<Location>,
    pub(crate) address: usize,
    pub(crate) length: usize,
    pub(crate) is_writable: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl Remote<'_> {
    /// # Safety
    ///
    /// While the value lives, the bytes must stay allocated on that device, and nothing else may
    /// write to them. If they are writable, nothing else may read them either.
    pub unsafe fn new(
        location: Location,
        address: usize,
        length: usize,
        is_writable: bool,
    ) -> Self {
        Remote { location: Some(location), address, length, is_writable, borrow: PhantomData }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn is_in(&self, memory: &dyn Memory) -> bool {
        self.location.is_some() && self.location == memory.location()
    }

    /// Fills `to` from the first of the bytes.
    pub fn download(&self, memory: &dyn Memory, to: &mut [u8]) -> Result<(), String> {
        assert!(self.is_in(memory) && to.len() <= self.length, "a download leaves its loan");
        // SAFETY: the bytes are in that memory, and there are enough of them.
        if to.is_empty() { Ok(()) } else { unsafe { memory.download(to, self.address) } }
    }

    pub fn upload(&mut self, memory: &dyn Memory, from: &[u8]) -> Result<(), String> {
        let fits = self.is_in(memory) && self.is_writable && from.len() <= self.length;
        assert!(fits, "an upload leaves its loan");
        // SAFETY: the bytes are in that memory and ours to write, and there are enough of them.
        if from.is_empty() { Ok(()) } else { unsafe { memory.upload(self.address, from) } }
    }
}

/// Bytes on a device, which are released with this value.
pub struct Allocation {
    pub(crate) memory: Arc<dyn Memory>,
    /// 0 if there are no bytes.
    pub(crate) address: usize,
    pub(crate) length: usize,
    /// Unless it stands for a loan.
    pub(crate) is_owned: bool,
}

impl Allocation {
    pub(crate) fn empty(memory: Arc<dyn Memory>) -> Allocation {
        Allocation { memory, address: 0, length: 0, is_owned: true }
    }

    pub(crate) fn new(memory: Arc<dyn Memory>, length: usize) -> Result<Allocation, String> {
        let address = if length == 0 { 0 } else { memory.allocate(length)? };
        Ok(Allocation { memory, address, length, is_owned: true })
    }

    /// A copy of `bytes`.
    pub fn of(memory: Arc<dyn Memory>, bytes: &[u8]) -> Result<Allocation, String> {
        let allocation = Allocation::new(memory, bytes.len())?;
        if !bytes.is_empty() {
            // SAFETY: the allocation is new, and has that many bytes.
            unsafe { allocation.memory.upload(allocation.address, bytes) }?;
        }
        Ok(allocation)
    }

    pub fn memory(&self) -> &Arc<dyn Memory> {
        &self.memory
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn lend(&mut self) -> Remote<'_> {
        let (location, address, length) = (self.memory.location(), self.address, self.length);
        Remote { location, address, length, is_writable: true, borrow: PhantomData }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.length > 0 && self.is_owned {
            // SAFETY: the address came from this memory, and only this value releases it.
            unsafe { self.memory.release(self.address) }
        }
    }
}

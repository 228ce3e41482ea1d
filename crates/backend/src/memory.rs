//! Memory that the host cannot read.

use std::sync::Arc;

/// A device's allocator and transfers. Its addresses can be added to.
///
/// # Safety
///
/// Every address passed in must come from `allocate`, must not have been released, and must have
/// room after it for the bytes that are moved. Nothing else may be writing to those bytes.
#[allow(clippy::missing_safety_doc)]
pub trait Memory: Send + Sync {
    /// Gives an address that is aligned to a cache line. `bytes` is not 0.
    fn allocate(&self, bytes: usize) -> Result<usize, String>;
    unsafe fn release(&self, address: usize);
    unsafe fn upload(&self, to: usize, from: &[u8]) -> Result<(), String>;
    /// Waits for all earlier work.
    unsafe fn download(&self, to: &mut [u8], from: usize) -> Result<(), String>;
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<(), String>;
}

/// Bytes on a device, which are released with this value.
pub struct Allocation {
    pub(crate) memory: Arc<dyn Memory>,
    /// 0 if there are no bytes.
    pub(crate) address: usize,
    pub(crate) length: usize,
}

impl Allocation {
    pub(crate) fn empty(memory: Arc<dyn Memory>) -> Allocation {
        Allocation { memory, address: 0, length: 0 }
    }

    pub(crate) fn new(memory: Arc<dyn Memory>, length: usize) -> Result<Allocation, String> {
        let address = if length == 0 { 0 } else { memory.allocate(length)? };
        Ok(Allocation { memory, address, length })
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
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.length > 0 {
            // SAFETY: the address came from this memory, and only this value releases it.
            unsafe { self.memory.release(self.address) }
        }
    }
}

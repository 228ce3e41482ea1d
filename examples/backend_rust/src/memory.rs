//! A simulated device. Its addresses lead nowhere on the host, and the host's mean nothing to it,
//! so a transfer that is missed cannot go unseen.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{ptr, slice};

use crate::generated::{Backend, DType, Result, Tensor, TensorMut};
use crate::strides;

struct Memory {
    blocks: BTreeMap<usize, Vec<u8>>,
    next: usize,
}

fn memory() -> MutexGuard<'static, Memory> {
    // It starts beyond any address that a process is given.
    static MEMORY: Mutex<Memory> = Mutex::new(Memory { blocks: BTreeMap::new(), next: 1 << 55 });
    MEMORY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Memory {
    fn find(&mut self, address: *const u8, bytes: usize) -> Result<&mut [u8]> {
        if bytes == 0 {
            return Ok(&mut []);
        }
        let block = self.blocks.range_mut(..=address.addr()).next_back();
        let found = block
            .and_then(|(start, block)| block.get_mut(address.addr() - start..)?.get_mut(..bytes));
        Ok(found.ok_or("an address is not in the device's memory")?)
    }
}

pub fn backend() -> Backend {
    Backend { gather: Some(gather), ..Backend::new(allocate, release, upload, download, copy) }
}

fn allocate(bytes: usize) -> Result<*mut u8> {
    let mut block = Vec::new();
    block.try_reserve_exact(bytes)?;
    // As floats these bytes are NaN, which shows up a result that was never written.
    block.resize(bytes, 0xff);
    let mut memory = memory();
    let address = memory.next;
    memory.next += bytes.next_multiple_of(64) + 64;
    memory.blocks.insert(address, block);
    Ok(ptr::without_provenance_mut(address))
}

fn release(address: *mut u8) {
    memory().blocks.remove(&address.addr());
}

unsafe fn upload(to: *mut u8, from: *const u8, bytes: usize) -> Result {
    // SAFETY: rushlight passes this many bytes of the host's memory.
    memory().find(to, bytes)?.copy_from_slice(unsafe { slice::from_raw_parts(from, bytes) });
    Ok(())
}

unsafe fn download(to: *mut u8, from: *const u8, bytes: usize) -> Result {
    let mut memory = memory();
    let source = memory.find(from, bytes)?;
    // SAFETY: rushlight passes room for this many bytes in the host's memory.
    unsafe { to.copy_from_nonoverlapping(source.as_ptr(), bytes) };
    Ok(())
}

fn copy(to: *mut u8, from: *const u8, bytes: usize) -> Result {
    let mut memory = memory();
    let source = memory.find(from, bytes)?.to_vec();
    memory.find(to, bytes)?.copy_from_slice(&source);
    Ok(())
}

fn gather(to: TensorMut, from: Tensor) -> Result {
    let (mut memory, size) = (memory(), from.dtype().size());
    let offsets = strides::offsets(from.shape(), from.strides(), 0);
    let span = offsets.iter().max().map_or(0, |last| last + 1);
    let source = memory.find(from.address(), span * size)?;
    let elements = offsets.iter().flat_map(|offset| &source[offset * size..][..size]);
    let bytes = Vec::from_iter(elements.copied());
    memory.find(to.address(), bytes.len())?.copy_from_slice(&bytes);
    Ok(())
}

pub fn require_floats(tensor: &Tensor) -> Result {
    if tensor.dtype() == DType::F32 { Ok(()) } else { Err("a tensor is not float32".into()) }
}

pub fn read(tensor: Tensor) -> Result<Vec<f32>> {
    require_floats(&tensor)?;
    let mut memory = memory();
    let (elements, _) = memory.find(tensor.address(), tensor.count() * 4)?.as_chunks();
    Ok(elements.iter().map(|bytes| f32::from_ne_bytes(*bytes)).collect())
}

pub fn write(tensor: TensorMut, values: &[f32]) -> Result {
    require_floats(&tensor)?;
    if values.len() != tensor.count() {
        return Err("the values do not fill the tensor".into());
    }
    let mut memory = memory();
    let (elements, _) = memory.find(tensor.address(), values.len() * 4)?.as_chunks_mut();
    elements.iter_mut().zip(values).for_each(|(bytes, value)| *bytes = value.to_ne_bytes());
    Ok(())
}

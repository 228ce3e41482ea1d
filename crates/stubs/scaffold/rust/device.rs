//! The host's memory stands in for the device's.

use std::alloc::{self, Layout};

use crate::generated::{Backend, DType, Result};

/// Each block starts with its own size, in a header as long as its alignment.
const HEADER: usize = 64;

pub fn backend() -> Backend {
    let memory = Backend::new(allocate, release, copy, copy, copy);
    Backend { takes: Some(|call| call.is_all(DType::F32)), ..memory }
}

fn allocate(bytes: usize) -> Result<*mut u8> {
    let layout = Layout::from_size_align(bytes.saturating_add(HEADER), HEADER)?;
    // SAFETY: the size is not zero, and a block that was granted has room for its header.
    unsafe {
        let block = alloc::alloc(layout);
        if block.is_null() {
            return Err("there is not enough memory".into());
        }
        block.cast::<usize>().write(layout.size());
        Ok(block.add(HEADER))
    }
}

unsafe fn release(address: *mut u8) {
    // SAFETY: `allocate` gave the address, so the header before it holds the block's size.
    unsafe {
        let block = address.sub(HEADER);
        let size = block.cast::<usize>().read();
        alloc::dealloc(block, Layout::from_size_align_unchecked(size, HEADER));
    }
}

unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) -> Result {
    // SAFETY: rushlight passes places that hold that many bytes, and do not overlap.
    unsafe { to.copy_from_nonoverlapping(from, bytes) };
    Ok(())
}

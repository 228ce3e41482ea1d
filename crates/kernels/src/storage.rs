//! Memory for packed weights.
//!
//! Huge pages save most page faults while packing, and most TLB misses while streaming. Few weights fill one alone, so
//! they are cut, one after another, from shared blocks.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, Weak};

use crate::memory::LINE_BYTES;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const SHARED_BLOCK_BYTES: usize = 16 * HUGE_PAGE_BYTES;
/// A model whose weights are all smaller than this is not worth clearing a huge page for.
const FEWEST_SHARED_BYTES: usize = 64 << 10;

/// The newest shared block, and how much of it is given out.
static NEWEST: Mutex<(Weak<Block>, usize)> = Mutex::new((Weak::new(), 0));

/// Uninitialised bytes, aligned to a cache line. Their owner fills them once, and then only reads.
pub(crate) struct Storage {
    block: Arc<Block>,
    offset: usize,
    bytes: usize,
}

struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the allocation is owned, and is reached only through raw pointers whose users order their accesses.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Storage {
    pub(crate) fn new(bytes: usize) -> Storage {
        let is_shared = (FEWEST_SHARED_BYTES..SHARED_BLOCK_BYTES / 2).contains(&bytes);
        // Never waiting for the lock keeps a forked child from waiting for a thread that it does not have.
        let Some(mut newest) = NEWEST.try_lock().ok().filter(|_| is_shared) else {
            return Storage { block: Block::new(bytes), offset: 0, bytes };
        };
        let (block, offset) = match newest.0.upgrade() {
            Some(block) if newest.1 + bytes <= SHARED_BLOCK_BYTES => (block, newest.1),
            _ => (Block::new(SHARED_BLOCK_BYTES), 0),
        };
        *newest = (Arc::downgrade(&block), (offset + bytes).next_multiple_of(LINE_BYTES));
        Storage { block, offset, bytes }
    }

    #[inline]
    pub(crate) fn start<T>(&self) -> *mut T {
        self.block.start.as_ptr().wrapping_add(self.offset).cast()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Storage {
    /// The last bytes that were given out can be given again.
    fn drop(&mut self) {
        if let Ok(mut newest) = NEWEST.try_lock()
            && newest.0.as_ptr() == Arc::as_ptr(&self.block)
            && newest.1 == (self.offset + self.bytes).next_multiple_of(LINE_BYTES)
        {
            newest.1 = self.offset;
        }
    }
}

impl Block {
    fn new(bytes: usize) -> Arc<Block> {
        let huge = cfg!(target_os = "linux") && bytes >= HUGE_PAGE_BYTES;
        let layout =
            Layout::from_size_align(bytes.max(1), if huge { HUGE_PAGE_BYTES } else { LINE_BYTES })
                .expect("the packed weights exceed the address space");
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        #[cfg(target_os = "linux")]
        if huge {
            let whole_pages = bytes - bytes % HUGE_PAGE_BYTES;
            // SAFETY: the range lies inside the allocation, and this advice does not change its contents.
            unsafe { libc::madvise(start.as_ptr().cast(), whole_pages, libc::MADV_HUGEPAGE) };
        }
        Arc::new(Block { start, layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block was allocated with this layout, and is freed once.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

//! Ends each allocation at a page that cannot be touched, so that a kernel that overruns its tail dies.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

struct Guarded;

/// The sizes of a page, of the whole pages that hold `layout`, and of what lies before it in them.
fn placement(layout: Layout) -> (usize, usize, usize) {
    // SAFETY: the call has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let size = layout.pad_to_align().size();
    (page, size.next_multiple_of(page), size.next_multiple_of(page) - size)
}

/// Kernels take no slice that is aligned like a pointer, and a backtrace makes more of those than a
/// process may have mappings.
fn is_guarded(layout: Layout, page: usize) -> bool {
    layout.align() != align_of::<usize>() && layout.align() <= page
}

// SAFETY: a guarded block has a mapping of its own. It ends on a page boundary and its padded size is a
// multiple of its alignment, which is at most a page, so it is aligned.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (page, usable, before) = placement(layout);
        if !is_guarded(layout, page) {
            // SAFETY: the caller's promises are passed on.
            return unsafe { System.alloc(layout) };
        }
        // SAFETY: the mapping is new, and both the protected range and the result lie inside it.
        unsafe {
            let start = libc::mmap(
                null_mut(),
                usable + page,
                PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS,
                -1,
                0,
            );
            if start == MAP_FAILED || libc::mprotect(start, usable, PROT_READ | PROT_WRITE) != 0 {
                return null_mut();
            }
            start.cast::<u8>().add(before)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (page, usable, before) = placement(layout);
        if !is_guarded(layout, page) {
            // SAFETY: `alloc` took a block of this alignment from there.
            return unsafe { System.dealloc(block, layout) };
        }
        // SAFETY: this is the mapping that `alloc` made for the same layout.
        unsafe { libc::munmap(block.sub(before).cast(), usable + page) };
    }
}

//! A file mapped into memory, read-only.

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::Mmap;

pub(crate) struct Mapping(Mmap);

impl Mapping {
    pub(crate) fn new(file: &File) -> io::Result<Self> {
        // SAFETY: nothing in this process writes through the mapping or to the file. Another
        // process could, which no reader can prevent, so `Archive::open` requires that a loaded
        // file be replaced by renaming. That leaves the mapped contents as they were.
        unsafe { Mmap::map(file) }.map(Self)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Lets the system take back the pages of `range`. They stay readable.
    #[cfg(unix)]
    pub(crate) fn release(&self, range: Range<usize>) {
        if self.0.get(range.clone()).is_none_or(<[u8]>::is_empty) {
            return;
        }
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: the range is inside a shared, read-only mapping of a file, so a dropped page is
        // read back with the same bytes, and no borrow sees a change.
        let advised = unsafe { self.0.unchecked_advise_range(advice, range.start, range.len()) };
        // A refusal only leaves the pages in memory.
        drop(advised);
    }

    /// Other systems trim a process's clean pages unasked.
    #[cfg(not(unix))]
    pub(crate) fn release(&self, _range: Range<usize>) {}
}

//! Shared runs of bytes, in a mapped file or in memory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use rushlight_ir::{AlignedBytes, Bytes, DType, Storage};

use crate::error::{Result, unsupported};
use crate::mapping::Mapping;

enum Source {
    Mapped(Mapping),
    Owned(AlignedBytes),
}

#[derive(Clone)]
pub(crate) struct Blob {
    source: Arc<Source>,
    range: Range<usize>,
}

impl Blob {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // Checked before opening, which would wait for ever on a pipe with no writer.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            let what = if metadata.is_dir() { "a folder" } else { "a pipe or a device" };
            return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("it is {what}")).into());
        }
        let mut file = File::open(path)?;
        if let Ok(mapping) = Mapping::new(&file) {
            let range = 0..mapping.bytes().len();
            return Ok(Self { source: Arc::new(Source::Mapped(mapping)), range });
        }
        // Some file systems cannot map.
        let mut bytes = allocate(metadata.len())?;
        file.read_exact(bytes.as_mut())?;
        Ok(bytes.into())
    }

    /// A part of this blob; `range` must lie inside it.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let start = self.range.start + range.start;
        Self { source: self.source.clone(), range: start..start + self[range].len() }
    }

    /// Shares the bytes if they are aligned for every dtype, and else copies them.
    pub(crate) fn into_storage(self) -> Result<Storage> {
        if self.as_ptr().addr().is_multiple_of(DType::C128.size()) {
            return Ok(Storage::new(self));
        }
        let copy = copy_of(&self)?;
        self.release();
        Ok(Storage::new(copy))
    }
}

pub(crate) fn allocate(length: u64) -> Result<AlignedBytes> {
    (usize::try_from(length).ok().and_then(AlignedBytes::zeroed))
        .ok_or_else(|| unsupported(format!("there is not enough memory for {length} bytes")))
}

pub(crate) fn copy_of(bytes: &[u8]) -> Result<AlignedBytes> {
    let mut copy = allocate(bytes.len() as u64)?;
    copy.as_mut().copy_from_slice(bytes);
    Ok(copy)
}

impl From<AlignedBytes> for Blob {
    fn from(bytes: AlignedBytes) -> Self {
        let range = 0..bytes.as_ref().len();
        Self { source: Arc::new(Source::Owned(bytes)), range }
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let whole = match &*self.source {
            Source::Mapped(mapping) => mapping.bytes(),
            Source::Owned(bytes) => bytes.as_ref(),
        };
        &whole[self.range.clone()]
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Bytes for Blob {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn release(&self) {
        if let Source::Mapped(mapping) = &*self.source {
            mapping.release(self.range.clone());
        }
    }
}

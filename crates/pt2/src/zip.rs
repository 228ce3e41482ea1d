//! A zip's entries by path.

use std::io::{self, Read};

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder, ZipSliceArchive};
use rushlight_ir::Bytes;
use rustc_hash::FxHashMap;

use crate::blob::{Blob, allocate};
use crate::checksums::Claim;
use crate::error::{Result, damaged, over_limit, unsupported};
use crate::{Foreign, ReadError};

/// Deflate cannot expand its input by more than this factor.
const MAX_INFLATION: u64 = 1032;
/// The most bytes of JSON, pickle or other text in one entry.
const MAX_DOCUMENT: u64 = 1 << 30;
/// A larger stored payload is not verified as it is read, since that touches every page of it.
const MAX_CHECKED_PAYLOAD: u64 = 16 << 10;

struct Entry {
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    encrypted: bool,
    checksum: u32,
}

impl Entry {
    fn is_large_and_stored(&self) -> bool {
        self.method == CompressionMethod::STORE
            && self.place.uncompressed_size_hint() > MAX_CHECKED_PAYLOAD
    }
}

pub(crate) struct Zip {
    archive: ZipSliceArchive<Blob>,
    entries: FxHashMap<String, Entry>,
}

impl Zip {
    pub(crate) fn bytes(&self) -> &[u8] {
        self.archive.get_ref()
    }

    pub(crate) fn new(bytes: Blob) -> Result<Self> {
        if !bytes.starts_with(b"PK") {
            return Err(ReadError::NotAnExport(Foreign::of_bytes(&bytes)));
        }
        let length = bytes.len() as u64;
        let archive = ZipArchive::from_slice(bytes).map_err(|_| ReadError::Truncated)?;
        let mut entries = FxHashMap::default();
        let (mut first_offset, mut total) = (u64::MAX, 0u64);
        for record in archive.entries() {
            let record = record.map_err(|_| ReadError::Truncated)?;
            first_offset = first_offset.min(record.local_header_offset());
            total = total.saturating_add(record.compressed_size_hint());
            let path = String::from_utf8_lossy(record.file_path().as_bytes()).replace('\\', "/");
            let entry = Entry {
                place: record.wayfinder(),
                method: record.compression_method(),
                encrypted: record.flags().is_encrypted(),
                checksum: record.crc32(),
            };
            entries.insert(path, entry);
        }
        // Once a file has lost its own directory, the last one found is that of a zip inside it.
        if !entries.is_empty() && first_offset != 0 {
            return Err(ReadError::Truncated);
        }
        // Entries that overlap could inflate the same bytes any number of times.
        if total > length {
            return Err(damaged("its entries claim more bytes than the file has"));
        }
        Ok(Self { archive, entries })
    }

    pub(crate) fn inflating_to_at_most(self, limit: usize) -> Result<Self> {
        let compressed = self.entries.values().filter(|own| own.method != CompressionMethod::STORE);
        let total =
            compressed.map(|own| own.place.uncompressed_size_hint()).fold(0, u64::saturating_add);
        if total > limit as u64 {
            let what = format!("the archive inflates to {total} bytes");
            return Err(over_limit(what, "inflated_bytes", limit));
        }
        Ok(self)
    }

    /// A zip that is itself an entry. torch never compresses these, and a second round of
    /// inflation would square the limit on it.
    pub(crate) fn nested(bytes: Blob, path: &str) -> Result<Self> {
        let stored =
            |zip: &Self| zip.entries.values().all(|e| e.method == CompressionMethod::STORE);
        (Self::new(bytes).ok().filter(stored))
            .ok_or_else(|| damaged(format!("`{path}` is not as torch.save writes it")))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> + Clone {
        self.entries.keys().map(String::as_str)
    }

    /// The folder, with its final `/`, of the shallowest entry with this file name.
    pub(crate) fn folder_of(&self, file_name: &str) -> Result<Option<String>> {
        let mut folders: Vec<(usize, &str)> = (self.paths())
            .filter_map(|path| path.strip_suffix(file_name))
            .filter(|folder| folder.is_empty() || folder.ends_with('/'))
            .map(|folder| (folder.matches('/').count(), folder))
            .collect();
        folders.sort_unstable();
        match folders[..] {
            [(depth, first), (other_depth, second), ..] if depth == other_depth => {
                Err(unsupported(format!(
                    "the zip holds several archives, `{first}` and `{second}`; zip one on its own"
                )))
            }
            _ => Ok(folders.first().map(|&(_, folder)| folder.to_owned())),
        }
    }

    /// An entry that will be read through, and so is always checksummed.
    pub(crate) fn document(&self, path: &str) -> Result<Option<Blob>> {
        let Some(entry) = self.entries.get(path) else { return Ok(None) };
        if entry.place.uncompressed_size_hint() > MAX_DOCUMENT {
            return Err(unsupported(format!("`{path}` is over the limit of {MAX_DOCUMENT} bytes")));
        }
        self.read(path, entry, true).map(Some)
    }

    /// An entry of tensor data, which is left untouched if it is large and stored.
    pub(crate) fn payload(&self, path: &str) -> Result<Option<Blob>> {
        let Some(entry) = self.entries.get(path) else { return Ok(None) };
        self.read(path, entry, !entry.is_large_and_stored()).map(Some)
    }

    /// The entries that [`Zip::payload`] does not verify, in the file's order.
    pub(crate) fn unverified(&self, is_payload: impl Fn(&str) -> bool) -> Result<Vec<Claim<'_>>> {
        let mut claims = Vec::new();
        for (path, entry) in &self.entries {
            if entry.is_large_and_stored() && entry.checksum != 0 && is_payload(path) {
                let bytes = self.read(path, entry, false)?;
                claims.push(Claim { path, bytes, checksum: entry.checksum });
            }
        }
        claims.sort_unstable_by_key(|claim| claim.bytes.as_ptr());
        Ok(claims)
    }

    fn read(&self, path: &str, entry: &Entry, check: bool) -> Result<Blob> {
        if entry.encrypted {
            return Err(unsupported(format!("`{path}` is encrypted; zip it without a password")));
        }
        let found = self.archive.get_entry(entry.place);
        let found = found.map_err(|error| damaged(format!("cannot locate `{path}`: {error}")))?;
        let (start, end) = found.compressed_data_range();
        let raw = self.archive.get_ref().slice(start as usize..end as usize);
        let length = entry.place.uncompressed_size_hint();
        let bytes = match entry.method {
            CompressionMethod::STORE if end - start == length => raw,
            CompressionMethod::DEFLATE if length / MAX_INFLATION <= end - start => {
                let mut bytes = allocate(length)?;
                inflate(&raw, bytes.as_mut())
                    .map_err(|error| damaged(format!("cannot inflate `{path}`: {error}")))?;
                raw.release();
                bytes.into()
            }
            CompressionMethod::STORE | CompressionMethod::DEFLATE => {
                return Err(damaged(format!("`{path}` claims an impossible size, {length} bytes")));
            }
            other => {
                return Err(unsupported(format!(
                    "`{path}` is compressed with {other}; zip it with deflate or no compression"
                )));
            }
        };
        let claim = Claim { path, bytes, checksum: entry.checksum };
        if check {
            claim.verify()?;
        }
        Ok(claim.bytes)
    }
}

fn inflate(compressed: &[u8], destination: &mut [u8]) -> io::Result<()> {
    let mut decoder = DeflateDecoder::new(compressed);
    decoder.read_exact(destination)?;
    match decoder.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(io::Error::other("it is longer than it claims")),
    }
}

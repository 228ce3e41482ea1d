//! Verifies large entries on spare threads, while the caller compiles the model.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use flate2::Crc;
use rushlight_ir::Bytes;

use crate::blob::Blob;
use crate::error::{Result, damaged};

/// A piece's pages are given back once it is read, so this bounds the memory that a thread holds.
const PIECE_BYTES: usize = 4 << 20;
/// More would only wait for memory.
const MOST_THREADS: usize = 8;

pub(crate) struct Claim<'a> {
    pub path: &'a str,
    pub bytes: Blob,
    pub checksum: u32,
}

impl Claim<'_> {
    pub(crate) fn verify(&self) -> Result<()> {
        self.require(&checksum(&self.bytes))
    }

    fn require(&self, found: &Crc) -> Result<()> {
        // torch writes zero when it is told not to compute checksums.
        if self.checksum == 0 || found.sum() == self.checksum {
            return Ok(());
        }
        Err(damaged(format!("`{}` fails its checksum. Download or copy the file again", self.path)))
    }

    fn pieces(&self) -> impl Iterator<Item = Blob> {
        let length = self.bytes.len();
        let piece = move |start: usize| self.bytes.slice(start..length.min(start + PIECE_BYTES));
        (0..length).step_by(PIECE_BYTES).map(piece)
    }
}

fn checksum(bytes: &[u8]) -> Crc {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc
}

/// If the work fails, its error is given at once, and the claims are left unverified.
pub(crate) fn verify_during<T, E>(
    claims: &[Claim<'_>],
    threads: usize,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<Result<T, E>> {
    let pieces = claims.iter().flat_map(Claim::pieces);
    let pieces = Vec::from_iter(pieces.map(|piece| (piece, OnceLock::new())));
    let next = AtomicUsize::new(0);
    let read_pieces = || {
        while let Some((piece, found)) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
            _ = found.set(checksum(piece));
            piece.release();
        }
    };
    let bytes = claims.iter().map(|claim| claim.bytes.len()).sum::<usize>();
    let outcome = thread::scope(|scope| {
        for _ in 1..threads.min(MOST_THREADS).min(1 + bytes / PIECE_BYTES) {
            // The caller reads what a thread that cannot start would have.
            _ = thread::Builder::new().spawn_scoped(scope, read_pieces);
        }
        let outcome = work();
        match outcome {
            Ok(_) => read_pieces(),
            Err(_) => next.store(pieces.len(), Ordering::Relaxed),
        }
        outcome
    });
    let mut found = pieces.iter().filter_map(|(_, found)| found.get());
    for claim in claims.iter().filter(|_| outcome.is_ok()) {
        let mut whole = Crc::new();
        found.by_ref().take(claim.pieces().count()).for_each(|piece| whole.combine(piece));
        claim.require(&whole)?;
    }
    Ok(outcome)
}

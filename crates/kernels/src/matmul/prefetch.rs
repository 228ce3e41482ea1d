//! Paced prefetching. Fetching the next operands bit by bit during a sweep keeps both the bus and the ALUs busy.

use crate::Matrix;
use crate::memory::{LINE_BYTES, prefetch_far};

/// More lines per turn than this would only wait for each other.
const MAX_LINES_PER_TURN: usize = 16;

/// Rows of memory that will be needed soon. They are never read, so any addresses are allowed.
#[derive(Clone, Copy)]
pub(crate) struct Upcoming {
    start: *const u8,
    rows: usize,
    row_bytes: usize,
    stride: usize,
}

impl Upcoming {
    pub(crate) const NOTHING: Upcoming = Upcoming::bytes(std::ptr::null(), 0);

    #[inline]
    pub(crate) const fn bytes(start: *const u8, len: usize) -> Upcoming {
        Upcoming { start, rows: 1, row_bytes: len, stride: 0 }
    }

    #[inline]
    pub(crate) fn rows(start: *const f32, [rows, columns]: [usize; 2], stride: usize) -> Upcoming {
        let (row_bytes, stride) =
            (columns * size_of::<f32>(), stride.wrapping_mul(size_of::<f32>()));
        Upcoming { start: start.cast(), rows, row_bytes, stride }
    }

    /// A matrix whose column stride is 1.
    #[inline]
    pub(crate) fn matrix(matrix: Matrix) -> Upcoming {
        Upcoming::rows(matrix.data.as_ptr(), [matrix.rows, matrix.columns], matrix.row_stride)
    }

    #[inline]
    pub(crate) fn of_rows(self, rows: std::ops::Range<usize>) -> Upcoming {
        let start = self.start.wrapping_add(rows.start.wrapping_mul(self.stride));
        Upcoming { start, rows: rows.len(), ..self }
    }
}

/// Walks over some regions at the pace that finishes them in a given number of turns.
pub(crate) struct Prefetcher<'a> {
    pub cursor: Cursor,
    /// What follows the cursor's row.
    rest: Upcoming,
    later: &'a [Upcoming],
}

/// The part of a [`Prefetcher`] that every turn needs, and that an inner loop therefore keeps in registers.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    address: *const u8,
    row_end: *const u8,
    step: usize,
    steps_per_turn: usize,
}

impl<'a> Prefetcher<'a> {
    #[inline]
    pub(crate) fn new(regions: &'a [Upcoming], turns: usize) -> Prefetcher<'a> {
        let bytes: usize = regions.iter().map(|region| region.rows * region.row_bytes).sum();
        let per_turn = bytes.div_ceil(turns.max(1));
        let steps_per_turn = per_turn.div_ceil(LINE_BYTES).min(MAX_LINES_PER_TURN);
        let step = per_turn.div_ceil(steps_per_turn.max(1)).min(LINE_BYTES);
        let cursor =
            Cursor { address: std::ptr::null(), row_end: std::ptr::null(), step, steps_per_turn };
        Prefetcher { cursor, rest: Upcoming { rows: 0, ..Upcoming::NOTHING }, later: regions }
    }

    /// Requests one turn's share. It makes no call, which would spill the caller's vector registers.
    #[inline(always)]
    pub(crate) fn turn(&mut self, cursor: &mut Cursor) {
        let mut steps = cursor.steps_per_turn;
        while steps > 0 {
            if cursor.address < cursor.row_end {
                prefetch_far(cursor.address);
                cursor.address = cursor.address.wrapping_add(cursor.step);
                steps -= 1;
                continue;
            }
            std::hint::cold_path();
            if self.rest.rows > 0 {
                // A step may have gone past the row's last line without touching it.
                if !cursor.row_end.is_null() {
                    prefetch_far(cursor.row_end.wrapping_sub(1));
                }
                cursor.address = self.rest.start;
                cursor.row_end = self.rest.start.wrapping_add(self.rest.row_bytes);
                self.rest.start = self.rest.start.wrapping_add(self.rest.stride);
                self.rest.rows -= 1;
            } else if let Some((&next, later)) = self.later.split_first() {
                (self.rest, self.later) = (next, later);
            } else {
                (cursor.steps_per_turn, steps) = (0, 0);
            }
        }
    }
}

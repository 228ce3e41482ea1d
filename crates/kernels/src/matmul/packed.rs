//! Weights rearranged into the order in which products read them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::format::{Format, with_format};
use super::paired::{self, Balance};
use super::prefetch::Upcoming;
use super::tile::max_vectors;
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::memory::Storage;
use crate::simd::{MAX_LANES, Vector, vectorized, with_vector};
use crate::transpose::copy_matrix;
use crate::view::volume;
use crate::{Cpu, Isa, Matrix};

/// Smaller matrices sit in the cache, where widening them would only cost time.
const MIN_NARROW_ELEMENTS: usize = 1 << 15;
/// In smaller products, scaling the operands costs more than Winograd's identity saves.
const MIN_PAIRED_ROWS: usize = 24;
const MIN_PAIRED_DEPTH: usize = 96;
const MIN_PAIRED_COLUMNS: usize = 96;
/// Lines of a panel that are packed at once.
const PACKED_LINES: usize = 64;

/// How the columns of a matrix are cut into panels. Only the last can be narrower; it is padded to whole vectors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Panels {
    pub columns: usize,
    pub width: usize,
}

impl Panels {
    /// Picks the width, of the two that run at full speed, which wastes less on a thin last panel or an idle thread.
    pub(crate) fn choose<V: Vector>(columns: usize, threads: usize) -> Panels {
        let vectors = columns.div_ceil(V::LANES);
        let mut best = max_vectors::<V>();
        if best == 4 && vectors > 4 {
            let longest_share = |width: usize| vectors.div_ceil(width).div_ceil(threads) * width;
            if longest_share(3) * 16 < longest_share(4) * 15 {
                best = 3;
            }
        }
        Panels { columns, width: best * V::LANES }
    }

    #[inline]
    pub(crate) fn count(self) -> usize {
        self.columns.div_ceil(self.width)
    }

    #[inline]
    pub(crate) fn columns_of(self, panel: usize) -> usize {
        self.width.min(self.columns - panel * self.width)
    }

    /// The length of a line of `panel`, padding included.
    #[inline]
    pub(crate) fn line_len<V: Vector>(self, panel: usize) -> usize {
        self.columns_of(panel).next_multiple_of(V::LANES)
    }
}

/// A constant right operand for [`matmul_packed`](crate::matmul_packed), tied to the instruction set that packed it.
pub struct PackedMatrix {
    storage: Storage,
    depth: usize,
    isa: Isa,
    pub(crate) format: Format,
    pub(crate) panels: Panels,
    /// Set if products use Winograd's identity, in which case f32 weights are stored scaled.
    pub(super) balance: Option<Balance>,
}

impl PackedMatrix {
    /// Packs `b`, which has one row per step of depth. It is stored as bf16 or f16 if that loses nothing.
    pub fn new(cpu: &Cpu, b: Matrix) -> PackedMatrix {
        let format = narrowest_format(cpu, b);
        with_vector!(cpu, V => Self::pack::<V>(cpu, b, format, Panels::choose::<V>(b.columns, cpu.threads())))
    }

    /// Like [`PackedMatrix::new`], but allows Winograd's inner-product identity, which trades a third of the
    /// multiplications for additions.
    ///
    /// It is used on cores with spare adders, for dense and finite weights, when the product is large for
    /// `expected_rows` rows; any number of rows works. The rounding error is about twice the usual. It is relative to
    /// the norms of the row and the column, not to the terms of the sum, and an infinity in a row makes the row NaN.
    pub fn with_winograd(cpu: &Cpu, b: Matrix, expected_rows: usize) -> PackedMatrix {
        if !Self::winograd_pays(cpu, [expected_rows, b.columns, b.rows]) {
            return Self::new(cpu, b);
        }
        with_vector!(cpu, V => {
            let panels = Panels { columns: b.columns, width: paired::panel_width::<V>() };
            let mut packed = Self::pack::<V>(cpu, b, narrowest_format(cpu, b), panels);
            packed.balance = Balance::new::<V>(cpu, &mut packed);
            packed
        })
    }

    pub(crate) fn winograd_pays(cpu: &Cpu, [rows, columns, depth]: [usize; 3]) -> bool {
        cpu.has_spare_adders()
            && rows >= MIN_PAIRED_ROWS
            && columns >= MIN_PAIRED_COLUMNS
            && depth >= MIN_PAIRED_DEPTH
    }

    /// Packs `b` as f32, for products that `threads` threads will share.
    pub(crate) fn wide(cpu: &Cpu, b: Matrix, threads: usize) -> PackedMatrix {
        b.assert_in_bounds("the matrix");
        with_vector!(cpu, V => Self::pack::<V>(cpu, b, Format::F32, Panels::choose::<V>(b.columns, threads)))
    }

    /// Whether [`PackedMatrix::with_winograd`] found the identity worth using.
    pub fn uses_winograd(&self) -> bool {
        self.balance.is_some()
    }

    /// The number of rows.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn columns(&self) -> usize {
        self.panels.columns
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.storage.bytes() + self.balance.as_ref().map_or(0, Balance::bytes)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn assert_packed_for(&self, cpu: &Cpu) {
        assert_eq!(self.isa, cpu.isa(), "the weights were packed for another instruction set");
    }

    /// The address of line `line` of `panel`.
    #[inline]
    pub(crate) fn line<V: Vector>(&self, panel: usize, line: usize) -> *mut u8 {
        let index =
            panel * self.panels.width * self.depth + line * self.panels.line_len::<V>(panel);
        self.storage.start::<u8>().wrapping_add(index * self.format.bytes())
    }

    #[inline]
    pub(super) fn upcoming<V: Vector>(
        &self,
        panel: usize,
        lines: std::ops::Range<usize>,
    ) -> Upcoming {
        let bytes = lines.len() * self.panels.line_len::<V>(panel) * self.format.bytes();
        Upcoming::bytes(self.line::<V>(panel, lines.start), bytes)
    }

    fn pack<V: Vector>(cpu: &Cpu, b: Matrix, format: Format, panels: Panels) -> PackedMatrix {
        let storage =
            Storage::new(volume([b.rows, b.columns.next_multiple_of(V::LANES), format.bytes()]));
        let packed =
            PackedMatrix { storage, depth: b.rows, isa: cpu.isa(), format, panels, balance: None };
        // A task takes a few neighbouring panels, so that it reads long stretches of a row-major matrix.
        let cpu = cpu.for_work(volume([b.rows, b.columns, ELEMENT_WORK]));
        let tasks =
            panels.count().div_ceil(256 / panels.width).max(cpu.threads()).min(panels.count());
        cpu.for_each(tasks, |task| {
            let mut staging = [0.0; PACKED_LINES * 4 * MAX_LANES];
            let (own, blocks) =
                (even_part(panels.count(), tasks, task), b.rows.div_ceil(PACKED_LINES));
            for step in 0..own.len() * blocks {
                let (panel, block) = match b.column_stride {
                    1 => (own.start + step % own.len(), step / own.len()),
                    _ => (own.start + step / blocks, step % blocks),
                };
                let first = block * PACKED_LINES;
                let block = b.block(
                    [first, panel * panels.width],
                    [PACKED_LINES.min(b.rows - first), panels.columns_of(panel)],
                );
                let lines = pack_block::<V>(block, &mut staging);
                // SAFETY: these lines lie inside the storage, and no other step writes them.
                unsafe { store_lines::<V>(lines, format, packed.line::<V>(panel, first)) };
            }
        });
        packed
    }
}

/// Copies `block` to the start of `out` as lines that zeros pad to whole vectors, and returns them.
pub(crate) fn pack_block<'a, V: Vector>(block: Matrix, out: &'a mut [f32]) -> &'a [f32] {
    let line_len = block.columns.next_multiple_of(V::LANES);
    let out = &mut out[..block.rows * line_len];
    if line_len != block.columns {
        vectorized!(
            V,
            for line in out.chunks_exact_mut(line_len) {
                V::zero().write(&mut line[line_len - V::LANES..]);
            }
        );
    }
    copy_matrix::<V>(block, out, line_len);
    out
}

/// # Safety
/// `to` must be valid for writing as many elements of `format` as `lines` has.
unsafe fn store_lines<V: Vector>(lines: &[f32], format: Format, to: *mut u8) {
    if format == Format::F32 {
        // SAFETY: the caller vouches for `to`.
        return unsafe { to.cast::<f32>().copy_from_nonoverlapping(lines.as_ptr(), lines.len()) };
    }
    let mut narrow = [0; PACKED_LINES * 4 * MAX_LANES];
    let narrow = &mut narrow[..lines.len()];
    vectorized!(V, format.narrow(lines, narrow));
    // SAFETY: the caller vouches for `to`.
    unsafe { to.cast::<u16>().copy_from_nonoverlapping(narrow.as_ptr(), narrow.len()) };
}

fn narrowest_format(cpu: &Cpu, b: Matrix) -> Format {
    b.assert_in_bounds("the matrix");
    let worthwhile =
        cpu.isa() != Isa::Portable && volume([b.rows, b.columns]) >= MIN_NARROW_ELEMENTS;
    [Format::Bf16, Format::F16]
        .into_iter()
        .find(|&format| worthwhile && holds_all(cpu, format, b))
        .unwrap_or(Format::F32)
}

/// Whether `format` holds every element of `matrix`, which is not empty.
fn holds_all(cpu: &Cpu, format: Format, matrix: Matrix) -> bool {
    let matrix = if matrix.column_stride == 1 { matrix } else { matrix.transposed() };
    let holds_row = |row: usize| {
        let values = &matrix.data[row * matrix.row_stride..];
        if matrix.column_stride != 1 {
            return (0..matrix.columns)
                .all(|column| format.holds(values[column * matrix.column_stride]));
        }
        with_vector!(cpu, V => vectorized!(V, with_format!(format, FORMAT => {
            let mut all = true;
            for &value in &values[..matrix.columns] {
                all &= FORMAT.holds(value);
            }
            all
        })))
    };
    // True f32 weights fail on their first row, before any thread is woken.
    let holds = AtomicBool::new(holds_row(0));
    let tasks = if holds.load(Relaxed) { cpu.preferred_tasks() } else { 0 };
    cpu.for_each(tasks, |task| {
        if !even_part(matrix.rows, tasks, task).all(|row| holds.load(Relaxed) && holds_row(row)) {
            holds.store(false, Relaxed);
        }
    });
    holds.into_inner()
}

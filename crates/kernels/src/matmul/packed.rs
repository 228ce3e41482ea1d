//! Weights rearranged into the order in which products read them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::format::{Format, with_format};
use super::paired::{self, Balance};
use super::prefetch::Upcoming;
use super::sequence::Successor;
use super::tile::max_vectors;
use super::weights::{BLOCK_SIDE, Weights};
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::simd::{Vector, vectorized, with_vector};
use crate::storage::Storage;
use crate::transpose::copy_matrix;
use crate::view::volume;
use crate::{Cpu, Isa, Matrix};

/// Smaller matrices sit in the cache, where widening them would only cost time.
const MIN_NARROW_ELEMENTS: usize = 1 << 15;
/// In smaller products, scaling the operands costs more than Winograd's identity saves.
const MIN_PAIRED_ROWS: usize = 24;
const MIN_PAIRED_DEPTH: usize = 96;
const MIN_PAIRED_COLUMNS: usize = 96;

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
    /// What the stored columns must still be multiplied by, padded to whole panels. Only narrow weights have any.
    factors: Vec<f32>,
    pub(super) successor: Successor,
}

impl PackedMatrix {
    /// Packs `b`, which has one row per step of depth. It is stored as i8, bf16 or f16 if that loses nothing.
    pub fn new<'a>(cpu: &Cpu, b: impl Into<Weights<'a>>) -> PackedMatrix {
        let b = &b.into();
        with_vector!(cpu, V => Self::narrowest::<V>(cpu, b, Panels::choose::<V>(b.columns(), cpu.threads())))
    }

    /// Like [`PackedMatrix::new`], but allows Winograd's inner-product identity, which trades a third of the
    /// multiplications for additions.
    ///
    /// It is used on cores with spare adders, for dense and finite weights, when the product is large for
    /// `expected_rows` rows; any number of rows works. The rounding error is about twice the usual. It is relative to
    /// the norms of the row and the column, not to the terms of the sum.
    pub fn with_winograd<'a>(
        cpu: &Cpu,
        b: impl Into<Weights<'a>>,
        expected_rows: usize,
    ) -> PackedMatrix {
        let b = b.into();
        if !Self::winograd_pays(cpu, [expected_rows, b.columns(), b.depth]) {
            return Self::new(cpu, b);
        }
        with_vector!(cpu, V => {
            let panels = Panels { columns: b.columns(), width: paired::panel_width::<V>() };
            let mut packed = Self::narrowest::<V>(cpu, &b, panels);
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
        let packed = with_vector!(cpu, V => {
            Self::pack::<V>(cpu, &b.into(), Format::F32, Panels::choose::<V>(b.columns, threads))
        });
        packed.expect("f32 holds any weights")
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

    pub(super) fn start(&self) -> *mut u8 {
        self.storage.start()
    }

    /// The address of line `line` of `panel`.
    #[inline]
    pub(crate) fn line<V: Vector>(&self, panel: usize, line: usize) -> *mut u8 {
        let index =
            panel * self.panels.width * self.depth + line * self.panels.line_len::<V>(panel);
        self.start().wrapping_add(index * self.format.bytes())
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

    /// One factor for each column of `panel`, if the stored weights need any.
    #[inline]
    pub(super) fn factors(&self, panel: usize) -> Option<&[f32]> {
        self.factors.get(panel * self.panels.width..(panel + 1) * self.panels.width)
    }

    fn narrowest<V: Vector>(cpu: &Cpu, b: &Weights, panels: Panels) -> PackedMatrix {
        b.assert_in_bounds();
        let is_worthwhile =
            cpu.isa() != Isa::Portable && volume([b.depth, panels.columns]) >= MIN_NARROW_ELEMENTS;
        // True f32 weights fail on their first block, before any memory is touched.
        let mut staging = [0.0; BLOCK_SIDE * BLOCK_SIDE];
        let corner = is_worthwhile.then(|| {
            &*b.read::<V>(0..b.depth.min(BLOCK_SIDE), 0..panels.columns_of(0), &mut staging)
        });
        [Format::I8, Format::Bf16, Format::F16]
            .into_iter()
            .filter(|&format| corner.is_some_and(|corner| holds_all::<V>(format, corner)))
            .chain([Format::F32])
            .find_map(|format| Self::pack::<V>(cpu, b, format, panels))
            .expect("f32 holds any weights")
    }

    /// Gives up at the first value that `format` does not hold.
    fn pack<V: Vector>(
        cpu: &Cpu,
        b: &Weights,
        format: Format,
        panels: Panels,
    ) -> Option<PackedMatrix> {
        b.assert_in_bounds();
        let (depth, padded) = (b.depth, panels.columns.next_multiple_of(V::LANES));
        let storage = Storage::new(volume([depth, padded, format.bytes()]));
        let mut factors = b.factors.to_vec();
        factors.resize(factors.len().next_multiple_of(panels.width), 0.0);
        let mut packed = PackedMatrix {
            storage,
            depth,
            isa: cpu.isa(),
            format,
            panels,
            balance: None,
            factors,
            successor: Successor::default(),
        };
        // A task takes a few neighbouring panels, so that it reads long stretches of a row-major matrix.
        let cpu = cpu.for_work(volume([depth, padded, ELEMENT_WORK]));
        let tasks =
            panels.count().div_ceil(256 / panels.width).max(cpu.threads()).min(panels.count());
        let holds = AtomicBool::new(true);
        cpu.for_each(tasks, |task| {
            let mut staging = [0.0; BLOCK_SIDE * BLOCK_SIDE];
            let (own, blocks) =
                (even_part(panels.count(), tasks, task), depth.div_ceil(BLOCK_SIDE));
            for step in (0..own.len() * blocks).take_while(|_| holds.load(Relaxed)) {
                let (panel, block) = match b.is_row_major() {
                    true => (own.start + step % own.len(), step / own.len()),
                    false => (own.start + step / blocks, step % blocks),
                };
                let (line, column) = (block * BLOCK_SIDE, panel * panels.width);
                let columns = column..column + panels.columns_of(panel);
                let lines = b.read::<V>(line..depth.min(line + BLOCK_SIDE), columns, &mut staging);
                if format == Format::F32 {
                    packed.apply_factors::<V>(panel, lines);
                } else if !holds_all::<V>(format, lines) {
                    return holds.store(false, Relaxed);
                }
                // SAFETY: these lines lie inside the storage, and no other step writes them.
                vectorized!(V, unsafe { format.store(lines, packed.line::<V>(panel, line)) });
            }
        });
        if format == Format::F32 {
            packed.factors.clear();
        }
        holds.into_inner().then_some(packed)
    }

    /// Multiplies some lines of `panel` by its factors.
    #[inline]
    pub(super) fn apply_factors<V: Vector>(&self, panel: usize, lines: &mut [f32]) {
        let Some(factors) = self.factors(panel) else { return };
        vectorized!(
            V,
            for line in lines.chunks_exact_mut(self.panels.line_len::<V>(panel)) {
                for (lanes, by) in
                    line.chunks_exact_mut(V::LANES).zip(factors.chunks_exact(V::LANES))
                {
                    (V::read(lanes) * V::read(by)).write(lanes);
                }
            }
        );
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

fn holds_all<V: Vector>(format: Format, values: &[f32]) -> bool {
    vectorized!(
        V,
        with_format!(format, FORMAT => {
            let mut all = true;
            for &value in values {
                all &= FORMAT.holds(value);
            }
            all
        })
    )
}

//! Matrix products.

mod batched;
mod format;
pub(crate) mod one_row;
pub(crate) mod packed;
mod paired;
pub(crate) mod partition;
pub(crate) mod prefetch;
pub(crate) mod product;
mod sequence;
pub(crate) mod tile;
mod weights;

pub use batched::{Batch, matmul, matmul_scratch};
pub use packed::PackedMatrix;
pub use sequence::Sequence;
pub use weights::{Columns, Weights};

use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::simd::{Vector, with_vector};
use crate::{Cpu, Epilogue, Rows, RowsMut};
use format::Format;
use paired::Balance;
use partition::{MAX_ROWS, Partition};
use product::{Product, Right, Runs, panel_scratch};
use tile::Left;

/// The scratch, in floats, that [`matmul_packed`] needs.
pub fn matmul_packed_scratch(cpu: &Cpu, rows: usize, b: &PackedMatrix) -> usize {
    let cpu = &threads_for(cpu, rows, b);
    match balance_for(rows, b) {
        Some(_) => cpu.scratch_len(paired::Plan::new(cpu, rows, b).thread_scratch()),
        None if rows <= 1 => 0,
        None => cpu.scratch_len(widening_scratch(b)),
    }
}

#[inline]
fn threads_for(cpu: &Cpu, rows: usize, b: &PackedMatrix) -> Cpu {
    cpu.for_work(partition::work(rows, b.columns(), b.depth()))
}

/// The balance, if the product is to use Winograd's identity. Narrow weights are not stored scaled, so a few rows can
/// take them the plain way.
#[inline]
fn balance_for(rows: usize, b: &PackedMatrix) -> Option<&Balance> {
    b.balance
        .as_ref()
        .filter(|_| rows > if b.format == Format::F32 { 0 } else { product::FEW_ROWS })
}

fn widening_scratch(b: &PackedMatrix) -> usize {
    if b.format == Format::F32 { 0 } else { panel_scratch(b.depth(), b.panels.width) }
}

/// Computes `out = epilogue(a * b)` for `rows` rows of `a`.
pub fn matmul_packed(
    cpu: &Cpu,
    rows: usize,
    a: Rows,
    b: &PackedMatrix,
    epilogue: Epilogue,
    out: RowsMut,
    scratch: &mut [f32],
) {
    b.assert_packed_for(cpu);
    a.assert_holds("the left operand", rows, b.depth());
    epilogue.assert_covers(rows, b.columns());
    out.assert_holds(rows, b.columns());
    if rows == 0 || b.columns() == 0 {
        return;
    }
    let cpu = &threads_for(cpu, rows, b);
    let target = &Target::new(out.data.as_mut_ptr(), out.stride, epilogue);
    // SAFETY: every operand was checked above, and the output is borrowed exclusively.
    unsafe {
        with_vector!(cpu, V => match balance_for(rows, b) {
            Some(balance) => paired::Plan::new(cpu, rows, b).run::<V>(cpu, a, b, balance, target, scratch),
            None if rows == 1 => multiply_row::<V>(cpu, &a.data[..b.depth()], b, target),
            None => multiply_rows::<V>(cpu, rows, a, b, target, scratch),
        })
    }
}

unsafe fn multiply_row<V: Vector>(cpu: &Cpu, row: &[f32], b: &PackedMatrix, target: &Target) {
    cpu.for_each(b.panels.count(), |panel| {
        // SAFETY: the caller checked the operands, and each panel has columns of its own.
        unsafe { one_row::times_panel::<V>(row, b, panel, &target.at(0, panel * b.panels.width)) }
    });
}

unsafe fn multiply_rows<V: Vector>(
    cpu: &Cpu,
    rows: usize,
    a: Rows,
    b: &PackedMatrix,
    target: &Target,
    scratch: &mut [f32],
) {
    let partition = Partition::new(cpu, 1, rows, MAX_ROWS, b.panels);
    cpu.run_with_scratch(partition.tasks(), scratch, widening_scratch(b), |tasks, scratch| {
        for task in tasks {
            let (block, panels) = partition.task(task);
            let rows = even_part(rows, partition.row_blocks, block);
            let product = Product {
                left: Left::rows(a.data.as_ptr().wrapping_add(rows.start * a.stride), a.stride),
                runs: Runs::contiguous(b.depth()),
                rows: rows.len(),
                right: Right::Packed(b),
                panels,
                target: target.at(rows.start, 0),
                afterwards: b.upcoming_after(cpu, task, partition.tasks()),
            };
            // SAFETY: the caller checked the operands, and each task has a block of the output to itself.
            unsafe { product.run::<V>(scratch) };
        }
    });
}

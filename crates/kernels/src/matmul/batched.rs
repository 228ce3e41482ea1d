//! Batches of products whose operands both change from call to call.

use super::one_row;
use super::packed::Panels;
use super::partition::{self, MAX_ROWS, Partition};
use super::product::{Product, Right, Runs, panel_scratch};
use super::tile::Left;
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::simd::{MAX_LANES, Vector, with_vector};
use crate::transpose::copy_matrix;
use crate::view::{assert_holds, volume};
use crate::{Cpu, Epilogue, Matrix};

/// Left rows that are not contiguous are copied, this many floats at a time, or a few rows if that is more.
const COPIED_FLOATS: usize = 1 << 16;
const MIN_COPIED_ROWS: usize = 12;

/// Matrices along two batch axes. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub first: Matrix<'a>,
    pub strides: [usize; 2],
}

impl<'a> Batch<'a> {
    #[track_caller]
    fn assert_holds(&self, name: &str, batch: [usize; 2]) {
        let Batch { first, strides } = self;
        let sizes = [batch[0], batch[1], first.rows, first.columns];
        assert_holds(
            name,
            first.data.len(),
            sizes,
            [strides[0], strides[1], first.row_stride, first.column_stride],
        );
    }

    /// Matrix number `index`, where the second batch axis has size `inner`.
    fn get(&self, index: usize, inner: usize) -> Matrix<'a> {
        let offset = index / inner * self.strides[0] + index % inner * self.strides[1];
        // Empty matrices need no data, whatever their strides.
        Matrix { data: self.first.data.get(offset..).unwrap_or_default(), ..self.first }
    }
}

fn copied_rows(m: usize, k: usize) -> usize {
    (COPIED_FLOATS / k.max(1)).clamp(MIN_COPIED_ROWS, MAX_ROWS).min(m)
}

fn right_scratch(n: usize, k: usize) -> usize {
    panel_scratch(k, n.next_multiple_of(MAX_LANES).min(4 * MAX_LANES))
}

fn thread_scratch(m: usize, n: usize, k: usize) -> usize {
    right_scratch(n, k) + copied_rows(m, k) * k
}

fn threads_for(cpu: &Cpu, batch: [usize; 2], m: usize, n: usize, k: usize) -> Cpu {
    cpu.for_work(volume([batch[0], batch[1], partition::work(m, n, k)]))
}

/// The scratch, in floats, that [`matmul`] needs for `m`-by-`k` times `k`-by-`n` matrices.
pub fn matmul_scratch(cpu: &Cpu, batch: [usize; 2], m: usize, n: usize, k: usize) -> usize {
    threads_for(cpu, batch, m, n, k).scratch_len(thread_scratch(m, n, k))
}

/// Computes `out = epilogue(a * b)` for each pair of matrices. The output is contiguous, and the residual's rows run
/// over the whole batch.
pub fn matmul(
    cpu: &Cpu,
    batch: [usize; 2],
    a: Batch,
    b: Batch,
    epilogue: Epilogue,
    out: &mut [f32],
    scratch: &mut [f32],
) {
    let (m, k, n) = (a.first.rows, a.first.columns, b.first.columns);
    assert_eq!(k, b.first.rows, "the operands differ in depth");
    a.assert_holds("the left operand", batch);
    b.assert_holds("the right operand", batch);
    let rows = volume([batch[0], batch[1], m]);
    epilogue.assert_covers(rows, n);
    let out = &mut out[..volume([rows, n])];
    if out.is_empty() {
        return;
    }
    let cpu = &threads_for(cpu, batch, m, n, k);
    let target = &Target::new(out.as_mut_ptr(), n, epilogue);
    // SAFETY: every operand was checked above, and the output is borrowed exclusively.
    unsafe { with_vector!(cpu, V => multiply::<V>(cpu, batch, a, b, target, scratch)) }
}

unsafe fn multiply<V: Vector>(
    cpu: &Cpu,
    batch: [usize; 2],
    a: Batch,
    b: Batch,
    target: &Target,
    scratch: &mut [f32],
) {
    let (m, k, n) = (a.first.rows, a.first.columns, b.first.columns);
    let products = batch[0] * batch[1];
    let copies_left = a.first.column_stride != 1 && k > 1;
    let reads_right_in_place =
        m == 1 && k > 0 && (b.first.column_stride == 1 || b.first.row_stride == 1);
    let panels = Panels::choose::<V>(n, 1);
    let partition = Partition::new(
        cpu,
        products,
        m,
        if copies_left { copied_rows(m, k) } else { MAX_ROWS },
        panels,
    );
    // Many small products share a task, since claiming one costs as much as they do.
    let pieces = products * partition.tasks();
    let tasks = pieces.min(8 * cpu.preferred_tasks());
    cpu.run_with_scratch(tasks, scratch, thread_scratch(m, n, k), |claimed, scratch| {
        let (scratch, copy) = scratch.split_at_mut(right_scratch(n, k));
        let mut copied = None;
        for piece in claimed.flat_map(|task| even_part(pieces, tasks, task)) {
            let (index, (block, own_panels)) =
                (piece / partition.tasks(), partition.task(piece % partition.tasks()));
            let rows = even_part(m, partition.row_blocks, block);
            let (mut left, right) = (a.get(index, batch[1]), b.get(index, batch[1]));
            if k > 0 {
                left = left.block([rows.start, 0], [rows.len(), k]);
            }
            if copies_left {
                if copied.replace((index, block)) != Some((index, block)) {
                    copy_matrix::<V>(left, copy, k);
                }
                left = Matrix::dense(copy, rows.len(), k);
            }
            let target = target.at(index * m + rows.start, 0);
            if reads_right_in_place {
                let first = own_panels.start * panels.width;
                let right =
                    right.block([0, first], [k, n.min(own_panels.end * panels.width) - first]);
                // SAFETY: the caller checked the operands, and each piece has a block of the output to itself.
                unsafe { one_row::times_matrix::<V>(&left.data[..k], right, &target.at(0, first)) };
            } else {
                let product = Product {
                    left: Left::rows(left.data.as_ptr(), left.row_stride),
                    runs: Runs::contiguous(k),
                    rows: rows.len(),
                    right: Right::Strided(right, panels),
                    panels: own_panels,
                    target,
                    afterwards: None,
                };
                // SAFETY: as above.
                unsafe { product.run::<V>(scratch) };
            }
        }
    });
}

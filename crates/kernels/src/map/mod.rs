//! Elementwise expressions over strided arrays, interpreted one cache-sized tile at a time.

mod element;
mod expression;
mod tile;
mod zeros;

pub use element::Element;
pub use expression::{Expression, Instruction};

use crate::Cpu;
use crate::cpu::even_part;
use crate::memory::Shared;
use crate::simd::with_vector;
use tile::{Interpreter, Tile};

/// Floats in a register. A few registers fit the first-level cache.
const TILE: usize = 1024;
/// A source that runs down the rows is transposed in tiles this wide.
const TRANSPOSED_COLUMNS: usize = 64;

/// An array whose first element starts its bytes. Strides count elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strided<'a> {
    pub bytes: &'a [u8],
    pub strides: &'a [usize],
}

fn threads_for(cpu: &Cpu, expression: &Expression, count: usize) -> Cpu {
    cpu.for_work(count.saturating_mul(expression.work()))
}

/// Each register, and one for spelling out a uniform operand.
fn thread_scratch(expression: &Expression, count: usize) -> usize {
    (expression.registers + 1) * register_len(count)
}

fn register_len(count: usize) -> usize {
    count.min(TILE).next_multiple_of(crate::memory::LINE_FLOATS)
}

/// The scratch, in floats, that [`map`] needs for `count` elements.
pub fn map_scratch(cpu: &Cpu, expression: &Expression, count: usize) -> usize {
    threads_for(cpu, expression, count).scratch_len(thread_scratch(expression, count))
}

/// Evaluates `expression` at each index of `shape`, which has two axes or more.
///
/// It is fastest when the last axis is the output's innermost, and a source that differs has its innermost next to it.
pub fn map(
    cpu: &Cpu,
    expression: &Expression,
    shape: &[usize],
    sources: &[Strided],
    out: &mut [u8],
    out_strides: &[usize],
    scratch: &mut [f32],
) {
    let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
    if count == 0 {
        return;
    }
    assert!(is_one_to_one(shape, out_strides), "elements of the output overlap");
    let has_no_gaps = || reach(shape, out_strides) == count - 1;
    if zeros::is_large_clear(expression, shape, sources, count) && has_no_gaps() {
        return zeros::clear(cpu, &mut out[..size_of::<f32>() * count]);
    }
    let (outer, &[rows, columns]) = shape.split_last_chunk().expect("two axes or more");
    let transposes = |source: &Strided| matches!(source.strides, [.., 1, across] if *across > 1);
    let widest = if rows > 1 && sources.iter().any(transposes) { TRANSPOSED_COLUMNS } else { TILE };
    let tile_columns = columns.min(widest);
    let tile_rows = rows.min(TILE / tile_columns);
    let (down, across) = (rows.div_ceil(tile_rows), columns.div_ceil(tile_columns));
    let tiles = count / (rows * columns) * down * across;

    let cpu = &threads_for(cpu, expression, count);
    let tasks = cpu.preferred_tasks().min(tiles);
    let out = &Shared::new(out);
    cpu.run_with_scratch(
        tasks,
        scratch,
        thread_scratch(expression, count),
        |claimed, registers| {
            let mut interpreter =
                Interpreter::new(cpu, expression, sources, registers, register_len(count));
            for index in claimed.flat_map(|task| even_part(tiles, tasks, task)) {
                let corner = [index / across % down * tile_rows, index % across * tile_columns];
                let size = [tile_rows.min(rows - corner[0]), tile_columns.min(columns - corner[1])];
                let tile = Tile { outer, plane: index / (across * down), corner, size };
                // SAFETY: each tile is handed out once, and different indices have different places in the output.
                unsafe { with_vector!(cpu, V => interpreter.run::<V>(&tile, out, out_strides)) };
            }
        },
    );
}

/// The distance in elements from an array's first to its last. No size may be zero.
fn reach(shape: &[usize], strides: &[usize]) -> usize {
    let steps = shape.iter().zip(strides).map(|(size, &stride)| (size - 1).saturating_mul(stride));
    steps.fold(0, usize::saturating_add)
}

/// Whether each axis steps over all that the axes with smaller strides reach.
fn is_one_to_one(shape: &[usize], strides: &[usize]) -> bool {
    let moving = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
    let axis_reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
    moving().all(|axis| {
        let inner = moving().filter(|&other| other != axis && strides[other] <= strides[axis]);
        inner.map(axis_reach).fold(0, usize::saturating_add) < strides[axis]
    }) && reach(shape, strides) <= isize::MAX as usize / 8
}

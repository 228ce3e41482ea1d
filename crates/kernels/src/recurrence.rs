//! The sequential part of recurrent layers.
//!
//! The hidden units are cut into parts, each with all its gates' weights. A thread takes the same parts at every step,
//! so their weights stay in its cache.

use std::ops::Range;

use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::matmul::prefetch::Upcoming;
use crate::matmul::product::{Product, Right, Runs};
use crate::matmul::tile::Left;
use crate::matmul::{one_row, partition};
use crate::memory::{LINE_FLOATS, Shared};
use crate::simd::pair::Pair;
use crate::simd::{Vector, for_each_vector, inlined, math, vectorized, with_vector};
use crate::view::volume;
use crate::{Cpu, Matrix, PackedMatrix};

/// A recurrent cell, with PyTorch's formulas and order of gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Lstm,
    Gru,
    Tanh,
    Relu,
}

impl Cell {
    /// The rows of weights per hidden unit.
    pub fn gates(self) -> usize {
        match self {
            Cell::Lstm => 4,
            Cell::Gru => 3,
            Cell::Tanh | Cell::Relu => 1,
        }
    }
}

/// The hidden-to-hidden weights of one layer and direction.
pub struct PackedRecurrence {
    cell: Cell,
    size: usize,
    parts: Vec<Part>,
}

/// Some hidden units. The columns of the weights and the bias run over these units for one gate after another.
struct Part {
    units: Range<usize>,
    weights: PackedMatrix,
    bias: Vec<f32>,
}

impl PackedRecurrence {
    /// Packs `weight_hh`, which is `[gates * hidden, hidden]` as PyTorch stores it.
    pub fn new(
        cpu: &Cpu,
        cell: Cell,
        weight_hh: Matrix,
        bias_hh: Option<&[f32]>,
    ) -> PackedRecurrence {
        let size = weight_hh.columns;
        assert_eq!(
            weight_hh.rows,
            volume([cell.gates(), size]),
            "the weights need one row per gate and hidden unit"
        );
        weight_hh.assert_in_bounds("the weights");
        // Parts are whole cache lines, so that threads do not write to the same one.
        let lines = size.div_ceil(LINE_FLOATS);
        let count = cpu.threads().min(lines);
        let pack_part = |index: usize| {
            let own = even_part(lines, count, index);
            let units = own.start * LINE_FLOATS..size.min(own.end * LINE_FLOATS);
            let rows = (0..cell.gates())
                .flat_map(|gate| units.clone().map(move |unit| gate * size + unit));
            let mut gathered = Vec::with_capacity(cell.gates() * units.len() * size);
            for row in rows.clone().map(|row| &weight_hh.data[row * weight_hh.row_stride..]) {
                gathered.extend((0..size).map(|column| row[column * weight_hh.column_stride]));
            }
            let bias: Vec<f32> = rows.map(|row| bias_hh.map_or(0.0, |bias| bias[row])).collect();
            let weights =
                PackedMatrix::wide(cpu, Matrix::dense(&gathered, bias.len(), size).transposed(), 1);
            Part { units, weights, bias }
        };
        PackedRecurrence { cell, size, parts: (0..count).map(pack_part).collect() }
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.weights.bytes() + size_of_val(part.bias.as_slice())).sum()
    }

    fn threads(&self, cpu: &Cpu, batch: usize) -> Cpu {
        cpu.for_work(partition::work(batch, self.cell.gates() * self.size, self.size))
    }

    fn thread_scratch(&self, batch: usize) -> usize {
        volume([batch, self.parts.iter().map(|part| part.bias.len()).max().unwrap_or(0)])
    }
}

/// The scratch, in floats, that [`recur`] needs.
pub fn recur_scratch(cpu: &Cpu, packed: &PackedRecurrence, batch: usize) -> usize {
    packed.threads(cpu, batch).scratch_len(packed.thread_scratch(batch))
}

/// Runs a layer over `steps` steps, from the last to the first if `reverse`.
///
/// `projected` is the dense `[steps, batch, gates * hidden]` product of the inputs and their weights, with their bias.
/// `hidden` and `cell` are `[batch, hidden]`; they hold the initial state and receive the last. `cell` is used only by
/// an LSTM. `out` receives the `[steps, batch, hidden]` states.
#[allow(clippy::too_many_arguments)]
pub fn recur(
    cpu: &Cpu,
    packed: &PackedRecurrence,
    steps: usize,
    batch: usize,
    projected: &[f32],
    reverse: bool,
    hidden: &mut [f32],
    cell: &mut [f32],
    out: &mut [f32],
    scratch: &mut [f32],
) {
    let (state_len, gates) = (volume([batch, packed.size]), packed.cell.gates());
    let (projected, out) =
        (&projected[..volume([steps, state_len, gates])], &mut out[..volume([steps, state_len])]);
    let (hidden, cell) = (
        &mut hidden[..state_len],
        &mut cell[..if packed.cell == Cell::Lstm { state_len } else { 0 }],
    );
    if out.is_empty() {
        return;
    }
    packed.parts[0].weights.assert_packed_for(cpu);
    let (cpu, cell) = (packed.threads(cpu, batch), Shared::new(cell));
    for count in 0..steps {
        let time = if reverse { steps - 1 - count } else { count };
        let (earlier, rest) = out.split_at_mut(time * state_len);
        let (next, later) = rest.split_at_mut(state_len);
        let previous = match (count, reverse) {
            (0, _) => &*hidden,
            (_, false) => &earlier[earlier.len() - state_len..],
            (_, true) => &later[..state_len],
        };
        let projected = &projected[time * state_len * gates..][..state_len * gates];
        let step = Step {
            packed,
            batch,
            projected,
            previous,
            next: Shared::new(next),
            cell: &cell,
            backwards: count % 2 == 1,
        };
        cpu.run_with_scratch(
            packed.parts.len(),
            scratch,
            packed.thread_scratch(batch),
            |parts, scratch| {
                for part in parts {
                    // SAFETY: each part belongs to one task.
                    unsafe {
                        with_vector!(cpu, V => step.advance::<V>(&packed.parts[part], scratch))
                    };
                }
            },
        );
    }
    hidden.copy_from_slice(&out[if reverse { 0 } else { out.len() - state_len }..][..state_len]);
}

struct Step<'a> {
    packed: &'a PackedRecurrence,
    batch: usize,
    projected: &'a [f32],
    previous: &'a [f32],
    next: Shared<'a, f32>,
    cell: &'a Shared<'a, f32>,
    /// Every other step reads the panels in reverse, to start on the weights that are still in the cache.
    backwards: bool,
}

impl Step<'_> {
    /// # Safety
    /// No other thread may work on `part`.
    unsafe fn advance<V: Vector>(&self, part: &Part, scratch: &mut [f32]) {
        let PackedRecurrence { cell: kind, size, .. } = *self.packed;
        let (panels, columns) = (part.weights.panels, part.bias.len());
        let products = &mut scratch[..self.batch * columns];
        let target =
            Target { bias: part.bias.as_ptr(), ..Target::plain(products.as_mut_ptr(), columns) };
        if self.batch == 1 {
            for index in 0..panels.count() {
                let panel = if self.backwards { panels.count() - 1 - index } else { index };
                // SAFETY: the state is as long as the weights are deep, and the target has all their columns.
                unsafe {
                    one_row::times_panel::<V>(
                        self.previous,
                        &part.weights,
                        panel,
                        &target.at(0, panel * panels.width),
                    )
                };
            }
        } else {
            let product = Product {
                left: Left::rows(self.previous.as_ptr(), size),
                runs: Runs::contiguous(size),
                rows: self.batch,
                right: Right::Packed(&part.weights),
                panels: 0..panels.count(),
                target,
                afterwards: Some(Upcoming::rows(
                    self.projected[part.units.start..].as_ptr(),
                    [self.batch * kind.gates(), part.units.len()],
                    size,
                )),
            };
            // SAFETY: as above, for each row of the batch.
            unsafe { product.run::<V>(&mut []) };
        }
        for (row, products) in products.chunks_exact(columns).enumerate() {
            let (first, units) = (row * size + part.units.start, part.units.len());
            // SAFETY: the caller vouches that these units of the state are not shared.
            let (next, cell) = unsafe {
                (
                    self.next.slice(first, units),
                    if kind == Cell::Lstm { self.cell.slice(first, units) } else { &mut [] },
                )
            };
            let projected = &self.projected[row * size * kind.gates() + part.units.start..];
            vectorized!(
                V,
                update::<Pair<V>>(
                    kind,
                    projected,
                    size,
                    products,
                    &self.previous[first..],
                    cell,
                    next
                )
            );
        }
    }
}

/// Applies the cell's formulas. Gates are `size` apart in `projected`, and `next.len()` apart in `products`.
#[inline(always)]
fn update<V: Vector>(
    kind: Cell,
    projected: &[f32],
    size: usize,
    products: &[f32],
    previous: &[f32],
    cell: &mut [f32],
    next: &mut [f32],
) {
    let units = next.len();
    for_each_vector::<V>(
        units,
        inlined!(|at: Range<usize>| {
            let from_input = inlined!(|gate: usize| V::read(&projected[gate * size..][at.clone()]));
            let from_state = inlined!(|gate: usize| V::read(&products[gate * units..][at.clone()]));
            let sum = inlined!(|gate: usize| from_input(gate) + from_state(gate));
            let state = match kind {
                Cell::Lstm => {
                    let kept = math::sigmoid(sum(1)) * V::read(&cell[at.clone()]);
                    let memory = math::sigmoid(sum(0)).mul_add(math::tanh(sum(2)), kept);
                    memory.write(&mut cell[at.clone()]);
                    math::sigmoid(sum(3)) * math::tanh(memory)
                }
                Cell::Gru => {
                    let candidate =
                        math::tanh(math::sigmoid(sum(0)).mul_add(from_state(2), from_input(2)));
                    math::sigmoid(sum(1))
                        .mul_add(V::read(&previous[at.clone()]) - candidate, candidate)
                }
                Cell::Tanh => math::tanh(sum(0)),
                Cell::Relu => sum(0).at_least(V::zero()),
            };
            state.write(&mut next[at]);
        }),
    );
}

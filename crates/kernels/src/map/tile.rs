//! Runs an expression on one tile.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Element, Expression, Instruction, Strided};
use crate::elementwise::select;
use crate::memory::Shared;
use crate::simd::{Vector, vectorized};
use crate::transpose::copy_matrix;
use crate::{Cpu, Lanes, Matrix, binary, unary};

/// Some rows and columns of one plane, where planes are counted over the `outer` axes.
pub(super) struct Tile<'a> {
    pub outer: &'a [usize],
    pub plane: usize,
    pub corner: [usize; 2],
    pub size: [usize; 2],
}

/// Where a tile lies in one array, in elements.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    offset: usize,
    size: [usize; 2],
    strides: [usize; 2],
}

impl Tile<'_> {
    #[inline(always)]
    fn place(&self, strides: &[usize]) -> Place {
        let (outer, &[down, across]) = strides.split_last_chunk().expect("two axes or more");
        let (mut offset, mut rest) = (self.corner[0] * down + self.corner[1] * across, self.plane);
        for (&size, &stride) in self.outer.iter().zip(outer).rev() {
            offset += rest % size * stride;
            rest /= size;
        }
        let [rows, columns] = self.size;
        if rows == 1 || down == columns * across {
            Place { offset, size: [1, rows * columns], strides: [0, across] }
        } else if columns == 1 {
            Place { offset, size: [1, rows], strides: [0, down] }
        } else {
            Place { offset, size: self.size, strides: [down, across] }
        }
    }
}

impl Place {
    fn is_run(&self) -> bool {
        self.size[0] == 1 && self.strides[1] == 1
    }
}

/// What a step gave for the current tile.
#[derive(Clone, Copy)]
enum Value<'a> {
    Register(usize),
    Direct(Lanes<'a>),
}

pub(super) struct Interpreter<'a> {
    cpu: &'a Cpu,
    expression: &'a Expression,
    sources: &'a [Strided<'a>],
    registers: &'a mut [f32],
    register_len: usize,
    values: [Value<'a>; Expression::MAX_STEPS],
    /// What the register of each source holds.
    loaded: [Option<(usize, Place)>; Expression::MAX_SOURCES],
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(
        cpu: &'a Cpu,
        expression: &'a Expression,
        sources: &'a [Strided<'a>],
        registers: &'a mut [f32],
        register_len: usize,
    ) -> Self {
        let (values, loaded) = ([Value::Register(0); _], [None; _]);
        Interpreter { cpu, expression, sources, registers, register_len, values, loaded }
    }

    /// # Safety
    /// Nothing else may use the tile's elements of `out` meanwhile.
    pub(super) unsafe fn run<V: Vector>(
        &mut self,
        tile: &Tile,
        out: &Shared<u8>,
        out_strides: &[usize],
    ) {
        let Expression { steps, result, .. } = self.expression;
        let (len, place, last) =
            (tile.size[0] * tile.size[1], tile.place(out_strides), steps.len() - 1);
        // SAFETY: each use below is of elements of the tile, and ends before the next begins.
        let run_at = |offset: usize, len: usize| unsafe {
            out.slice(offset * result.bytes(), len * result.bytes())
        };
        for position in 0..=last {
            let is_final = position == last && *result == Element::F32 && place.is_run();
            let target = is_final.then(|| cast_slice_mut(run_at(place.offset, len)));
            self.values[position] = self.step::<V>(position, tile, target);
            if is_final && matches!(self.values[last], Value::Register(_)) {
                return;
            }
        }
        let (registers, spare) =
            self.registers.split_at_mut(self.expression.registers * self.register_len);
        let values = match self.values[last] {
            Value::Register(register) => &registers[register * self.register_len..][..len],
            Value::Direct(lanes) => spelled_out(lanes, &mut spare[..len]),
        };
        vectorized!(
            V,
            for (row, values) in values.chunks_exact(place.size[1]).enumerate() {
                let start = place.offset + row * place.strides[0];
                if place.strides[1] == 1 {
                    result.write(values, run_at(start, values.len()));
                } else {
                    for (column, value) in values.chunks_exact(1).enumerate() {
                        result.write(value, run_at(start + column * place.strides[1], 1));
                    }
                }
            }
        );
    }

    /// A result that is said to be in the step's register is in `target` instead, if there is one.
    #[inline(always)]
    fn step<V: Vector>(
        &mut self,
        position: usize,
        tile: &Tile,
        target: Option<&mut [f32]>,
    ) -> Value<'a> {
        let (instruction, register) = self.expression.steps[position];
        let (len, register_len) = (tile.size[0] * tile.size[1], self.register_len);
        let (registers, spare) =
            self.registers.split_at_mut(self.expression.registers * register_len);
        let (before, rest) = registers.split_at_mut(register * register_len);
        let (own, after) = rest.split_at_mut(register_len);
        let is_kept = target.is_none();
        let (out, spare) = (target.unwrap_or(&mut own[..len]), &mut spare[..len]);
        let lanes = |operand: usize| match self.values[operand] {
            Value::Direct(lanes) => lanes,
            Value::Register(other) if other < register => {
                Lanes::Each(&before[other * register_len..][..len])
            }
            Value::Register(other) => {
                Lanes::Each(&after[(other - register - 1) * register_len..][..len])
            }
        };
        match instruction {
            Instruction::Constant(value) => return Value::Direct(Lanes::All(value)),
            Instruction::Load(source, element) => {
                let place = tile.place(self.sources[source].strides);
                let bytes = &self.sources[source].bytes[place.offset * element.bytes()..];
                if element == Element::F32 && place.is_run() {
                    return Value::Direct(Lanes::Each(cast_slice(&bytes[..4 * len])));
                }
                if place.strides == [0, 0] {
                    let mut value = [0.0];
                    element.read(bytes, 0, &mut value);
                    return Value::Direct(Lanes::All(value[0]));
                }
                let holds = Some((position, place));
                if !is_kept || std::mem::replace(&mut self.loaded[source], holds) != holds {
                    gather::<V>(element, bytes, place, out);
                }
            }
            Instruction::Unary(op, x) => unary(self.cpu, op, spelled_out(lanes(x), spare), out),
            Instruction::Binary(op, [a, b]) => binary(self.cpu, op, lanes(a), lanes(b), out),
            Instruction::Select(operands) => select::<V>(operands.map(lanes), out),
            Instruction::Round(element, x) => {
                round::<V>(element, spelled_out(lanes(x), spare), out)
            }
            Instruction::Scalar(function, operands) => {
                let [a, b] = operands.map(lanes);
                for (index, out) in out.iter_mut().enumerate() {
                    *out = function(a.at(index).into(), b.at(index).into()) as f32;
                }
            }
        }
        Value::Register(register)
    }
}

fn spelled_out<'a>(lanes: Lanes<'a>, spare: &'a mut [f32]) -> &'a [f32] {
    match lanes {
        Lanes::Each(values) => values,
        Lanes::All(value) => {
            spare.fill(value);
            spare
        }
    }
}

fn gather<V: Vector>(element: Element, bytes: &[u8], place: Place, out: &mut [f32]) {
    let Place { size: [rows, columns], strides: [row_stride, column_stride], .. } = place;
    if element == Element::F32 && column_stride != 0 {
        let data = cast_slice(&bytes[..bytes.len() / 4 * 4]);
        return copy_matrix::<V>(
            Matrix { data, rows, columns, row_stride, column_stride },
            out,
            columns,
        );
    }
    vectorized!(
        V,
        for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            element.read(&bytes[row * row_stride * element.bytes()..], column_stride, out);
        }
    );
}

fn round<V: Vector>(element: Element, values: &[f32], out: &mut [f32]) {
    vectorized!(V, element.round(values, out));
}

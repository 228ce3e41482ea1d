//! Column-major matrices, and the batches of them that a routine is called with.

use std::ops::{Deref, DerefMut, Index, IndexMut};

use bytemuck::Pod;
use rushlight_backend::{Arguments, KernelError, Shape};

use super::scalar::Scalar;
use crate::routine::last_two;

/// No routine has more results.
const MOST_OUTPUTS: usize = 3;

pub struct Matrix<D> {
    pub data: D,
    pub rows: usize,
    pub columns: usize,
}

pub type Ref<'a, T> = Matrix<&'a [T]>;
pub type Mut<'a, T> = Matrix<&'a mut [T]>;

impl<T, D: Deref<Target = [T]>> Matrix<D> {
    pub fn view(&self) -> Ref<'_, T> {
        Matrix { data: &self.data, rows: self.rows, columns: self.columns }
    }

    pub fn column(&self, index: usize) -> &[T] {
        &self.data[index * self.rows..][..self.rows]
    }
}

impl<T: Scalar> Mut<'_, T> {
    pub fn column_mut(&mut self, index: usize) -> &mut [T] {
        &mut self.data[index * self.rows..][..self.rows]
    }

    /// Two different columns.
    pub fn column_pair(&mut self, first: usize, second: usize) -> (&mut [T], &mut [T]) {
        let rows = self.rows;
        let (before, after) = self.data.split_at_mut(first.max(second) * rows);
        let (low, high) = (&mut before[first.min(second) * rows..][..rows], &mut after[..rows]);
        if first < second { (low, high) } else { (high, low) }
    }

    pub fn swap_columns(&mut self, first: usize, second: usize) {
        if first != second {
            let (first, second) = self.column_pair(first, second);
            first.swap_with_slice(second);
        }
    }

    pub fn swap_rows(&mut self, first: usize, second: usize) {
        (0..self.columns).for_each(|column| self.column_mut(column).swap(first, second));
    }

    pub fn fill_with(&mut self, element: impl Fn(usize, usize) -> T) {
        for column in 0..self.columns {
            let slots = self.column_mut(column).iter_mut().enumerate();
            slots.for_each(|(row, slot)| *slot = element(row, column));
        }
    }

    /// Copies the lower triangle, and clears the rest.
    pub fn copy_lower(&mut self, source: &Ref<'_, T>) {
        self.fill_with(|row, column| if row < column { T::zero() } else { source[(row, column)] });
    }

    pub fn set_identity(&mut self) {
        self.fill_with(|row, column| T::real(f64::from(row == column)));
    }
}

impl<T, D: Deref<Target = [T]>> Index<(usize, usize)> for Matrix<D> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.data[column * self.rows + row]
    }
}

impl<T, D: DerefMut<Target = [T]>> IndexMut<(usize, usize)> for Matrix<D> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.data[column * self.rows + row]
    }
}

/// One member of a batch: a matrix of each operand. A vector is a matrix with one column.
pub struct Problem<'a> {
    arguments: &'a Arguments<'a>,
    index: usize,
    outputs: [&'a mut [u8]; MOST_OUTPUTS],
    scratch: &'a mut [u8],
}

impl<'a> Problem<'a> {
    pub fn input<T: Pod>(&self, position: usize) -> Ref<'a, T> {
        let view = self.arguments.input(position);
        let (_, [columns, rows]) = last_two(view.shape);
        let data = &view.dense()[self.index * rows * columns..][..rows * columns];
        Matrix { data, rows, columns }
    }

    /// Each output can be had once.
    pub fn output<T: Pod>(&mut self, position: usize) -> Mut<'a, T> {
        let (_, [columns, rows]) = last_two(self.arguments.binding().output(position));
        carve(&mut self.outputs[position], rows, columns)
    }

    /// An output that starts as a copy of an input.
    pub fn output_from<T: Pod>(&mut self, position: usize, input: usize) -> Mut<'a, T> {
        let output = self.output(position);
        output.data.copy_from_slice(self.input(input).data);
        output
    }

    pub fn scratch<T: Pod>(&mut self, rows: usize, columns: usize) -> Mut<'a, T> {
        carve(&mut self.scratch, rows, columns)
    }

    pub fn vector<T: Pod>(&mut self, length: usize) -> &'a mut [T] {
        self.scratch(length, 1).data
    }

    pub fn flag(&self, position: usize) -> bool {
        self.arguments.scalar(position).is_true()
    }
}

/// Takes a matrix from the front of `bytes`.
fn carve<'a, T: Pod>(bytes: &mut &'a mut [u8], rows: usize, columns: usize) -> Mut<'a, T> {
    let (own, rest) = std::mem::take(bytes).split_at_mut(rows * columns * size_of::<T>());
    *bytes = rest;
    let data = if own.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(own) };
    Matrix { data, rows, columns }
}

pub type Outcome = Result<(), KernelError>;

pub fn for_each_problem(
    arguments: &Arguments<'_>,
    scratch: &mut [u8],
    solve: fn(&mut Problem<'_>) -> Outcome,
) -> Outcome {
    let binding = arguments.binding();
    let mut remaining: [(&mut [u8], usize); MOST_OUTPUTS] = std::array::from_fn(|position| {
        if position >= binding.outputs.len() {
            return Default::default();
        }
        (arguments.output(position).bytes, matrix_bytes(binding.output(position)))
    });
    for index in 0..last_two(binding.input(0)).0 {
        let outputs = remaining.each_mut().map(|(bytes, length)| carve(bytes, *length, 1).data);
        solve(&mut Problem { arguments, index, outputs, scratch })?;
    }
    Ok(())
}

fn matrix_bytes(shape: Shape<'_>) -> usize {
    last_two(shape).1.iter().product::<usize>() * shape.dtype.size()
}

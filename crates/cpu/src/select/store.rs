//! Puts values in memory, in the layout that their reader needs.

use rushlight_backend::{Buffer, Call, Operand};
use rushlight_ir::{DType, Layout, Size, Value};

use super::formula::{self, Formula};
use super::{Held, Selector};
use crate::calls::{Map, Operator};

/// The axes in order, outermost first.
pub fn row_major_order(rank: usize) -> Vec<usize> {
    Vec::from_iter(0..rank)
}

/// How many axes step through memory, where the others repeat or have one element.
fn moving_axes(layout: &Layout) -> usize {
    layout
        .shape
        .iter()
        .zip(&layout.strides)
        .filter(|(size, stride)| !size.is(1) && !stride.is(0))
        .count()
}

fn repeats(layout: &Layout) -> bool {
    moving_axes(layout) < layout.shape.iter().filter(|size| !size.is(1)).count()
}

impl Selector<'_> {
    /// The order of axes in which the value is stored, or would be most cheaply.
    pub(super) fn order(&self, value: Value) -> Vec<usize> {
        let operands = match self.held(value) {
            Held::Stored(operand) => vec![operand],
            Held::Pending(formula) => formula.operands().collect(),
        };
        // The newest temporary has the layout that the surrounding layers prefer.
        let is_temporary = |operand: &Operand| {
            matches!(self.schedule.buffers[operand.buffer], Buffer::Temporary { .. })
        };
        let leader = operands
            .into_iter()
            .filter(|operand| !repeats(&operand.layout))
            .max_by_key(|operand| (is_temporary(operand), operand.buffer));
        leader.map_or_else(
            || row_major_order(self.graph.ty(value).rank()),
            |operand| operand.layout.order(),
        )
    }

    /// The value with any strides.
    pub(super) fn stored(&mut self, value: Value) -> Operand {
        self.stored_if(value, &self.order(value), |_| true)
    }

    /// The value without gaps, with its axes nested in `order`.
    pub(super) fn dense(&mut self, value: Value, order: &[usize]) -> Operand {
        let wanted = Layout::dense(&self.graph.ty(value).shape, order);
        let operand = self.stored_if(value, order, |layout| layout.steps_like(&wanted));
        operand.with_layout(Layout { offset: operand.layout.offset.clone(), ..wanted })
    }

    pub(super) fn row_major(&mut self, value: Value) -> Operand {
        self.dense(value, &row_major_order(self.graph.ty(value).rank()))
    }

    /// The value as all of an input or temporary, in row-major order.
    pub(super) fn whole(&mut self, value: Value) -> Operand {
        let operand = self.row_major(value);
        match self.schedule.fills_buffer(&operand) {
            true => operand,
            false => self.copied(value, &row_major_order(operand.shape().len())),
        }
    }

    /// The value where it is if that `suits`, and else in a new buffer nested in `order`.
    pub(super) fn stored_if(
        &mut self,
        value: Value,
        order: &[usize],
        suits: impl Fn(&Layout) -> bool,
    ) -> Operand {
        self.close(value);
        if let Held::Stored(operand) = self.held(value)
            && suits(&operand.layout)
        {
            return operand.clone();
        }
        let is_constant = self.constant(value).is_some();
        let copy = self.copied(value, order);
        // Later readers are likely to want the same layout, but must still see a constant as one.
        if !is_constant {
            self.values[value.index()] = Some(Held::Stored(copy.clone()));
        }
        copy
    }

    pub(super) fn copied(&mut self, value: Value, order: &[usize]) -> Operand {
        let copy = self.schedule.temporary_in_order(self.graph.ty(value), order);
        self.write(value, &copy);
        copy
    }

    /// Computes or copies the value into a place of its shape and dtype.
    pub(super) fn write(&mut self, value: Value, place: &Operand) {
        if self.close_into(value, place).is_some() {
            return;
        }
        self.close(value);
        match self.held(value).clone() {
            Held::Pending(formula) => self.evaluate(&formula, place),
            Held::Stored(operand) => self.copy(&operand, place),
        }
    }

    pub(super) fn copy(&mut self, from: &Operand, to: &Operand) {
        // Moving a float changes none of its bits.
        let dtype = if from.dtype.size() == 4 { DType::F32 } else { from.dtype };
        let [from_as, to_as] = [from, to].map(|operand| Operand { dtype, ..operand.clone() });
        match formula::is_computed(dtype) && dtype.size() != 2 {
            true => self.evaluate(&Formula::load(&from_as, &self.origin), &to_as),
            false => rushlight_reference::emit_copy(&mut self.schedule, from, to, &self.origin),
        }
    }

    fn evaluate(&mut self, formula: &Formula, place: &Operand) {
        let mut operands = Vec::from_iter(formula.operands().chain([place]).cloned());
        arrange_axes(&mut operands);
        let results = operands.split_off(operands.len() - 1);
        let kernel = Map { cpu: self.packer.cpu.clone(), expression: formula.expression() };
        let flops = place.layout.count() * formula.steps();
        self.push(Call {
            flops,
            fused: formula.fused.clone(),
            ..kernel.call(operands, results, &formula.origin)
        });
    }
}

/// Gives operands of one shape the fewest axes, but at least two, in the order of the last one's memory.
fn arrange_axes(operands: &mut [Operand]) {
    let result = operands[operands.len() - 1].layout.clone();
    let mut axes: Vec<(Size, Vec<Size>)> = Vec::new();
    for axis in result.order().into_iter().filter(|&axis| !result.shape[axis].is(1)) {
        let size = &result.shape[axis];
        let strides =
            Vec::from_iter(operands.iter().map(|operand| operand.layout.strides[axis].clone()));
        match axes.last_mut() {
            Some((outer_size, outer))
                if outer.iter().zip(&strides).all(|(outer, inner)| *outer == inner * size) =>
            {
                (*outer_size, *outer) = (&*outer_size * size, strides);
            }
            _ => axes.push((size.clone(), strides)),
        }
    }
    while axes.len() < 2 {
        axes.insert(0, (Size::ONE, vec![Size::ZERO; operands.len()]));
    }
    // The kernel's tiles span the last two axes, so an operand that runs along another gets that one.
    let last = axes.len() - 1;
    let jumps = |position: &usize| axes[last].1[*position].hint() > 1;
    let across = (0..operands.len())
        .filter(jumps)
        .find_map(|at| axes.iter().position(|(_, strides)| strides[at].is(1)));
    if let Some(axis) = across {
        axes[axis..last].rotate_left(1);
    }
    for (position, operand) in operands.iter_mut().enumerate() {
        (operand.layout.shape, operand.layout.strides) =
            axes.iter().map(|(size, strides)| (size.clone(), strides[position].clone())).unzip();
    }
}

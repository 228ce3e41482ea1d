//! Views, joins and updates, which keep the layout that their inputs have.

use rushlight_backend::{Operand, Step};
use rushlight_ir::{Indexing, Layout, Node, Op, Size, Type, Value, layout};

use super::store::row_major_order;
use super::{Held, Selector};

impl Selector<'_> {
    pub(super) fn view(&mut self, node: &Node) -> Held {
        let (input, shape) = (node.inputs[0], &self.graph.ty(node.outputs[0]).shape);
        let view = |layout: &Layout| node.op.view_layout(layout, shape);
        // A formula under a view that repeats elements would compute each many times.
        let repeats = matches!(node.op, Op::Expand | Op::Strided { .. });
        match self.held(input) {
            Held::Stored(operand) => {
                if let Some(layout) = view(&operand.layout) {
                    return Held::Stored(operand.with_layout(layout));
                }
            }
            Held::Pending(formula) => {
                if let Some(viewed) = formula.viewed(shape, view).filter(|_| !repeats) {
                    return Held::Pending(viewed);
                }
            }
        }
        let (own, ty) = (self.order(input), self.graph.ty(input));
        let order = if view(&Layout::dense(&ty.shape, &own)).is_some() {
            own
        } else {
            row_major_order(ty.rank())
        };
        let operand = self.dense(input, &order);
        Held::Stored(operand.with_layout(
            view(&operand.layout).expect("strides express any view of a row-major tensor"),
        ))
    }

    pub(super) fn movement(&mut self, node: &Node) -> Option<Operand> {
        let output = *node.outputs.first()?;
        match &node.op {
            &Op::Concat { axis } => {
                let largest = *node
                    .inputs
                    .iter()
                    .max_by_key(|&&part| self.graph.ty(part).shape[axis].hint())?;
                let order = self.order_of_result(output, largest);
                let (result, mut start) =
                    (self.schedule.temporary_in_order(self.graph.ty(output), &order), Size::ZERO);
                for &part in &node.inputs {
                    let length = &self.graph.ty(part).shape[axis];
                    self.write(
                        part,
                        &result.with_layout(result.layout.sliced(axis, &start, length, 1)),
                    );
                    start = start + length;
                }
                Some(result)
            }
            Op::UpdateSlice(slice) => {
                let (base, update) = (node.inputs[0], node.inputs[1]);
                // Reading the base after its copy is made would keep the two from being one buffer.
                if self.reads_buffer_of(update, base) {
                    let copy = self.copied(update, &self.order(update));
                    self.values[update.index()] = Some(Held::Stored(copy));
                }
                let result = self.duplicate(base, &self.order_of_result(output, update));
                let length = &self.graph.ty(update).shape[slice.axis];
                let place = result.layout.sliced(slice.axis, &slice.start, length, slice.step);
                self.write(update, &result.with_layout(place));
                Some(result)
            }
            Op::Scatter { .. } => {
                let mut inputs =
                    Vec::from_iter(node.inputs[1..].iter().map(|&input| self.stored(input)));
                inputs.insert(0, self.whole(node.inputs[0]));
                let ty = [self.graph.ty(output).clone()];
                rushlight_reference::emit(&mut self.schedule, &node.op, &inputs, &ty, &node.origin)
                    .pop()
            }
            &Op::Index(indexing) => self.index_in_order(node, indexing),
            _ => None,
        }
    }

    /// Follows `leader`, unless the result is bound to be copied into row-major order.
    fn order_of_result(&self, result: Value, leader: Value) -> Vec<usize> {
        if self.uses.is_output(result) {
            row_major_order(self.graph.ty(result).rank())
        } else {
            self.order(leader)
        }
    }

    fn reads_buffer_of(&self, reader: Value, base: Value) -> bool {
        let Held::Stored(base) = self.held(base) else { return false };
        match self.held(reader) {
            Held::Stored(operand) => operand.buffer == base.buffer,
            Held::Pending(formula) => {
                formula.operands().any(|operand| operand.buffer == base.buffer)
            }
        }
    }

    /// A copy to be written in place, which the runtime can drop if the base is dead by then.
    fn duplicate(&mut self, base: Value, order: &[usize]) -> Operand {
        match self.held(base).clone() {
            Held::Stored(operand) if self.schedule.fills_buffer(&operand) => {
                let buffer = self.schedule.temporary(&operand.ty()).buffer;
                self.schedule.steps.push(Step::Copy { from: operand.buffer, to: buffer });
                Operand { buffer, ..operand }
            }
            _ => self.copied(base, order),
        }
    }

    /// Picks along one axis in the order of the data's memory, so that whole pixels move at once.
    fn index_in_order(&mut self, node: &Node, indexing: Indexing) -> Option<Operand> {
        let &[data, indices] = &node.inputs[..] else { return None };
        let (order, ty) = (self.order(data), self.graph.ty(node.outputs[0]));
        if self.graph.ty(indices).rank() != 1 || ty.rank() < 3 {
            return None;
        }
        let (data, indices, back) =
            (self.stored(data), self.stored(indices), layout::inverse(&order));
        let op = Op::Index(Indexing { axis: back[indexing.axis], ..indexing });
        let inputs = [data.with_layout(data.layout.permuted(&order)), indices];
        let ty = [Type::new(ty.dtype, order.iter().map(|&axis| &ty.shape[axis]))];
        let result =
            rushlight_reference::emit(&mut self.schedule, &op, &inputs, &ty, &node.origin).pop()?;
        Some(result.with_layout(result.layout.permuted(&back)))
    }
}

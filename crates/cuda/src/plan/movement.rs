//! Views, joins, updates, and the layouts that other people's kernels ask for.

use rushlight_backend::{Call, Operand, Step};
use rushlight_ir::{ExternalCall, Layout, Op, Size, Slice, Type, Value};

use super::{Formula, Planned, Planner, Work};

impl Planner<'_> {
    pub(super) fn view(&mut self, op: &Op, input: &Formula, shape: &[Size]) -> Formula {
        let view = |layout: &Layout| op.view_layout(layout, shape);
        // Work on what is read would be done again for each repeat.
        let repeats =
            matches!(op, Op::Expand | Op::Strided { .. }) && input.loads().next().is_some();
        let input = if repeats { self.plain(input) } else { input.clone() };
        input.viewed(shape, view).unwrap_or_else(|| {
            let copy = Formula::load(&self.row_major_copy(&input.before_widening()));
            let viewed = copy.cast(input.dtype()).viewed(shape, view);
            viewed.expect("strides express any view of a row-major tensor")
        })
    }

    pub(super) fn concat(
        &mut self,
        axis: usize,
        parts: &[Formula],
        ty: &Type,
        own: Value,
    ) -> Formula {
        let others = (0..ty.rank()).filter(|&other| other != axis);
        if let Some(packed) = self.packed(parts, &Vec::from_iter([axis].into_iter().chain(others)))
        {
            return packed;
        }
        let result = match parts.iter().max_by_key(|part| part.shape[axis].hint()) {
            Some(largest) if !self.graph.outputs.contains(&own) => {
                self.schedule.temporary_in_order(ty, &largest.order())
            }
            _ => self.schedule.temporary(ty),
        };
        let mut start = Size::ZERO;
        for part in parts {
            let length = &part.shape[axis];
            self.map(part, &result.with_layout(result.layout.sliced(axis, &start, length, 1)));
            start = start + length;
        }
        Formula::load(&result)
    }

    pub(super) fn update_slice(&mut self, slice: &Slice, inputs: &[Formula]) -> Formula {
        let (result, update) = (self.writable_copy(&inputs[0]), &inputs[1]);
        let length = &update.shape[slice.axis];
        let place = result.layout.sliced(slice.axis, &slice.start, length, slice.step);
        self.map(update, &result.with_layout(place));
        Formula::load(&result)
    }

    pub(super) fn scatter(&mut self, op: &Op, inputs: &[Formula]) -> Formula {
        let mut read = vec![inputs[1].clone()];
        read.extend(inputs[2..].iter().map(|indices| self.plain(indices)));
        let result = self.writable_copy(&inputs[0]);
        self.task(Work::Primitive(op.clone()), read, std::slice::from_ref(&result), Size::ZERO);
        Formula::load(&result)
    }

    /// Row-major. The runtime drops the copy if the base is dead by then.
    fn writable_copy(&mut self, base: &Formula) -> Operand {
        let Some(base) = self.as_whole(base) else { return self.row_major_copy(base) };
        let copy = self.schedule.temporary(&base.ty());
        self.planned.push(Planned::Step(Step::Copy { from: base.buffer, to: copy.buffer }));
        copy
    }

    /// The kernel gets the inputs that it changes as its last outputs, and not among its inputs.
    pub(super) fn external(
        &mut self,
        call: &ExternalCall,
        inputs: &[Formula],
        types: &[Type],
    ) -> Vec<Formula> {
        let fresh = types[..types.len() - call.written.len()].iter();
        let mut results = Vec::from_iter(fresh.map(|ty| self.schedule.temporary(ty)));
        let mut read = Vec::new();
        for (position, (input, order)) in inputs.iter().zip(&call.orders).enumerate() {
            let wanted = Layout::dense(&input.shape, order);
            let fitting = input.as_load().filter(|own| own.layout.steps_like(&wanted));
            match (call.written.contains(&position), fitting) {
                (true, _) if wanted.is_contiguous() => results.push(self.writable_copy(input)),
                (true, _) => results.push(self.stored_in_order(input, order)),
                (false, None) => read.push(self.stored_in_order(input, order)),
                (false, Some(own)) => {
                    read.push(
                        own.with_layout(Layout { offset: own.layout.offset.clone(), ..wanted }),
                    );
                }
            }
        }
        let step = Step::Call(Call::external(call, read, results.clone(), &self.origin));
        self.planned.push(Planned::Step(step));
        results.iter().map(Formula::load).collect()
    }
}

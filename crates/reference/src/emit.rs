//! Turns one primitive into steps of a schedule.

use rushlight_backend::{Call, Operand, Schedule, Step};
use rushlight_ir::{ExternalCall, Layout, Op, Origin, Size, Type};

use crate::kernels::{self, Operator};

/// Whether [`emit`] handles it: every primitive but the control ones, those that decompose and
/// those that belong to a device.
pub fn takes(op: &Op) -> bool {
    !op.decomposes()
        && !op.is_control()
        && !matches!(op, Op::External(call) if call.device.is_some())
}

/// Appends the steps for one verified node and returns its results. Constants and views add no
/// step where strides can express them. Other results are new row-major temporaries.
///
/// # Panics
/// If [`takes`] refuses the primitive.
pub fn emit(
    schedule: &mut Schedule,
    op: &Op,
    inputs: &[Operand],
    results: &[Type],
    origin: &Origin,
) -> Vec<Operand> {
    let result = match op {
        Op::Constant(tensor) => schedule.constant(tensor),
        _ if op.is_view() => view(schedule, op, &inputs[0], &results[0].shape, origin),
        Op::Concat { axis } => {
            let result = schedule.temporary(&results[0]);
            let mut start = Size::ZERO;
            for part in inputs {
                let length = &part.shape()[*axis];
                let place = result.with_layout(result.layout.sliced(*axis, &start, length, 1));
                emit_copy(schedule, part, &place, origin);
                start = start + length;
            }
            result
        }
        Op::UpdateSlice(slice) => {
            let result = duplicate(schedule, &inputs[0], origin);
            let length = &inputs[1].shape()[slice.axis];
            let place = result.layout.sliced(slice.axis, &slice.start, length, slice.step);
            emit_copy(schedule, &inputs[1], &result.with_layout(place), origin);
            result
        }
        &Op::Scatter { indexing, combine } => {
            let result = duplicate(schedule, &inputs[0], origin);
            let kernel = kernels::Scatter { indexing, combine };
            schedule.steps.push(Step::Call(kernel.call(&inputs[1..], &result, origin)));
            result
        }
        Op::Kernel(kernel) => {
            let inputs = inputs.iter().map(|input| row_major(schedule, input, origin)).collect();
            let results = Vec::from_iter(results.iter().map(|ty| schedule.temporary(ty)));
            let call = Call::new(&kernel.operator, (), inputs, results.clone(), origin);
            schedule.steps.push(Step::Call(Call { scalars: kernel.scalars.clone(), ..call }));
            return results;
        }
        Op::External(call) => return external(schedule, call, inputs, results, origin),
        _ => {
            assert!(takes(op), "the reference backend cannot run {op}");
            let result = schedule.temporary(&results[0]);
            schedule.steps.push(Step::Call(single_call(op, inputs, &result, origin)));
            result
        }
    };
    vec![result]
}

/// Appends a copy, or a cast if the dtypes differ, between operands of one shape and any strides.
pub fn emit_copy(schedule: &mut Schedule, from: &Operand, to: &Operand, origin: &Origin) {
    schedule.steps.push(Step::Call(kernels::Convert.call(std::slice::from_ref(from), to, origin)));
}

/// The operand itself if it is all of an input or temporary in row-major order, else such a copy.
pub fn whole(schedule: &mut Schedule, operand: &Operand, origin: &Origin) -> Operand {
    if is_whole(schedule, operand) { operand.clone() } else { copied(schedule, operand, origin) }
}

fn is_whole(schedule: &Schedule, operand: &Operand) -> bool {
    operand.layout.is_contiguous() && schedule.fills_buffer(operand)
}

fn row_major(schedule: &mut Schedule, operand: &Operand, origin: &Origin) -> Operand {
    if !operand.layout.is_contiguous() {
        return copied(schedule, operand, origin);
    }
    // Axes of size 1 may have any stride, which another's kernel need not expect.
    let offset = operand.layout.offset.clone();
    operand.with_layout(Layout { offset, ..Layout::contiguous(operand.shape()) })
}

/// The kernel gets the inputs that it changes as its last outputs, and not among its inputs.
fn external(
    schedule: &mut Schedule,
    call: &ExternalCall,
    inputs: &[Operand],
    results: &[Type],
    origin: &Origin,
) -> Vec<Operand> {
    let new = &results[..results.len() - call.written.len()];
    let mut outputs = Vec::from_iter(new.iter().map(|ty| schedule.temporary(ty)));
    let mut read = Vec::new();
    for (position, (input, order)) in inputs.iter().zip(&call.orders).enumerate() {
        let wanted = Layout::dense(input.shape(), order);
        let is_written = call.written.contains(&position);
        let operand = if is_written && wanted.is_contiguous() {
            duplicate(schedule, input, origin)
        } else if !is_written && input.layout.steps_like(&wanted) {
            input.with_layout(Layout { offset: input.layout.offset.clone(), ..wanted })
        } else {
            let copy = schedule.temporary_in_order(&input.ty(), order);
            emit_copy(schedule, input, &copy, origin);
            copy
        };
        if is_written { &mut outputs } else { &mut read }.push(operand);
    }
    schedule.steps.push(Step::Call(Call::external(call, read, outputs.clone(), origin)));
    outputs
}

fn copied(schedule: &mut Schedule, operand: &Operand, origin: &Origin) -> Operand {
    let copy = schedule.temporary(&operand.ty());
    emit_copy(schedule, operand, &copy, origin);
    copy
}

/// A copy to be written in place, which the runtime can drop if the base is dead by then.
fn duplicate(schedule: &mut Schedule, base: &Operand, origin: &Origin) -> Operand {
    if !is_whole(schedule, base) {
        return copied(schedule, base, origin);
    }
    let copy = schedule.temporary(&base.ty());
    schedule.steps.push(Step::Copy { from: base.buffer, to: copy.buffer });
    copy
}

fn view(
    schedule: &mut Schedule,
    op: &Op,
    input: &Operand,
    shape: &[Size],
    origin: &Origin,
) -> Operand {
    if let Some(layout) = op.view_layout(&input.layout, shape) {
        return input.with_layout(layout);
    }
    let copy = copied(schedule, input, origin);
    let layout = op.view_layout(&copy.layout, shape);
    copy.with_layout(layout.expect("strides express any view of a row-major tensor"))
}

fn single_call(op: &Op, inputs: &[Operand], result: &Operand, origin: &Origin) -> Call {
    let flops = |depth: &[Size]| result.layout.count() * depth.iter().product::<Size>() * 2;
    match op.clone() {
        Op::Scalar(value) => {
            Call { scalars: vec![value], ..kernels::Scalar.call(inputs, result, origin) }
        }
        Op::Iota => kernels::Iota.call(inputs, result, origin),
        Op::Elementwise(function) => kernels::Elementwise(function).call(inputs, result, origin),
        Op::Cast => kernels::Convert.call(inputs, result, origin),
        Op::Index(indexing) => kernels::Index(indexing).call(inputs, result, origin),
        Op::Nonzero => kernels::Nonzero.call(inputs, result, origin),
        Op::Reduce { reduction, axes } => {
            kernels::Reduce { reduction, axes }.call(inputs, result, origin)
        }
        Op::ArgReduce { largest, axis } => {
            kernels::ArgReduce { largest, axis }.call(inputs, result, origin)
        }
        Op::Scan { reduction, axis } => {
            kernels::Scan { reduction, axis }.call(inputs, result, origin)
        }
        Op::ArgSort { descending, axis } => {
            kernels::ArgSort { descending, axis }.call(inputs, result, origin)
        }
        Op::MatMul => {
            let flops = flops(&inputs[0].shape()[inputs[0].shape().len() - 1..]);
            Call { flops, ..kernels::MatMul.call(inputs, result, origin) }
        }
        Op::Convolution { window, groups } => {
            let flops = flops(&inputs[1].shape()[1..]);
            Call { flops, ..kernels::Convolution { window, groups }.call(inputs, result, origin) }
        }
        Op::Pool { reduction, window } => {
            kernels::Pool { reduction, window }.call(inputs, result, origin)
        }
        _ => unreachable!("{op} is not a single call"),
    }
}

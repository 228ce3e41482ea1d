//! Rewrites of one or two nodes that change no bit of a result.

use rushlight_ir::{DType, Function, Op, Type, Var};

use crate::patterns::{repeated_axes, uniform, without_repeats};

/// A shorter way to the node's result, if there is one.
pub fn shorten<'b>(op: &Op, inputs: &[Var<'b>], results: &[Type]) -> Option<Var<'b>> {
    let (&x, [result]) = (inputs.first()?, results) else { return None };
    let directly = |source: Var<'b>| match source.ty() == *result {
        true => source,
        false => x.builder.op(op.clone(), &[source], result.clone()),
    };
    match op {
        Op::Reshape | Op::Expand | Op::Cast if x.ty() == *result => Some(x),
        Op::Elementwise(Function::Mul | Function::Div) if is_one(inputs[1]) => Some(x),
        Op::Elementwise(Function::Mul) if is_one(x) => Some(inputs[1]),
        Op::Elementwise(Function::Add) if x.dtype() == DType::I64 => {
            (uniform(inputs[1])? == 0.0).then_some(x)
        }
        Op::Elementwise(Function::Select) => Some(inputs[if uniform(x)? == 0.0 { 2 } else { 1 }]),
        Op::Reshape | Op::Expand | Op::Cast | Op::Permute(_) => match (op, x.producer()?) {
            (Op::Reshape, (Op::Reshape, sources)) | (Op::Expand, (Op::Expand, sources)) => {
                Some(directly(sources[0]))
            }
            (Op::Cast, (Op::Cast, sources)) if widens(sources[0].dtype(), x.dtype()) => {
                Some(directly(sources[0]))
            }
            (Op::Permute(outer), (Op::Permute(inner), sources)) => {
                Some(sources[0].permute(&Vec::from_iter(outer.iter().map(|&axis| inner[axis]))))
            }
            _ => None,
        },
        _ => None,
    }
}

/// The operands and result of an elementwise node before they are broadcast, if all of the operands
/// repeat along some axis.
pub fn before_broadcast<'b>(
    op: &Op,
    inputs: &[Var<'b>],
    results: &[Type],
) -> Option<(Vec<Var<'b>>, Type)> {
    use Function::{Div, FloorDiv, Fmod, Remainder};
    match op {
        // An empty result must not raise for a division that it does not hold.
        Op::Elementwise(Div | FloorDiv | Fmod | Remainder) if !results[0].dtype.is_float() => None,
        Op::Elementwise(_) | Op::Cast => {
            let mut shared = Vec::from_iter(results[0].shape.iter().map(|size| !size.is(1)));
            for &input in inputs {
                shared.iter_mut().zip(repeated_axes(input)).for_each(|(all, own)| *all &= own);
                shared.contains(&true).then_some(())?;
            }
            let inputs = Vec::from_iter(inputs.iter().map(|&x| without_repeats(x, &shared)));
            let shape = inputs[0].shape();
            Some((inputs, Type { dtype: results[0].dtype, shape }))
        }
        _ => None,
    }
}

fn is_one(x: Var<'_>) -> bool {
    uniform(x) == Some(1.0)
}

/// Whether every value of one float dtype is a value of the other.
fn widens(from: DType, to: DType) -> bool {
    from.is_float() && matches!(to, DType::F32 | DType::F64) && from.size() < to.size()
}

//! Rewrites of one or two nodes that change no bit of a result.

use rushlight_ir::{DType, Function, Op, Type, Var};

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

fn is_one(x: Var<'_>) -> bool {
    uniform(x) == Some(1.0)
}

/// Whether every value of one float dtype is a value of the other.
fn widens(from: DType, to: DType) -> bool {
    from.is_float() && matches!(to, DType::F32 | DType::F64) && from.size() < to.size()
}

/// The value of a real constant whose elements are all one element of its storage.
pub fn uniform(mut x: Var<'_>) -> Option<f64> {
    loop {
        match x.producer()? {
            (Op::Constant(tensor), _) if tensor.is_uniform() => {
                return match tensor.dtype() {
                    DType::F32 => Some(tensor.elements::<f32>()[0].into()),
                    DType::F64 => Some(tensor.elements::<f64>()[0]),
                    DType::I64 => Some(tensor.elements::<i64>()[0] as f64),
                    _ => None,
                };
            }
            (op, inputs) if op.is_view() => x = inputs[0],
            _ => return None,
        }
    }
}

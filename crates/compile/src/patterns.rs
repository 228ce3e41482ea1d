//! Ways to look at how a value was made.

use rushlight_ir::{DType, Function, Layout, Op, Size, Type, Var};

use crate::identities::shorten;

/// The first input of the node that gives `x`, if that node is `op`.
pub fn input_of<'b>(x: Var<'b>, op: Op) -> Option<Var<'b>> {
    x.producer().filter(|(own, _)| *own == op).map(|(_, inputs)| inputs[0])
}

pub fn operands<'b, const N: usize>(x: Var<'b>, function: Function) -> Option<[Var<'b>; N]> {
    let (op, inputs) = x.producer()?;
    inputs.try_into().ok().filter(|_| op == Op::Elementwise(function))
}

/// What `test` gives for the operands of a commutative function, in either order.
pub fn either<'b, T>(
    x: Var<'b>,
    function: Function,
    test: impl Fn(Var<'b>, Var<'b>) -> Option<T>,
) -> Option<T> {
    let [a, b] = operands(x, function)?;
    test(a, b).or_else(|| test(b, a))
}

/// The other operand of a commutative function that has `constant` as one.
pub fn beside<'b>(x: Var<'b>, function: Function, constant: f64) -> Option<Var<'b>> {
    either(x, function, |other, own| is_about(own, constant).then_some(other))
}

/// Whether every element is `constant`, as float32 rounds it.
pub fn is_about(x: Var<'_>, constant: f64) -> bool {
    uniform(x).is_some_and(|own| own as f32 == constant as f32)
}

/// The same elements in the same order, before any reshape.
pub fn unshaped(x: Var<'_>) -> Var<'_> {
    input_of(x, Op::Reshape).map_or(x, unshaped)
}

/// What `change` makes of the value that `x` is a view of, under the same views.
pub fn under_views<'b>(
    x: Var<'b>,
    change: &mut dyn FnMut(Var<'b>) -> Option<Var<'b>>,
) -> Option<Var<'b>> {
    match x.producer() {
        Some((op, inputs)) if op.is_view() => {
            let changed = under_views(inputs[0], change)?;
            let result = [Type { dtype: changed.dtype(), shape: x.shape() }];
            let viewed = changed.constant().and_then(|tensor| {
                let layout = op.view_layout(&tensor.layout(), &x.shape())?;
                Some(x.builder.constant(tensor.with_layout(&layout)?))
            });
            let viewed = viewed.or_else(|| shorten(&op, &[changed], &result));
            Some(viewed.unwrap_or_else(|| x.builder.node(op, &[changed], result.into())[0]))
        }
        _ => change(x),
    }
}

/// For each axis, whether it is known to repeat one element.
pub fn repeated_axes(x: Var<'_>) -> Vec<bool> {
    match x.producer() {
        Some((Op::Expand, inputs)) => {
            let sizes = inputs[0].shape().into_iter().zip(repeated_axes(inputs[0]));
            sizes.map(|(size, repeats)| repeats || size.is(1)).collect()
        }
        Some((Op::Constant(tensor), _)) => {
            let axes = tensor.shape().iter().zip(tensor.strides());
            axes.map(|(&size, &stride)| size == 1 || size > 1 && stride == 0).collect()
        }
        _ => x.shape().iter().map(|size| size.is(1)).collect(),
    }
}

/// The value with size 1 on the chosen axes, which are among its [`repeated_axes`].
pub fn without_repeats<'b>(x: Var<'b>, chosen: &[bool]) -> Var<'b> {
    let sizes = x.shape().into_iter().zip(chosen);
    let shape = Vec::from_iter(sizes.map(|(size, &chosen)| if chosen { Size::ONE } else { size }));
    match x.producer() {
        _ if shape == x.shape() => x,
        Some((Op::Constant(tensor), _)) => {
            let corner = tensor.with_layout(&Layout { shape, ..tensor.layout() });
            x.builder.constant(corner.expect("a repeated axis is not empty"))
        }
        Some((_, inputs)) => without_repeats(inputs[0], chosen).expand(&shape),
        None => x,
    }
}

/// The smallest value that broadcasts to `x`.
pub fn compact(x: Var<'_>) -> Var<'_> {
    without_repeats(x, &repeated_axes(x))
}

/// One element for each place on the last axis, if `x` is constant and varies along no other.
pub fn constant_row(x: Var<'_>) -> Option<Var<'_>> {
    let (repeated, columns) = (repeated_axes(x), x.shape().pop()?);
    repeated[..x.last_axis()].iter().all(|&repeats| repeats).then_some(())?;
    let row = compact(x).constant()?;
    let layout = row.layout().reshaped(&[row.count().into()])?.expanded(&[columns]);
    Some(x.builder.constant(row.with_layout(&layout)?))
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
                    DType::Bool => Some((tensor.bytes()[0] != 0).into()),
                    _ => None,
                };
            }
            (op, inputs) if op.is_view() => x = inputs[0],
            _ => return None,
        }
    }
}

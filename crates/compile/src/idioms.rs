//! Finds primitives that models write out by hand.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rushlight_ir::{DType, Function, Layout, Op, Reduction, Type, Var};

use crate::identities::uniform;

/// The node's result as one larger primitive, if it is the end of one.
pub fn recognize<'b>(op: &Op, inputs: &[Var<'b>]) -> Option<Var<'b>> {
    match (op, inputs) {
        (Op::Elementwise(Function::Mul), &[a, b]) if a.dtype() == DType::F32 => {
            let idioms = [rms_norm, weighted_norm, silu, gelu_tanh];
            idioms.iter().find_map(|idiom| idiom(a, b).or_else(|| idiom(b, a)))
        }
        (Op::Attention { .. }, [query, key, value, mask @ ..]) => {
            let (key, value) = (unrepeated(*key)?, unrepeated(*value)?);
            let result = Type::new(query.dtype(), query.shape_with(3, value.size(3)));
            (key.size(1) == value.size(1)).then(|| {
                query.builder.op(op.clone(), &[&[*query, key, value], mask].concat(), result)
            })
        }
        _ => None,
    }
}

fn input_of<'b>(x: Var<'b>, op: Op) -> Option<Var<'b>> {
    x.producer().filter(|(own, _)| *own == op).map(|(_, inputs)| inputs[0])
}

fn operands<'b>(x: Var<'b>, function: Function) -> Option<[Var<'b>; 2]> {
    let (op, inputs) = x.producer()?;
    (op == Op::Elementwise(function)).then(|| [inputs[0], inputs[1]])
}

/// What `test` gives for the operands of a commutative function, in either order.
fn either<'b, T>(
    x: Var<'b>,
    function: Function,
    test: impl Fn(Var<'b>, Var<'b>) -> Option<T>,
) -> Option<T> {
    let [a, b] = operands(x, function)?;
    test(a, b).or_else(|| test(b, a))
}

/// The other operand of a commutative function that has `constant` as one.
fn beside<'b>(x: Var<'b>, function: Function, constant: f64) -> Option<Var<'b>> {
    either(x, function, |other, own| (uniform(own)? as f32 == constant as f32).then_some(other))
}

/// `x * rsqrt(mean(x * x) + epsilon)` over the last axis.
fn rms_norm<'b>(x: Var<'b>, factor: Var<'b>) -> Option<Var<'b>> {
    let shifted = input_of(input_of(factor, Op::Expand)?, Op::Elementwise(Function::Rsqrt))?;
    let (mean, epsilon) =
        either(shifted, Function::Add, |mean, epsilon| Some((mean, uniform(epsilon)?)))?;
    let [total, count] = operands(mean, Function::Div)?;
    let sum = Op::Reduce { reduction: Reduction::Sum, axes: vec![x.last_axis()] };
    let squares = input_of(input_of(total, Op::Reshape)?, sum)?;
    let matches = operands(squares, Function::Mul)? == [x, x]
        && total.shape() == x.shape_keeping(&[x.last_axis()])
        && uniform(count)? == x.size(x.last_axis()).known()? as f64;
    matches.then(|| x.normalize(false, epsilon.into(), None, None))
}

/// A norm without weights, times one value for each column.
fn weighted_norm<'b>(normal: Var<'b>, weight: Var<'b>) -> Option<Var<'b>> {
    let (Op::Normalize { centered, epsilon, weight: false, bias: false }, inputs) =
        normal.producer()?
    else {
        return None;
    };
    let row = input_of(weight, Op::Expand).unwrap_or(weight).constant()?;
    let (columns, leading) = row.shape().split_last()?;
    let is_row = normal.size(normal.last_axis()).known_usize() == Some(*columns)
        && leading
            .iter()
            .zip(row.strides())
            .all(|(&size, &stride)| size == 1 || size > 1 && stride == 0);
    let row = row.with_layout(&Layout {
        shape: vec![(*columns).into()],
        strides: vec![(*row.strides().last()?).into()],
        offset: row.offset().into(),
    })?;
    is_row.then(|| inputs[0].normalize(centered, epsilon, Some(normal.builder.constant(row)), None))
}

fn silu<'b>(x: Var<'b>, gate: Var<'b>) -> Option<Var<'b>> {
    (input_of(gate, Op::Elementwise(Function::Sigmoid))? == x).then(|| x.unary(Function::Silu))
}

/// `0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x³)))`.
fn gelu_tanh<'b>(half: Var<'b>, gate: Var<'b>) -> Option<Var<'b>> {
    let x = beside(half, Function::Mul, 0.5)?;
    let angle = input_of(beside(gate, Function::Add, 1.0)?, Op::Elementwise(Function::Tanh))?;
    let polynomial = beside(angle, Function::Mul, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
    let beside_x =
        |value, function| either(value, function, |other, own| (own == x).then_some(other));
    let cube = beside(beside_x(polynomial, Function::Add)?, Function::Mul, 0.044715)?;
    (beside_x(beside_x(cube, Function::Mul)?, Function::Mul)? == x)
        .then(|| x.unary(Function::GeluTanh))
}

/// Keys or values before each head was repeated for a group of queries.
fn unrepeated(heads: Var<'_>) -> Option<Var<'_>> {
    let repeated = input_of(heads, Op::Reshape)?;
    let grouped = input_of(repeated, Op::Expand).filter(|grouped| grouped.rank() == 5)?;
    let merged =
        [grouped.size(0), grouped.size(1) * repeated.size(2), grouped.size(3), grouped.size(4)];
    let matches = grouped.shape() == repeated.shape_with(2, 1) && heads.shape() == merged;
    matches.then(|| grouped.squeeze(2))
}

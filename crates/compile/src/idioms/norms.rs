//! Layer and RMS norms over one axis.

use rushlight_ir::{Function, Op, Reduction, Var};

use crate::patterns::{constant_row, either, input_of, operands, uniform, unshaped};

/// `x * rsqrt(mean(x²) + epsilon)`.
pub fn unweighted<'b>(x: Var<'b>, factor: Var<'b>) -> Option<Var<'b>> {
    norm(x, factor, Function::Rsqrt)
}

/// `x / sqrt(mean(x²) + epsilon)`.
pub fn divided<'b>(x: Var<'b>, divisor: Var<'b>) -> Option<Var<'b>> {
    norm(x, divisor, Function::Sqrt)
}

fn norm<'b>(x: Var<'b>, spread: Var<'b>, root: Function) -> Option<Var<'b>> {
    let per_row = input_of(spread, Op::Expand)?;
    let [shifted] = operands(unshaped(per_row), root)?;
    let (mean, epsilon) =
        either(unshaped(shifted), Function::Add, |mean, epsilon| Some((mean, uniform(epsilon)?)))?;
    let (squares, axis) = averaged(mean)?;
    (operands(squares, Function::Mul)? == [x, x] && per_row.shape() == x.shape_keeping(&[axis]))
        .then_some(())?;
    let uncentered = operands(x, Function::Sub).filter(|&[whole, mean]| {
        let mean = input_of(mean, Op::Expand).filter(|mean| mean.shape() == per_row.shape());
        mean.and_then(averaged) == Some((whole, axis))
    });
    let rows = uncentered.map_or(x, |[whole, _]| whole).move_axis(axis, x.last_axis());
    let normal = rows.normalize(uncentered.is_some(), epsilon.into(), None, None);
    Some(normal.move_axis(x.last_axis(), axis))
}

/// What `mean` is the mean of, and over which axis.
fn averaged(mean: Var<'_>) -> Option<(Var<'_>, usize)> {
    let [total, count] = operands(unshaped(mean), Function::Div)?;
    let (Op::Reduce { reduction: Reduction::Sum, axes }, inputs) = unshaped(total).producer()?
    else {
        return None;
    };
    let &[axis] = &axes[..] else { return None };
    (uniform(count)? == inputs[0].size(axis).known()? as f64).then_some((inputs[0], axis))
}

/// A norm without weights, times one value for each column.
pub fn weighted<'b>(normal: Var<'b>, weight: Var<'b>) -> Option<Var<'b>> {
    let (Op::Normalize { centered, epsilon, weight: false, bias: false }, inputs) =
        normal.producer()?
    else {
        return None;
    };
    Some(inputs[0].normalize(centered, epsilon, Some(constant_row(weight)?), None))
}

/// A norm without a bias, plus one value for each column.
pub fn biased<'b>(normal: Var<'b>, bias: Var<'b>) -> Option<Var<'b>> {
    let (Op::Normalize { centered, epsilon, bias: false, .. }, inputs) = normal.producer()? else {
        return None;
    };
    Some(inputs[0].normalize(centered, epsilon, inputs.get(1).copied(), Some(constant_row(bias)?)))
}

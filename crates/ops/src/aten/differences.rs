//! Finite differences and the trapezoid rule.

use rushlight_ir::{DType, Expr, Reduction, Var};

use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::{inexact, promote_all, result_type};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("diff", |c| {
        let (x, axis) = c.input_and_axis()?;
        let parts =
            [c.optional("prepend", Call::tensor)?, Some(x), c.optional("append", Call::tensor)?];
        let order = c.count("n")?;
        if order == 0 {
            return Ok(x);
        }
        let x = c.builder.concat(&promote_all(&Vec::from_iter(parts.into_iter().flatten()))?, axis);
        let steps = order.min(x.size(axis).bounds().1.max(0).try_into().unwrap_or(order));
        if steps > HIGHEST_ORDER {
            return Err(format!("differences of an order above {HIGHEST_ORDER} are not supported"));
        }
        Ok((0..steps).fold(x, |x, _| difference(x, axis)))
    });
    table.op("trapezoid.x trapezoid.dx trapz.x trapz.dx", |c| {
        trapezoids(c, |areas, axis| areas.sum(&[axis]))
    });
    table.op("cumulative_trapezoid.x cumulative_trapezoid.dx", |c| {
        trapezoids(c, |areas, axis| areas.scan(Reduction::Sum, axis))
    });
    table.multi(
        "gradient.scalarint gradient.scalararray gradient.array gradient.scalarrayint \
         gradient.scalarrayarray gradient.tensorarrayint gradient.tensorarray",
        gradient,
    );
}

/// Each order adds nodes to the graph.
const HIGHEST_ORDER: usize = 1 << 16;

/// Every element but the last, and every element but the first.
fn neighbours(x: Var<'_>, axis: usize) -> [Var<'_>; 2] {
    let length = (x.size(axis) - 1).maximum(0);
    [x.slice(axis, 0, &length, 1), x.slice(axis, x.size(axis) - &length, &length, 1)]
}

fn difference(x: Var<'_>, axis: usize) -> Var<'_> {
    let [earlier, later] = neighbours(x, axis);
    if x.dtype() == DType::Bool { later.differs(earlier) } else { later - earlier }
}

/// Applies `total` to the area of each trapezoid.
fn trapezoids<'b>(c: &Call<'b>, total: fn(Var<'b>, usize) -> Var<'b>) -> Result<Var<'b>> {
    let (y, axis) = c.input_and_axis()?;
    let widths = match c.optional("x", Call::tensor)? {
        Some(x) if x.rank() == 1 => difference(x, 0).along(axis, y.rank()).into(),
        Some(x) => difference(x.with_rank(y.rank()), axis).into(),
        None => c.arg("dx").clone(),
    };
    let dtype = inexact(result_type([&y.into(), &widths])?);
    // With integer positions, the doubled areas wrap as integers do.
    let exact = if c.has("x") { result_type([&y.into(), &widths])? } else { dtype }.compute();
    let [left, right] = neighbours(y.cast(exact), axis);
    let doubled = ((left + right) * operand(c, &widths, exact)?).cast(dtype.compute());
    Ok((total(doubled, axis) / 2).cast(dtype))
}

fn operand<'b>(c: &Call<'b>, value: &Arg<'b>, dtype: DType) -> Result<Var<'b>> {
    match value {
        Arg::Tensor(tensor) => Ok(tensor.cast(dtype)),
        Arg::Scalar(number) => Ok(c.builder.scalar(dtype, number)),
        _ => Err("a spacing must be a tensor or a number".into()),
    }
}

fn gradient<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let x = c.input()?;
    let axes = c.optional("dim", |c, name| c.axes(name, x.rank()))?;
    let axes = axes.unwrap_or_else(|| (0..x.rank()).collect());
    let spacings = match c.arg("spacing") {
        Arg::List(each) if each.len() == axes.len() => each.clone(),
        Arg::List(_) => return Err("each axis needs one spacing".into()),
        Arg::None => vec![1.into(); axes.len()],
        shared => vec![shared.clone(); axes.len()],
    };
    let order = c.count("edge_order")?;
    let along = |(axis, spacing): (usize, &Arg<'b>)| {
        let dtype = inexact(result_type([&x.into(), spacing])?);
        let spacing = operand(c, spacing, dtype.compute())?;
        let steps = match spacing.rank() {
            0 => spacing.expand(&[x.size(axis) - 1]),
            _ => difference(spacing.conform(&[x.size(axis)]), 0),
        };
        let template = "an axis of size {} is too short for edges of order {}";
        c.builder.require(
            Expr::less(order, x.size(axis)),
            template,
            &[x.size(axis).into(), order.into()],
        );
        let steps = steps.along(axis, x.rank());
        Ok(derivative(x.cast(dtype.compute()), steps, axis, order == 2).cast(dtype))
    };
    axes.into_iter().zip(&spacings).map(along).collect()
}

/// The slope of the parabola through each point and its neighbours. The ends take that of the
/// nearest parabola if `curved_ends`, and else that of the nearest chord.
fn derivative<'b>(x: Var<'b>, steps: Var<'b>, axis: usize, curved_ends: bool) -> Var<'b> {
    let slopes = difference(x, axis) / steps;
    let ([before, after], [left, right]) = (neighbours(steps, axis), neighbours(slopes, axis));
    let inner = (left * after + right * before) / (before + after);
    let first = |x: Var<'b>| x.narrow(axis, 0, 1);
    let last = |x: Var<'b>| x.narrow(axis, x.size(axis) - 1, 1);
    // A chord's slope is the mean of the parabola's slopes at its ends.
    let end = |pick: &dyn Fn(Var<'b>) -> Var<'b>| match curved_ends {
        true => pick(slopes) * 2 - pick(inner),
        false => pick(slopes),
    };
    x.builder.concat(&[end(&first), inner, end(&last)], axis)
}

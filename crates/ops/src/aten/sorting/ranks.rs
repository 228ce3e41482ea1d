//! Medians, quantiles and modes.

use rushlight_ir::{DType, Expr, Function, Message, Reduction, Size, Var};

use super::first_in_order;
use super::unique::run_starts;
use crate::Result;
use crate::aten::reductions::{pick, reduced_axes};
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi("kthvalue", |c| {
        let rank = c.size("k")?;
        pick(c, |x, axis| Ok(first_in_order(x, axis, &rank, false).narrow(axis, &rank - 1, 1)))
    });
    table.multi("mode", |c| {
        pick(c, |x, axis| {
            let order = x.arg_sort(false, axis);
            let positions = c.builder.positions(x.size(axis), axis, x.rank());
            let sorted = x.gather(axis, order);
            let starts = run_starts(sorted, axis, |earlier, later| earlier.differs(later));
            let lengths = positions - positions.where_(starts, 0).scan(Reduction::Max, axis);
            Ok(order.gather(axis, lengths.arg_reduce(true, axis).unsqueeze(axis)))
        })
    });
    for (prefix, skips_nan) in [("", false), ("nan", true)] {
        table.op(&format!("{prefix}median"), move |c| {
            let x = c.input()?.flatten();
            // The median of nothing is NaN.
            let x = x.pad(0, 0, (Size::ONE - x.count()).maximum(0), f64::NAN);
            Ok(x.take(0, median_position(x, 0, skips_nan)).reshape(&[]))
        });
        table.multi(&format!("{prefix}median.dim"), move |c| {
            pick(c, |x, axis| Ok(median_position(x, axis, skips_nan)))
        });
        table.op(&format!("{prefix}quantile {prefix}quantile.scalar"), move |c| {
            quantile(c, skips_nan)
        });
    }
}

/// How many elements of each line are not NaN. They come first when it is sorted.
fn count_numbers(x: Var<'_>, axis: usize) -> Var<'_> {
    (!x.is_nan()).cast(DType::I64).reduce_keeping(Reduction::Sum, &[axis])
}

/// Where the lower median is, or else the first NaN.
fn median_position(x: Var<'_>, axis: usize, skips_nan: bool) -> Var<'_> {
    let numbers = count_numbers(x, axis);
    let middle = (numbers - 1).maximum(0) / 2;
    let rank =
        if skips_nan { middle } else { middle.where_(numbers.equals(x.size(axis)), numbers) };
    x.arg_sort(false, axis).gather(axis, rank)
}

fn quantile<'b>(c: &Call<'b>, skips_nan: bool) -> Result<Var<'b>> {
    let (input, (x, axis)) = (c.input()?, c.flat_or_along_axis()?);
    let (rows, last) = (x.move_axis(axis, x.last_axis()), x.last_axis());
    let (levels, length) = (c.tensor_as("q", x.dtype())?, x.size(axis));
    c.builder.require(Expr::less(0, &length), "an empty axis has no quantiles", &[]);
    if c.arg("q")
        .as_scalar()
        .and_then(Expr::known)
        .is_none_or(|q| !(0.0..=1.0).contains(&q.to_f64()))
    {
        (levels.ge(0) & levels.le(1))
            .assert_all(Message::text("a quantile must lie between 0 and 1"));
    }
    let numbers = count_numbers(rows, last);
    let mut ranks = levels.flatten().cast(DType::F64) * (numbers - 1).maximum(0).cast(DType::F64);
    if !skips_nan {
        ranks = ranks.where_(numbers.equals(&length), &length - 1);
    }
    let sorted = rows.gather(last, rows.arg_sort(false, last));
    let at = |ranks: Var<'b>| sorted.gather(last, ranks.cast(DType::I64));
    let between = |weight: Var<'b>| {
        c.aten("lerp.Tensor", &[at(ranks).into(), at(ranks.ceil()).into(), weight.into()])
    };
    let values = match c.string("interpolation")?.as_str() {
        "lower" => at(ranks),
        "higher" => at(ranks.ceil()),
        "nearest" => at(ranks.unary(Function::Round)),
        "midpoint" => between(x.scalar(0.5))?,
        "linear" => between((ranks - ranks.floor()).cast(x.dtype()))?,
        other => return Err(format!("there is no interpolation called `{other}`")),
    };
    let shape = match c.flag("keepdim")? {
        true => input.shape_keeping(&reduced_axes(c, input.rank())?),
        false => rows.shape()[..last].to_vec(),
    };
    Ok(values.move_axis(last, 0).reshape(&[levels.shape(), shape].concat()))
}

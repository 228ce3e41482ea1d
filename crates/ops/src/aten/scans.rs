//! Running sums, products and extremes.

use rushlight_ir::{DType, Reduction, Var};

use super::reductions::accumulated;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    for (name, reduction) in [("cumsum", Reduction::Sum), ("cumprod", Reduction::Product)] {
        table.op(name, move |c| {
            let x = accumulated(c)?;
            Ok(x.with_rank(1).scan(reduction, c.axis("dim", x.rank())?).reshape(&x.shape()))
        });
    }
    for (name, reduction) in [("cummax", Reduction::Max), ("cummin", Reduction::Min)] {
        table.multi(name, move |c| {
            let (x, axis) = c.input_and_axis()?;
            let lines = x.with_rank(1);
            let leads = lines.equals(lines.scan(reduction, axis)) | lines.is_nan();
            let positions = c.builder.positions(lines.size(axis), axis, lines.rank());
            let latest = positions.where_(leads, 0).scan(Reduction::Max, axis);
            Ok([lines.gather(axis, latest), latest].map(|result| result.reshape(&x.shape())).into())
        });
    }
    table.op("logcumsumexp _logcumsumexp", |c| {
        let (x, axis) = c.input_and_axis()?;
        let rows = x.with_rank(1).move_axis(axis, x.last_axis());
        let scanned =
            c.builder.kernel("reference::log_cumulative_sum_exp", &[rows], &[], vec![rows.ty()]);
        Ok(scanned[0].move_axis(x.last_axis(), axis).reshape(&x.shape()))
    });
    table.op("cumprod_backward", cumprod_backward);
}

/// Dividing the products by a factor leaves it out, unless it is zero. Of a line's zeros only the
/// first has a gradient, and the products are taken again without it.
fn cumprod_backward<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (input, gradient) = (c.tensor("input")?, c.input()?.widened().with_rank(1));
    let axis = c.axis("dim", input.rank())?;
    let [x, output] =
        [input, c.tensor("output")?].map(|x| x.cast(gradient.dtype()).conjugate().with_rank(1));
    let from_here_on =
        |products: Var<'b>| (gradient * products).flip(axis).scan(Reduction::Sum, axis).flip(axis);
    let zeros = x.equals(0).cast(DType::I64).scan(Reduction::Sum, axis);
    let is_first_zero = x.equals(0) & zeros.equals(1);
    let at_first_zero = from_here_on(x.replace(is_first_zero, 1).scan(Reduction::Product, axis));
    let result =
        (from_here_on(output) / x).where_(zeros.equals(0), 0).replace(is_first_zero, at_first_zero);
    Ok(result.cast(c.input()?.dtype()).reshape(&input.shape()))
}

//! Sorting, searching, and statistics of order.

mod ranks;
mod unique;

use rushlight_ir::{DType, Expr, Reduction, Size, Type, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi("sort sort.stable", sort);
    table.op("argsort argsort.stable", |c| Ok(sort(c)?[1]));
    table.op("msort", |c| Ok(sort(c)?[0]));
    table.multi("topk", |c| {
        let (x, axis) = c.input_and_axis()?;
        // Sorted results are also a valid answer where any order will do.
        c.ignore(&["sorted"]);
        let count = if x.rank() == 0 { c.size("k")?.maximum(1) } else { c.size("k")? };
        let positions = first_in_order(x.with_rank(1), axis, &count, c.flag("largest")?);
        Ok(with_values(x, axis, positions))
    });

    table.op("searchsorted.Tensor searchsorted.Scalar", |c| locate(c, "sorted_sequence"));
    table.op("bucketize.Tensor bucketize.Scalar", |c| locate(c, "boundaries"));
    table.op("isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", |c| {
        let dtype = c.common_dtype(2)?;
        let [elements, members] = c.operands(dtype)?.map(|operand| operand.cast(dtype));
        c.ignore(&["assume_unique"]);
        let found = contains(members.flatten(), elements);
        Ok(if c.flag("invert")? { !found } else { found })
    });

    ranks::register(table);
    unique::register(table);
}

fn sort<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let x = c.input()?;
    let axis = c.optional("dim", |c, name| c.axis(name, x.rank()))?.unwrap_or(0);
    // Every sort here is stable.
    c.ignore(&["stable"]);
    Ok(with_values(x, axis, x.with_rank(1).arg_sort(c.flag("descending")?, axis)))
}

/// The elements at `positions`, and those positions.
fn with_values<'b>(x: Var<'b>, axis: usize, positions: Var<'b>) -> Vec<Var<'b>> {
    let results = [x.with_rank(1).gather(axis, positions), positions];
    results.map(|result| if x.rank() == 0 { result.reshape(&[]) } else { result }).into()
}

/// The first `count` positions that a sort would give.
fn first_in_order<'b>(x: Var<'b>, axis: usize, count: &Size, descending: bool) -> Var<'b> {
    let (template, size) = ("{} elements cannot be chosen from an axis of size {}", x.size(axis));
    for condition in [Expr::at_most(0, count), Expr::at_most(count, &size)] {
        x.builder.require(condition, template, &[count.into(), (&size).into()]);
    }
    require_ordered(x);
    let rows = x.move_axis(axis, x.last_axis());
    let result = Type::new(DType::I64, rows.shape_with(x.last_axis(), count));
    let positions =
        x.builder.kernel("reference::first_in_order", &[rows], &[descending.into()], vec![result]);
    positions[0].move_axis(x.last_axis(), axis)
}

fn require_ordered(x: Var<'_>) {
    if x.dtype().is_complex() {
        x.builder.fail("complex numbers have no order");
    }
}

/// Where each of `values` belongs in `sorted`: before its equals, or after them. `sorted` is one
/// row, or a row for each row of values.
pub fn search<'b>(sorted: Var<'b>, values: Var<'b>, after_equals: bool) -> Var<'b> {
    require_ordered(sorted);
    let rows = match sorted.rank() {
        1 => values.flatten(),
        _ => {
            values.conform(&sorted.shape_with(sorted.last_axis(), values.size(values.last_axis())))
        }
    };
    let (inputs, result) =
        ([sorted, rows.cast(sorted.dtype())], Type::new(DType::I64, rows.shape()));
    let positions =
        sorted.builder.kernel("reference::search", &inputs, &[after_equals.into()], vec![result]);
    positions[0].reshape(&values.shape())
}

fn locate<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    let dtype = c.common_dtype(2)?;
    let mut sorted = c.tensor_as(name, dtype)?;
    if let Some(sorter) = c.optional("sorter", Call::tensor)? {
        sorted = sorted.gather(sorted.last_axis(), sorter.conform(&sorted.shape()));
    }
    let after_equals =
        c.flag("right")? | (c.optional("side", Call::string)?.as_deref() == Some("right"));
    let positions = search(sorted, c.tensor_as("self", dtype)?, after_equals);
    Ok(positions.cast(if c.flag("out_int32")? { DType::I32 } else { DType::I64 }))
}

fn contains<'b>(members: Var<'b>, elements: Var<'b>) -> Var<'b> {
    /// Up to here, comparing with each member is quicker than searching.
    const FEW: usize = 8;
    if members.count().surely_at_most(&FEW.into()) {
        return elements
            .unsqueeze(elements.rank())
            .equals(members)
            .reduce(Reduction::Max, &[elements.rank()]);
    }
    let sorted = members.take(0, members.arg_sort(false, 0));
    // NaN would lead the search astray, so the largest number stands in for it.
    let is_nan = sorted.is_nan();
    let numbers = (!is_nan).cast(DType::I64).sum(&[0]);
    let sorted =
        if sorted.dtype().is_float() { sorted.replace(is_nan, f64::INFINITY) } else { sorted };
    search(sorted, elements, false).lt(search(sorted, elements, true).minimum(numbers))
}

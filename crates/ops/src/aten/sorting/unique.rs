//! Distinct elements and distinct slices.

use rushlight_ir::{DType, Reduction, Size, Type, Var};

use super::require_ordered;
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    // With `dim=-1`, tracing repeats the input's axes after the right ones.
    table.has_spurious_axes("unique_consecutive unique_dim unique_dim_consecutive");
    table.multi("_unique", |c| Ok(unique(c, true)?[..2].into()));
    table.multi("_unique2 unique_dim", |c| Ok(unique(c, true)?.into()));
    table.multi("unique_consecutive unique_dim_consecutive", |c| Ok(unique(c, false)?.into()));
}

/// Marks the first element of each line, and each that `differs` from the one before it.
pub fn run_starts<'b>(
    x: Var<'b>,
    axis: usize,
    differs: impl FnOnce(Var<'b>, Var<'b>) -> Var<'b>,
) -> Var<'b> {
    let first = x.size(axis).minimum(1);
    let rest = x.size(axis) - &first;
    let changes = differs(x.slice(axis, 0, &rest, 1), x.slice(axis, &first, &rest, 1));
    let marks = changes.pad(axis, first, 0, true);
    marks.conform(&marks.shape_with(axis, x.size(axis)))
}

/// The distinct slices, which of them each slice is, and how often each occurs.
fn unique<'b>(c: &Call<'b>, sorts: bool) -> Result<[Var<'b>; 3]> {
    let (x, axis) = c.flat_or_along_axis()?;
    // PyTorch sorts whether or not it is asked to.
    c.ignore(&["sorted"]);
    let (rows, length) = (x.move_axis(axis, 0).merge(1..x.rank()), x.size(axis));
    let order = match sorts {
        false => c.builder.iota(&length),
        true if x.rank() == 1 => x.arg_sort(false, 0),
        true => {
            require_ordered(x);
            let result = Type::new(DType::I64, [&length]);
            c.builder.kernel("reference::sort_rows", &[rows], &[], vec![result])[0]
        }
    };
    let is_new = run_starts(rows.take(0, order), 0, |earlier, later| {
        earlier.differs(later).reduce(Reduction::Max, &[1])
    });
    let starts = is_new.nonzero().squeeze(1);
    let groups = is_new.cast(DType::I64).scan(Reduction::Sum, 0) - 1;
    let inverse = order.filled(0).put(0, order, groups, None);
    let counts = starts.filled(0).put(0, groups, groups.scalar(1), Some(Reduction::Sum));

    // Along an axis, only some devices leave out what is not asked for.
    let is_flat = *c.arg("dim") == Arg::None;
    let if_asked = |position: usize, name: &str, result: Var<'b>| -> Result<Var<'b>> {
        let empty = vec![Size::ZERO];
        let is_optional = is_flat || c.recorded_shapes.get(position) == Some(&Some(empty.clone()));
        Ok(if !c.flag(name)? && is_optional { result.scalar(0).expand(&empty) } else { result })
    };
    let inverse = if is_flat { inverse.reshape(&c.input()?.shape()) } else { inverse };
    let distinct = x.take(axis, order.take(0, starts));
    Ok([distinct, if_asked(1, "return_inverse", inverse)?, if_asked(2, "return_counts", counts)?])
}

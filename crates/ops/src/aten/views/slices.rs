//! Slices of one axis: as views, as updates and as gradients.

use rushlight_ir::{Expr, Layout, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("slice.Tensor", |c| {
        let x = c.input()?;
        let (axis, start, length, step) = slice_range(c, x)?;
        Ok(match step.known_usize() {
            Some(step) => x.slice(axis, start, length, step),
            None => x.strided(spaced(x, axis, start, length, step)),
        })
    });
    table.op("slice_scatter", |c| replace_slice(c, c.input()?, c.tensor("src")?));
    table.op("slice_backward", |c| replace_slice(c, c.zero_gradient("input_sizes")?, c.input()?));

    table.op("select.int", |c| {
        let (x, axis) = c.input_and_axis()?;
        Ok(x.slice(axis, position_in(x, axis, c.size("index")?), 1, 1).squeeze(axis))
    });
    table.op("select_scatter", |c| replace_position(c, c.input()?, c.tensor("src")?));
    table.op("select_backward", |c| {
        replace_position(c, c.zero_gradient("input_sizes")?, c.input()?)
    });

    table.op("narrow narrow.Tensor", |c| {
        let (x, axis) = c.input_and_axis()?;
        let start = match c.arg("start").as_tensor() {
            Some(start) => start.item().as_size().ok_or("the start must be an integer")?,
            None => c.size("start")?,
        };
        Ok(x.narrow(axis, from_end(start, &x.size(axis)), c.size("length")?))
    });
}

fn replace_slice<'b>(c: &Call<'b>, base: Var<'b>, part: Var<'b>) -> Result<Var<'b>> {
    let (axis, start, length, step) = slice_range(c, base)?;
    let part = part.cast(base.dtype()).expand(&base.shape_with(axis, length));
    Ok(match step.known_usize() {
        Some(step) => base.update_slice(axis, start, step, part),
        None => base.update_strided(&spaced(base, axis, start, part.size(axis), step), part, None),
    })
}

/// A slice whose step is known only at run time.
fn spaced(x: Var<'_>, axis: usize, start: Size, length: Size, step: Size) -> Layout {
    let mut layout = Layout::contiguous(&x.shape()).sliced(axis, &start, &length, 1);
    layout.strides[axis] = &layout.strides[axis] * step;
    layout
}

fn replace_position<'b>(c: &Call<'b>, base: Var<'b>, part: Var<'b>) -> Result<Var<'b>> {
    let axis = c.axis("dim", base.rank())?;
    let part = part.cast(base.dtype()).with_rank(base.last_axis()).unsqueeze(axis);
    let position = position_in(base, axis, c.size("index")?);
    Ok(base.update_slice(axis, position, 1, part.expand(&base.shape_with(axis, 1))))
}

/// Counts a negative position from the end.
fn from_end(position: Size, size: &Size) -> Size {
    let shift = Expr::select(Expr::less(&position, 0), size, 0);
    position + shift.as_size().expect("both choices are integers")
}

/// A position that is required to lie in an axis, counted from its start.
fn position_in(x: Var<'_>, axis: usize, index: Size) -> Size {
    let size = x.size(axis);
    let position = from_end(index.clone(), &size);
    for condition in [Expr::at_most(0, &position), Expr::less(&position, &size)] {
        x.builder.require(
            condition,
            "index {} is out of range for an axis of size {}",
            &[(&index).into(), (&size).into()],
        );
    }
    position
}

/// Python's slice bounds: `(start, length)` within an axis of `size`.
pub fn clamp_slice(
    start: Option<Size>,
    end: Option<Size>,
    step: impl Into<Size>,
    size: &Size,
) -> (Size, Size) {
    // An open end is saved as the largest integer, which would overflow in arithmetic.
    let clamp = |bound: Size| match bound.known() {
        Some(value) if value >= i64::MAX / 2 => size.clone(),
        Some(value) if value <= i64::MIN / 2 => Size::ZERO,
        _ => from_end(bound, size).maximum(0).minimum(size),
    };
    let (start, end) = (start.map_or(Size::ZERO, clamp), end.map_or(size.clone(), clamp));
    let length = (end - &start).maximum(0).ceil_div(step);
    (start, length)
}

fn slice_range(c: &Call<'_>, x: Var<'_>) -> Result<(usize, Size, Size, Size)> {
    let (axis, step) = (c.axis("dim", x.rank())?, c.size("step")?);
    c.builder.require(Expr::less(0, &step), "the step {} is not positive", &[(&step).into()]);
    let (start, end) = (c.optional("start", Call::size)?, c.optional("end", Call::size)?);
    let (start, length) = clamp_slice(start, end, step.maximum(1), &x.size(axis));
    Ok((axis, start, length, step))
}

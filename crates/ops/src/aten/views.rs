//! Views, copies and changes of dtype.

use rushlight_ir::{Expr, Layout, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("alias detach detach_ lift_fresh clone contiguous", |c| c.input());
    table.op("to.dtype to.device to.dtype_layout _to_copy", |c| {
        let x = c.input()?;
        c.ignore(&["copy"]);
        Ok(x.cast(c.dtype_or(x.dtype())?))
    });
    table.op("to.other type_as", |c| {
        c.ignore(&["copy"]);
        Ok(c.input()?.cast(c.tensor("other")?.dtype()))
    });
    table.op("copy", |c| {
        let target = c.input()?;
        Ok(without_leading_ones(c.tensor_as("src", target.dtype())?, target.rank())
            .expand(&target.shape()))
    });
    table.may_alias("contiguous to.dtype to.device to.dtype_layout to.other type_as");

    table.op("view _unsafe_view", |c| reshape(c.input()?, c.sizes("size")?));
    table.op("reshape", |c| reshape(c.input()?, c.sizes("shape")?));
    table.op("view_as reshape_as", |c| Ok(c.input()?.reshape(&c.tensor("other")?.shape())));
    table.op("flatten.using_ints", |c| {
        let x = c.input()?;
        let (first, last) = (c.axis("start_dim", x.rank())?, c.axis("end_dim", x.rank())?);
        Ok(x.with_rank(1).merge(first..last + 1))
    });
    table.op("unflatten.int", |c| {
        let x = c.input()?;
        let axis = c.axis("dim", x.rank())?;
        Ok(x.split_axis(axis, &infer_size(c.sizes("sizes")?, &x.size(axis))?))
    });
    table.may_alias("reshape reshape_as flatten.using_ints _unsafe_view");
    table.op("unsqueeze unsqueeze_", |c| {
        let x = c.input()?;
        Ok(x.unsqueeze(c.axis("dim", x.rank() + 1)?))
    });
    table.op("squeeze squeeze.dim squeeze.dims", squeeze);

    table.op("permute", |c| {
        let x = c.input()?;
        Ok(x.permute(&c.axes("dims", x.rank())?))
    });
    table.op("transpose.int transpose_", |c| {
        let x = c.input()?;
        Ok(x.transpose(c.axis("dim0", x.rank())?, c.axis("dim1", x.rank())?))
    });
    table.op("t t_ mT", |c| Ok(c.input()?.transposed()));

    table.op("expand broadcast_to", |c| {
        let sizes = c.sizes("size")?;
        let x = c.input()?.with_rank(sizes.len());
        c.ignore(&["implicit"]);
        let size = |(axis, size): (usize, Size)| if size.is(-1) { x.size(axis) } else { size };
        Ok(x.expand(&Vec::from_iter(sizes.into_iter().enumerate().map(size))))
    });
    table.op("expand_as", |c| Ok(c.input()?.expand(&c.tensor("other")?.shape())));

    table.op("slice.Tensor", |c| {
        let x = c.input()?;
        let (axis, start, length, step) = slice_range(c, x)?;
        Ok(x.slice(axis, start, length, step))
    });
    table.op("slice_scatter", |c| {
        let x = c.input()?;
        let (axis, start, length, step) = slice_range(c, x)?;
        Ok(x.update_slice(
            axis,
            start,
            step,
            c.tensor_as("src", x.dtype())?.conform(&x.shape_with(axis, length)),
        ))
    });
    table.op("select.int", |c| {
        let x = c.input()?;
        let axis = c.axis("dim", x.rank())?;
        Ok(x.slice(axis, position_in(x, axis, c.size("index")?), 1, 1).squeeze(axis))
    });
    table.op("narrow", |c| {
        let x = c.input()?;
        let axis = c.axis("dim", x.rank())?;
        Ok(x.narrow(axis, from_end(c.size("start")?, &x.size(axis)), c.size("length")?))
    });
    table.op("as_strided", |c| {
        let (storage, layout) = strided_view(c)?;
        Ok(storage.strided(layout))
    });
}

/// Drops leading axes of size 1 down to `rank`, as assignment does.
pub fn without_leading_ones(x: Var<'_>, rank: usize) -> Var<'_> {
    x.reshape(&x.shape()[x.rank().saturating_sub(rank)..])
}

fn reshape(x: Var<'_>, sizes: Vec<Size>) -> Result<Var<'_>> {
    Ok(x.reshape(&infer_size(sizes, &x.count())?))
}

/// Replaces a size of -1 by what makes the product `count`.
fn infer_size(mut sizes: Vec<Size>, count: &Size) -> Result<Vec<Size>> {
    if let Some(open) = sizes.iter().position(|size| size.is(-1)) {
        sizes[open] = Size::ONE;
        let others: Size = sizes.iter().product();
        if others.is(0) {
            return Err("a size of -1 is ambiguous beside a size of 0".into());
        }
        sizes[open] = count.floor_div(others);
    }
    Ok(sizes)
}

fn squeeze<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    let axes = if c.has("dim") { c.axes("dim", x.rank())? } else { (0..x.rank()).collect() };
    let mut shape = Vec::new();
    for (axis, size) in x.shape().into_iter().enumerate() {
        if axes.contains(&axis) && size.is(1) {
            continue;
        }
        if axes.contains(&axis) {
            let differs = Expr::binary(rushlight_ir::BinaryOperator::Ne, &size, 1);
            c.builder.require(
                differs,
                "squeeze was traced with a size other than 1 on axis {}",
                &[axis.into()],
            );
        }
        shape.push(size);
    }
    Ok(x.reshape(&shape))
}

/// Counts a negative position from the end.
pub fn from_end(position: Size, size: &Size) -> Size {
    let shift = Expr::select(Expr::less(&position, 0), size, 0);
    position + shift.as_size().expect("both choices are integers")
}

/// A position that is required to lie in an axis, counted from its start.
pub fn position_in(x: Var<'_>, axis: usize, index: Size) -> Size {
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
    step: usize,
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

fn slice_range(c: &Call<'_>, x: Var<'_>) -> Result<(usize, Size, Size, usize)> {
    let (axis, step) = (c.axis("dim", x.rank())?, c.count("step")?);
    let (start, length) = clamp_slice(
        c.optional("start", Call::size)?,
        c.optional("end", Call::size)?,
        step,
        &x.size(axis),
    );
    Ok((axis, start, length, step))
}

/// The storage under `self` in memory order, and the view of it that the arguments describe.
pub fn strided_view<'b>(c: &Call<'b>) -> Result<(Var<'b>, Layout)> {
    c.input()?;
    let backing = c.backing.as_ref().filter(|backing| backing.root_layout.is_dense());
    let backing = backing
        .ok_or("the storage under this tensor has gaps, or a layout that the file does not give")?;
    if backing.root.dtype() != c.input()?.dtype() {
        return Err("the storage under this tensor has another dtype".into());
    }
    let offset = c.optional("storage_offset", Call::size)?.unwrap_or(backing.layout.offset.clone());
    let layout = Layout {
        shape: c.sizes("size")?,
        strides: c.sizes("stride")?,
        offset: offset - &backing.root_layout.offset,
    };
    Ok((backing.root.permute(&backing.root_layout.order()), layout))
}

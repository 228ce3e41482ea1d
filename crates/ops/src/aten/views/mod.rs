//! Views, copies and changes of dtype.

mod dtypes;
mod slices;
mod strided;
mod triangles;

use rushlight_ir::{BinaryOperator, DType, Expr, Size, Var};

pub use dtypes::reinterpret;
pub use slices::clamp_slice;

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("alias data detach detach_ lift lift_fresh prims::view_of contiguous", |c| c.input());
    table.op("clone _lazy_clone prims::clone prims::device_put", |c| c.input());
    table.op("prims::copy_strided", |c| {
        c.ignore(&["stride"]);
        c.input()
    });
    table.op("copy", |c| {
        let target = c.input()?;
        Ok(without_leading_ones(c.tensor_as("src", target.dtype())?, target.rank())
            .expand(&target.shape()))
    });
    table.may_alias("contiguous data lift");

    table.op("view _unsafe_view _reshape_copy", |c| reshape(c.input()?, c.sizes("size")?));
    table.op("reshape prims::reshape", |c| reshape(c.input()?, c.sizes("shape")?));
    table.op("_reshape_alias", |c| {
        c.ignore(&["stride"]);
        reshape(c.input()?, c.sizes("size")?)
    });
    table.op("ravel", |c| Ok(c.input()?.flatten()));
    table.op("prims::collapse prims::collapse_view", |c| {
        Ok(c.input()?.with_rank(1).merge(c.count("start")?..c.count("end")? + 1))
    });
    table.op("prims::split_dim", |c| {
        let (x, axis) = c.input_and_axis()?;
        Ok(x.split_axis(
            axis,
            &infer_size(vec![c.size("outer_length")?, (-1).into()], &x.size(axis))?,
        ))
    });
    table.op("view_as reshape_as", |c| Ok(c.input()?.reshape(&c.tensor("other")?.shape())));
    table.op("flatten.using_ints", |c| {
        let x = c.input()?;
        let (first, last) = (c.axis("start_dim", x.rank())?, c.axis("end_dim", x.rank())?);
        Ok(x.with_rank(1).merge(first..last + 1))
    });
    table.op("unflatten.int", |c| {
        let (x, axis) = c.input_and_axis()?;
        Ok(x.split_axis(axis, &infer_size(c.sizes("sizes")?, &x.size(axis))?))
    });
    table.may_alias("ravel reshape reshape_as flatten.using_ints _unsafe_view");
    table.op("unsqueeze unsqueeze_", |c| {
        let x = c.input()?;
        Ok(x.unsqueeze(c.axis("dim", x.rank() + 1)?))
    });
    table.op("squeeze squeeze.dim squeeze.dims", |c| squeeze(c, "dim"));
    table.op("prims::squeeze", |c| squeeze(c, "dimensions"));
    for rank in 1..=3 {
        let (single, several) = (format!("atleast_{rank}d"), format!("atleast_{rank}d.Sequence"));
        table.op(&single, move |c| Ok(at_least(c.input()?, rank)));
        table.multi(&several, move |c| {
            Ok(c.tensors("tensors")?.into_iter().map(|x| at_least(x, rank)).collect())
        });
        table.may_alias(&format!("{single} {several}"));
    }

    for (operator, name) in [("permute", "dims"), ("prims::transpose", "permutation")] {
        table.op(operator, move |c| {
            let x = c.input()?;
            Ok(x.permute(&c.axes(name, x.rank())?))
        });
    }
    for (operators, [first, second]) in [
        ("transpose.int transpose_ swapdims swapdims_", ["dim0", "dim1"]),
        ("swapaxes swapaxes_", ["axis0", "axis1"]),
    ] {
        table.op(operators, move |c| {
            let x = c.input()?;
            Ok(x.transpose(c.axis(first, x.rank())?, c.axis(second, x.rank())?))
        });
    }
    table.op("t t_ mT mT.a", |c| Ok(c.input()?.transposed()));
    table.op("mH mH.a adjoint matrix_H matrix_H.a", |c| Ok(c.input()?.transposed().conjugate()));
    table.op("numpy_T numpy_T.a", |c| {
        let x = c.input()?;
        Ok(x.permute(&Vec::from_iter((0..x.rank()).rev())))
    });
    table.op("movedim.int movedim.intlist moveaxis.int moveaxis.intlist", move_axes);

    table.op("expand broadcast_to", |c| {
        let sizes = c.sizes("size")?;
        let x = c.input()?.with_rank(sizes.len());
        c.ignore(&["implicit"]);
        let size = |(axis, size): (usize, Size)| if size.is(-1) { x.size(axis) } else { size };
        Ok(x.expand(&Vec::from_iter(sizes.into_iter().enumerate().map(size))))
    });
    table.op("expand_as", |c| Ok(c.input()?.expand(&c.tensor("other")?.shape())));

    table.op("prims::broadcast_in_dim", |c| {
        let (x, shape) = (c.input()?, c.sizes("shape")?);
        let axes = c.axes("broadcast_dimensions", shape.len())?;
        let own = |axis| axes.iter().position(|&kept| kept == axis).map(|own| x.size(own));
        let spread = Vec::from_iter((0..shape.len()).map(|axis| own(axis).unwrap_or(Size::ONE)));
        Ok(x.reshape(&spread).expand(&shape))
    });
    table.multi("broadcast_tensors", |c| Ok(c.builder.broadcast(&c.tensors("tensors")?)));
    table.may_alias("broadcast_tensors");
    table.op("_shape_as_tensor", |c| {
        let sizes = c
            .input()?
            .shape()
            .into_iter()
            .map(|size| c.builder.full(DType::I64, &[Size::ONE], size));
        let none = c.builder.full(DType::I64, &[Size::ZERO], 0);
        Ok(c.builder.concat(&Vec::from_iter(sizes.chain([none])), 0))
    });

    dtypes::register(table);
    slices::register(table);
    strided::register(table);
    triangles::register(table);
}

impl<'b> Call<'b> {
    /// The first argument, and the axis of it that `dim` names.
    pub fn input_and_axis(&self) -> Result<(Var<'b>, usize)> {
        let x = self.input()?;
        Ok((x, self.axis("dim", x.rank())?))
    }

    /// Zeros with the dtype of the first argument, a gradient, and the shape that `name` gives.
    pub fn zero_gradient(&self, name: &str) -> Result<Var<'b>> {
        Ok(self.builder.full(self.input()?.dtype(), &self.sizes(name)?, 0))
    }
}

/// Gives a tensor at least `rank` axes, as `atleast_1d` and its like do.
pub fn at_least(x: Var<'_>, rank: usize) -> Var<'_> {
    match rank {
        3 if x.rank() < 3 => x.with_rank(2).unsqueeze(2),
        _ => x.with_rank(rank),
    }
}

fn move_axes<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    let (sources, places) = (c.axes("source", x.rank())?, c.axes("destination", x.rank())?);
    if sources.len() != places.len() {
        return Err("each axis that moves needs one destination".into());
    }
    let mut others = (0..x.rank()).filter(|axis| !sources.contains(axis));
    let source_of = |place| match places.iter().position(|&own| own == place) {
        Some(moved) => Some(sources[moved]),
        None => others.next(),
    };
    Ok(x.permute(&Vec::from_iter((0..x.rank()).filter_map(source_of))))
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

fn squeeze<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    let x = c.input()?;
    let axes = if c.has(name) { c.axes(name, x.rank())? } else { (0..x.rank()).collect() };
    let mut shape = Vec::new();
    for (axis, size) in x.shape().into_iter().enumerate() {
        if axes.contains(&axis) && size.is(1) {
            continue;
        }
        if axes.contains(&axis) {
            let differs = Expr::binary(BinaryOperator::Ne, &size, 1);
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

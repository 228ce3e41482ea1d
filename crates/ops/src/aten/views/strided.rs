//! Views with strides of their own, and writes through them.

use rushlight_ir::{Expr, Layout, Reduction, Size, Var};
use rushlight_pt2::MemoryFormat;

use super::dtypes::reinterpret;
use crate::Result;
use crate::call::{Arg, Backing, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("as_strided as_strided_ prims::as_strided", |c| {
        let (storage, own) = storage_under(c)?;
        Ok(storage.strided(described_view(c, &own)?))
    });
    table.op("as_strided_scatter prims::as_strided_scatter", |c| {
        let (storage, own) = storage_under(c)?;
        if own.shape.iter().zip(&own.strides).any(|(size, stride)| stride.is(0) && !size.is(1)) {
            return Err("a tensor whose elements overlap cannot be written through strides".into());
        }
        let values = c.tensor_as("src", storage.dtype())?;
        Ok(storage.update_strided(&described_view(c, &own)?, values, None).strided(own))
    });
    table.op("set_.source_Tensor_storage_offset", |c| {
        c.ignore(&["self"]);
        let (source, shape) = (c.tensor("source")?, c.sizes("size")?);
        let strides = Some(c.sizes("stride")?).filter(|strides| !strides.is_empty());
        let strides = strides.unwrap_or(Layout::contiguous(&shape).strides);
        // PyTorch takes only a row-major source, and counts from its first element.
        Ok(source.strided(Layout { shape, strides, offset: c.size("storage_offset")? }))
    });
    table.op("resize resize_", |c| resize(c, &c.sizes("size")?));
    table.op("resize_as resize_as_", |c| resize(c, &c.tensor("the_template")?.shape()));

    table.op("unfold", |c| {
        let x = c.input()?;
        Ok(x.strided(windows(c, x, c.axis("dimension", x.rank())?)?))
    });
    table.op("unfold_backward", |c| {
        let zeros = c.zero_gradient("input_sizes")?;
        let layout = windows(c, zeros, c.axis("dim", zeros.rank())?)?;
        Ok(zeros.update_strided(&layout, c.input()?, Some(Reduction::Sum)))
    });
}

fn backing<'c, 'b>(c: &'c Call<'b>) -> Result<&'c Backing<'b>> {
    let backing = c.backing.as_ref().filter(|backing| backing.root_layout.is_dense());
    let backing = backing
        .ok_or("the storage under this tensor has gaps, or a layout that the file does not give")?;
    if backing.changes_signs {
        return Err("this tensor is a conjugated view; call resolve_conj() on it first".into());
    }
    Ok(backing)
}

/// The offset of the storage's root, in elements of the first argument's dtype.
fn root_offset(c: &Call<'_>) -> Result<Size> {
    let Backing { root, root_layout, .. } = backing(c)?;
    let (bytes, width) = (&root_layout.offset * root.dtype().size(), c.input()?.dtype().size());
    let is_aligned = Expr::equal(bytes.modulo(width), 0);
    c.builder.require(is_aligned, "the storage starts in the middle of an element", &[]);
    Ok(bytes.floor_div(width))
}

/// The storage under the first argument in memory order, and that argument's place in it.
fn storage_under<'b>(c: &Call<'b>) -> Result<(Var<'b>, Layout)> {
    let (Backing { root, root_layout, layout, .. }, dtype) = (backing(c)?, c.input()?.dtype());
    let own = Layout { offset: &layout.offset - root_offset(c)?, ..layout.clone() };
    let storage = root.permute(&root_layout.order());
    Ok((if dtype == root.dtype() { storage } else { reinterpret(storage.flatten(), dtype) }, own))
}

/// The view of [`storage_under`] that the arguments describe.
fn described_view(c: &Call<'_>, own: &Layout) -> Result<Layout> {
    let (shape, strides) = (c.sizes("size")?, c.sizes("stride")?);
    if shape.len() != strides.len() {
        return Err("a view needs one stride for each size".into());
    }
    let offset = match c.optional("storage_offset", Call::size)? {
        Some(offset) => offset - root_offset(c)?,
        None => own.offset.clone(),
    };
    Ok(Layout { shape, strides, offset })
}

/// Lays a new shape over the storage, which grows by zeros where it is too small.
fn resize<'b>(c: &Call<'b>, shape: &[Size]) -> Result<Var<'b>> {
    let x = c.input()?;
    if !matches!(c.arg("memory_format"), Arg::None | Arg::MemoryFormat(MemoryFormat::Contiguous)) {
        return Err("only the contiguous memory format is supported".into());
    }
    if x.shape() == shape {
        return Ok(x);
    }
    let (storage, own) = storage_under(c)?;
    let count: Size = shape.iter().product();
    let missing = (&own.offset + &count - storage.count()).maximum(0);
    Ok(storage.flatten().pad(0, 0, missing, 0).narrow(0, own.offset, count).reshape(shape))
}

/// Where `unfold` finds its windows among the elements of `x`.
fn windows(c: &Call<'_>, x: Var<'_>, axis: usize) -> Result<Layout> {
    let (size, step) = (c.size("size")?, c.size("step")?);
    let length = x.with_rank(1).size(axis);
    c.builder.require(Expr::less(0, &step), "the step {} is not positive", &[(&step).into()]);
    let template = "a window of {} does not fit an axis of size {}";
    c.builder.require(Expr::at_most(&size, &length), template, &[&size, &length].map(Expr::from));
    if x.rank() == 0 {
        return Ok(Layout::contiguous(&[size]));
    }
    let mut layout = Layout::contiguous(&x.shape());
    let stride = layout.strides[axis].clone();
    layout.shape[axis] = (length - &size).floor_div(&step) + 1;
    layout.strides[axis] = &stride * step;
    layout.shape.push(size);
    layout.strides.push(stride);
    Ok(layout)
}

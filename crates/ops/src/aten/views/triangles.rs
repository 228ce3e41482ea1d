//! Triangles and diagonals of matrices.

use rushlight_ir::{DType, Layout, Reduction, Size, Var};

use crate::Result;
use crate::aten::reductions::accumulated;
use crate::call::Call;
use crate::promotion::promote_all;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    for (name, upper) in [("tril", false), ("triu", true)] {
        table.op(name, move |c| {
            let x = c.input()?;
            let (rows, columns) = (x.size(x.rank().max(2) - 2), x.size(x.last_axis()));
            Ok(x.where_(triangle(c, rows, columns, c.size("diagonal")?, upper), 0))
        });
        table.op(&format!("{name}_indices"), move |c| triangle_indices(c, upper));
    }

    table.op("diagonal linalg_diagonal", |c| {
        let x = c.input()?;
        Ok(x.strided(named_diagonal(c, x)?))
    });
    table.op("diagonal_scatter", |c| {
        let x = c.input()?;
        Ok(x.update_strided(&named_diagonal(c, x)?, c.tensor_as("src", x.dtype())?, None))
    });
    table.op("diagonal_backward", |c| {
        let zeros = c.zero_gradient("input_sizes")?;
        Ok(zeros.update_strided(&named_diagonal(c, zeros)?, c.input()?, None))
    });
    table.op("diag_embed", |c| {
        let x = c.input()?;
        Ok(embed(x, c.size("offset")?, diagonal_axes(c, x.rank() + 1)?))
    });
    table.op("diagflat", |c| Ok(embed(c.input()?.flatten(), c.size("offset")?, [0, 1])));
    table.op("diag", |c| match (c.input()?, c.size("diagonal")?) {
        (x, offset) if x.rank() == 1 => Ok(embed(x, offset, [0, 1])),
        (x, offset) => Ok(diagonal(x, offset)),
    });
    table.op("fill_diagonal_", fill_diagonal);
    table.op("trace", |c| {
        let x = accumulated(c)?;
        Ok(diagonal(x, Size::ZERO).widened().reduce_all(Reduction::Sum).cast(x.dtype()))
    });
    table.op("trace_backward", |c| {
        let zeros = c.zero_gradient("sizes")?;
        Ok(zeros.update_strided(&diagonal_layout(zeros, Size::ZERO, [0, 1]), c.input()?, None))
    });
    table.op("block_diag", |c| {
        let blocks = promote_all(&c.tensors("tensors")?)?.into_iter().map(|x| x.with_rank(2));
        let width: Size = blocks.clone().map(|block| block.size(1)).sum();
        let mut start = Size::ZERO;
        let bands = blocks.map(|block| {
            let band = block.pad(1, &start, &width - &start - block.size(1), 0);
            start = &start + block.size(1);
            band
        });
        Ok(c.builder.concat(&Vec::from_iter(bands), 0))
    });
}

/// Which elements of a matrix lie in a triangle.
fn triangle<'b>(c: &Call<'b>, rows: Size, columns: Size, offset: Size, upper: bool) -> Var<'b> {
    let distance = c.builder.iota(columns) - c.builder.positions(rows, 0, 2);
    if upper { distance.ge(offset) } else { distance.le(offset) }
}

fn triangle_indices<'b>(c: &Call<'b>, upper: bool) -> Result<Var<'b>> {
    let (rows, columns, offset) = (c.size("row")?, c.size("col")?, c.size("offset")?);
    let coordinates = triangle(c, rows.clone(), columns.clone(), offset.clone(), upper).nonzero();
    // The count follows from the sizes, so later steps need not wait for the data.
    let staircase = |side: Size| (side.maximum(0) * (side.maximum(0) + 1)).floor_div(2);
    let up_to = |offset: Size| {
        let offset = offset.maximum(&rows * -1).minimum(&columns);
        staircase(&rows + &offset)
            - staircase(offset.clone())
            - staircase(&rows + &offset - &columns)
    };
    let count = if upper { &rows * &columns - up_to(offset - 1) } else { up_to(offset) };
    Ok(coordinates.conform(&[count, 2.into()]).transposed().cast(c.dtype_or(DType::I64)?))
}

/// A diagonal of the matrix in the first two axes.
fn diagonal(x: Var<'_>, offset: Size) -> Var<'_> {
    x.strided(diagonal_layout(x, offset, [0, 1]))
}

fn diagonal_axes(c: &Call<'_>, rank: usize) -> Result<[usize; 2]> {
    match [c.axis("dim1", rank)?, c.axis("dim2", rank)?] {
        [rows, columns] if rows == columns => Err("a diagonal needs two different axes".into()),
        axes => Ok(axes),
    }
}

fn named_diagonal(c: &Call<'_>, x: Var<'_>) -> Result<Layout> {
    Ok(diagonal_layout(x, c.size("offset")?, diagonal_axes(c, x.rank())?))
}

/// Where a diagonal lies among the elements of `x`. It becomes the last axis.
fn diagonal_layout(x: Var<'_>, offset: Size, [rows, columns]: [usize; 2]) -> Layout {
    let (down, across) = ((&offset * -1).maximum(0), offset.maximum(0));
    let length = (x.size(rows) - &down).minimum(x.size(columns) - &across).maximum(0);
    let stride = |axis: usize| x.count_over(&Vec::from_iter(axis + 1..x.rank()));
    let others = (0..x.rank()).filter(|axis| ![rows, columns].contains(axis));
    Layout {
        offset: (down * stride(rows) + across * stride(columns)) * length.minimum(1),
        shape: others.clone().map(|axis| x.size(axis)).chain([length]).collect(),
        strides: others.map(stride).chain([stride(rows) + stride(columns)]).collect(),
    }
}

/// Matrices of zeros with the last axis of `x` on a diagonal.
fn embed(x: Var<'_>, offset: Size, axes: [usize; 2]) -> Var<'_> {
    let side = x.size(x.last_axis()) + offset.maximum(&offset * -1);
    let mut batch = (0..).map(|axis| x.size(axis));
    let size = |axis| if axes.contains(&axis) { Some(side.clone()) } else { batch.next() };
    let zeros = x.scalar(0).expand(&Vec::from_iter((0..=x.rank()).filter_map(size)));
    zeros.update_strided(&diagonal_layout(zeros, offset, axes), x, None)
}

fn fill_diagonal<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    let step: Size = Layout::contiguous(&x.shape()).strides.iter().sum();
    let length = match c.flag("wrap")? && x.rank() == 2 {
        true => x.count().ceil_div(&step),
        false => x.size(0).minimum(x.size(1)),
    };
    let layout = Layout { shape: vec![length], strides: vec![step], offset: Size::ZERO };
    Ok(x.update_strided(&layout, c.tensor_as("fill_value", x.dtype())?, None))
}

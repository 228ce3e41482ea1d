//! Repeating, rolling and flipping, and grids of combinations.

use rushlight_ir::{DType, Expr, Message, Reduction, Size, Var};

use crate::Result;
use crate::call::{Call, wrap_axis};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("repeat", |c| Ok(tile(c.input()?, &c.sizes("repeats")?)));
    table.op("tile", |c| Ok(tile(c.input()?, &c.sizes("dims")?)));
    table.op("repeat_interleave.Tensor", |c| {
        let repeats = c.input()?;
        Ok(repeated_positions(c, repeats)?.cast(repeats.dtype()))
    });
    table.op("repeat_interleave.self_Tensor", |c| {
        let (x, axis) = c.flat_or_along_axis()?;
        Ok(x.take(axis, repeated_positions(c, c.tensor("repeats")?.expand(&[x.size(axis)]))?))
    });
    table.op("repeat_interleave.self_int", |c| {
        let (x, axis) = c.flat_or_along_axis()?;
        let repeated = copies(x, axis + 1, &c.size("repeats")?).merge(axis..axis + 2);
        let length = c.optional("output_size", Call::size)?.unwrap_or(repeated.size(axis));
        Ok(repeated.conform(&x.shape_with(axis, length)))
    });

    table.op("flip prims::rev", |c| {
        let x = c.input()?;
        let axes = c.axes("dims", x.rank())?;
        Ok(axes.into_iter().filter(|_| x.rank() > 0).fold(x, Var::flip))
    });
    table.op("flipud", |c| Ok(c.input()?.flip(0)));
    table.op("fliplr", |c| Ok(c.input()?.flip(1)));
    table.op("rot90", |c| {
        let x = c.input()?;
        let [first, second] = c.axes("dims", x.rank())?[..] else {
            return Err("a rotation needs two axes".into());
        };
        Ok(match c.int("k")?.rem_euclid(4) {
            0 => x,
            1 => x.flip(second).transpose(first, second),
            2 => x.flip(first).flip(second),
            _ => x.flip(first).transpose(first, second),
        })
    });
    table.op("roll", |c| {
        let (x, shifts, dims) = (c.input()?, c.sizes("shifts")?, c.ints("dims")?);
        match &shifts[..] {
            [shift] if dims.is_empty() => Ok(roll(x.flatten(), 0, shift).reshape(&x.shape())),
            _ if shifts.len() != dims.len() => Err("each shift needs one axis".into()),
            _ => shifts
                .iter()
                .zip(dims)
                .try_fold(x, |x, (shift, dim)| Ok(roll(x, wrap_axis(dim, x.rank())?, shift))),
        }
    });

    table.multi("meshgrid meshgrid.indexing", |c| {
        let mut lines = c.tensors("tensors")?;
        let swapped = match c.optional("indexing", Call::string)?.as_deref() {
            None | Some("ij") => 0,
            Some("xy") => lines.len().min(2),
            Some(other) => return Err(format!("there is no indexing called `{other}`")),
        };
        lines[..swapped].reverse();
        let mut grids = grids(c, &lines);
        grids[..swapped].reverse();
        Ok(grids)
    });
    table.op("cartesian_prod", |c| match &c.tensors("tensors")?[..] {
        [only] => Ok(*only),
        lines => Ok(c.builder.stack(&grids(c, lines), lines.len()).merge(0..lines.len())),
    });
    table.may_alias("meshgrid meshgrid.indexing cartesian_prod");
    table.op("combinations", combinations);
}

impl<'b> Call<'b> {
    /// The first argument and the axis `dim`, or all its elements in a row if that is `None`.
    pub fn flat_or_along_axis(&self) -> Result<(Var<'b>, usize)> {
        let x = self.input()?;
        Ok(match self.optional("dim", |c, name| c.axis(name, x.rank()))? {
            Some(axis) => (x.with_rank(1), axis),
            None => (x.flatten(), 0),
        })
    }
}

/// Adds an axis along which `x` is repeated.
fn copies<'b>(x: Var<'b>, axis: usize, count: &Size) -> Var<'b> {
    x.builder.require(Expr::at_most(0, count), "{} is not a number of repeats", &[count.into()]);
    let x = x.unsqueeze(axis);
    x.expand(&x.shape_with(axis, count))
}

fn tile<'b>(x: Var<'b>, counts: &[Size]) -> Var<'b> {
    let x = x.with_rank(counts.len());
    let repeated = (0..x.rank()).rev().zip(counts.iter().rev()).filter(|(_, count)| !count.is(1));
    repeated.fold(x, |x, (axis, count)| copies(x, axis, count).merge(axis..axis + 2))
}

fn roll<'b>(x: Var<'b>, axis: usize, shift: &Size) -> Var<'b> {
    let size = x.size(axis);
    let wrapped = shift.modulo(size.maximum(1));
    let rest = size - &wrapped;
    x.builder.concat(&[x.slice(axis, &rest, wrapped, 1), x.slice(axis, 0, rest, 1)], axis)
}

/// For each position below `length`, how many `boundaries` are at or before it. A boundary
/// beyond `length` is an error.
pub fn boundaries_passed<'b>(boundaries: Var<'b>, length: &Size) -> Var<'b> {
    let zeros = boundaries.builder.full(DType::I64, &[length + 1], 0);
    let marks = zeros.put(0, boundaries, zeros.scalar(1), Some(Reduction::Sum));
    marks.slice(0, 0, length, 1).scan(Reduction::Sum, 0)
}

/// Each position of `repeats`, as many times as it says.
fn repeated_positions<'b>(c: &Call<'b>, repeats: Var<'b>) -> Result<Var<'b>> {
    let repeats = repeats.cast(DType::I64);
    repeats.ge(0).assert_all(Message::text("a number of repeats is negative"));
    let total = repeats.reduce_all(Reduction::Sum);
    let length = match c.optional("output_size", Call::size)? {
        Some(length) => {
            total
                .equals(&length)
                .assert_all(Message::text("the repeats do not add up to `output_size`"));
            length
        }
        None => total.item_as_length(),
    };
    Ok(boundaries_passed(repeats.scan(Reduction::Sum, 0), &length))
}

fn grids<'b>(c: &Call<'b>, lines: &[Var<'b>]) -> Vec<Var<'b>> {
    let spread = lines.iter().enumerate().map(|(axis, line)| line.along(axis, lines.len()));
    c.builder.broadcast(&Vec::from_iter(spread))
}

/// Grows the rows of positions by a column at a time, keeping only those that can be completed.
fn combinations<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    /// More columns than this would make the graph itself unreasonably large.
    const MOST_COLUMNS: usize = 1 << 10;
    let (x, width, replaced) = (c.input()?, c.count("r")?, c.flag("with_replacement")?);
    if width == 0 {
        return Ok(x.scalar(0).expand(&[Size::ZERO]));
    }
    if width > MOST_COLUMNS {
        return Err(format!("combinations of more than {MOST_COLUMNS} elements are not supported"));
    }
    // Positions that rise strictly are positions that never fall, plus their column.
    let choices = if replaced { x.size(0) } else { (x.size(0) + 1 - width).maximum(0) };
    let (mut rows, mut count) = (c.builder.positions(&choices, 0, 2), choices.clone());
    for column in 1..width {
        count = (count * (&choices + column)).floor_div(column + 1);
        let last = rows.select(1, column - 1);
        let ends = (-last + &choices).scan(Reduction::Sum, 0);
        let parents = boundaries_passed(ends, &count);
        let next = c.builder.iota(&count) - ends.take(0, parents) + &choices;
        rows = c.builder.concat(&[rows.take(0, parents), next.unsqueeze(1)], 1);
    }
    Ok(x.take(0, if replaced { rows } else { rows + c.builder.iota(width) }))
}

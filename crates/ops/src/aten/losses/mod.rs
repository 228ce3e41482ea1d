//! Loss functions.

mod classification;
mod ctc;
mod margins;
mod pointwise;

use rushlight_ir::{DType, Reduction, Size, Var};

use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    classification::register(table);
    ctc::register(table);
    margins::register(table);
    pointwise::register(table);
}

/// What the argument `reduction` makes of the losses.
#[derive(Clone, Copy, PartialEq)]
enum Summary {
    Each,
    Mean,
    Sum,
}

impl Summary {
    fn of(c: &Call<'_>) -> Result<Summary> {
        let code = match c.arg("reduction") {
            Arg::None => Some(0),
            Arg::String(name) => ["none", "mean", "sum"].iter().position(|own| own == name),
            _ => Some(c.count("reduction")?),
        };
        let all = [Summary::Each, Summary::Mean, Summary::Sum];
        Ok(*code.and_then(|code| all.get(code)).ok_or("the reduction must be none, mean or sum")?)
    }

    /// A mean divides by `total`.
    fn apply<'b>(self, losses: Var<'b>, total: Var<'b>) -> Var<'b> {
        match self {
            Summary::Each => losses,
            Summary::Mean => losses.reduce_all(Reduction::Sum) / total,
            Summary::Sum => losses.reduce_all(Reduction::Sum),
        }
    }
}

/// The result of a call whose losses count alike and have `dtype`.
fn summarized<'b>(c: &Call<'b>, losses: Var<'b>, dtype: DType) -> Result<Var<'b>> {
    let (losses, dtype) = match Summary::of(c)? {
        Summary::Mean if dtype.is_integral() => return Err(format!("{dtype} has no mean")),
        Summary::Sum if dtype.is_integral() => (losses.cast(DType::I64), DType::I64),
        // Each loss is rounded, and may overflow, before it is added.
        _ => (losses.cast(dtype).widened(), dtype),
    };
    Ok(Summary::of(c)?.apply(losses, losses.scalar(losses.count())).cast(dtype))
}

/// The gradient that reaches each of `count` losses through [`summarized`].
fn spread<'b>(c: &Call<'b>, grad: Var<'b>, count: Size) -> Result<Var<'b>> {
    Ok(if Summary::of(c)? == Summary::Mean { grad / count } else { grad })
}

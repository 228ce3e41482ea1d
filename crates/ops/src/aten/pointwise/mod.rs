//! Arithmetic, comparisons and logic on broadcast operands.

mod arithmetic;
mod comparison;
mod complex;
mod unary;

use rushlight_ir::{DType, Function, Var};

use crate::Result;
use crate::call::Call;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    arithmetic::register(table);
    comparison::register(table);
    complex::register(table);
    unary::register(table);
}

/// Applies `formula` to the first `N` arguments, giving their promoted dtype.
pub fn promoted<'b, const N: usize>(
    c: &Call<'b>,
    formula: impl FnOnce([Var<'b>; N]) -> Var<'b>,
) -> Result<Var<'b>> {
    let dtype = c.common_dtype(N)?;
    Ok(formula(c.operands(dtype)?).cast(dtype))
}

/// As [`promoted`], with integers becoming floats.
pub fn in_floats<'b, const N: usize>(
    c: &Call<'b>,
    formula: impl FnOnce([Var<'b>; N]) -> Var<'b>,
) -> Result<Var<'b>> {
    let dtype = inexact(c.common_dtype(N)?);
    Ok(formula(c.operands(dtype)?).cast(dtype))
}

/// Registers operators that apply one function to their first arguments. These are all cast to
/// what `dtype` makes of their promoted dtype, scalars included.
pub fn functions(table: &mut Table<'_>, dtype: fn(DType) -> DType, entries: &[(&str, Function)]) {
    for &(names, function) in entries {
        table.op(names, move |c| {
            let dtype = dtype(c.common_dtype(function.arity())?);
            let operands = (0..function.arity()).map(|position| c.tensor_at(position, dtype));
            Ok(c.builder.elementwise(function, &operands.collect::<Result<Vec<_>>>()?))
        });
    }
}

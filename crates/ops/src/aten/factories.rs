//! Operators that make tensors from sizes and scalars.

use rushlight_ir::{BinaryOperator, Category, DType, Expr, UnaryOperator, Var};

use crate::Result;
use crate::call::Call;
use crate::promotion::default_dtype;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    // Uninitialised tensors are zero, so that runs can be repeated.
    table.op("zeros empty.memory_format zeros_like empty_like new_zeros new_empty zero", |c| {
        filled(c, 0.into(), DType::F32)
    });
    table.op("ones ones_like new_ones", |c| filled(c, 1.into(), DType::F32));
    table.op("full full_like new_full", |c| {
        let value = c.scalar("fill_value")?;
        filled(c, value.clone(), default_dtype(value.category()))
    });
    table.op("fill.Scalar fill.Tensor", |c| {
        let x = c.input()?;
        Ok(c.tensor_as("value", x.dtype())?.expand(&x.shape()))
    });
    table.op("scalar_tensor", |c| Ok(c.builder.scalar(c.dtype_or(DType::F32)?, c.scalar("s")?)));
    table.op("arange arange.start arange.start_step", arange);
}

/// A tensor of one value. `self`, if there is one, gives the dtype and shape that are not stated.
fn filled<'b>(c: &Call<'b>, value: Expr, fallback: DType) -> Result<Var<'b>> {
    let like = c.optional("self", Call::tensor)?;
    let shape = if c.has("size") { c.sizes("size")? } else { c.input()?.shape() };
    Ok(c.builder.full(c.dtype_or(like.map_or(fallback, Var::dtype))?, &shape, value))
}

fn arange<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let start = c.optional("start", Call::scalar)?.unwrap_or(0.into());
    let (end, step) = (c.scalar("end")?, c.optional("step", Call::scalar)?.unwrap_or(1.into()));
    let category = start.category().max(end.category()).max(step.category()).max(Category::Integer);
    let dtype = c.dtype_or(default_dtype(category))?;
    let integer = |value: &Expr| Expr::unary(UnaryOperator::Trunc, value);
    let length = if category == Category::Integer || dtype == DType::I64 {
        let [start, end, step] = [&start, &end, &step].map(|value| integer(value).as_size());
        let ((start, end), step) =
            start.zip(end).zip(step).ok_or("the bounds must be real numbers")?;
        (start - end).floor_div(step) * -1
    } else {
        let steps = Expr::binary(
            BinaryOperator::TrueDiv,
            Expr::binary(BinaryOperator::Sub, &end, &start),
            &step,
        );
        Expr::unary(UnaryOperator::Ceil, steps)
            .as_size()
            .ok_or("the bounds must be real numbers")?
    };
    let template = "a step of {} does not lead from {} to {}";
    c.builder.require(Expr::at_most(0, &length), template, &[step.clone(), start.clone(), end]);
    let positions = c.builder.iota(length);
    Ok(match dtype.is_integral() {
        true => positions * integer(&step) + integer(&start),
        false => positions.cast(DType::F64) * step + start,
    }
    .cast(dtype))
}

//! Activation functions, softmax and dropout.

use rushlight_ir::{DType, Function, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("relu", |c| Ok(c.input()?.maximum(0)));
    table.op("relu6", |c| Ok(c.input()?.maximum(0).minimum(6)));
    table.op("hardtanh", |c| {
        Ok(c.input()?.maximum(c.scalar("min_val")?).minimum(c.scalar("max_val")?))
    });
    table.op("silu", |c| Ok(c.input()?.unary(Function::Silu)));
    table.op("hardswish", |c| Ok(c.input()?.unary(Function::HardSwish)));
    table.op("hardsigmoid", |c| Ok(c.input()?.unary(Function::HardSigmoid)));
    table.op("gelu", |c| match &*c.string("approximate")? {
        "none" => Ok(c.input()?.unary(Function::Gelu)),
        "tanh" => Ok(c.input()?.unary(Function::GeluTanh)),
        other => Err(format!("there is no approximation `{other}`")),
    });
    table.op("softmax.int _softmax", |c| softmax(c, false));
    table.op("log_softmax.int _log_softmax", |c| softmax(c, true));

    table.op("dropout", |c| match c.flag("train")? && c.float("p")? != 0.0 {
        true => {
            Err("dropout in training mode is not supported; call eval() before exporting".into())
        }
        false => {
            c.ignore(&["p"]);
            c.input()
        }
    });
    table.may_alias("dropout");
}

fn softmax<'b>(c: &Call<'b>, log: bool) -> Result<Var<'b>> {
    let x = c.input()?;
    let dtype = c.dtype_or(if c.flag("half_to_float")? { DType::F32 } else { x.dtype() })?;
    let rows = x.cast(dtype).widened().with_rank(1);
    Ok(rows.softmax(log, c.axis("dim", x.rank())?).reshape(&x.shape()).cast(dtype))
}

//! Casts, and views of the same bytes as another dtype.

use rushlight_ir::{DType, Expr, Function, Type, Var};

use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("to.dtype to.device to.dtype_layout _to_copy prims::convert_element_type", |c| {
        // A decomposed vmap converts Python numbers too.
        let x = match c.arg_at(0).as_scalar() {
            Some(number) => c.builder.scalar_tensor(number),
            None => c.input()?,
        };
        c.ignore(&["copy"]);
        Ok(x.cast(c.dtype_or(x.dtype())?))
    });
    table.op("to.other type_as", |c| {
        c.ignore(&["copy"]);
        Ok(c.input()?.cast(c.tensor("other")?.dtype()))
    });
    table.op("to_dense _to_dense", |c| {
        // Every tensor here is dense already.
        c.ignore(&["masked_grad"]);
        Ok(c.input()?.cast(c.dtype_or(c.input()?.dtype())?))
    });
    for (name, dtype) in [
        ("Byte", DType::U8),
        ("Char", DType::I8),
        ("Short", DType::I16),
        ("Int", DType::I32),
        ("Long", DType::I64),
        ("Half", DType::F16),
        ("Float", DType::F32),
        ("Double", DType::F64),
    ] {
        table.op(&format!("_cast_{name}"), move |c| Ok(c.input()?.cast(dtype)));
        table.may_alias(&format!("_cast_{name}"));
    }
    table.op("chalf", |c| Ok(c.input()?.cast(DType::C32)));
    table.may_alias("to.dtype to.device to.dtype_layout to.other type_as to_dense chalf");

    table.op("view.dtype prims::view_of_dtype", |c| Ok(reinterpret(c.input()?, c.dtype("dtype")?)));
    table.op("view_as_real", |c| {
        let x = c.input()?;
        let parts = [Function::RealPart, Function::ImaginaryPart].map(|part| x.unary(part));
        Ok(c.builder.stack(&parts, x.rank()))
    });
    table.op("view_as_complex", |c| {
        let x = c.input()?;
        let axis = x.last_axis();
        c.builder.require_equal(&x.size(axis), &2.into());
        Ok(x.select(axis, 0).binary(Function::Complex, x.select(axis, 1)))
    });
}

/// The same bytes as `dtype`. The last axis makes up for a change of width.
pub fn reinterpret(x: Var<'_>, dtype: DType) -> Var<'_> {
    if dtype == x.dtype() {
        return x;
    }
    let mut shape = x.shape();
    if dtype.size() != x.dtype().size() {
        let bytes = x.size(x.last_axis()) * x.dtype().size();
        x.builder.require(
            Expr::equal(bytes.modulo(dtype.size()), 0),
            "a row of {} bytes cannot be viewed as elements of {} bytes",
            &[(&bytes).into(), dtype.size().into()],
        );
        shape = x.shape_with(x.last_axis(), bytes.floor_div(dtype.size()));
    }
    x.builder.kernel("reference::reinterpret", &[x], &[], vec![Type { dtype, shape }])[0]
}

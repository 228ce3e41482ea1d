//! Operators that give Python scalars, and assertions.

use rushlight_ir::{Expr, Message};

use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.general("sym_size.int", |c| {
        let x = c.input()?;
        Ok(vec![x.size(c.axis("dim", x.rank())?).into()])
    });
    table.general("sym_numel", |c| Ok(vec![c.input()?.count().into()]));
    table.general("item _local_scalar_dense", |c| Ok(vec![c.input()?.item().into()]));

    table.multi("_assert_scalar", |c| {
        c.builder.check(c.scalar("self")?, Message::text(c.string("assert_msg")?));
        Ok(Vec::new())
    });
    table.multi("_assert_async _assert_async.msg", |c| {
        let text = c.optional("assert_msg", Call::string)?.unwrap_or("an assertion failed".into());
        c.input()?.assert_all(Message::text(text));
        Ok(Vec::new())
    });
    table.multi("_assert_tensor_metadata", |c| {
        let x = c.input()?;
        // Values have no strides here.
        c.ignore(&["stride"]);
        c.optional("size", Call::sizes)?.inspect(|shape| _ = x.conform(shape));
        match c.dtype_or(x.dtype())? {
            dtype if dtype == x.dtype() => Ok(Vec::new()),
            dtype => Err(format!("a tensor is {} where the model asserts {dtype}", x.dtype())),
        }
    });
    table.multi("sym_constrain_range sym_constrain_range_for_size", |c| {
        let value = c.scalar("size")?;
        let least = c.optional("min", Call::scalar)?.or(c
            .schema
            .name()
            .ends_with("size")
            .then(|| 0.into()));
        if let Some(least) = least {
            c.builder.require(
                Expr::at_most(&least, &value),
                "a value is {} and must be at least {}",
                &[value.clone(), least],
            );
        }
        if let Some(most) = c.optional("max", Call::scalar)? {
            c.builder.require(
                Expr::at_most(&value, &most),
                "a value is {} and must be at most {}",
                &[value, most],
            );
        }
        Ok(Vec::new())
    });
}

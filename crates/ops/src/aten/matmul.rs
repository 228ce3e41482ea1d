//! Matrix products.

use rushlight_ir::{Number, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("matmul mm bmm mv dot", |c| {
        let (a, b) =
            (c.input()?, c.arg_at(1).as_tensor().ok_or("the second factor must be a tensor")?);
        Ok(product(a, b).cast(a.dtype()))
    });
    table.op("linear", |c| {
        Ok(linear(c.input()?, c.tensor("weight")?, c.optional("bias", Call::tensor)?))
    });
    table.op("addmm", |c| add_product(c, product(c.tensor("mat1")?, c.tensor("mat2")?)));
    table.op("baddbmm", |c| add_product(c, product(c.tensor("batch1")?, c.tensor("batch2")?)));
}

/// `torch.matmul`, left in the wide dtype.
pub fn product<'b>(a: Var<'b>, b: Var<'b>) -> Var<'b> {
    let result = (if a.rank() == 1 { a.unsqueeze(0) } else { a }).matmul(if b.rank() == 1 {
        b.unsqueeze(1)
    } else {
        b
    });
    let result =
        if a.rank() == 1 { result.squeeze(result.rank().saturating_sub(2)) } else { result };
    if b.rank() == 1 { result.squeeze(result.last_axis()) } else { result }
}

pub fn linear<'b>(x: Var<'b>, weight: Var<'b>, bias: Option<Var<'b>>) -> Var<'b> {
    let result = product(x, weight.transposed());
    bias.map_or(result, |bias| result + bias.cast(result.dtype())).cast(x.dtype())
}

/// `beta * self + alpha * product`. A `beta` of zero keeps NaNs in `self` out.
pub fn add_product<'b>(c: &Call<'b>, product: Var<'b>) -> Result<Var<'b>> {
    let (addend, alpha, beta) = (c.input()?, c.scalar("alpha")?, c.scalar("beta")?);
    let scaled = |term: Var<'b>, by: &rushlight_ir::Expr| match by.known() {
        Some(Number::Int(1) | Number::Float(1.0)) => term,
        _ => term * by,
    };
    let result = scaled(product, &alpha);
    let keeps_addend = beta.known().is_none_or(Number::is_true);
    Ok(if keeps_addend { result + scaled(addend.widened(), &beta) } else { result }
        .cast(addend.dtype()))
}

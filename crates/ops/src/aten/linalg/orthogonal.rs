//! The QR decomposition, and products of Householder reflections.

use rushlight_ir::{Expr, Var};

use super::elimination::absent;
use super::matrix::{adjoint_if, columns, join_triangles, leading, rows, shorter_side};
use super::routines;
use crate::Result;
use crate::aten::matmul::factors;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi("linalg_qr", |c| qr(c.input()?, &c.string("mode")?));
    table.multi("qr", |c| qr(c.input()?, if c.flag("some")? { "reduced" } else { "complete" }));
    table.multi("geqrf", |c| {
        let a = c.input()?;
        Ok(routines::qr(a).map(|part| part.cast(a.dtype())).into())
    });
    table.op("linalg_householder_product orgqr", |c| {
        let [a, tau] = factors(c, 0)?;
        let is_tall = Expr::at_most(columns(a), rows(a));
        c.builder.require(is_tall, "there are more reflectors than rows", &[]);
        Ok(routines::basis(a, tau, columns(a)).cast(a.dtype()))
    });
    table.op("ormqr", |c| {
        let ([a, tau], flipped) = (factors(c, 0)?, !c.flag("left")?);
        let b = adjoint_if(flipped, c.tensor("input3")?);
        let product = routines::reflect(a, tau, b, c.flag("transpose")? != flipped);
        Ok(adjoint_if(flipped, product).cast(a.dtype()))
    });
}

fn qr<'b>(a: Var<'b>, mode: &str) -> Result<Vec<Var<'b>>> {
    let count = match mode {
        "reduced" | "r" => shorter_side(a),
        "complete" => rows(a),
        _ => return Err(format!("`{mode}` is not a mode of the QR decomposition")),
    };
    let [packed, tau] = routines::qr(a);
    let r = join_triangles(leading(packed, &count, &columns(a)).cast(a.dtype()), 0);
    let q = if mode == "r" { absent(a, a.dtype()) } else { routines::basis(packed, tau, count) };
    Ok(vec![q.cast(a.dtype()), r])
}

//! Functions of a matrix, and matrices of powers.

use rushlight_ir::{DType, Expr, Reduction, Size, Var};

use super::matrix::{adjoint, columns, hermitian_part, order, recompose, rows};
use super::routines::exponential;
use super::spectra::{eigh, svd};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("linalg_matrix_exp matrix_exp", |c| {
        Ok(exponential(c.input()?).cast(c.input()?.dtype()))
    });
    table.op("matrix_exp_backward", |c| {
        // The exponential of `[X G; 0 X]` has the derivative at X along G in its upper right block.
        let (x, gradient) = (adjoint(c.input()?), c.tensor("grad")?);
        let (n, across) = (order(x), x.last_axis());
        let halves = [[x, gradient], [x.filled(0), x]].map(|half| c.builder.concat(&half, across));
        let down = across.saturating_sub(1);
        let blocks = exponential(c.builder.concat(&halves, down));
        Ok(blocks.slice(down, 0, &n, 1).slice(across, &n, &n, 1).cast(x.dtype()))
    });
    table.op("linalg_matrix_sqrth", |c| {
        let [values, vectors] = eigh(c.input()?, true);
        Ok(hermitian_part(recompose(vectors, values.maximum(0).sqrt(), vectors)))
    });
    table.multi("linalg_polar", |c| {
        let a = c.input()?;
        let is_tall = Expr::at_most(columns(a), rows(a));
        c.builder.require(is_tall, "the matrix has more columns than rows", &[]);
        let [u, values, v] = svd(a, false);
        Ok(vec![u.matmul(adjoint(v)), hermitian_part(recompose(v, values, v))])
    });

    table.op("linalg_vander", powers);
    table.op("vander", |c| {
        let powers = powers(c)?;
        Ok(if c.flag("increasing")? { powers } else { powers.flip(powers.last_axis()) })
    });
}

/// The powers from 0 up of each element, on a new last axis.
fn powers<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?.with_rank(1);
    let x = if x.dtype().is_integral() { x.cast(DType::I64) } else { x };
    let count: Size = c.optional("N", Call::size)?.unwrap_or_else(|| x.size(x.last_axis()));
    let steps = x.unsqueeze(x.rank()).replace(c.builder.iota(count).equals(0), 1);
    Ok(steps.scan(Reduction::Product, x.rank()))
}

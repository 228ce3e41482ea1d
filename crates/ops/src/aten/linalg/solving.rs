//! Linear systems and inverses.

use rushlight_ir::{Size, Var};

use super::elimination::{SINGULAR, published, with_info};
use super::matrix::{
    adjoint, adjoint_if, broadcast_batches, diagonal, hermitian_part, identity, order,
};
use super::routines::Triangle::{Lower, Upper};
use super::routines::{self, Factors, Triangle, require_success, solve_triangular, swap_rows};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi("linalg_solve linalg_solve_ex _linalg_solve_ex", |c| {
        let (a, b, left) = (c.input()?, c.tensor("B")?, c.flag("left")?);
        let is_vector = b.rank() == 1 || a.shape()[..a.last_axis()] == b.shape();
        if is_vector && !left {
            return Err("a vector on the right-hand side needs `left=True`".into());
        }
        let (factors, info) = routines::lu(a, true);
        let x = lu_solve(factors, if is_vector { b.unsqueeze(b.rank()) } else { b }, left, false);
        let mut results =
            vec![if is_vector { x.squeeze(x.last_axis()) } else { x }.cast(a.dtype())];
        if c.schema.name().starts_with('_') {
            results.extend(published(factors, a));
        }
        with_info(c, results, info, SINGULAR)
    });
    table.multi("linalg_inv linalg_inv_ex inverse", |c| {
        let [inverse, info] = invert(c.input()?);
        with_info(c, vec![inverse], info, SINGULAR)
    });
    table.op("linalg_tensorinv", |c| {
        let (a, cut) = (c.input()?, c.count("ind")?);
        let shape = a.shape();
        let (before, after) =
            shape.split_at_checked(cut).ok_or("`ind` exceeds the tensor's rank")?;
        let matrix = a.reshape(&[before.iter().product(), after.iter().product()]);
        Ok(c.aten("linalg_inv", &[matrix.into()])?.reshape(&[after, before].concat()))
    });
    table.op("linalg_tensorsolve", tensor_solve);

    table.op("linalg_lu_solve", |c| {
        let (factors, b) = (given_factors(c, 0)?, c.tensor("B")?);
        Ok(lu_solve(factors, b, c.flag("left")?, c.flag("adjoint")?).cast(b.dtype()))
    });
    table.op("lu_solve", |c| {
        Ok(lu_solve(given_factors(c, 1)?, c.input()?, true, false).cast(c.input()?.dtype()))
    });
    table.op("linalg_ldl_solve", |c| {
        let b = c.tensor("B")?;
        Ok(routines::ldl_solve(given_factors(c, 0)?, b, c.flag("hermitian")?).cast(b.dtype()))
    });

    table.op("linalg_solve_triangular", |c| {
        let (flipped, dtype) = (!c.flag("left")?, c.input()?.dtype());
        let [a, b] = [c.input()?, c.tensor("B")?].map(|x| adjoint_if(flipped, x));
        let triangle = Triangle::upper_if(c.flag("upper")? != flipped);
        Ok(adjoint_if(flipped, solve_triangular(a, b, triangle, c.flag("unitriangular")?))
            .cast(dtype))
    });
    table.multi("triangular_solve", |c| {
        let ([b, a], transposes) =
            (broadcast_batches([c.input()?, c.tensor("A")?]), c.flag("transpose")?);
        let triangle = Triangle::upper_if(c.flag("upper")? != transposes);
        let matrix = if transposes { a.transposed() } else { a };
        Ok(vec![solve_triangular(matrix, b, triangle, c.flag("unitriangular")?).cast(b.dtype()), a])
    });
    table.op("cholesky_solve _cholesky_solve_helper", |c| {
        let factor = c.arg_at(1).as_tensor().ok_or("the factor must be a tensor")?;
        Ok(cholesky_solve(factor, c.input()?, c.flag("upper")?).cast(factor.dtype()))
    });
    table.op("cholesky_inverse", |c| {
        let (factor, n) = (c.input()?, order(c.input()?));
        require_success(diagonal(factor).equals(0), SINGULAR);
        let inverse = cholesky_solve(factor, identity(factor, &n, &n), c.flag("upper")?);
        Ok(hermitian_part(inverse).cast(factor.dtype()))
    });
}

/// The inverse, and the failure code.
pub fn invert(a: Var<'_>) -> [Var<'_>; 2] {
    let (n, (factors, info)) = (order(a), routines::lu(a, true));
    [lu_solve(factors, identity(a, &n, &n), true, false).cast(a.dtype()), info]
}

fn given_factors<'b>(c: &Call<'b>, first: usize) -> Result<Factors<'b>> {
    crate::aten::matmul::factors(c, first).map(|[packed, pivots]| Factors { packed, pivots })
}

/// Solves `A X = B` if `left`, and else `X A = B`, with `Aᴴ` in place of `A` if `of_adjoint`.
fn lu_solve<'b>(factors: Factors<'b>, b: Var<'b>, left: bool, of_adjoint: bool) -> Var<'b> {
    let b = adjoint_if(!left, b);
    let x = if left != of_adjoint {
        let partial = solve_triangular(factors.packed, swap_rows(factors, b, false), Lower, true);
        solve_triangular(factors.packed, partial, Upper, false)
    } else {
        let packed = adjoint(factors.packed);
        let partial = solve_triangular(packed, b, Lower, false);
        swap_rows(factors, solve_triangular(packed, partial, Upper, true), true)
    };
    adjoint_if(!left, x)
}

fn cholesky_solve<'b>(factor: Var<'b>, b: Var<'b>, upper: bool) -> Var<'b> {
    let partial = solve_triangular(adjoint_if(upper, factor), b, Lower, false);
    solve_triangular(adjoint_if(!upper, factor), partial, Upper, false)
}

fn tensor_solve<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (a, b) = (c.input()?, c.tensor("other")?);
    let moved = c.optional("dims", |c, name| c.axes(name, a.rank()))?.unwrap_or_default();
    let kept = Vec::from_iter((0..a.rank()).filter(|axis| !moved.contains(axis)));
    let a = a.permute(&[kept, moved].concat());
    let shape = Vec::from_iter(a.shape().into_iter().skip(b.rank()));
    let n: Size = shape.iter().product();
    let system = [a.reshape(&[n.clone(), n.clone()]), b.reshape(&[n])];
    Ok(c.aten("linalg_solve", &system.map(Into::into))?.reshape(&shape))
}

//! Matrix functions that are smooth where the factors that they are computed from are not.

use rushlight_ir::{Expr, Reduction, Var};
use rushlight_ops::Arg;
use rushlight_ops::matrix::{
    adjoint, batch_with, columns, diagonal, hermitian_part, identity, recompose, rows,
};
use rushlight_ops::routines::{self, Vectors};

use super::{Backward, Table, all};
use crate::{Result, Shares};

/// Stands in for a pivot of zero, so that a determinant times an inverse gives the cofactors.
const TINY_PIVOT: f64 = 1e-30;

pub fn register(table: &mut Table<'_>) {
    table.rule("linalg_det det _linalg_det", determinant);
    table.rule("linalg_qr qr", qr);
    table.rule(
        "pinverse linalg_pinv linalg_pinv.rcond_tensor linalg_pinv.atol_rtol_tensor
         linalg_pinv.atol_rtol_float",
        pseudo_inverse,
    );
    table.rule("linalg_matrix_sqrth", |c| {
        let [values, vectors] = routines::eigh(c.input()?, true);
        let g = hermitian_part(c.cotangent(0)).cast(vectors.dtype());
        all([over_sums(g, values.maximum(0).sqrt(), vectors)])
    });
    table.rule("linalg_polar", polar);
}

fn determinant<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let (factors, _) = routines::lu(c.input()?, true);
    let (n, dtype) = (rows(factors.packed), factors.packed.dtype());
    let ones = identity(factors.packed, &n, &n);
    let packed = factors.packed + (ones * TINY_PIVOT).where_(factors.packed.equals(0), 0);
    let exchanged = factors.pivots.differs(c.builder.iota(&n) + 1);
    let pivots = diagonal(packed).replace(exchanged, -diagonal(packed));
    let volume = pivots.reduce(Reduction::Product, &[pivots.last_axis()]);
    let scale = (c.cotangent(0).cast(dtype) * volume.conjugate())
        .reshape(&batch_with(packed, &[1.into(), 1.into()]));
    let system = [packed, factors.pivots, ones * scale].map(Arg::from);
    all([c.aten("linalg_lu_solve", &[&system[..], &[true.into(), true.into()]].concat())?])
}

fn qr<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let a = c.input()?;
    if *c.arg("mode") == Arg::String("complete".into()) || *c.arg("some") == false.into() {
        let template = "the complete QR decomposition of a tall matrix has no gradient";
        c.builder.require(Expr::at_most(rows(a), columns(a)), template, &[]);
    }
    let factors = c.delegate("linalg_qr", &[a.into()])?;
    let [q, r] = [0, 1].map(|at| factors[at].as_tensor().unwrap_or(a));
    let like = |at: usize, factor: Var<'b>| {
        c.cotangents[at].map_or(factor.filled(0), |g| g.conform(&factor.shape()))
    };
    all([crate::routines::qr(a, [q, r], [like(0, q), like(1, r)])])
}

/// The rank is taken to stay as it is.
fn pseudo_inverse<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let (a, x, g) = (c.input()?, c.result(0), adjoint(c.cotangent(0)));
    let (xh, within) = (adjoint(x), adjoint(x).matmul(adjoint(g)).matmul(adjoint(x)));
    let (left, right) = (g.matmul(x).matmul(xh), xh.matmul(x).matmul(g));
    let share = left - a.matmul(x.matmul(left)) + right - right.matmul(x).matmul(a) - within;
    Ok(vec![Some(share), None, None])
}

/// Solves `H X + X H = g`, where `H` has these eigenvalues and vectors.
fn over_sums<'b>(g: Var<'b>, values: Var<'b>, vectors: Var<'b>) -> Var<'b> {
    let sums = values.unsqueeze(values.rank()) + values.unsqueeze(values.last_axis());
    let inner = adjoint(vectors).matmul(g).matmul(vectors) / sums.cast(g.dtype());
    vectors.matmul(inner).matmul(adjoint(vectors))
}

/// `H` is the root of `Aᴴ A`, and `U` is `A H⁻¹`.
fn polar<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let [_, values, v] = routines::svd(c.input()?, Vectors::Reduced);
    let [a, u, of_u, of_h] =
        [c.input()?, c.result(0), c.cotangent(0), c.cotangent(1)].map(|own| own.cast(v.dtype()));
    let direct = of_u.matmul(recompose(v, values.reciprocal(), v));
    let of_root = hermitian_part(of_h - adjoint(u).matmul(direct));
    all([direct + a.matmul(over_sums(of_root, values, v)) * 2])
}

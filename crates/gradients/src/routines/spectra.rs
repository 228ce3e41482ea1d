//! Eigenvalues and singular values. The gradient of a vector is finite only if its value is single.

use rushlight_ir::{DType, Expr, Var};
use rushlight_ops::matrix::{adjoint, columns, diagonal, identity, leading, rows, shorter_side};
use rushlight_ops::routines::{self, Vectors};

use crate::{Result, Shares, Step};

fn on_diagonal(x: Var<'_>) -> Var<'_> {
    x.builder.positions(rows(x), 0, 2).equals(x.builder.iota(rows(x)))
}

/// Each element `(i, j)` over `values[j] - values[i]`, and zeros on the diagonal.
fn over_gaps<'b>(x: Var<'b>, values: Var<'b>) -> Var<'b> {
    let gaps = (values.transposed() - values).replace(on_diagonal(x), 1);
    (x / gaps.cast(x.dtype())).replace(on_diagonal(x), 0)
}

/// The diagonal matrix of a column, in the dtype of `like`.
fn spread<'b>(column: Var<'b>, like: Var<'b>) -> Var<'b> {
    column.cast(like.dtype()).where_(on_diagonal(column), 0)
}

/// Twice the skew-Hermitian part of `basisᴴ g`.
fn rotation<'b>(basis: Var<'b>, g: Var<'b>) -> Var<'b> {
    let product = adjoint(basis).matmul(g);
    product - adjoint(product)
}

/// As in PyTorch, the input is taken to be Hermitian, and so is its gradient.
pub fn eigh<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (a, values) = (s.inputs[0], s.results[0]);
    let v = if s.results[1].ty() == a.ty() { s.results[1] } else { routines::eigh(a, true)[1] };
    let mut inner = spread(s.cotangent(0), a);
    if let Some(g) = s.cotangents[1] {
        inner = inner + over_gaps(rotation(v, g) * 0.5, values);
    }
    Ok(vec![Some(v.matmul(inner).matmul(adjoint(v)))])
}

pub fn eig<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (a, values) = (s.inputs[0], s.results[0]);
    let v =
        if s.results[1].shape() == a.shape() { s.results[1] } else { routines::eig(a, true)[1] };
    let mut inner = spread(s.cotangent(0), v);
    if let Some(g) = s.cotangents[1] {
        // The vectors have unit length, so the part of a gradient that would stretch one is lost.
        let along = diagonal(adjoint(v).matmul(g)).real().cast(DType::C128);
        let across = g - v * along.unsqueeze(along.last_axis());
        inner = inner + over_gaps(adjoint(v).matmul(across), values.conjugate());
    }
    let (right, left) = (inner.matmul(adjoint(v)), adjoint(v));
    Ok(vec![Some(s.aten("linalg_solve_ex", &[left.into(), right.into()])?)])
}

/// As in PyTorch, the vectors that only complete a basis have no gradient.
pub fn svd<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (a, values, k) = (s.inputs[0], s.results[1], shorter_side(s.inputs[0]));
    let reduced = |x: Var<'b>| leading(x, &rows(x), &k);
    let [u, v] = if rows(s.results[0]) == rows(a) && rows(s.results[2]) == columns(a) {
        [s.results[0], s.results[2]].map(reduced)
    } else {
        let [u, _, v] = routines::svd(a, Vectors::Reduced);
        [u, v]
    };
    let (column, row) = (values.cast(a.dtype()), values.transposed().cast(a.dtype()));
    let mut inner = spread(s.cotangent(1), a);
    // What turns a vector out of the span of all of them.
    let mut outside = Vec::new();
    let escape = |basis: Var<'b>, g: Var<'b>| {
        let has_room = s.builder.scalar(DType::Bool, Expr::less(&k, rows(basis)));
        ((g - basis.matmul(adjoint(basis).matmul(g))) / row).where_(has_room, 0)
    };
    if let Some(g) = s.cotangents[0].map(reduced) {
        let turn = rotation(u, g);
        inner = inner + over_gaps(turn * row, values.square());
        if a.dtype().is_complex() {
            inner = inner + turn * identity(turn, &k, &k) / (row * 2);
        }
        outside.push(escape(u, g).matmul(adjoint(v)));
    }
    if let Some(g) = s.cotangents[2].map(reduced) {
        inner = inner + over_gaps(column * rotation(v, g), values.square());
        outside.push(u.matmul(adjoint(escape(v, g))));
    }
    let within = u.matmul(inner).matmul(adjoint(v));
    Ok(vec![Some(outside.into_iter().fold(within, |total, term| total + term))])
}

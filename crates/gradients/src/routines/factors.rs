//! Triangular and orthogonal factors.

use rushlight_ir::{Size, Var};
use rushlight_ops::matrix::{
    adjoint, columns, hermitian_part, identity, join_triangles, leading, rows, shorter_side,
};
use rushlight_ops::routines::Triangle::{Lower, Upper};
use rushlight_ops::routines::{self, Factors, Triangle, swap_rows};

use super::flag;
use crate::{Result, Shares, Step};

fn upper(x: Var<'_>) -> Var<'_> {
    join_triangles(x, 0)
}

fn strictly_lower(x: Var<'_>) -> Var<'_> {
    join_triangles(x.filled(0), x)
}

fn strictly_upper(x: Var<'_>) -> Var<'_> {
    strictly_lower(x.transposed()).transposed()
}

/// `b` times the inverse of the adjoint of an upper triangle.
fn over_adjoint<'b>(b: Var<'b>, triangle: Var<'b>) -> Var<'b> {
    adjoint(routines::solve_triangular(triangle, adjoint(b), Upper, false))
}

/// The columns from `first` on.
fn later_columns<'b>(x: Var<'b>, first: &Size) -> Var<'b> {
    x.slice(x.last_axis(), first, columns(x) - first, 1)
}

pub fn solve_triangular<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (is_upper, is_unit) = (flag(s, 0), flag(s, 1));
    let opposite = Triangle::upper_if(!is_upper);
    let of_b = routines::solve_triangular(adjoint(s.inputs[0]), s.cotangent(0), opposite, is_unit);
    let turned = |x: Var<'b>| if is_upper { x } else { x.transposed() };
    let full = turned(-of_b.matmul(adjoint(s.results[0])));
    let of_a = turned(if is_unit { strictly_upper(full) } else { upper(full) });
    Ok(vec![Some(of_a), Some(of_b)])
}

/// The leading square is `L U`. What lies to its right is `L` times that part of the factors, and
/// what lies below is that part times `U`. At least one of the two is empty.
pub fn lu<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (packed, g) = (s.results[0], s.cotangent(0));
    let (k, across) = (shorter_side(packed), packed.last_axis());
    let right = |x: Var<'b>| later_columns(x.slice(across - 1, 0, &k, 1), &k);
    let below = |x: Var<'b>| right(x.transposed()).transposed();
    let (square, of_square) = (leading(packed, &k, &k), leading(g, &k, &k));
    let under_l = |b: Var<'b>| routines::solve_triangular(adjoint(square), b, Upper, true);

    let (of_right, of_below) = (under_l(right(g)), over_adjoint(below(g), square));
    let of_l = strictly_lower(of_square - of_right.matmul(adjoint(right(packed))));
    let of_u = upper(of_square - adjoint(below(packed)).matmul(of_below));
    let l = join_triangles(identity(square, &k, &k), square);
    let inner = join_triangles(of_u.matmul(adjoint(upper(square))), adjoint(l).matmul(of_l));
    let top = s.builder.concat(&[over_adjoint(under_l(inner), square), of_right], across);
    let bottom = of_below.pad(across, 0, columns(packed) - &k, 0);
    let permuted = s.builder.concat(&[top, bottom], across - 1);
    let factors = Factors { packed, pivots: s.results[1].squeeze(across) };
    Ok(vec![Some(swap_rows(factors, permuted, true))])
}

/// As in PyTorch, the input is taken to be Hermitian, and so is its gradient.
pub fn cholesky<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let r = adjoint(s.results[0]);
    let inner = mirrored(r.matmul(s.cotangent(0))) * 0.5;
    let solved = routines::solve_triangular(r, over_adjoint(inner, r), Upper, false);
    Ok(vec![Some(hermitian_part(solved))])
}

/// The Hermitian matrix with this lower triangle.
fn mirrored(x: Var<'_>) -> Var<'_> {
    let diagonal = x.real().cast(x.dtype()) * identity(x, &rows(x), &columns(x));
    strictly_lower(x) + adjoint(strictly_lower(x)) + diagonal
}

/// The gradient of `a`, from those of its reduced factors. Columns beyond the leading square are
/// `Q` times those of `R`.
pub fn qr<'b>(a: Var<'b>, [q, r]: [Var<'b>; 2], [of_q, of_r]: [Var<'b>; 2]) -> Var<'b> {
    let k = shorter_side(a);
    let (square, of_rest) = (leading(r, &k, &k), later_columns(of_r, &k));
    let of_q = of_q + later_columns(a, &k).matmul(adjoint(of_rest));
    let inner = square.matmul(adjoint(leading(of_r, &k, &k))) - adjoint(of_q).matmul(q);
    let of_square = over_adjoint(of_q + q.matmul(mirrored(inner)), square).cast(a.dtype());
    a.builder.concat(&[of_square, q.matmul(of_rest)], a.last_axis())
}

/// The product of reflections is `I - V T Vᴴ`, where `T` solves a triangular system. This applies
/// it or its adjoint to `b`. The reflectors and factors are as the kernels hold them.
fn reflected<'b>(inputs: &[Var<'b>], b: Var<'b>, of_adjoint: bool) -> Var<'b> {
    let (packed, tau) = (inputs[0].transposed(), inputs[1].transposed());
    let (m, k) = (rows(packed), rows(tau));
    let v = join_triangles(identity(packed, &m, &k), leading(packed, &m, &k));
    let (gram, projected) = (adjoint(v).matmul(v), adjoint(v).matmul(b));
    let tau = if of_adjoint { tau.conjugate() } else { tau };
    let triangle = if of_adjoint { Lower } else { Upper };
    b - v.matmul(routines::solve_triangular(tau * gram, tau * projected, triangle, true))
}

pub fn basis<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (m, count) = (columns(s.results[0]), rows(s.results[0]));
    s.through(|_, inputs| {
        vec![reflected(inputs, identity(inputs[0], &m, &count), false).transposed()]
    })
}

pub fn reflect<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    s.through(|_, inputs| vec![reflected(inputs, inputs[2].transposed(), flag(s, 0)).transposed()])
}

//! Batches of matrices, which lie in the last two axes.

use rushlight_ir::{Function, Indexing, IntoVar, Size, Var};

pub fn conjugate(x: Var<'_>) -> Var<'_> {
    if !x.dtype().is_complex() {
        return x;
    }
    x.unary(Function::RealPart).binary(Function::Complex, -x.unary(Function::ImaginaryPart))
}

pub fn rows(x: Var<'_>) -> Size {
    x.size(x.rank().max(2) - 2)
}

pub fn columns(x: Var<'_>) -> Size {
    x.size(x.rank().max(2) - 1)
}

/// The size of matrices that are required to be square.
pub fn order(x: Var<'_>) -> Size {
    x.builder.require_equal(&rows(x), &columns(x));
    rows(x)
}

/// The batch's shape, followed by `sizes`.
pub fn batch_with(x: Var<'_>, sizes: &[Size]) -> Vec<Size> {
    [&x.shape()[..x.rank().saturating_sub(2)], sizes].concat()
}

/// Identity matrices with the dtype and batch of `like`.
pub fn identity<'b>(like: Var<'b>, rows: &Size, columns: &Size) -> Var<'b> {
    let ones = like.builder.positions(rows, 0, 2).equals(like.builder.iota(columns));
    ones.cast(like.dtype()).expand(&batch_with(like, &[rows.clone(), columns.clone()]))
}

/// Broadcasts the batches, and leaves each matrix's own sizes.
pub fn broadcast_batches<const N: usize>(all: [Var<'_>; N]) -> [Var<'_>; N] {
    let batch = all[0].builder.broadcast_shapes(&all.map(|x| batch_with(x, &[])));
    all.map(|x| x.expand(&[&batch[..], &[rows(x), columns(x)]].concat()))
}

/// The conjugate transpose.
pub fn adjoint(x: Var<'_>) -> Var<'_> {
    conjugate(x.transposed())
}

pub fn adjoint_if(condition: bool, x: Var<'_>) -> Var<'_> {
    if condition { adjoint(x) } else { x }
}

pub fn shorter_side(x: Var<'_>) -> Size {
    rows(x).minimum(columns(x))
}

pub fn diagonal(x: Var<'_>) -> Var<'_> {
    let (axis, positions) = (x.rank().saturating_sub(2), x.builder.iota(shorter_side(x)));
    x.index(Indexing { axis, wraps: false }, &[positions, positions])
}

/// The top left corner.
pub fn leading<'b>(x: Var<'b>, rows: &Size, columns: &Size) -> Var<'b> {
    x.slice(x.rank().saturating_sub(2), 0, rows, 1).slice(x.last_axis(), 0, columns, 1)
}

/// `upper` on and above the diagonal, and `lower` below it.
pub fn join_triangles<'b>(upper: Var<'b>, lower: impl IntoVar<'b>) -> Var<'b> {
    let row = upper.builder.positions(rows(upper), 0, 2);
    upper.where_(row.le(upper.builder.iota(columns(upper))), lower)
}

/// `left · diag(values) · rightᴴ`.
pub fn recompose<'b>(left: Var<'b>, values: Var<'b>, right: Var<'b>) -> Var<'b> {
    (left * values.cast(left.dtype()).unsqueeze(values.last_axis())).matmul(adjoint(right))
}

/// The mean of a matrix and its adjoint, which removes the asymmetry that rounding leaves.
pub fn hermitian_part(x: Var<'_>) -> Var<'_> {
    (x + adjoint(x)) * 0.5
}

//! Batches of matrices, which lie in the last two axes.

use rushlight_ir::{Function, Size, Var};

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

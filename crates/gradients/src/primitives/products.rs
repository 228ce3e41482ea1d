//! Matrix products and convolutions.

use rushlight_ir::{Op, Var, Window};
use rushlight_ops::matrix::adjoint;
use rushlight_ops::windows::{transposed_convolution, weight_gradient};

use crate::Step;

pub fn matmul<'b>(s: &Step<'_, 'b>, position: usize) -> Var<'b> {
    let (mut a, b, mut g) = (s.inputs[0], s.inputs[1], s.cotangent(0));
    if position == 0 {
        return g.matmul(adjoint(b));
    }
    if b.rank() == 2 {
        [a, g] = [a, g].map(|rows| rows.merge(0..rows.last_axis()));
    }
    // A linear layer's weights are stored transposed, and their gradient then needs no copy.
    match b.producer() {
        Some((Op::Permute(axes), _)) if axes[b.last_axis()] != b.last_axis() => {
            g.transposed().matmul(a.conjugate()).transposed()
        }
        _ => adjoint(a).matmul(g),
    }
}

pub fn convolution<'b>(
    s: &Step<'_, 'b>,
    window: &Window,
    groups: usize,
    position: usize,
) -> Var<'b> {
    let [x, weight] = [0, 1].map(|position| s.inputs[position].widened().conjugate());
    let g = s.cotangent(0).widened();
    match position {
        0 => transposed_convolution(g, weight, window, groups, &x.shape()[2..]),
        _ => weight_gradient(x, g, window, groups),
    }
}

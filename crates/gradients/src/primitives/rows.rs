//! Softmax and norms.

use rushlight_ir::{Expr, Reduction, Var};

use crate::{Shares, Step};

pub fn softmax<'b>(s: &Step<'_, 'b>, log: bool) -> Var<'b> {
    let (y, g) = (s.results[0].widened(), s.cotangent(0).widened());
    let total = |terms: Var<'b>| terms.reduce_keeping(Reduction::Sum, &[y.last_axis()]);
    if log { g - y.exp() * total(g) } else { y * (g - total(g * y)) }
}

/// The statistics are computed again, so that the forward pass stays one kernel.
pub fn normalize<'b>(
    s: &Step<'_, 'b>,
    centered: bool,
    epsilon: &Expr,
    [has_weight, has_bias]: [bool; 2],
) -> Shares<'b> {
    let (x, g) = (s.inputs[0].widened(), s.cotangent(0).widened());
    let (row, leading) = ([x.last_axis()], Vec::from_iter(0..x.last_axis()));
    let center = |rows: Var<'b>| if centered { rows - rows.mean_keeping(&row) } else { rows };
    let deviations = center(x);
    let scale = (deviations.square().mean_keeping(&row) + epsilon).rsqrt();
    let normal = deviations * scale;
    let of_normal = if has_weight { g * s.inputs[1].widened() } else { g };
    let of_x = (center(of_normal) - normal * (of_normal * normal).mean_keeping(&row)) * scale;
    let affine = [has_weight.then(|| g * normal), has_bias.then_some(g)];
    let affine = affine.into_iter().flatten().map(|terms| terms.sum(&leading));
    [of_x].into_iter().chain(affine).map(Some).collect()
}

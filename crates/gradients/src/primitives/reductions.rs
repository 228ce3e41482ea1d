//! Reductions and scans.

use rushlight_ir::{Reduction, Var, layout};

use crate::{Result, Step};

pub fn reduce<'b>(s: &Step<'_, 'b>, reduction: Reduction, axes: &[usize]) -> Var<'b> {
    let x = s.inputs[0];
    let [g, y] = [s.cotangent(0), s.results[0]].map(|own| own.reshape(&x.shape_keeping(axes)));
    match reduction {
        Reduction::Sum => g.expand(&x.shape()),
        Reduction::Product => g.widened() * product_of_others(x.widened(), axes).conjugate(),
        Reduction::Max | Reduction::Min => {
            shared_among_equals(g, x, y, axes).replace(y.is_nan(), f64::NAN)
        }
    }
}

/// Divides the gradient of `y` among the elements of `x` that equal it.
pub fn shared_among_equals<'b>(g: Var<'b>, x: Var<'b>, y: Var<'b>, axes: &[usize]) -> Var<'b> {
    let (g, wins) = (g.widened(), x.equals(y) | x.is_nan() & y.is_nan());
    (g / wins.cast(g.dtype()).reduce_keeping(Reduction::Sum, axes)).where_(wins, 0)
}

/// For each element, the product of those before it times that of those after. Zeros need no care.
fn product_of_others<'b>(x: Var<'b>, axes: &[usize]) -> Var<'b> {
    let mut order = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
    let last = order.len();
    order.extend(axes);
    let moved = x.permute(&order);
    let rows = moved.merge(last..x.rank());
    let before = |rows: Var<'b>| {
        rows.pad(last, 1, 0, 1).scan(Reduction::Product, last).slice(last, 0, rows.size(last), 1)
    };
    let others = before(rows) * before(rows.flip(last)).flip(last);
    others.reshape(&moved.shape()).permute(&layout::inverse(&order))
}

pub fn scan<'b>(s: &Step<'_, 'b>, reduction: Reduction, axis: usize) -> Result<Var<'b>> {
    let (x, y, g) = (s.inputs[0], s.results[0], s.cotangent(0));
    Ok(match reduction {
        Reduction::Sum => g.flip(axis).scan(Reduction::Sum, axis).flip(axis),
        Reduction::Product => {
            s.aten("cumprod_backward", &[g.into(), x.into(), axis.into(), y.into()])?
        }
        Reduction::Max | Reduction::Min => {
            let positions = s.builder.positions(x.size(axis), axis, x.rank());
            let latest = positions.where_(x.equals(y) | x.is_nan(), 0).scan(Reduction::Max, axis);
            x.filled(0).scatter_along(axis, latest, g, Some(Reduction::Sum))
        }
    })
}

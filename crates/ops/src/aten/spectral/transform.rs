//! Transforms over any axes, as calls of the routine that transforms rows.

use rushlight_ir::{BinaryOperator, DType, Expr, Size, Type, UnaryOperator, Var};

use crate::Result;
use crate::aten::linalg::matrix::conjugate;

pub const NO_AXIS: &str = "a real transform needs at least one axis";

/// What a transform's results are divided by.
#[derive(Clone, Copy)]
pub enum Scaling {
    None,
    ByRoot,
    ByLength,
}

/// Cuts an axis to `length`, or fills it up with zeros.
pub fn resized<'b>(x: Var<'b>, axis: usize, length: &Size) -> Var<'b> {
    x.pad(axis, 0, length - x.size(axis), 0).conform(&x.shape_with(axis, length))
}

/// The transform of a real or complex signal.
pub fn complex<'b>(x: Var<'b>, axes: &[usize], forward: bool, scaling: Scaling) -> Var<'b> {
    let step =
        |x: Var<'b>, &axis: &usize| along(x, axis, x.dtype(), x.size(axis), forward, scaling);
    let dtype = x.dtype().complex();
    axes.iter().fold(x.cast(dtype.compute()), step).cast(dtype)
}

/// The forward transform, without the half of the last of `axes` that symmetry implies.
pub fn from_real<'b>(x: Var<'b>, axes: &[usize], scaling: Scaling) -> Result<Var<'b>> {
    let (&last, others) = axes.split_last().ok_or(NO_AXIS)?;
    if !x.dtype().is_float() {
        return Err(format!("this transform needs a real signal, not {}", x.dtype()));
    }
    let (wide, bins) = (x.widened(), x.size(last).floor_div(2) + 1);
    let half = along(wide, last, wide.dtype().complex(), bins, true, scaling);
    Ok(complex(half, others, true, scaling).cast(x.dtype().complex()))
}

/// The whole forward transform, with its symmetry exact.
pub fn full_from_real<'b>(x: Var<'b>, axes: &[usize], scaling: Scaling) -> Result<Var<'b>> {
    let (&last, others) = axes.split_last().ok_or(NO_AXIS)?;
    let half = from_real(x.widened(), &[last], scaling)?;
    let mirrored = half.slice(last, 1, x.size(last) - half.size(last), 1).flip(last);
    let whole = x.builder.concat(&[half, conjugate(mirrored)], last).conform(&x.shape());
    Ok(complex(whole, others, true, scaling).cast(x.dtype().complex()))
}

/// The inverse of [`from_real`], with `length` elements on the last of `axes`.
pub fn to_real<'b>(x: Var<'b>, axes: &[usize], length: &Size, scaling: Scaling) -> Result<Var<'b>> {
    let (&last, others) = axes.split_last().ok_or(NO_AXIS)?;
    let half =
        complex(resized(x.widened(), last, &(length.floor_div(2) + 1)), others, false, scaling);
    Ok(along(half, last, half.dtype().real(), length.clone(), false, scaling)
        .cast(x.dtype().real()))
}

/// Transforms one axis into `size` elements of `dtype`.
fn along(
    x: Var<'_>,
    axis: usize,
    dtype: DType,
    size: Size,
    forward: bool,
    scaling: Scaling,
) -> Var<'_> {
    let length = Expr::from(if dtype.is_complex() { x.size(axis) } else { size.clone() });
    let template = "a transform needs at least one point, and has {}";
    x.builder.require(Expr::less(0, &length), template, std::slice::from_ref(&length));
    let divisor = match scaling {
        Scaling::None => 1.into(),
        Scaling::ByRoot => Expr::unary(UnaryOperator::Sqrt, length),
        Scaling::ByLength => length,
    };
    let scalars = [forward.into(), Expr::binary(BinaryOperator::TrueDiv, 1.0, divisor)];
    let (rows, last) = (x.move_axis(axis, x.last_axis()), x.last_axis());
    let result = Type { dtype, shape: rows.shape_with(last, size) };
    x.builder.kernel("numerics::fourier", &[rows], &scalars, vec![result])[0].move_axis(last, axis)
}

//! Fourier transforms.

mod short_time;
mod transform;

use rushlight_ir::{DType, Expr, Size, Var};

use self::transform::{Scaling, complex, from_real, full_from_real, resized, to_real};
use super::linalg::matrix::conjugate;
use crate::Result;
use crate::call::Call;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    short_time::register(table);

    for (prefix, forward) in [("fft_", true), ("fft_i", false)] {
        let names = |stem: &str| format!("{prefix}{stem} {prefix}{stem}2 {prefix}{stem}n");
        table.op(&names("fft"), move |c| {
            let (x, axes) = signal(c)?;
            Ok(complex(x, &axes, forward, scaling(c, forward)?))
        });
    }
    table.op("fft_rfft fft_rfft2 fft_rfftn", |c| half_spectrum(c, true));
    table.op("fft_ihfft fft_ihfft2 fft_ihfftn", |c| half_spectrum(c, false).map(conjugate));
    table.op("fft_irfft fft_irfft2 fft_irfftn", |c| real_signal(c, c.input()?, false));
    table.op("fft_hfft fft_hfft2 fft_hfftn", |c| real_signal(c, conjugate(c.input()?), true));

    table.op("_fft_c2c prims::fft_c2c", |c| {
        let (x, axes, scaling) = plain_arguments(c)?;
        Ok(complex(x, &axes, c.flag("forward")?, scaling))
    });
    table.op("_fft_r2c prims::fft_r2c", |c| {
        let (x, axes, scaling) = plain_arguments(c)?;
        (if c.flag("onesided")? { from_real } else { full_from_real })(x, &axes, scaling)
    });
    table.op("_fft_c2r prims::fft_c2r", |c| {
        let (x, axes, scaling) = plain_arguments(c)?;
        to_real(x, &axes, &c.size("last_dim_size")?, scaling)
    });

    table.op("fft_fftshift", |c| shift(c, |size| size.ceil_div(2)));
    table.op("fft_ifftshift", |c| shift(c, |size| size.floor_div(2)));
    table.op("fft_fftfreq", |c| {
        let n = c.size("n")?;
        let bins = c.builder.iota(&n);
        frequencies(c, bins.where_(bins.lt(n.ceil_div(2)), bins - &n))
    });
    table.op("fft_rfftfreq", |c| frequencies(c, c.builder.iota(c.size("n")?.floor_div(2) + 1)));
}

/// The axes to transform, each with the length asked for it, if any.
fn lengths(c: &Call<'_>) -> Result<Vec<(usize, Option<Size>)>> {
    let rank = c.input()?.rank();
    let asked = c.optional(if c.has("n") { "n" } else { "s" }, Call::sizes)?;
    let axes = match c.optional("dim", |c, name| c.axes(name, rank))? {
        Some(axes) => axes,
        None => Vec::from_iter(rank.saturating_sub(asked.as_ref().map_or(rank, Vec::len))..rank),
    };
    let asked = asked.unwrap_or_else(|| vec![Size::from(-1); axes.len()]);
    if asked.len() != axes.len() {
        return Err("`s` needs one length for each transformed axis".into());
    }
    Ok(axes.into_iter().zip(asked.into_iter().map(|n| (!n.is(-1)).then_some(n))).collect())
}

/// An inexact tensor with the lengths asked for, and the axes to transform.
fn fitted<'b>(x: Var<'b>, lengths: &[(usize, Option<Size>)]) -> (Var<'b>, Vec<usize>) {
    let fit = |x, (axis, length): &(usize, Option<Size>)| {
        length.as_ref().map_or(x, |length| resized(x, *axis, length))
    };
    let axes = lengths.iter().map(|(axis, _)| *axis).collect();
    (lengths.iter().fold(x.cast(inexact(x.dtype())), fit), axes)
}

fn signal<'b>(c: &Call<'b>) -> Result<(Var<'b>, Vec<usize>)> {
    Ok(fitted(c.input()?, &lengths(c)?))
}

fn half_spectrum<'b>(c: &Call<'b>, forward: bool) -> Result<Var<'b>> {
    let (x, axes) = signal(c)?;
    from_real(x, &axes, scaling(c, forward)?)
}

fn real_signal<'b>(c: &Call<'b>, spectrum: Var<'b>, forward: bool) -> Result<Var<'b>> {
    let mut lengths = lengths(c)?;
    let (axis, asked) = lengths.last_mut().ok_or(transform::NO_AXIS)?;
    let length = asked.take().unwrap_or_else(|| (spectrum.size(*axis) - 1) * 2);
    let (spectrum, axes) = fitted(spectrum, &lengths);
    to_real(spectrum, &axes, &length, scaling(c, forward)?)
}

fn scaling(c: &Call<'_>, forward: bool) -> Result<Scaling> {
    match (c.optional("norm", Call::string)?.as_deref().unwrap_or("backward"), forward) {
        ("ortho", _) => Ok(Scaling::ByRoot),
        ("backward", true) | ("forward", false) => Ok(Scaling::None),
        ("backward", false) | ("forward", true) => Ok(Scaling::ByLength),
        (other, _) => Err(format!("`{other}` is not a normalisation mode")),
    }
}

/// The arguments of the operators that all the others decompose into.
fn plain_arguments<'b>(c: &Call<'b>) -> Result<(Var<'b>, Vec<usize>, Scaling)> {
    let scaling = match c.optional("normalization", Call::int)?.unwrap_or(0) {
        0 => Scaling::None,
        1 => Scaling::ByRoot,
        2 => Scaling::ByLength,
        other => return Err(format!("{other} is not a normalisation mode")),
    };
    Ok((c.input()?, c.axes("dim", c.input()?.rank())?, scaling))
}

/// Rotates each axis so that the element at `first(size)` comes first.
fn shift<'b>(c: &Call<'b>, first: fn(&Size) -> Size) -> Result<Var<'b>> {
    let mut x = c.input()?;
    let axes = c.optional("dim", Call::ints)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    for axis in axes {
        let axis = crate::call::wrap_axis(axis, x.rank())?;
        let (size, cut) = (x.size(axis), first(&x.size(axis)));
        let parts = [x.slice(axis, &cut, &size - &cut, 1), x.slice(axis, 0, cut, 1)];
        x = c.builder.concat(&parts, axis).conform(&x.shape());
    }
    Ok(x)
}

fn frequencies<'b>(c: &Call<'b>, bins: Var<'b>) -> Result<Var<'b>> {
    let duration = c.builder.scalar(DType::F64, Expr::from(c.size("n")?)) * c.scalar("d")?;
    Ok((bins.cast(DType::F64) / duration).cast(c.dtype_or(DType::F32)?))
}

//! The short-time Fourier transform and its inverse.

use rushlight_ir::{Expr, Function, Indexing, Layout, Message, Reduction, Size, Var};

use super::transform::{Scaling, complex, from_real, full_from_real, resized, to_real};
use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::promote;
use crate::table::Table;

/// The least summed square of the windows that PyTorch will divide by.
const LEAST_ENVELOPE: f64 = 1e-11;

pub fn register(table: &mut Table<'_>) {
    table.op("stft stft.center", stft);
    table.op("istft", istft);
}

struct Framing<'b> {
    size: Size,
    hop: Size,
    window_length: Size,
    /// Centred in a frame, and zero outside its own length.
    window: Var<'b>,
}

impl<'b> Framing<'b> {
    fn of(c: &Call<'b>) -> Result<Framing<'b>> {
        let size = c.size("n_fft")?;
        let hop = c.optional("hop_length", Call::size)?.unwrap_or_else(|| size.floor_div(4));
        let window_length = c.optional("win_length", Call::size)?.unwrap_or_else(|| size.clone());
        for value in [&hop, &window_length] {
            c.builder.require(Expr::less(0, value), "a hop or window must not be empty", &[]);
        }
        let fits = Expr::at_most(&window_length, &size);
        c.builder.require(fits, "the window is longer than a frame", &[]);

        let shape = std::slice::from_ref(&window_length);
        let window = match c.optional("window", Call::tensor)? {
            Some(window) => window.conform(shape),
            None => c.builder.full(c.input()?.dtype().real(), shape, 1),
        };
        let spare = &size - &window_length;
        let window = window.pad(0, spare.floor_div(2), spare.ceil_div(2), 0);
        Ok(Framing {
            window: window.conform(std::slice::from_ref(&size)),
            size,
            hop,
            window_length,
        })
    }

    fn windowed(&self, frames: Var<'b>) -> Result<Var<'b>> {
        let dtype = promote(frames.dtype(), self.window.dtype())?;
        Ok(frames.cast(dtype) * self.window.cast(dtype))
    }

    /// Sums `[batch, frames, size]` into signals, each frame at its own offset.
    fn overlap_add(&self, frames: Var<'b>) -> Var<'b> {
        let (builder, count) = (frames.builder, frames.size(1));
        let places = builder.positions(&count, 0, 2) * &self.hop + builder.iota(&self.size);
        let shape = [frames.size(0), (count - 1) * &self.hop + &self.size];
        let (silence, indexing) =
            (frames.scalar(0).expand(&shape), Indexing { axis: 1, wraps: false });
        silence.scatter(indexing, &[places], frames, Some(Reduction::Sum))
    }
}

/// Extends both ends of `[batch, time]` as `pad_mode` says.
fn padded<'b>(c: &Call<'b>, signals: Var<'b>, amount: Size) -> Result<Var<'b>> {
    let mode = c.optional("pad_mode", Call::string)?.unwrap_or_else(|| "constant".into());
    let arguments =
        [signals.unsqueeze(0).into(), Arg::list([amount.clone(), amount]), Arg::String(mode)];
    Ok(c.aten("pad", &arguments)?.squeeze(0))
}

fn stft<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, framing) = (c.input()?, Framing::of(c)?);
    if !(1..=2).contains(&x.rank()) || x.dtype().is_integral() {
        return Err("the signal must hold real or complex floats on one or two axes".into());
    }
    let Framing { size, hop, window_length, .. } = &framing;
    let signals = x.with_rank(2);
    c.ignore(&["pad_mode"]);
    let (signals, span) = match (c.flag("center")?, c.flag("align_to_window")?) {
        (true, _) => (padded(c, signals, size.floor_div(2))?, size.clone()),
        (false, true) => {
            let margin = (size - window_length).floor_div(2);
            (padded(c, signals, margin.clone())?, window_length + margin * 2)
        }
        (false, false) => (signals, size.clone()),
    };
    let length = signals.size(1);
    let template = "a frame of {} samples does not fit a signal of {}";
    c.builder.require(Expr::at_most(size, &length), template, &[size.into(), (&length).into()]);
    let frames = framing.windowed(signals.strided(Layout {
        shape: vec![signals.size(0), (&length - span).floor_div(hop) + 1, size.clone()],
        strides: vec![length, hop.clone(), Size::ONE],
        offset: Size::ZERO,
    }))?;

    let scaling = if c.flag("normalized")? { Scaling::ByRoot } else { Scaling::None };
    let is_complex = frames.dtype().is_complex();
    let spectra = match c.optional("onesided", Call::flag)?.unwrap_or(!is_complex) {
        true => from_real(frames, &[2], scaling)?,
        false if is_complex => complex(frames, &[2], true, scaling),
        false => full_from_real(frames, &[2], scaling)?,
    };
    let spectra = (if x.rank() == 1 { spectra.squeeze(0) } else { spectra }).transposed();
    if c.optional("return_complex", Call::flag)?.unwrap_or(is_complex) {
        return Ok(spectra);
    }
    let parts = [Function::RealPart, Function::ImaginaryPart].map(|part| spectra.unary(part));
    Ok(c.builder.stack(&parts, spectra.rank()))
}

fn istft<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, framing) = (c.input()?, Framing::of(c)?);
    if !(2..=3).contains(&x.rank()) || !x.dtype().is_complex() {
        return Err("the spectra must be complex, on two or three axes".into());
    }
    let (spectra, size) = (x.with_rank(3).transposed(), &framing.size);
    let onesided = c.optional("onesided", Call::flag)?.unwrap_or(spectra.size(2) != *size);
    let bins = if onesided { size.floor_div(2) + 1 } else { size.clone() };
    let spectra = spectra.conform(&spectra.shape_with(2, bins));
    let scaling = if c.flag("normalized")? { Scaling::ByRoot } else { Scaling::ByLength };
    let frames = match (c.flag("return_complex")?, onesided) {
        (true, true) => return Err("a one-sided spectrum gives a real signal".into()),
        (true, false) => complex(spectra, &[2], false, scaling),
        (false, _) => to_real(spectra, &[2], size, scaling)?,
    };
    let signals = framing.overlap_add(framing.windowed(frames)?);
    let envelope = framing.overlap_add(framing.window.square().expand(&frames.shape_with(0, 1)));

    let start = if c.flag("center")? { size.floor_div(2) } else { Size::ZERO };
    let length = c.optional("length", Call::size)?.unwrap_or(signals.size(1) - &start * 2);
    let covered = length.minimum(signals.size(1) - &start);
    let [signals, envelope] = [signals, envelope].map(|all| all.narrow(1, &start, &covered));
    (!envelope.abs().lt(LEAST_ENVELOPE))
        .assert_all(Message::text("the windows overlap too little to invert the transform"));
    let signals = resized(signals / envelope.cast(signals.dtype()), 1, &length);
    Ok(if x.rank() == 2 { signals.squeeze(0) } else { signals })
}

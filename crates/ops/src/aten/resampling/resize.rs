//! Resizing, one axis after another.

use rushlight_ir::{BinaryOperator, DType, Expr, Size, UnaryOperator, Var};

use super::Taps;
use super::enlarge::enlarge_linearly;
use super::filters::{Filter, Stretch};
use crate::Result;
use crate::call::Call;
use crate::table::Table;
use crate::windows::{channels_first, channels_last};

/// Repeating a pixel by a view beats gathering it once it has this many channels.
const FEWEST_BROADCAST_CHANNELS: i64 = 32;
/// PyTorch's kernel for images whose height and width add up to this at most has rules of its own.
const SMALL_IMAGE: i64 = 128;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest { is_exact: bool },
    Interpolating(Filter),
    Antialiasing(Filter),
}

const OPERATORS: [(&str, usize, Mode); 13] = [
    ("upsample_nearest1d", 1, Mode::Nearest { is_exact: false }),
    ("upsample_nearest2d", 2, Mode::Nearest { is_exact: false }),
    ("upsample_nearest3d", 3, Mode::Nearest { is_exact: false }),
    ("_upsample_nearest_exact1d", 1, Mode::Nearest { is_exact: true }),
    ("_upsample_nearest_exact2d", 2, Mode::Nearest { is_exact: true }),
    ("_upsample_nearest_exact3d", 3, Mode::Nearest { is_exact: true }),
    ("upsample_linear1d", 1, Mode::Interpolating(Filter::Linear)),
    ("upsample_bilinear2d", 2, Mode::Interpolating(Filter::Linear)),
    ("upsample_trilinear3d", 3, Mode::Interpolating(Filter::Linear)),
    ("upsample_bicubic2d", 2, Mode::Interpolating(Filter::Cubic)),
    ("_upsample_bilinear2d_aa", 2, Mode::Antialiasing(Filter::Linear)),
    ("_upsample_bicubic2d_aa", 2, Mode::Antialiasing(Filter::Cubic)),
    ("_upsample_lanczos2d_aa", 2, Mode::Antialiasing(Filter::Lanczos)),
];

pub fn register(table: &mut Table<'_>) {
    for (name, axes, mode) in OPERATORS {
        table.op(&format!("{name} {name}.vec"), move |c| resize(c, axes, mode));
        table.op(&format!("{name}_backward"), move |c| backward(c, axes, mode));
    }
}

/// How each spatial axis of an input of this shape changes.
fn stretches<'b>(c: &Call<'b>, shape: &[Size], axes: usize) -> Result<Vec<Stretch<'b>>> {
    if shape.len() != axes + 2 {
        return Err(format!("the input has {} axes where {} are needed", shape.len(), axes + 2));
    }
    let names =
        if axes == 1 { &["scales"] } else { &["scales_d", "scales_h", "scales_w"][3 - axes..] };
    let factors: Vec<_> = match c.optional("scale_factors", Call::scalars)? {
        Some(factors) => factors.into_iter().map(Some).collect(),
        None => names.iter().map(|name| c.optional(name, Call::scalar)).collect::<Result<_>>()?,
    };
    let sizes = c.optional("output_size", |c, name| c.sizes_for(name, axes))?;
    let aligns_corners = c.flag("align_corners")?;
    let stretch = |axis: usize| {
        let from = shape[2 + axis].clone();
        let is_given = |factor: &Expr| factor.known().is_none_or(|factor| factor.to_f64() > 0.0);
        let factor = factors.get(axis).cloned().flatten().filter(is_given);
        let to = sizes.as_ref().map(|sizes| sizes[axis].clone());
        let to = to
            .or_else(|| multiplied(&from, factor.as_ref()?))
            .ok_or("resizing needs a size or a positive factor for each axis")?;
        let template = "an axis of size {} cannot be resized to {}";
        c.builder.require(
            Expr::less(0, from.minimum(&to)),
            template,
            &[&from, &to].map(Expr::from),
        );
        Ok(Stretch { builder: c.builder, from, to, factor, aligns_corners })
    };
    (0..axes).map(stretch).collect()
}

fn multiplied(size: &Size, factor: &Expr) -> Option<Size> {
    match factor.known().map(|factor| factor.to_f64()) {
        Some(factor) if factor.fract() == 0.0 => Some(size * factor as i64),
        _ => Expr::unary(UnaryOperator::Trunc, Expr::binary(BinaryOperator::Mul, size, factor))
            .as_size(),
    }
}

fn resize<'b>(c: &Call<'b>, axes: usize, mode: Mode) -> Result<Var<'b>> {
    let x = c.input()?;
    let stretches = stretches(c, &x.shape(), axes)?;
    if let Mode::Nearest { is_exact } = mode {
        return Ok(repeat_nearest(x, stretches, is_exact));
    }
    let is_bytes = x.dtype() == DType::U8;
    if !is_bytes && !x.dtype().is_float() {
        return Err(format!("a tensor of {} cannot be interpolated", x.dtype()));
    }
    if mode == Mode::Interpolating(Filter::Linear)
        && !is_bytes
        && let Some(enlarged) = enlarge_linearly(x.widened(), &stretches)
    {
        return Ok(enlarged.cast(x.dtype()));
    }
    let mut result = x.widened();
    for (axis, stretch) in (2..x.rank()).zip(&stretches).rev() {
        let is_always_filtered = mode == Mode::Interpolating(Filter::Cubic) && !is_bytes;
        if stretch.from == stretch.to && (!is_always_filtered || stretch.multiple().is_some()) {
            continue;
        }
        result = match is_bytes {
            true => taps(stretch, mode, DType::F64).apply_to_bytes(result, axis),
            false => taps(stretch, mode, result.dtype()).apply(result, axis),
        };
    }
    Ok(result.cast(x.dtype()))
}

fn taps<'b>(stretch: &Stretch<'b>, mode: Mode, dtype: DType) -> Taps<'b> {
    match mode {
        Mode::Nearest { is_exact } => {
            let indices = stretch.nearest(is_exact, dtype).unsqueeze(1);
            Taps { indices, weights: indices.cast(dtype).filled(1), is_ragged: false }
        }
        Mode::Interpolating(filter) => stretch.interpolating(filter, dtype),
        Mode::Antialiasing(filter) => stretch.antialiasing(filter, dtype),
    }
}

fn repeat_nearest<'b>(x: Var<'b>, mut stretches: Vec<Stretch<'b>>, is_exact: bool) -> Var<'b> {
    // Rounding would make some larger multiples uneven, unless results start off their inputs' edges.
    let is_even = |&multiple: &usize| {
        is_exact || f64::from((multiple as f32).recip()) * multiple as f64 >= 1.0
    };
    let multiples = stretches.iter().map(|stretch| stretch.multiple().filter(is_even));
    if let Some(multiples) = multiples.collect::<Option<Vec<_>>>()
        && x.size(1).hint() >= FEWEST_BROADCAST_CHANNELS
    {
        let mut pixels = channels_last(x);
        for (axis, multiple) in (1..x.rank() - 1).zip(multiples).rev() {
            let single = pixels.unsqueeze(axis + 1);
            pixels = single.expand(&single.shape_with(axis + 1, multiple));
        }
        let sizes = stretches.into_iter().map(|stretch| stretch.to);
        let shape = Vec::from_iter([x.size(0)].into_iter().chain(sizes).chain([x.size(1)]));
        return channels_first(pixels.reshape(&shape));
    }
    if let [height, width] = &stretches[..]
        && !is_exact
    {
        let is_small = Expr::at_most(&height.to + &width.to, SMALL_IMAGE);
        stretches.iter_mut().for_each(|stretch| round_factor(stretch, is_small.clone()));
    }
    let dtype = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    let axes = (2..x.rank()).zip(&stretches).rev();
    let changed = axes.filter(|(_, stretch)| stretch.multiple() != Some(1));
    changed.fold(x, |x, (axis, stretch)| x.take(axis, stretch.nearest(is_exact, dtype)))
}

/// Where `applies`, an axis that keeps or doubles its size does so evenly, whatever the factor.
fn round_factor(stretch: &mut Stretch<'_>, applies: Expr) {
    let Stretch { from, to, factor: Some(factor), .. } = stretch else { return };
    if factor.known().is_some_and(|factor| factor.to_f64().fract() == 0.0) {
        return;
    }
    let rounded = [1, 2].into_iter().fold(factor.clone(), |factor, whole: i32| {
        Expr::select(Expr::equal(&*to, &*from * whole), f64::from(whole), factor)
    });
    *factor = Expr::select(applies, rounded, &*factor);
}

fn backward<'b>(c: &Call<'b>, axes: usize, mode: Mode) -> Result<Var<'b>> {
    let (gradient, shape) = (c.input()?, c.sizes("input_size")?);
    let stretches = stretches(c, &shape, axes)?;
    // PyTorch copies whatever the factors are, although its bicubic resizing does not.
    if stretches.iter().all(|stretch| stretch.from == stretch.to) {
        return Ok(gradient.conform(&shape));
    }
    let spread = (2..).zip(stretches).fold(gradient.widened(), |gradient, (axis, mut stretch)| {
        if mode == (Mode::Nearest { is_exact: false }) {
            round_factor(&mut stretch, true.into());
        }
        let gradient = gradient.conform(&gradient.shape_with(axis, &stretch.to));
        taps(&stretch, mode, gradient.dtype()).spread(gradient, axis, &stretch.from)
    });
    Ok(spread.conform(&shape).cast(gradient.dtype()))
}

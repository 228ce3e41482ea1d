//! Where each result of a resized axis lies in the input, and what it reads there.

use std::f64::consts::PI;

use rushlight_ir::{BinaryOperator, Builder, DType, Expr, Size, UnaryOperator, Var};

use super::Taps;

/// The slope at distance 1 of the cubic that PyTorch interpolates with.
pub const CUBIC_SLOPE: f64 = -0.75;
/// That of the cubic that it antialiases with, as Pillow does.
const SMOOTHING_SLOPE: f64 = -0.5;

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Linear,
    Cubic,
    Lanczos,
}

/// One axis of a resizing.
pub struct Stretch<'b> {
    pub builder: &'b Builder,
    pub from: Size,
    pub to: Size,
    /// What the caller multiplied the size by, which need not be `to / from`.
    pub factor: Option<Expr>,
    pub aligns_corners: bool,
}

impl Filter {
    /// How far from its centre it reaches.
    fn radius(self) -> i64 {
        match self {
            Filter::Linear => 1,
            Filter::Cubic => 2,
            Filter::Lanczos => 3,
        }
    }

    /// Its value at distances that are not negative.
    fn at(self, distance: Var<'_>, slope: f64) -> Var<'_> {
        let values = match self {
            Filter::Linear => -distance + 1,
            Filter::Cubic => {
                cubic_inner(distance, slope).where_(distance.lt(1), cubic_outer(distance, slope))
            }
            Filter::Lanczos => {
                let angle = distance * PI;
                (angle.sin() * (angle / 3).sin() * 3 / angle.square()).replace(angle.equals(0), 1)
            }
        };
        values.where_(distance.lt(self.radius()), 0)
    }
}

/// Keys's cubic up to distance 1.
pub fn cubic_inner(distance: Var<'_>, slope: f64) -> Var<'_> {
    (distance * (slope + 2.0) - (slope + 3.0)) * distance * distance + 1
}

/// Keys's cubic from distance 1 to 2.
pub fn cubic_outer(distance: Var<'_>, slope: f64) -> Var<'_> {
    ((distance * slope - 5.0 * slope) * distance + 8.0 * slope) * distance - 4.0 * slope
}

impl<'b> Stretch<'b> {
    /// The whole number of results for each input, if the results lie that evenly.
    pub fn multiple(&self) -> Option<usize> {
        let multiple = self.to.floor_div(&self.from).known_usize()?;
        let is_multiple =
            |factor: &Expr| factor.known().is_some_and(|factor| factor.to_f64() == multiple as f64);
        let agrees = self.aligns_corners || self.factor.as_ref().is_none_or(is_multiple);
        (multiple > 0 && &self.from * multiple == self.to && agrees).then_some(multiple)
    }

    /// The distance between neighbouring results, in inputs.
    fn step(&self) -> Expr {
        let divided = |a: Expr, b: Expr| Expr::binary(BinaryOperator::TrueDiv, a, b);
        match &self.factor {
            _ if self.aligns_corners => {
                let step = divided((&self.from - 1).into(), (&self.to - 1).maximum(1).into());
                Expr::select(Expr::less(1, &self.to), step, 0.0)
            }
            Some(factor) => divided(1.into(), factor.clone()),
            None => divided((&self.from).into(), self.to.maximum(1).into()),
        }
    }

    /// `(number + shift) * step` for each result.
    fn scaled(&self, dtype: DType, shift: f64) -> Var<'b> {
        (self.builder.iota(&self.to).cast(dtype) + shift) * self.step()
    }

    /// The input that each result repeats. PyTorch finds it in float32, and so must we.
    pub fn nearest(&self, is_exact: bool, dtype: DType) -> Var<'b> {
        let positions = self.scaled(dtype, if is_exact { 0.5 } else { 0.0 }).cast(DType::F32);
        positions.cast(DType::I64).minimum(&self.from - 1)
    }

    /// Where each result lies, with the inputs at whole numbers.
    pub fn sources(&self, dtype: DType) -> Var<'b> {
        if self.aligns_corners { self.scaled(dtype, 0.0) } else { self.scaled(dtype, 0.5) - 0.5 }
    }

    /// Interpolation between the nearest inputs, in which the edges repeat.
    pub fn interpolating(&self, filter: Filter, dtype: DType) -> Taps<'b> {
        let (mut sources, last) = (self.sources(dtype).unsqueeze(1), &self.from - 1);
        if filter == Filter::Linear {
            let numbers = self.builder.positions(&self.to, 0, 2).cast(dtype);
            let is_kept = self.builder.scalar(DType::Bool, Expr::equal(&self.from, &self.to));
            sources = sources.maximum(0).replace(is_kept, numbers);
        }
        let below = sources.floor().minimum(&last);
        let offsets = self.builder.iota(2 * filter.radius()) - (filter.radius() - 1);
        let distances = ((sources - below).minimum(1) - offsets.cast(dtype)).abs();
        let indices = (below.cast(DType::I64) + offsets).maximum(0).minimum(last);
        Taps { indices, weights: filter.at(distances, CUBIC_SLOPE), is_ragged: false }
    }

    /// The filter widened to cover all inputs when shrinking, cut at the edges and normalised.
    pub fn antialiasing(&self, filter: Filter, dtype: DType) -> Taps<'b> {
        let width = Expr::binary(BinaryOperator::Max, self.step(), 1.0);
        let span = Expr::binary(BinaryOperator::Mul, &width, 2 * filter.radius());
        let span = Expr::unary(UnaryOperator::Ceil, span).as_size().unwrap_or(Size::ZERO);
        let taps = self.builder.iota((span + 1).maximum(1).minimum(&self.from));
        let (centres, width) =
            (self.scaled(dtype, 0.5).unsqueeze(1), self.builder.scalar(dtype, width));
        let edge = |side: i64| (centres + width * (side * filter.radius()) + 0.5).cast(DType::I64);
        let positions = edge(-1).maximum(0) + taps;
        let distances = ((positions.cast(dtype) - centres + 0.5) * width.reciprocal()).abs();
        let is_inside = positions.lt(edge(1).minimum(&self.from));
        let weights = filter.at(distances, SMOOTHING_SLOPE).where_(is_inside, 0);
        let totals = weights.sum(&[1]).unsqueeze(1);
        let weights = weights / totals.replace(totals.equals(0), 1);
        Taps { indices: positions.minimum(&self.from - 1), weights, is_ragged: true }
    }
}

//! Linear maps along one axis, in which each result reads a few inputs.

use rushlight_ir::{DType, Reduction, Size, Var};

/// Up to this many taps are gathered one by one and summed in one pass.
const MOST_UNROLLED: usize = 8;
/// PyTorch rounds the weights for bytes to 16-bit integers with up to this many binary places.
const MOST_PLACES: i64 = 22;

/// The positions that each result reads and their weights, both `[results, taps]`.
#[derive(Clone, Copy)]
pub struct Taps<'b> {
    pub indices: Var<'b>,
    pub weights: Var<'b>,
    /// Whether a weight of zero only fills a row, and so must not turn an infinity into NaN.
    pub is_ragged: bool,
}

impl<'b> Taps<'b> {
    /// `values` times `weights`, whose axes lie from `axis` on.
    fn weighted(self, values: Var<'b>, weights: Var<'b>, axis: usize) -> Var<'b> {
        let weights = (axis + weights.rank()..values.rank())
            .fold(weights, |weights, _| weights.unsqueeze(weights.rank()));
        let products = values * weights;
        if self.is_ragged { products.where_(weights.differs(0), 0) } else { products }
    }

    pub fn apply(self, x: Var<'b>, axis: usize) -> Var<'b> {
        let term = |tap: usize| {
            let [indices, weights] = [self.indices, self.weights].map(|part| part.select(1, tap));
            self.weighted(x.take(axis, indices), weights, axis)
        };
        match self.indices.size(1).known_usize() {
            Some(taps @ 1..=MOST_UNROLLED) => (1..taps).fold(term(0), |sum, tap| sum + term(tap)),
            _ => {
                let read = x.take(axis, self.indices.flatten());
                let read = read.split_axis(axis, &self.indices.shape());
                self.weighted(read, self.weights, axis).sum(&[axis + 1])
            }
        }
    }

    /// The adjoint of [`Taps::apply`], for an input axis of `size`.
    pub fn spread(self, gradient: Var<'b>, axis: usize, size: &Size) -> Var<'b> {
        let shares = self.weighted(gradient.unsqueeze(axis + 1), self.weights, axis);
        let zeros = gradient.scalar(0).expand(&gradient.shape_with(axis, size));
        zeros.put(axis, self.indices, shares, Some(Reduction::Sum))
    }

    /// As [`Taps::apply`], in the fixed-point arithmetic that PyTorch uses for bytes. The weights
    /// are float64, in which that arithmetic is exact.
    pub fn apply_to_bytes(self, x: Var<'b>, axis: usize) -> Var<'b> {
        let (builder, Taps { indices, mut weights, .. }) = (x.builder, self);
        let mut largest = weights.reduce_all(Reduction::Max);
        if !self.is_ragged {
            // Taps that the edge folds onto one input are added up before they are rounded.
            let taps = builder.iota(indices.size(1));
            let is_same = indices.unsqueeze(2).equals(indices.unsqueeze(1));
            let is_later = taps.unsqueeze(1).lt(taps);
            let running = weights.unsqueeze(1).where_(is_same & !is_later, 0).sum(&[2]);
            largest = running.reduce_all(Reduction::Max);
            weights = running.replace((is_same & is_later).reduce(Reduction::Max, &[2]), 0);
        }
        let units = weights.scalar(2).pow((builder.iota(MOST_PLACES) + 1).cast(DType::F64));
        let unit = units.where_((units * largest + 0.5).lt(1 << 15), 1).reduce_all(Reduction::Max);
        let magnitudes = (weights.abs() * unit + 0.5).floor();
        let weights = magnitudes.replace(weights.lt(0), -magnitudes);
        let sums = Taps { indices, weights, is_ragged: false }.apply(x.cast(DType::F64), axis);
        (sums / unit + 0.5).maximum(0).minimum(255).cast(DType::U8)
    }
}

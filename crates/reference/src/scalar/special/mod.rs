//! Special functions of real floats, from series, recurrences and integrals. Poles and points
//! outside a domain give what they do in PyTorch.

pub mod bessel;
pub mod gamma;
pub mod normal;
pub mod polynomials;

/// Sums `first` and the terms after it, where term `k` is the one before times `ratio(k)`.
fn series(first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut k) = (first, first, 1.0);
    while term.abs() > f64::EPSILON / 4.0 * sum.abs() {
        term *= ratio(k);
        (sum, k) = (sum + term, k + 1.0);
    }
    sum
}

/// As [`series`] from 1, for one that diverges: it ends at its smallest term.
fn asymptotic(ratio: impl Fn(f64) -> f64) -> f64 {
    series(1.0, |k| Some(ratio(k)).filter(|ratio| ratio.abs() < 1.0).unwrap_or(0.0))
}

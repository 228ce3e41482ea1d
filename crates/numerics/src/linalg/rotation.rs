//! Plane rotations, and the iterations that diagonalise real banded matrices with them.
//!
//! A band is a diagonal and the elements beside it. Its largest element should be near 1.

use super::matrix::{Mut, Outcome};
use super::scalar::{Scalar, largest};

/// Shifted iterations converge in two or three sweeps for each value.
const MOST_SWEEPS_PER_VALUE: usize = 60;

/// Against a matrix whose norm is near 1, this changes no result.
pub const NEGLIGIBLE: f64 = f64::EPSILON * f64::EPSILON;

#[derive(Clone, Copy)]
struct Rotation {
    cosine: f64,
    sine: f64,
}

impl Rotation {
    /// The rotation that takes `(x, y)` to `(length, 0)`, and that length.
    fn aligning(x: f64, y: f64) -> (Rotation, f64) {
        let length = x.hypot(y);
        let (cosine, sine) = if length == 0.0 { (1.0, 0.0) } else { (x / length, y / length) };
        (Rotation { cosine, sine }, length)
    }

    fn turn<T: Scalar>(self, x: T, y: T) -> (T, T) {
        (x * self.cosine + y * self.sine, y * self.cosine - x * self.sine)
    }

    fn turn_columns<T: Scalar>(self, vectors: &mut Mut<'_, T>, first: usize, second: usize) {
        let (first, second) = vectors.column_pair(first, second);
        first.iter_mut().zip(second).for_each(|(x, y)| (*x, *y) = self.turn(*x, *y));
    }
}

/// The eigenvalue of the symmetric `[a b; b d]` that is nearer to `d`.
fn wilkinson_shift(a: f64, b: f64, d: f64) -> f64 {
    let half = (a - d) / 2.0;
    d - b * (b / (half + half.hypot(b).copysign(half)))
}

/// Calls `sweep(diagonal, beside, start)` on the last coupled block until none is left.
fn iterate(
    diagonal: &mut [f64],
    beside: &mut [f64],
    mut sweep: impl FnMut(&mut [f64], &mut [f64], usize),
) -> Outcome {
    let mut end = diagonal.len();
    for _ in 0..=MOST_SWEEPS_PER_VALUE * diagonal.len() {
        if end <= 1 {
            return Ok(());
        }
        let splits = |&k: &usize| {
            let scale = diagonal[k - 1].abs() + diagonal[k].abs();
            beside[k - 1].abs() <= (f64::EPSILON * scale).max(NEGLIGIBLE)
        };
        let start = (1..end).rev().find(splits).unwrap_or(0);
        if start > 0 {
            beside[start - 1] = 0.0;
        }
        if start + 1 == end {
            end = start;
        } else {
            sweep(&mut diagonal[start..end], &mut beside[start..end - 1], start);
        }
    }
    Err("the iteration failed to converge".into())
}

/// Leaves the eigenvalues of a symmetric tridiagonal matrix on its diagonal, in no order.
pub fn diagonalize_symmetric<T: Scalar>(
    diagonal: &mut [f64],
    beside: &mut [f64],
    vectors: &mut Mut<'_, T>,
) -> Outcome {
    iterate(diagonal, beside, |d, e, start| {
        let last = e.len();
        let (mut x, mut bulge) = (d[0] - wilkinson_shift(d[last - 1], e[last - 1], d[last]), e[0]);
        for k in 0..last {
            let (rotation, length) = Rotation::aligning(x, bulge);
            if k > 0 {
                e[k - 1] = length;
            }
            let (left, right) = (rotation.turn(d[k], e[k]), rotation.turn(e[k], d[k + 1]));
            (d[k], e[k]) = rotation.turn(left.0, right.0);
            (x, d[k + 1]) = (e[k], rotation.turn(left.1, right.1).1);
            if k + 1 < last {
                (bulge, e[k + 1]) = rotation.turn(0.0, e[k + 1]);
            }
            rotation.turn_columns(vectors, start + k, start + k + 1);
        }
    })
}

/// Leaves the singular values of an upper bidiagonal matrix on its diagonal, in no order and with
/// either sign.
pub fn diagonalize_bidiagonal<T: Scalar>(
    diagonal: &mut [f64],
    beside: &mut [f64],
    left: &mut Mut<'_, T>,
    right: &mut Mut<'_, T>,
) -> Outcome {
    iterate(diagonal, beside, |d, e, start| {
        let (last, noise) = (e.len(), f64::EPSILON * largest(d).1.max(largest(e).1));
        // A zero on the diagonal stops a sweep, but lets the block be split instead.
        let Some(zero) = d.iter().position(|value| value.abs() <= noise) else {
            return bidiagonal_sweep(d, e, start, left, right);
        };
        d[zero] = 0.0;
        let mut stray = std::mem::take(&mut e[zero.min(last - 1)]);
        let mut absorb = |k: usize, next: Option<&mut f64>, vectors: &mut Mut<'_, T>| {
            let rotation;
            (rotation, d[k]) = Rotation::aligning(d[k], stray);
            rotation.turn_columns(vectors, start + k, start + zero);
            if let Some(next) = next {
                (*next, stray) = rotation.turn(*next, 0.0);
            }
        };
        if zero < last {
            (zero + 1..=last).for_each(|k| absorb(k, e.get_mut(k), left));
        } else {
            (0..last).rev().for_each(|k| absorb(k, e[..k].last_mut(), right));
        }
    })
}

/// Golub and Kahan's implicitly shifted step.
fn bidiagonal_sweep<T: Scalar>(
    d: &mut [f64],
    e: &mut [f64],
    start: usize,
    left: &mut Mut<'_, T>,
    right: &mut Mut<'_, T>,
) {
    let last = e.len();
    let column_square = |k: usize| d[k] * d[k] + e[..k].last().map_or(0.0, |above| above * above);
    let shift =
        wilkinson_shift(column_square(last - 1), d[last - 1] * e[last - 1], column_square(last));
    let (mut x, mut bulge) = (d[0] * d[0] - shift, d[0] * e[0]);
    for k in 0..last {
        let (rotation, length) = Rotation::aligning(x, bulge);
        if k > 0 {
            e[k - 1] = length;
        }
        (d[k], e[k]) = rotation.turn(d[k], e[k]);
        (bulge, d[k + 1]) = rotation.turn(0.0, d[k + 1]);
        rotation.turn_columns(right, start + k, start + k + 1);

        let (rotation, length) = Rotation::aligning(d[k], bulge);
        (e[k], d[k + 1]) = rotation.turn(e[k], d[k + 1]);
        (d[k], x) = (length, e[k]);
        if k + 1 < last {
            (bulge, e[k + 1]) = rotation.turn(0.0, e[k + 1]);
        }
        rotation.turn_columns(left, start + k, start + k + 1);
    }
}

/// Sorts values so that none comes `before` an earlier one, and reports each exchange.
pub fn sort(
    values: &mut [f64],
    before: fn(&f64, &f64) -> bool,
    mut swap: impl FnMut(usize, usize),
) {
    for k in 0..values.len() {
        let better = |best, next| if before(&values[next], &values[best]) { next } else { best };
        let first = (k..values.len()).fold(k, better);
        values.swap(k, first);
        swap(k, first);
    }
}

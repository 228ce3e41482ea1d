//! Reflections `I - tau v vᴴ`. The first element of `v` is 1, and only its tail is stored.

use std::ops::Range;

use super::matrix::{Mut, Outcome, Problem, Ref};
use super::scalar::{Scalar, add_scaled, divide, inner, norm};

/// Finds the reflection whose adjoint takes `x` to a real multiple of the first axis. That multiple
/// and the tail replace `x`, and `tau` is returned.
pub fn make_reflector<T: Scalar>(x: &mut [T]) -> T {
    let (head, rest) = (x[0], norm(&x[1..]));
    if rest == 0.0 && head.im() == 0.0 {
        return T::zero();
    }
    let image = T::real(-head.abs().hypot(rest).copysign(head.re()));
    divide(&mut x[1..], head - image);
    x[0] = image;
    (image - head).over(image)
}

/// Reflects the leading elements of `x`.
pub fn reflect_vector<T: Scalar>(x: &mut [T], tail: &[T], tau: T) {
    if !tau.is_zero() {
        let factor = -tau * (x[0] + inner(tail, &x[1..=tail.len()]));
        x[0] += factor;
        add_scaled(&mut x[1..], factor, tail);
    }
}

/// Multiplies some rows from the right by a reflection of the columns from `first` on.
pub fn reflect_rows<T: Scalar>(
    a: &mut Mut<'_, T>,
    rows: Range<usize>,
    first: usize,
    (tail, tau): (&[T], T),
    work: &mut [T],
) {
    let direction = || (first..).zip(std::iter::once(T::one()).chain(tail.iter().copied()));
    let products = &mut work[..rows.len()];
    products.fill(T::zero());
    for (column, weight) in direction() {
        add_scaled(products, weight, &a.column(column)[rows.clone()]);
    }
    for (column, weight) in direction() {
        add_scaled(&mut a.column_mut(column)[rows.clone()], -tau * weight.conj(), products);
    }
}

/// Clears a column below `row` with a reflection from the left, and keeps its tail there.
pub fn reduce_column<T: Scalar>(a: &mut Mut<'_, T>, row: usize, column: usize) -> T {
    let tau = make_reflector(&mut a.column_mut(column)[row..]);
    for later in column + 1..a.columns {
        let (reflector, later) = a.column_pair(column, later);
        reflect_vector(&mut later[row..], &reflector[row + 1..], tau.conj());
    }
    tau
}

/// Fills `q` with the leading columns of the product of reflections. The `k`th of them starts at
/// row `k + shift`.
pub fn expand<T: Scalar>(q: &mut Mut<'_, T>, reflectors: &Ref<'_, T>, taus: &[T], shift: usize) {
    q.set_identity();
    for (k, &tau) in taus.iter().enumerate().rev() {
        let start = k + shift;
        for column in start..q.columns {
            reflect_vector(
                &mut q.column_mut(column)[start..],
                &reflectors.column(k)[start + 1..],
                tau,
            );
        }
    }
}

/// Gives R with the tails below it, and each `tau`.
pub fn qr<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let mut a = problem.output_from::<T>(0, 0);
    for (k, tau) in problem.output(1).data.iter_mut().enumerate() {
        *tau = reduce_column(&mut a, k, k);
    }
    Ok(())
}

pub fn basis<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    expand::<T>(&mut problem.output(0), &problem.input(0), problem.input(1).data, 0);
    Ok(())
}

/// Multiplies from the left by Q or its adjoint.
pub fn reflect<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (reflectors, taus) = (problem.input::<T>(0), problem.input::<T>(1).data);
    let (mut b, adjoint) = (problem.output_from::<T>(0, 2), problem.flag(0));
    for step in 0..taus.len() {
        let k = if adjoint { step } else { taus.len() - 1 - step };
        let tau = if adjoint { taus[k].conj() } else { taus[k] };
        for column in 0..b.columns {
            reflect_vector(&mut b.column_mut(column)[k..], &reflectors.column(k)[k + 1..], tau);
        }
    }
    Ok(())
}

//! The singular value decomposition.

use super::householder::{expand, make_reflector, reduce_column, reflect_rows};
use super::matrix::{Outcome, Problem};
use super::rotation::{diagonalize_bidiagonal, sort};
use super::scalar::{Scalar, are_finite, normalize, scale};

/// Gives U, the descending values, and V. The outputs' shapes say how many vectors are wanted,
/// and `0 × 0` means none.
pub fn decompose<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (input, values) = (problem.input::<T>(0), problem.output::<f64>(1).data);
    let (mut left, mut right) = (problem.output::<T>(0), problem.output::<T>(2));
    if input.data.iter().any(|value| value.is_nan()) {
        return Err("the singular values of a matrix with non-finite values cannot converge".into());
    }
    if !are_finite(input.data) {
        values.fill(f64::NAN);
        [left, right].into_iter().for_each(|vectors| vectors.data.fill(T::real(f64::NAN)));
        return Ok(());
    }

    let (m, n) = (input.rows.max(input.columns), values.len());
    let mut a = problem.scratch::<T>(m, n);
    if input.rows < input.columns {
        a.fill_with(|row, column| input[(column, row)].conj());
        std::mem::swap(&mut left, &mut right);
    } else {
        a.data.copy_from_slice(input.data);
    }
    let magnitude = normalize(a.data);

    let mut row_reflectors = problem.scratch::<T>(n, n);
    let [column_taus, row_taus, work] = [n, n.saturating_sub(1), m].map(|n| problem.vector::<T>(n));
    let beside = problem.vector::<f64>(n);
    for k in 0..n {
        column_taus[k] = reduce_column(&mut a, k, k);
        values[k] = a[(k, k)].re();
        if k + 1 < n {
            let row = &mut row_reflectors.column_mut(k)[k + 1..];
            row.iter_mut().zip(k + 1..).for_each(|(slot, column)| *slot = a[(k, column)].conj());
            row_taus[k] = make_reflector(row);
            beside[k] = row[0].re();
            reflect_rows(&mut a, k + 1..m, k + 1, (&row[1..], row_taus[k]), work);
        }
    }
    expand(&mut left, &a.view(), column_taus, 0);
    expand(&mut right, &row_reflectors.view(), row_taus, 1);
    diagonalize_bidiagonal(values, beside, &mut left, &mut right)?;

    for (k, value) in values.iter_mut().enumerate() {
        scale(right.column_mut(k), T::real(value.signum()));
        *value = value.abs() * magnitude;
    }
    sort(values, f64::gt, |first, second| {
        left.swap_columns(first, second);
        right.swap_columns(first, second);
    });
    Ok(())
}

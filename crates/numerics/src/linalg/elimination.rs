//! Triangular factors, and solving with them.

use rushlight_backend::KernelError;

use super::matrix::{Outcome, Problem};
use super::scalar::{Scalar, add_scaled, divide, largest};

/// Gives the packed factors, the pivots, and the position of the first zero on U's diagonal.
pub fn lu<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let mut a = problem.output_from::<T>(0, 0);
    let (pivots, mut first_zero) = (problem.output::<i64>(1).data, None);
    for (k, pivot) in pivots.iter_mut().enumerate() {
        let row = k + if problem.flag(0) { largest(&a.column(k)[k..]).0 } else { 0 };
        *pivot = row as i64 + 1;
        a.swap_rows(k, row);
        let head = a[(k, k)];
        if head.is_zero() {
            first_zero.get_or_insert(k as i64 + 1);
        } else {
            divide(&mut a.column_mut(k)[k + 1..], head);
        }
        for j in k + 1..a.columns {
            let (multipliers, column) = a.column_pair(k, j);
            let factor = -column[k];
            add_scaled(&mut column[k + 1..], factor, &multipliers[k + 1..]);
        }
    }
    problem.output(2).data[0] = first_zero.unwrap_or(0);
    Ok(())
}

/// Gives the lower factor, and the order of the first leading minor that is not positive.
pub fn cholesky<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (mut a, failure) = (problem.output::<T>(0), &mut problem.output::<i64>(1).data[0]);
    a.copy_lower(&problem.input(0));
    *failure = 0;
    for j in 0..a.columns {
        let taken: f64 = (0..j).map(|k| (a[(j, k)] * a[(j, k)].conj()).re()).sum();
        let square = a[(j, j)].re() - taken;
        if square <= 0.0 || square.is_nan() {
            (a[(j, j)], *failure) = (T::real(square), j as i64 + 1);
            break;
        }
        for k in 0..j {
            let (earlier, column) = a.column_pair(k, j);
            add_scaled(&mut column[j + 1..], -earlier[j].conj(), &earlier[j + 1..]);
        }
        a[(j, j)] = T::real(square.sqrt());
        divide(&mut a.column_mut(j)[j + 1..], T::real(square.sqrt()));
    }
    Ok(())
}

/// Reads one triangle, and its diagonal unless that is taken to hold ones.
pub fn solve_triangular<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (a, mut b) = (problem.input::<T>(0), problem.output_from::<T>(0, 1));
    let (upper, unit, n) = (problem.flag(0), problem.flag(1), a.rows);
    for column in 0..b.columns {
        let x = b.column_mut(column);
        for step in 0..n {
            let (k, rest) =
                if upper { (n - 1 - step, 0..n - 1 - step) } else { (step, step + 1..n) };
            if !unit {
                x[k] = x[k].over(a[(k, k)]);
            }
            let factor = -x[k];
            add_scaled(&mut x[rest.clone()], factor, &a.column(k)[rest]);
        }
    }
    Ok(())
}

/// Makes the exchanges that `lu` made, or undoes them.
pub fn swap_rows<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (mut b, pivots) = (problem.output_from::<T>(0, 0), problem.input::<i64>(1).data);
    for step in 0..pivots.len() {
        let k = if problem.flag(0) { pivots.len() - 1 - step } else { step };
        b.swap_rows(k, pivot_row(pivots[k], b.rows)?);
    }
    Ok(())
}

pub fn pivot_row(pivot: i64, rows: usize) -> Result<usize, KernelError> {
    match usize::try_from(pivot) {
        Ok(row) if (1..=rows).contains(&row) => Ok(row - 1),
        _ => Err(format!("the pivot {pivot} does not lie between 1 and {rows}").into()),
    }
}

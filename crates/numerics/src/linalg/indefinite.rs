//! Bunch and Kaufman's `L D Lᵀ` of a symmetric or Hermitian matrix, given by its lower triangle.
//!
//! D has blocks of one or two rows. Both pivots of a double block are negative, and name the row
//! that its second row was exchanged with. An exchange leaves earlier columns of L as they are.

use super::elimination::pivot_row;
use super::matrix::{Mut, Outcome, Problem, Ref};
use super::scalar::{Scalar, add_scaled, largest};

/// How an element above the diagonal follows from the one below.
#[derive(Clone, Copy)]
struct Symmetry {
    hermitian: bool,
}

impl Symmetry {
    fn mirror<T: Scalar>(self, value: T) -> T {
        if self.hermitian { value.conj() } else { value }
    }

    /// Exchanges rows and columns `p < q` of the submatrix that starts at `start`.
    fn exchange<T: Scalar>(self, a: &mut Mut<'_, T>, start: usize, p: usize, q: usize) {
        (start..p).for_each(|column| a.column_mut(column).swap(p, q));
        for i in p + 1..q {
            (a[(i, p)], a[(q, i)]) = (self.mirror(a[(q, i)]), self.mirror(a[(i, p)]));
        }
        (a[(p, p)], a[(q, q)], a[(q, p)]) = (a[(q, q)], a[(p, p)], self.mirror(a[(q, p)]));
        let (first, second) = a.column_pair(p, q);
        first[q + 1..].swap_with_slice(&mut second[q + 1..]);
    }

    /// Solves for one or two values with the block of D at `k`.
    fn divide_by_block<T: Scalar>(self, a: &Ref<'_, T>, k: usize, values: &mut [T]) {
        let [first, second] = values else {
            return values[0] = values[0].over(a[(k, k)]);
        };
        // The corner is the block's largest element, so dividing by it first avoids overflow.
        let (below, above) = (a[(k + 1, k)], self.mirror(a[(k + 1, k)]));
        let (top, bottom) = (a[(k, k)].over(above), a[(k + 1, k + 1)].over(below));
        let (x, y, determinant) = (first.over(above), second.over(below), top * bottom - T::one());
        (*first, *second) = ((bottom * x - y).over(determinant), (top * y - x).over(determinant));
    }
}

/// The size of the block at `k`, and the row to bring to its end.
fn choose_pivot<T: Scalar>(a: &Ref<'_, T>, k: usize) -> (usize, usize) {
    // This threshold gives the least bound on the growth of elements.
    let threshold = (1.0 + 17f64.sqrt()) / 8.0;
    let (head, (offset, in_column)) = (a[(k, k)].l1_norm(), largest(&a.column(k)[k + 1..]));
    if head >= threshold * in_column || (head + in_column).is_nan() {
        return (1, k);
    }
    let row = k + 1 + offset;
    let beside = (k..row).map(|column| a[(row, column)].l1_norm());
    let in_row = beside.fold(largest(&a.column(row)[row + 1..]).1, f64::max);
    if head >= threshold * in_column * (in_column / in_row) {
        (1, k)
    } else if a[(row, row)].l1_norm() >= threshold * in_row {
        (1, row)
    } else {
        (2, row)
    }
}

/// Gives the packed factors, the pivots, and the position of the first zero block.
pub fn factor<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (mut a, pivots) = (problem.output::<T>(0), problem.output::<i64>(1).data);
    let (symmetry, n) = (Symmetry { hermitian: problem.flag(0) }, a.rows);
    a.copy_lower(&problem.input(0));
    let (mut k, mut first_zero) = (0, None);
    while k < n {
        if symmetry.hermitian {
            (k..n).for_each(|i| a[(i, i)] = T::real(a[(i, i)].re()));
        }
        let (size, row) = choose_pivot(&a.view(), k);
        pivots[k..k + size].fill(if size == 1 { row as i64 + 1 } else { -(row as i64) - 1 });
        if row != k + size - 1 {
            symmetry.exchange(&mut a, k, k + size - 1, row);
        }
        if size == 1 && (a[(k, k)].is_zero() || a[(k, k)].is_nan()) {
            first_zero.get_or_insert(k as i64 + 1);
        } else {
            eliminate(&mut a, symmetry, k, size);
        }
        k += size;
    }
    problem.output(2).data[0] = first_zero.unwrap_or(0);
    Ok(())
}

fn eliminate<T: Scalar>(a: &mut Mut<'_, T>, symmetry: Symmetry, k: usize, size: usize) {
    for j in k + size..a.rows {
        let mut weights = [k, k + size - 1].map(|column| symmetry.mirror(a[(j, column)]));
        symmetry.divide_by_block(&a.view(), k, &mut weights[..size]);
        for (source, weight) in (k..k + size).zip(weights) {
            let (source, column) = a.column_pair(source, j);
            add_scaled(&mut column[j..], -weight, &source[j..]);
            source[j] = symmetry.mirror(weight);
        }
    }
}

pub fn solve<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (a, pivots) = (problem.input::<T>(0), problem.input::<i64>(1).data);
    let (mut b, n) = (problem.output_from::<T>(0, 2), a.rows);
    let symmetry = Symmetry { hermitian: problem.flag(0) };
    let size_at = |k: usize| if pivots[k] < 0 { 2 } else { 1 };
    for column in 0..b.columns {
        let (x, mut k) = (b.column_mut(column), 0);
        while k < n {
            let end = k + size_at(k);
            if end > n || size_at(end - 1) != size_at(k) {
                return Err("negative pivots must come in pairs".into());
            }
            x.swap(end - 1, pivot_row(pivots[k].saturating_abs(), n)?);
            let (block, rest) = x[k..].split_at_mut(end - k);
            for (source, &value) in (k..end).zip(&*block) {
                add_scaled(rest, -value, &a.column(source)[end..]);
            }
            symmetry.divide_by_block(&a, k, block);
            k = end;
        }
        while k > 0 {
            let start = k - size_at(k - 1);
            for row in start..k {
                for later in k..n {
                    let term = symmetry.mirror(a[(later, row)]) * x[later];
                    x[row] -= term;
                }
            }
            x.swap(k - 1, pivot_row(pivots[k - 1].saturating_abs(), n)?);
            k = start;
        }
    }
    Ok(())
}

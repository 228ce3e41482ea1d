//! Eigenvalues and eigenvectors. A second output of shape `0 × 0` asks for no vectors.

use num_complex::Complex64;

use super::householder::{expand, make_reflector};
use super::matrix::{Mut, Outcome, Problem, Ref};
use super::rotation::{NEGLIGIBLE, diagonalize_symmetric, sort};
use super::scalar::{Scalar, add_scaled, are_finite, divide, inner, norm, normalize, scale};
use super::schur::Schur;

/// Reads the lower triangle, and gives ascending values.
pub fn hermitian<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (values, mut vectors) = (problem.output::<f64>(0).data, problem.output::<T>(1));
    let n = values.len();
    let mut a = problem.scratch::<T>(n, n);
    a.copy_lower(&problem.input(0));
    if n > 1 && !are_finite(a.data) {
        // LAPACK solves the smallest matrices directly, and so does not notice.
        if n > 2 {
            return Err("the eigenvalues of a matrix with non-finite values cannot converge".into());
        }
        values.fill(f64::NAN);
        vectors.data.fill(T::real(f64::NAN));
        return Ok(());
    }
    let magnitude = normalize(a.data);

    let [taus, direction, image] = [n.saturating_sub(1), n, n].map(|n| problem.vector::<T>(n));
    let beside = problem.vector::<f64>(n);
    for (k, tau) in taus.iter_mut().enumerate() {
        *tau = make_reflector(&mut a.column_mut(k)[k + 1..]);
        beside[k] = a[(k + 1, k)].re();
        direction.copy_from_slice(a.column(k));
        direction[k + 1] = T::one();
        reflect_both_sides(&mut a, k + 1, (direction, *tau), image);
    }
    values.iter_mut().enumerate().for_each(|(k, value)| *value = a[(k, k)].re());
    expand(&mut vectors, &a.view(), taus, 1);
    diagonalize_symmetric(values, beside, &mut vectors)?;
    scale(values, magnitude);
    sort(values, f64::lt, |first, second| vectors.swap_columns(first, second));
    Ok(())
}

/// Transforms the lower triangle of the Hermitian submatrix from `start` on, as `A - v wᴴ - w vᴴ`.
fn reflect_both_sides<T: Scalar>(
    a: &mut Mut<'_, T>,
    start: usize,
    (v, tau): (&[T], T),
    w: &mut [T],
) {
    w.fill(T::zero());
    for j in start..a.rows {
        let below = &a.column(j)[j + 1..];
        w[j] += v[j] * a[(j, j)].re() + inner(below, &v[j + 1..]);
        add_scaled(&mut w[j + 1..], v[j], below);
    }
    scale(w, tau);
    let correction = tau * inner(&w[start..], &v[start..]) * -0.5;
    add_scaled(&mut w[start..], correction, &v[start..]);
    for j in start..a.rows {
        let column = &mut a.column_mut(j)[j..];
        add_scaled(column, -w[j].conj(), &v[j..]);
        add_scaled(column, -v[j].conj(), &w[j..]);
    }
}

/// Gives complex values in no order, and vectors of length 1 whose largest element is real.
pub fn general<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (values, mut vectors) =
        (problem.output::<Complex64>(0).data, problem.output::<Complex64>(1));
    let (n, wanted) = (values.len(), vectors.rows);
    let (mut t, z) = (problem.scratch::<T>(n, n), problem.scratch::<T>(wanted, wanted));
    t.data.copy_from_slice(problem.input(0).data);
    if !are_finite(t.data) {
        return Err("a matrix with infinities or NaNs has no eigenvalues".into());
    }
    let (order, weights) = (problem.vector::<usize>(n), problem.vector::<f64>(n));
    isolate(&mut t, order);
    balance(&mut t, weights);
    let magnitude = normalize(t.data);

    let mut blocks = Schur { t, z, work: problem.vector(2 * n) };
    blocks.reduce(problem.vector(n))?;
    let [t, z] = [blocks.t, blocks.z].map(|matrix| {
        let mut complex = problem.scratch::<Complex64>(matrix.rows, matrix.columns);
        complex.fill_with(|row, column| matrix[(row, column)].into());
        complex
    });
    let mut schur = Schur { t, z, work: problem.vector(n) };
    schur.split_blocks(!T::IS_COMPLEX);
    values.iter_mut().enumerate().for_each(|(k, value)| *value = schur.t[(k, k)] * magnitude);

    for k in 0..wanted {
        if !T::IS_COMPLEX && schur.t[(k, k)].im < 0.0 {
            let (partner, vector) = vectors.column_pair(k - 1, k);
            vector.iter_mut().zip(partner).for_each(|(own, other)| *own = other.conj());
            continue;
        }
        let vector = vectors.column_mut(k);
        triangular_eigenvector(&schur.t.view(), &mut vector[..=k]);
        schur.work.fill(Complex64::ZERO);
        (0..=k).for_each(|j| add_scaled(schur.work, vector[j], schur.z.column(j)));
        (0..n).for_each(|row| vector[order[row]] = schur.work[row] * weights[row]);
        standardize(vector, !T::IS_COMPLEX && schur.t[(k, k)].im == 0.0);
    }
    Ok(())
}

/// Permutes rows and columns so that eigenvalues that can be read off come first or last, where
/// they stay exact. `order` gets each row's old position.
fn isolate<T: Scalar>(a: &mut Mut<'_, T>, order: &mut [usize]) {
    order.iter_mut().enumerate().for_each(|(k, place)| *place = k);
    let mut active = 0..a.rows;
    loop {
        let alone = |k: usize, in_row: bool| {
            let element = |j| if in_row { a[(k, j)] } else { a[(j, k)] };
            active.clone().all(|j| j == k || element(j).is_zero())
        };
        let (from, to) = if let Some(k) = active.clone().rfind(|&k| alone(k, true)) {
            active.end -= 1;
            (k, active.end)
        } else if let Some(k) = active.clone().find(|&k| alone(k, false)) {
            active.start += 1;
            (k, active.start - 1)
        } else {
            return;
        };
        a.swap_rows(from, to);
        a.swap_columns(from, to);
        order.swap(from, to);
    }
}

/// Scales each row against its column, by powers of two, until their norms are alike. Rounding
/// errors follow the matrix's norm, which this lowers.
fn balance<T: Scalar>(a: &mut Mut<'_, T>, weights: &mut [f64]) {
    const MOST_PASSES: usize = 100;
    weights.fill(1.0);
    for _ in 0..MOST_PASSES {
        let mut settled = true;
        for (k, weight) in weights.iter_mut().enumerate() {
            let (column, row) =
                (norm(a.column(k)), (0..a.rows).fold(0.0, |sum, j| a[(k, j)].abs().hypot(sum)));
            let factor = ((row / column).log2() / 2.0).round().exp2();
            let in_range = (1e-100..1e100).contains(&(*weight * factor));
            if in_range && column * factor + row / factor < 0.95 * (column + row) {
                scale(a.column_mut(k), T::real(factor));
                (0..a.rows).for_each(|j| a[(k, j)] *= T::real(factor.recip()));
                (*weight, settled) = (*weight * factor, false);
            }
        }
        if settled {
            break;
        }
    }
}

/// The eigenvector for the last diagonal element that `x` reaches.
fn triangular_eigenvector(t: &Ref<'_, Complex64>, x: &mut [Complex64]) {
    let k = x.len() - 1;
    let value = t[(k, k)];
    x.iter_mut().zip(t.column(k)).for_each(|(slot, element)| *slot = -element);
    x[k] = Complex64::ONE;
    // A repeated eigenvalue is treated as one that differs by a rounding error.
    let least_gap = (f64::EPSILON * value.l1_norm()).max(NEGLIGIBLE);
    for j in (0..k).rev() {
        let gap = t[(j, j)] - value;
        x[j] = x[j].over(if gap.l1_norm() < least_gap { least_gap.into() } else { gap });
        if x[j].l1_norm() > 1e100 {
            normalize(x);
        }
        let factor = -x[j];
        add_scaled(&mut x[..j], factor, t.column(j));
    }
}

fn standardize(vector: &mut [Complex64], is_real: bool) {
    normalize(vector);
    if is_real {
        vector.iter_mut().for_each(|element| element.im = 0.0);
    } else {
        let by_size =
            |&a: &usize, &b: &usize| vector[a].norm_sqr().total_cmp(&vector[b].norm_sqr());
        let peak = (0..vector.len()).rev().max_by(by_size).unwrap_or(0);
        scale(vector, vector[peak].conj());
        vector[peak].im = 0.0;
    }
    divide(vector, norm(vector).into());
}

//! The matrix exponential, by scaling, a Taylor polynomial and squaring.

use super::matrix::{Mut, Outcome, Problem, Ref};
use super::scalar::{Scalar, add_scaled, are_finite, scale};

/// Below this norm, the polynomial's remainder is under a rounding error.
const LARGEST_NORM: f64 = 0.75;
const DEGREE: u32 = 16;

pub fn exponential<T: Scalar>(problem: &mut Problem<'_>) -> Outcome {
    let (input, mut result) = (problem.input::<T>(0), problem.output::<T>(0));
    let n = input.rows;
    let column_sum = |k| input.column(k).iter().map(|value| value.abs()).sum::<f64>();
    let norm = (0..n).map(column_sum).fold(0.0, f64::max);
    if let [value] = input.data {
        result.data[0] = value.exp();
        return Ok(());
    }
    if !are_finite(input.data) || norm.is_infinite() {
        result.data.fill(T::real(f64::NAN));
        return Ok(());
    }

    let (a, mut product) = (problem.scratch::<T>(n, n), problem.scratch::<T>(n, n));
    let squarings = (norm.log2() - LARGEST_NORM.log2()).ceil().max(0.0) as i32;
    a.data.copy_from_slice(input.data);
    scale(a.data, T::real(0.5f64.powi(squarings)));
    result.set_identity();
    for term in (1..=DEGREE).rev() {
        multiply(&mut product, &a.view(), &result.view());
        result.set_identity();
        add_scaled(result.data, T::real(f64::from(term).recip()), product.data);
    }
    for _ in 0..squarings {
        multiply(&mut product, &result.view(), &result.view());
        result.data.copy_from_slice(product.data);
    }
    Ok(())
}

fn multiply<T: Scalar>(product: &mut Mut<'_, T>, a: &Ref<'_, T>, b: &Ref<'_, T>) {
    product.data.fill(T::zero());
    for column in 0..b.columns {
        for (k, &factor) in b.column(column).iter().enumerate() {
            add_scaled(product.column_mut(column), factor, a.column(k));
        }
    }
}

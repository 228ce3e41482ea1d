//! How far one answer is from another.

use rushlight_backend::Registry;
use rushlight_ir::{DType, Tensor, Type};

use crate::{Result, values};

/// Keeps rounding noise from counting where a whole tensor should be zero.
const LEAST_SCALE: f64 = 0.01;

#[derive(Default)]
pub struct Difference {
    pub error: f64,
    /// Present if it is too great.
    pub fault: Option<String>,
}

fn tolerance_of(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F64 => 1e-9,
        DType::F32 => 1e-4,
        DType::F16 => 1e-2,
        DType::BF16 => 5e-2,
        _ => 0.25,
    }
}

pub fn compare(
    registry: &Registry,
    got: &[Tensor],
    expected: &[Tensor],
    tolerance: Option<f64>,
) -> Result<Difference> {
    if got.len() != expected.len() {
        return Err(format!("there are {} results, not {}", got.len(), expected.len()));
    }
    let (mut worst, mut failing) = (Difference::default(), 0.0);
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        let (ty, wanted) = (Type::of(got), Type::of(expected));
        if ty != wanted {
            return Err(format!("result {index} is {ty}, not {wanted}"));
        }
        if got.bytes() == expected.bytes() {
            continue;
        }
        let (got, expected) = (values::reals(registry, got)?, values::reals(registry, expected)?);
        let Some((at, error)) = furthest(&got, &expected) else { continue };
        worst.error = worst.error.max(error);
        let is_wrong =
            ty.dtype.is_integral() || error > tolerance.unwrap_or(tolerance_of(ty.dtype));
        if is_wrong && error >= failing {
            let element = if ty.dtype.is_complex() { at / 2 } else { at };
            let (got, expected) = (shown(got[at], ty.dtype), shown(expected[at], ty.dtype));
            worst.fault =
                Some(format!("element {element} of result {index} is {got}, not {expected}"));
            failing = error;
        }
    }
    Ok(worst)
}

fn shown(value: f64, dtype: DType) -> String {
    let is_narrow = !dtype.is_integral() && dtype.real() != DType::F64;
    if is_narrow { format!("{:?}", value as f32) } else { format!("{value:?}") }
}

/// The position and size of the greatest error. That is relative to the expected element and to the
/// typical one, since a sum that nearly cancels keeps the rounding error of its terms.
fn furthest(got: &[f64], expected: &[f64]) -> Option<(usize, f64)> {
    let mut sizes = Vec::from_iter(expected.iter().map(|x| x.abs()).filter(|x| x.is_normal()));
    let median = match sizes.len() {
        0 => 0.0,
        count => *sizes.select_nth_unstable_by((count - 1) / 2, f64::total_cmp).1,
    };
    let error = |(&got, &expected): (&f64, &f64)| {
        if got == expected || got.is_nan() && expected.is_nan() {
            0.0
        } else if got.is_finite() && expected.is_finite() {
            (got - expected).abs() / (expected.abs() + median + LEAST_SCALE)
        } else {
            f64::INFINITY
        }
    };
    got.iter().zip(expected).map(error).enumerate().max_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use super::furthest;

    #[test]
    fn only_a_like_value_matches_one_that_is_not_finite() {
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0];
        for (i, got) in odd.into_iter().enumerate() {
            for (j, expected) in odd.into_iter().enumerate() {
                let error = if i == j { 0.0 } else { f64::INFINITY };
                assert_eq!(furthest(&[got], &[expected]), Some((0, error)));
            }
        }
    }

    #[test]
    fn a_huge_element_hides_no_error_in_the_others() {
        let (at, error) = furthest(&[-1e38, 1.0, 1.1], &[-1e38, 1.0, 1.0]).unwrap();
        assert!(at == 2 && error > 0.04);
    }
}

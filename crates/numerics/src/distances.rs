//! Distances between all pairs of rows, without storing the pairs' differences. Operands are f64.

use rushlight_backend::{Arguments, KernelError, Registry};

use crate::routine::{Routine, last_two};

pub fn register(registry: &mut Registry) {
    Routine::new(distances).define(registry, "distances", "Tensor a, Tensor b, float p", 1);
    Routine::new(gradient).define(
        registry,
        "distances_backward",
        "Tensor a, Tensor b, Tensor distances, Tensor gradient, float p",
        1,
    );
}

/// Visits each pair of rows of one batch with its own position, and that of its row of `a`.
fn for_each_pair(arguments: &Arguments<'_>, mut visit: impl FnMut(usize, usize, &[f64], &[f64])) {
    let (a, b) = (arguments.input(0), arguments.input(1));
    let ((batch, [rows, width]), (_, [others, _])) = (last_two(a.shape), last_two(b.shape));
    let (a, b) = (a.dense::<f64>(), b.dense::<f64>());
    for row in 0..batch * rows {
        let (own, first) = (&a[row * width..][..width], row / rows * others);
        for other in 0..others {
            visit(row * others + other, row, own, &b[(first + other) * width..][..width]);
        }
    }
}

fn distances(arguments: &Arguments<'_>) -> Result<(), KernelError> {
    let (p, results) = (arguments.scalar(0).to_f64(), arguments.output(0).dense::<f64>());
    for_each_pair(arguments, |pair, _, a, b| {
        let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
        let total = |term: fn(f64) -> f64| gaps.clone().fold(0.0, |sum, gap| sum + term(gap));
        results[pair] = match p {
            0.0 => total(|gap| gap.ceil().clamp(0.0, 1.0)),
            1.0 => total(|gap| gap),
            2.0 => total(|gap| gap * gap).sqrt(),
            f64::INFINITY => gaps.fold(0.0, f64::max),
            _ => gaps.fold(0.0, |sum, gap| sum + gap.powf(p)).powf(p.recip()),
        };
    });
    Ok(())
}

/// The gradient with respect to `a`.
fn gradient(arguments: &Arguments<'_>) -> Result<(), KernelError> {
    let (p, results) = (arguments.scalar(0).to_f64(), arguments.output(0).dense::<f64>());
    let [distances, weights] = [2, 3].map(|index| arguments.input(index).dense::<f64>());
    results.fill(0.0);
    for_each_pair(arguments, |pair, row, a, b| {
        for ((sum, a), b) in results[row * a.len()..].iter_mut().zip(a).zip(b) {
            *sum += weights[pair] * slope(a - b, distances[pair], p);
        }
    });
    Ok(())
}

/// The derivative of a distance by one of its differences.
fn slope(difference: f64, distance: f64, p: f64) -> f64 {
    match p {
        _ if p == 0.0 || difference == 0.0 || distance == 0.0 => 0.0,
        1.0 => difference.signum(),
        2.0 => difference / distance,
        f64::INFINITY => difference.signum() * f64::from(difference.abs() == distance),
        _ => difference.signum() * (difference.abs() / distance).powf(p - 1.0),
    }
}

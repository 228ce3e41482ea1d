//! Reductions and scans along the last axis that no `Reduction` expresses.

use num_complex::Complex64;
use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry};

use super::search::row_length;
use crate::element::{Load, store};
use crate::walk::{BLOCK, Run, blocks};

pub fn register(registry: &mut Registry) {
    let signature =
        |name| KernelSignature { name, arguments: "Tensor self", results: 1, scratch_buffers: 0 };
    registry.define_routine(signature("reference::exclusive_or"), ExclusiveOr);
    registry.define_routine(signature("reference::log_cumulative_sum_exp"), LogCumulativeSumExp);
}

/// Reduces rows of 64-bit integers.
struct ExclusiveOr;

impl Kernel for ExclusiveOr {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let input = arguments.input(0);
        let (words, length) = (input.dense::<u64>(), row_length(input.shape.sizes));
        for (row, result) in arguments.output(0).dense::<u64>().iter_mut().enumerate() {
            *result = words[row * length..][..length].iter().fold(0, |total, word| total ^ word);
        }
        Ok(())
    }
}

struct LogCumulativeSumExp;

impl Kernel for LogCumulativeSumExp {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        match arguments.binding().input(0).dtype {
            dtype if dtype.is_complex() => scan(arguments, complex_log_add_exp),
            dtype if dtype.is_float() => scan(arguments, log_add_exp),
            dtype => return Err(format!("logcumsumexp does not take {dtype}").into()),
        }
        Ok(())
    }
}

fn scan<T: Load>(arguments: &Arguments<'_>, combine: fn(T, T) -> T) {
    let (input, mut result) = (arguments.input(0), arguments.output(0));
    let (length, mut values, mut total) =
        (row_length(input.shape.sizes), [T::ZERO; BLOCK], T::ZERO);
    for (first, count) in blocks(input.shape.count()) {
        T::load(&input, Run::dense(first), &mut values[..count]);
        for (position, value) in (first..).zip(&mut values[..count]) {
            total = if position % length == 0 { *value } else { combine(total, *value) };
            *value = total;
        }
        store(&values[..count], &mut result, Run::dense(first));
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    if a == b && a.is_infinite() { a } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

fn complex_log_add_exp(a: Complex64, b: Complex64) -> Complex64 {
    let (low, high) = if b.re < a.re { (b, a) } else { (a, b) };
    match high.re {
        _ if a.is_nan() || b.is_nan() => Complex64::new(f64::NAN, f64::NAN),
        f64::NEG_INFINITY => low,
        _ if low.re == f64::INFINITY => (low.exp() + high.exp()).ln(),
        _ => high + ((low - high).exp() + 1.0).ln(),
    }
}

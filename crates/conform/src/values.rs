//! Tensors of any dtype, to and from `f64`.

use fastrand::Rng;
use rushlight_backend::Registry;
use rushlight_ir::{DType, Op, Tensor, Type};

use crate::Result;

fn cast(registry: &Registry, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let result = Type::new(dtype, tensor.shape().iter().copied());
    let inputs = std::slice::from_ref(tensor);
    Ok(rushlight_reference::evaluate(registry, &Op::Cast, inputs, &[result])?.remove(0))
}

/// A complex element gives two.
pub fn reals(registry: &Registry, tensor: &Tensor) -> Result<Vec<f64>> {
    let widest = if tensor.dtype().is_complex() { DType::C128 } else { DType::F64 };
    Ok(cast(registry, tensor, widest)?.elements().to_vec())
}

/// Evenly from `least` up to `most`, and then rounded down for an integer or a boolean.
pub fn random(
    registry: &Registry,
    rng: &mut Rng,
    dtype: DType,
    shape: &[usize],
    [least, most]: [f64; 2],
) -> Result<Tensor> {
    let (widest, parts) = if dtype.is_complex() { (DType::C128, 2) } else { (DType::F64, 1) };
    let values = (0..shape.iter().product::<usize>() * parts).map(|_| {
        let value = least + (most - least) * rng.f64();
        if dtype.is_integral() { value.floor() } else { value }
    });
    cast(registry, &Tensor::from_values(widest, shape, &Vec::from_iter(values)), dtype)
}

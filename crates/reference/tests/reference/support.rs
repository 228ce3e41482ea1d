//! Seeded tensors, and a way to run a built graph on them.

use std::sync::LazyLock;

use bytemuck::Pod;
use proptest::test_runner::{Config, RngSeed};
use rushlight_backend::Registry;
use rushlight_ir::{Builder, DType, Op, Tensor, Type, Var, layout};
use rushlight_reference::{evaluate, register};

pub const INF: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

pub const DTYPES: [DType; 21] = {
    use DType::*;
    [
        Bool, U8, I8, U16, I16, U32, I32, U64, I64, F8E4M3Fn, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz,
        F8E8M0Fnu, F16, BF16, F32, F64, C32, C64, C128,
    ]
};

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    register(&mut registry);
    registry
});

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Builds a graph over constants, which verifies it, and evaluates it node by node.
pub fn try_run(
    inputs: &[&Tensor],
    build: impl for<'b> FnOnce(&[Var<'b>]) -> Var<'b>,
) -> Result<Tensor, String> {
    let builder = Builder::new(0);
    let inputs = Vec::from_iter(inputs.iter().map(|&input| builder.constant(input.clone())));
    let output = build(&inputs);
    assert_eq!(builder.take_fault(), None);
    let graph = builder.finish(&[output]);
    let mut values: Vec<Tensor> = Vec::new();
    for node in &graph.nodes {
        let inputs = Vec::from_iter(node.inputs.iter().map(|value| values[value.index()].clone()));
        let types = Vec::from_iter(node.outputs.iter().map(|&value| graph.ty(value).clone()));
        values.extend(evaluate(&REGISTRY, &node.op, &inputs, &types)?);
    }
    Ok(values[graph.outputs[0].index()].clone())
}

pub fn run(inputs: &[&Tensor], build: impl for<'b> FnOnce(&[Var<'b>]) -> Var<'b>) -> Tensor {
    try_run(inputs, build).unwrap()
}

pub fn cast(tensor: &Tensor, dtype: DType) -> Tensor {
    let result = Type { dtype, ..Type::of(tensor) };
    evaluate(&REGISTRY, &Op::Cast, std::slice::from_ref(tensor), &[result]).unwrap().remove(0)
}

pub fn vector<T: Pod>(dtype: DType, values: &[T]) -> Tensor {
    Tensor::from_values(dtype, &[size_of_val(values) / dtype.size()], values)
}

/// The elements in row-major order.
pub fn values<T: Pod>(tensor: &Tensor) -> Vec<T> {
    tensor.to_contiguous().unwrap().elements().to_vec()
}

pub fn integers(tensor: &Tensor) -> Vec<i64> {
    values(&cast(tensor, DType::I64))
}

/// Compares as text, so that NaN equals NaN and the zeros differ.
#[track_caller]
pub fn assert_reals(tensor: &Tensor, expected: &[f64]) {
    assert_eq!(format!("{:?}", values::<f64>(&cast(tensor, DType::F64))), format!("{expected:?}"));
}

/// Integers from -4 to 4 as `dtype`, laid out by the seed: axes nest in any order, and some have
/// gaps or repeat one element.
pub fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut state = seed;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let mut order = Vec::from_iter((0..shape.len()).rev());
    if below(2) == 0 {
        order.sort_by_cached_key(|_| below(100));
    }
    let (mut strides, mut span) = (vec![0; shape.len()], 1);
    for axis in order {
        strides[axis] = span * [0, 1, 1, 1, 1, 1, 2][below(7)];
        span = span.max(strides[axis] * shape[axis]);
    }
    let offset = below(3);
    let elements = Vec::from_iter((0..offset + span).map(|_| below(9) as i64 - 4));
    let storage = cast(&vector(DType::I64, &elements), dtype).storage().clone();
    Tensor::new(dtype, shape.to_vec(), strides, offset, storage).unwrap()
}

/// Every position in a shape, in row-major order.
pub fn positions(shape: &[usize]) -> Vec<Vec<usize>> {
    let strides = layout::contiguous_strides(shape);
    let position = |flat: usize| strides.iter().zip(shape).map(|(by, n)| flat / by % n).collect();
    (0..shape.iter().product()).map(position).collect()
}

/// One element of an int64 tensor.
pub fn at(tensor: &Tensor, position: &[usize]) -> i64 {
    tensor.elements()[position.iter().zip(tensor.strides()).map(|(i, by)| i * by).sum::<usize>()]
}

/// Small shapes, some empty and some with an axis longer than the kernels' blocks.
pub fn shapes(
    ranks: std::ops::Range<usize>,
) -> impl proptest::strategy::Strategy<Value = Vec<usize>> {
    use proptest::prelude::*;
    let size = prop::sample::select(&[0, 1, 1, 2, 2, 3, 3, 4, 9, 70][..]);
    prop::collection::vec(size, ranks)
        .prop_filter("small", |shape| shape.iter().map(|&n| n.max(1)).product::<usize>() < 700)
}

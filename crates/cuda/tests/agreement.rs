//! Holds the backend against the reference evaluator. It needs a GPU, or the stand-ins that
//! `.ci/checks/cuda` builds.

#[path = "../../cpu/tests/backends/flex.rs"]
mod flex;
#[path = "../../cpu/tests/backends/graphs.rs"]
mod graphs;

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rushlight_backend::{Backend, Registry};
use rushlight_compile::Folder;
use rushlight_cuda::{CudaBackend, Precision};
use rushlight_ir::{
    AlignedBytes, Builder, DType, Function, Module, Op, Parameter, ParameterKind, Tensor, Type,
};
use rushlight_reference::{Reference, evaluate};
use rushlight_runtime::{Data, Given, Machine, Owned, Program};

use graphs::Sample;

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    rushlight_reference::register(&mut registry);
    rushlight_cuda::register(&mut registry);
    registry
});

fn gpu(tf32: bool) -> CudaBackend {
    CudaBackend::new(0, Precision { tf32_matmul: tf32, tf32_convolution: tf32 }).unwrap()
}

fn compile(module: &Module, backends: &[&dyn Backend]) -> Program {
    let mut module = module.clone();
    if backends.len() > 1 {
        rushlight_compile::simplify(&mut module, &Folder::new(&REGISTRY, usize::MAX)).unwrap();
    }
    rushlight_compile::decompose(&mut module, backends, &Folder::new(&REGISTRY, usize::MAX))
        .unwrap();
    Program::compile(&module, backends, &REGISTRY).unwrap()
}

/// Each call is made three times: launch by launch, while it is recorded, and as a graph.
fn run(sample: &Sample, backends: &[&dyn Backend]) -> Vec<Owned> {
    let (module, program) = (&sample.module, compile(&sample.module, backends));
    let empty = Owned { dtype: DType::F32, shape: vec![0], bytes: AlignedBytes::default() };
    let (mut machine, mut all) = (Machine::new(program.into()), Vec::new());
    for inputs in sample.calls.iter().flat_map(|inputs| [inputs; 3]) {
        let (mut run, mut results) = (machine.start(), vec![empty.clone(); module.result_count]);
        for (position, input) in inputs.iter().enumerate() {
            let (dtype, shape, strides) = (input.dtype(), input.shape(), input.strides());
            let data = Data::Shared(input.bytes());
            run.give(position, Given::Tensor { dtype, shape, strides, data }).unwrap();
        }
        run.finish(&mut results, |result| result).unwrap();
        all.extend(results);
    }
    all
}

fn cast(tensor: &Tensor, dtype: DType) -> Tensor {
    let ty = Type { dtype, ..Type::of(tensor) };
    evaluate(&REGISTRY, &Op::Cast, std::slice::from_ref(tensor), &[ty]).unwrap().remove(0)
}

fn doubles(result: &Owned) -> Vec<f64> {
    let tensor = Tensor::from_values(result.dtype, &result.shape, result.bytes.as_ref());
    cast(&tensor, DType::F64).elements().to_vec()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    #[ignore = "needs a driver"]
    fn random_graphs_give_the_reference_s_answers(seed: u64, steps in 1..14_usize, tf32: bool) {
        let sample = Sample::new(seed, steps);
        assert_agrees(&sample, &gpu(tf32), if tf32 { 1e-2 } else { 1e-4 });
    }
}

fn assert_agrees(sample: &Sample, gpu: &CudaBackend, tolerance: f64) {
    let expected = run(sample, &[&Reference]);
    for (actual, expected) in run(sample, &[gpu, &Reference]).iter().zip(&expected) {
        assert_eq!(actual.shape, expected.shape);
        let (actual, expected) = (doubles(actual), doubles(expected));
        let scale = expected.iter().fold(1.0, |most: f64, value| most.max(value.abs()));
        for (actual, expected) in actual.into_iter().zip(expected) {
            let is_close = actual == expected || (actual - expected).abs() <= tolerance * scale;
            assert!(is_close, "{actual} for {expected} in\n{}", sample.module.graph);
        }
    }
}

#[test]
#[ignore = "needs a driver"]
fn flex_attention_gives_the_reference_s_answers() {
    for seed in 0..40 {
        for (module, kernel) in [
            (flex::attention(seed, false), "cuda::flex_attention"),
            (flex::block_counts(seed), "cuda::block_counts"),
        ] {
            assert!(compile(&module, &[&gpu(false), &Reference]).to_string().contains(kernel));
            assert_agrees(&Sample { module, calls: vec![Vec::new()] }, &gpu(false), 1e-3);
        }
    }
}

const DTYPES: [DType; 10] = {
    use DType::*;
    [Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64]
};

/// Every pair of some awkward values. No divisor of integers is zero.
fn pairs(dtype: DType) -> [Tensor; 2] {
    let magnitudes = [
        0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, 8.0, 20.0, 63.0, 127.0, 300.0, 7e4, 3e9, 1e19,
    ];
    let values = magnitudes.into_iter().chain([f64::INFINITY]).flat_map(|own| [own, -own]);
    let values = Vec::from_iter(values.chain([f64::NAN]));
    let converted =
        |values: &[f64]| cast(&Tensor::from_values(DType::F64, &[values.len()], values), dtype);
    let is_divisor =
        |own: &&f64| dtype.is_float() || converted(&[**own]).bytes().iter().any(|&byte| byte != 0);
    let seconds = values.iter().filter(is_divisor);
    let (xs, ys): (Vec<f64>, Vec<f64>) =
        seconds.flat_map(|&y| values.iter().map(move |&x| (x, y))).unzip();
    [converted(&xs), converted(&ys)]
}

#[test]
#[ignore = "needs a driver"]
fn every_function_and_cast_treats_awkward_values_as_the_reference_does() {
    for dtype in DTYPES {
        let (builder, inputs) = (Builder::new(0), pairs(dtype));
        let [x, y] = inputs.each_ref().map(|input| builder.input(Type::of(input)));
        let mut results = Vec::from_iter(DTYPES.map(|to| (format!("a cast to {to}"), x.cast(to))));
        for &function in Function::ALL {
            let arguments = &[x, y][..function.arity().min(2)];
            let Some(result) = function.result(&vec![dtype; arguments.len()]) else { continue };
            let (op, ty) = (Op::Elementwise(function), Type { dtype: result, ..x.ty() });
            if gpu(false).takes(&op, &vec![x.ty(); arguments.len()], std::slice::from_ref(&ty)) {
                results.push((format!("{function:?}"), builder.op(op, arguments, ty)));
            }
        }
        let parameter = |at| Parameter { name: format!("x{at}"), kind: ParameterKind::Tensor(at) };
        let module = Module {
            graph: builder.finish(&Vec::from_iter(results.iter().map(|(_, result)| *result))),
            parameters: (0..2).map(parameter).collect(),
            result_count: results.len(),
            ..Module::default()
        };
        let sample = Sample { module, calls: vec![inputs.to_vec()] };
        let (actual, expected) =
            (run(&sample, &[&gpu(false), &Reference]), run(&sample, &[&Reference]));
        for ((actual, expected), (name, _)) in actual.iter().zip(&expected).zip(&results) {
            let tolerance = match expected.dtype {
                DType::F16 => 1e-3,
                DType::BF16 => 8e-3,
                DType::F32 => 2e-6,
                DType::F64 => 1e-14,
                _ => {
                    assert_eq!(actual.bytes.as_ref(), expected.bytes.as_ref(), "{name} of {dtype}");
                    continue;
                }
            };
            for (at, (a, b)) in doubles(actual).into_iter().zip(doubles(expected)).enumerate() {
                let is_close = b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0);
                assert!(
                    a == b || a.is_nan() && b.is_nan() || is_close,
                    "{name} of {dtype} is {a} for {b} at {at}"
                );
            }
        }
    }
}

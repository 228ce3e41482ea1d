use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use rushlight_backend::{Backend, Registry};
use rushlight_compile::Folder;
use rushlight_gradients::{Differentiable, Seed};
use rushlight_ir::{
    AlignedBytes, Builder, DType, Function, Module, Parameter, ParameterKind, Size, Tensor, Type,
    Var, layout,
};
use rushlight_ops::{Arg, Call};
use rushlight_reference::Reference;
use rushlight_runtime::{Data, Given, Machine, Owned, Program};

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 2e-6;
const DIRECTIONS: usize = 2;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    rushlight_ops::register(&mut registry);
    rushlight_reference::register(&mut registry);
    rushlight_numerics::register(&mut registry);
    registry
});

pub fn sizes(shape: &[usize]) -> Vec<Size> {
    shape.iter().map(|&size| size.into()).collect()
}

pub fn integers<'b>(like: Var<'b>, values: &[i64]) -> Var<'b> {
    like.builder.constant(Tensor::from_values(DType::I64, &[values.len()], values))
}

pub fn complex<'b>(real: Var<'b>, imaginary: Var<'b>) -> Var<'b> {
    real.binary(Function::Complex, imaginary)
}

pub fn aten<'b>(name: &str, arguments: &[Arg<'b>]) -> Vec<Var<'b>> {
    let builder = arguments.iter().find_map(Arg::as_tensor).unwrap().builder;
    let results = Call::lower_named(builder, &REGISTRY, name, arguments).unwrap();
    results.iter().filter_map(Arg::as_tensor).collect()
}

/// A module of float64 inputs. A complex result becomes its two parts.
pub fn module(shapes: &[&[usize]], build: impl for<'b> Fn(&[Var<'b>]) -> Vec<Var<'b>>) -> Module {
    let builder = &Builder::new(0);
    let inputs = shapes.iter().map(|shape| builder.input(Type::new(DType::F64, sizes(shape))));
    let parts = build(&Vec::from_iter(inputs)).into_iter().flat_map(|result| {
        [result.real()].into_iter().chain(result.dtype().is_complex().then(|| result.imaginary()))
    });
    let results = Vec::from_iter(parts);
    assert_eq!(builder.take_fault(), None);
    let parameter = |at| Parameter { name: format!("x{at}"), kind: ParameterKind::Tensor(at) };
    Module {
        parameters: (0..shapes.len()).map(parameter).collect(),
        result_count: results.len(),
        symbol_count: builder.symbol_count(),
        graph: builder.finish(&results),
        ..Module::default()
    }
}

pub struct Point {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

fn random(rng: &mut Rng, shape: &[usize], range: &Range<f64>) -> Point {
    let draw = |_| range.start + rng.f64() * (range.end - range.start);
    Point { shape: shape.to_vec(), values: (0..shape.iter().product()).map(draw).collect() }
}

fn dot(a: &[Point], b: &[Point]) -> f64 {
    let pairs = a.iter().zip(b).flat_map(|(a, b)| a.values.iter().zip(&b.values));
    pairs.map(|(a, b)| a * b).sum()
}

/// Every run draws the same random numbers.
pub fn compile(graph: &Differentiable) -> impl FnMut(&[Point]) -> Vec<Point> + use<> {
    let (mut module, backends) = (graph.clone().finish(), [&Reference as &dyn Backend]);
    rushlight_ir::verify(&module.graph).unwrap();
    rushlight_compile::simplify(&mut module, &Folder::new(&REGISTRY, usize::MAX)).unwrap();
    rushlight_compile::decompose(&mut module, &backends, &Folder::new(&REGISTRY, usize::MAX))
        .unwrap();
    let mut machine = Machine::new(Program::compile(&module, &backends, &REGISTRY).unwrap().into());
    move |inputs| {
        let empty = Owned { dtype: DType::F64, shape: vec![0], bytes: AlignedBytes::default() };
        let mut results = vec![empty; module.result_count];
        machine.seed(7);
        let mut run = machine.start();
        for (position, Point { shape, values }) in inputs.iter().enumerate() {
            let (strides, data) =
                (&layout::contiguous_strides(shape), bytemuck::cast_slice(values));
            let given =
                Given::Tensor { dtype: DType::F64, shape, strides, data: Data::Shared(data) };
            run.give(position, given).unwrap();
        }
        run.finish(&mut results, |result| result).unwrap();
        let point = |own: Owned| Point {
            values: bytemuck::pod_collect_to_vec(own.bytes.as_ref()),
            shape: own.shape,
        };
        results.into_iter().map(point).collect()
    }
}

/// The gradients of every input, from a cotangent for every result.
pub fn pullback(graph: &mut Differentiable) -> rushlight_gradients::Result<()> {
    let names = Vec::from_iter(graph.module().parameters.iter().map(|own| own.name.clone()));
    let seed = |result| Seed { result, input: Some(format!("x{}", names.len() + result)) };
    let seeds = Vec::from_iter((0..graph.module().result_count).map(seed));
    graph.differentiate(&Vec::from_iter(names.iter().map(String::as_str)), &seeds, false).map(drop)
}

/// Checks each input's derivatives up to `order`, at a point drawn from `range`.
#[track_caller]
pub fn check_in(
    name: &str,
    range: Range<f64>,
    order: usize,
    shapes: &[&[usize]],
    build: impl for<'b> Fn(&[Var<'b>]) -> Vec<Var<'b>>,
) {
    let rng = &mut Rng::with_seed(name.bytes().map(u64::from).sum());
    let mut graph = Differentiable::new(module(shapes, build), &REGISTRY);
    let mut point = Vec::from_iter(shapes.iter().map(|shape| random(rng, shape, &range)));
    let mut function = compile(&graph);
    for order in 1..=order {
        pullback(&mut graph).unwrap_or_else(|fault| panic!("{name}, order {order}: {fault}"));
        let (mut gradient, inputs) = (compile(&graph), point.len());
        let results = function(&point);
        point.extend(results.iter().map(|result| random(rng, &result.shape, &(-1.0..1.0))));
        let gradients = gradient(&point);
        for input in (0..inputs).cycle().take(DIRECTIONS * inputs) {
            let direction = [random(rng, &point[input].shape, &(-1.0..1.0))];
            let center = point[input].values.clone();
            let [ahead, behind, _] = [STEP, -STEP, 0.0].map(|step| {
                let moved = center.iter().zip(&direction[0].values).map(|(x, by)| x + step * by);
                point[input].values = moved.collect();
                dot(&function(&point[..inputs]), &point[inputs..])
            });
            let (expected, got) =
                ((ahead - behind) / (2.0 * STEP), dot(&gradients[input..], &direction));
            assert!(
                (got - expected).abs() <= TOLERANCE * (1.0 + expected.abs()),
                "{name}, order {order}, input {input}: the slope is {got}, not {expected}"
            );
        }
        function = gradient;
    }
}

#[track_caller]
pub fn check(name: &str, shapes: &[&[usize]], build: impl for<'b> Fn(&[Var<'b>]) -> Vec<Var<'b>>) {
    check_in(name, -1.0..1.0, 2, shapes, build);
}

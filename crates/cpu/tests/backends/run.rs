//! Compiles and runs modules, and compares their results.

use std::sync::LazyLock;

use rushlight_backend::{Backend, Registry};
use rushlight_compile::Folder;
use rushlight_ir::{AlignedBytes, DType, Module, Tensor};
use rushlight_runtime::{Data, Given, Machine, Owned, Program};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    rushlight_reference::register(&mut registry);
    rushlight_cpu::register(&mut registry);
    registry
});

pub fn compile(module: &Module, backends: &[&dyn Backend], simplifies: bool) -> Program {
    let mut module = module.clone();
    if simplifies {
        rushlight_compile::simplify(&mut module, &Folder::new(&REGISTRY, usize::MAX)).unwrap();
    }
    rushlight_compile::decompose(&mut module, backends, &Folder::new(&REGISTRY, usize::MAX))
        .unwrap();
    Program::compile(&module, backends, &REGISTRY).unwrap()
}

/// The results, and the inputs afterwards, of all the calls, which share one machine.
pub fn run(program: Program, calls: &[Vec<Tensor>]) -> Vec<Owned> {
    let empty = Owned { dtype: DType::F32, shape: vec![0], bytes: AlignedBytes::copied_from(&[]) };
    let mut results = vec![empty; program.result_types().len()];
    let mut machine = Machine::new(program.into());
    let call = |inputs: &Vec<Tensor>| {
        let own = |input: &Tensor| Owned {
            dtype: input.dtype(),
            shape: input.shape().to_vec(),
            bytes: AlignedBytes::copied_from(input.bytes()),
        };
        let mut copies = Vec::from_iter(inputs.iter().map(own));
        let mut run = machine.start();
        for (position, (input, copy)) in inputs.iter().zip(&mut copies).enumerate() {
            let (dtype, shape, strides) = (input.dtype(), input.shape(), input.strides());
            let data = Data::Exclusive(copy.bytes.as_mut());
            run.give(position, Given::Tensor { dtype, shape, strides, data }).unwrap();
        }
        run.finish(&mut results, |result| result).unwrap();
        [results.clone(), copies].concat()
    };
    calls.iter().flat_map(call).collect()
}

pub fn assert_close(actual: &Owned, expected: &Owned, context: impl Fn() -> String) {
    assert_eq!(actual.shape, expected.shape);
    let [actual, expected] =
        [actual, expected].map(|result| bytemuck::cast_slice(result.bytes.as_ref()));
    let scale = expected.iter().fold(1.0, |most: f32, value: &f32| most.max(value.abs()));
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let is_close = actual == expected || (actual - expected).abs() <= 1e-3 * scale;
        assert!(is_close, "element {at} is {actual} for {expected} in\n{}", context());
    }
}

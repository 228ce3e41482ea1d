//! Custom operators, on the models that `scripts/custom_fixtures.py` writes.

#[path = "../../../../examples/custom/src/operators.rs"]
mod example;

use std::collections::HashMap;

use rushlight::custom::{Device, KernelResult, Number, Registry};
use rushlight::{DType, ErrorKind, Gradient, Model, Options, Result, Tensor, TensorView, unstable};

use crate::support::{assert_refused, first, fixture, floats, vector};

pub fn load(program: &str, registry: &Registry) -> Result<Model> {
    Model::load_with(fixture("custom.pt2"), Options::new().program(program).registry(registry))
}

pub fn step(x: TensorView<'_>) -> KernelResult<Tensor> {
    Ok(Tensor::new(&Vec::from_iter(x.as_slice::<f32>()?.iter().map(|x| x + 1.0)), x.shape())?)
}

#[test]
fn the_detector_has_pytorchs_answers_and_gradients() -> Result<()> {
    let bytes = std::fs::read(fixture("custom.safetensors")).unwrap();
    let expected = HashMap::<_, _>::from_iter(unstable::tensor_file::decode(&bytes).unwrap());
    for (program, device) in
        [("detector", "cpu"), ("functionalized", "cpu"), ("detector", "reference")]
    {
        let options =
            Options::new().program(program).device(device).registry(&example::registry()?);
        let plain = Model::load_with(fixture("custom.pt2"), options)?;
        for model in [plain.differentiate(&Gradient::new(["x", "filter.weight"]))?, plain] {
            let mut session = model.session()?;
            for call in 0..2 {
                let outputs = session.run([("x", &expected[&format!("{call}.x")])])?;
                for position in 0..outputs.len() {
                    let (ours, theirs) =
                        (outputs.get(position)?, &expected[&format!("{call}.{position}")]);
                    assert_eq!((ours.dtype(), ours.shape()), (theirs.dtype(), theirs.shape()));
                    let pairs = floats(&ours.cast(DType::F32)?)
                        .into_iter()
                        .zip(floats(&theirs.cast(DType::F32)?));
                    pairs.for_each(|(a, b)| {
                        assert!((a - b).abs() < 1e-5, "{program} {position}: {a} {b}")
                    });
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_signature_gives_a_schema() -> Result<()> {
    type Returned = (Tensor, Vec<Tensor>, i64, f64, bool, Number);
    fn all(
        _: Vec<Option<TensorView<'_>>>,
        _: Option<Vec<f64>>,
        _: Number,
        _: Device<'_>,
        _: bool,
    ) -> KernelResult<Returned> {
        Err("never run".into())
    }
    let schema = Registry::new()
        .define_function("demo::all", ["a", "b", "c=2", "d='cpu'", "e=True"], all)?
        .schema();
    assert_eq!(
        schema,
        "demo::all(Tensor?[] a, float[]? b, Scalar c=2, Device d='cpu', bool e=True) \
         -> (Tensor, Tensor[], SymInt, float, bool, Scalar)"
    );
    Ok(())
}

#[test]
fn lists_texts_and_numbers_reach_a_function() -> Result<()> {
    fn mixed(
        xs: Vec<TensorView<'_>>,
        bias: Option<TensorView<'_>>,
        sizes: Vec<i64>,
        mode: &str,
        dtype: DType,
    ) -> KernelResult<Vec<Tensor>> {
        assert_eq!(
            (bias.is_none(), &sizes[..], mode, dtype),
            (true, &[4, 7][..], "abc", DType::I8)
        );
        Ok(xs.into_iter().map(Tensor::copied_from).collect::<Result<_>>()?)
    }
    let positives =
        |x: TensorView<'_>| Ok(x.as_slice::<f32>()?.iter().filter(|&&x| x > 0.0).count() as i64);
    let mut registry = Registry::new();
    registry.define_function("demo::mixed", ["xs", "bias", "sizes", "mode", "dtype"], mixed)?;
    registry.define_function("demo::positives", ["x"], positives)?;
    let outputs =
        load("mixed", &registry)?.session()?.run([("x", &vector(&[1.0, -1.0, 2.0, 4.0]))])?;
    assert_eq!(floats(outputs.get(0)?), [3.0, -3.0, 6.0, 12.0]);
    assert_eq!(floats(outputs.get(1)?), [2.0, -2.0, 4.0, 8.0]);
    Ok(())
}

#[test]
fn a_kernel_that_assumes_row_major_order_must_ask_for_it() -> Result<()> {
    let x = Tensor::new(&[0f32, 1.0, 2.0, 3.0, 4.0, 5.0], [2, 3])?;
    let run = |registry: &Registry| load("turned", registry)?.session()?.run([("x", &x)]);
    let mut registry = Registry::new();
    let operator = registry.define("demo::step(Tensor x) -> Tensor")?;
    operator.kernel(["cpu"], |call| Ok(call.set_results(step(call.get::<TensorView>("x")?)?)?))?;
    assert_refused(run(&registry), ErrorKind::Run, &["row-major", "strides [1, 3]"]);
    registry.operator("demo::step.default")?.row_major();
    assert_eq!(first(run(&registry)), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    Ok(())
}

#[test]
fn a_loaded_model_keeps_its_kernels() -> Result<()> {
    let mut registry = Registry::new();
    registry
        .define_function("demo::step", ["x"], step)?
        .save_for_backward(|_| Ok(()))?
        .backward(None, |call, ()| Ok(call.set_gradient("x", 0, Some(call.cotangent(0)?))?))?;
    let model = load("step", &registry)?;
    registry.unregister("demo::step")?;
    assert_refused(
        load("step", &registry),
        ErrorKind::Unsupported,
        &["demo::step", "custom operator"],
    );
    registry.define("demo::step(Tensor y) -> ()")?;
    drop(registry);
    let outputs = model
        .differentiate(&Gradient::new(["x"]))?
        .session()?
        .run([("x", &vector(&[1.0, 2.0]))])?;
    assert_eq!([floats(outputs.get(0)?), floats(outputs.get(1)?)], [[2.0, 3.0], [1.0, 1.0]]);
    Ok(())
}

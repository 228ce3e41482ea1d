//! What is refused when custom operators are defined, called and differentiated.

use rushlight::custom::{Call, KernelResult, Operator, Registry};
use rushlight::{DType, ErrorKind, Gradient, Model, Options, Outputs, Result, Tensor, TensorView};

use crate::custom::{load, step};
use crate::support::{assert_refused, first, fixture, vector};

const STEP: &str = "demo::step(Tensor x) -> Tensor";
const HERE: &str = "custom_refusals.rs:";

type Slot = fn(&Call<'_>) -> KernelResult;

fn nothing(_: &Call<'_>) -> KernelResult {
    Ok(())
}

fn run(model: Result<Model>) -> Result<Outputs> {
    model?.session()?.run([("x", &vector(&[1.0, 2.0]))])
}

#[test]
fn a_bad_definition() {
    for (schema, cause) in [
        ("step(Tensor x) -> Tensor", "namespace::name"),
        ("a::b::step(Tensor x) -> Tensor", "a::b::step"),
        ("demo::step(Tensor x)", "expected ` -> `"),
        ("demo::step(Tensor x, int x) -> Tensor", "two arguments called `x`"),
        ("demo::step(int x=two) -> Tensor", "no literal"),
        ("demo::step(Tensor(a) x) -> Tensor(a)", "returns a view"),
        ("demo::step(Tensor x) -> str", "returns str"),
    ] {
        assert_refused(Registry::new().define(schema), ErrorKind::Input, &[cause]);
    }
    for namespace in ["aten", "at", "prim", "prims", "torch", "pytorch"] {
        let schema = format!("{namespace}::step(Tensor x) -> Tensor");
        assert_refused(Registry::new().define(&schema), ErrorKind::Input, &[&schema, "PyTorch's"]);
    }
    for (name, argument, cause) in [
        ("demo::step.more", "x", "overload"),
        ("demo::step", "self", "`self`"),
        ("demo::step", "x, int y", "not a name"),
    ] {
        assert_refused(
            Registry::new().define_function(name, [argument], step),
            ErrorKind::Input,
            &[cause],
        );
    }
}

#[test]
fn a_second_definition_or_kernel_names_the_first() -> Result<()> {
    let mut registry = Registry::new();
    let (_, line) = (registry.define(STEP)?, line!());
    let places = [format!("{HERE}{line}"), format!("{HERE}{}", line!() + 1)];
    let again = registry.define(STEP);
    assert_refused(again, ErrorKind::Input, &[&places[0], &places[1]]);
    type Fill = fn(Operator<'_>) -> Result<Operator<'_>>;
    let slots: [(&str, u32, Fill); 5] = [
        ("cpu kernel", line!(), |own| own.kernel(["cpu", "cpu"], nothing)),
        ("factory kernel", line!(), |own| own.factory(nothing)),
        ("abstract kernel", line!(), |own| own.abstract_kernel(nothing)),
        ("save-for-backward", line!(), |own| own.save_for_backward(nothing)),
        ("backward function", line!(), |own| own.backward(None, |_, ()| Ok(()))),
    ];
    for (slot, line, fill) in slots {
        fill(registry.operator("demo::step")?)?;
        assert_refused(
            fill(registry.operator("demo::step")?),
            ErrorKind::Input,
            &["demo::step", slot, &format!("{HERE}{line}")],
        );
    }
    Ok(())
}

#[test]
fn all_devices_are_checked_before_any_gets_the_kernel() -> Result<()> {
    let mut registry = Registry::new();
    assert_refused(
        registry.define(STEP)?.kernel(["cpu", "tpu"], nothing),
        ErrorKind::Input,
        &["`tpu`", "cpu, cuda"],
    );
    registry.operator("demo::step")?.kernel(["cuda"], nothing)?;
    assert_refused(
        registry.operator("demo::step")?.kernel(["cpu", "cuda"], nothing),
        ErrorKind::Input,
        &["cuda kernel"],
    );
    assert_refused(
        load("step", &registry),
        ErrorKind::Unsupported,
        &["demo::step", "no kernel for `cpu`", HERE],
    );
    Ok(())
}

#[test]
fn a_built_in_operator_keeps_its_own_kernels() -> Result<()> {
    let mut registry = Registry::new();
    assert_refused(registry.operator("aten::relu"), ErrorKind::Input, &["not defined"]);
    assert_refused(registry.unregister("aten::relu"), ErrorKind::Input, &["not defined"]);
    assert_refused(registry.adopt("demo::step"), ErrorKind::Input, &["load the library"]);
    let words = ["aten::relu", "decomposes"];
    assert_refused(
        registry.adopt("aten::relu")?.kernel(["cpu"], nothing),
        ErrorKind::Input,
        &words,
    );
    assert_refused(
        registry.adopt("aten::relu")?.abstract_kernel(nothing),
        ErrorKind::Input,
        &words,
    );
    assert_refused(
        registry.adopt("aten::relu")?.save_for_backward(nothing),
        ErrorKind::Input,
        &words,
    );
    registry.adopt("torchvision::box_iou_rotated")?.kernel(["cpu"], nothing).map(drop)
}

#[test]
fn an_operator_that_cannot_have_a_gradient() -> Result<()> {
    for (rest, differentiable, cause) in [
        ("(Tensor(a!) x) -> Tensor", None, "is not functional"),
        ("(Tensor x) -> ()", None, "returns nothing"),
        ("(Tensor x) -> Scalar", None, "returns Scalar"),
        ("(Tensor x) -> Tensor", Some(&[true, true][..]), "has 1 returns"),
        ("(Tensor x) -> (Tensor, int)", Some(&[true, true]), "output 1 of demo::step is int"),
    ] {
        let mut registry = Registry::new();
        let outcome =
            registry.define(&format!("demo::step{rest}"))?.backward(differentiable, |_, ()| Ok(()));
        assert_refused(outcome, ErrorKind::Input, &[cause]);
    }
    Ok(())
}

#[test]
fn a_kernel_at_fault_is_named_and_the_session_goes_on() -> Result<()> {
    let faults: [(Slot, &str); 9] = [
        (|_| Err("too cold".into()), "too cold"),
        (|_| panic!("out of {}", "tallow"), "panicked: out of tallow"),
        (nothing, "gave no result 0"),
        (
            |call| Ok(call.set_results(vector(&[1.0]))?),
            "is float32[1], but the file records float32[2]",
        ),
        (|call| Ok(call.set_results(Tensor::new(&[1i8, 2], [2])?)?), "is int8[2]"),
        (|call| Ok(call.set_results(1.5)?), "is a number"),
        (|call| Ok(call.output(0).and(call.output(0)).map(drop)?), "given twice"),
        (|call| Ok(call.written("x", 0).map(drop)?), "cannot be written"),
        (|call| Ok(call.get::<i64>("x").map(drop)?), "`x` is no `i64`"),
    ];
    for (fault, cause) in faults {
        let mut registry = Registry::new();
        registry.define(STEP)?.kernel(["cpu"], move |call| {
            let x = call.get::<TensorView>("x")?;
            if x.shape() == [2] { fault(call) } else { Ok(call.set_results(step(x)?)?) }
        })?;
        let mut session = load("step", &registry)?.session()?;
        let words = ["cpu kernel of demo::step", HERE, cause, "custom_fixtures.py"];
        assert_refused(session.run([("x", &vector(&[1.0, 2.0]))]), ErrorKind::Run, &words);
        assert_eq!(first(session.run([("x", &vector(&[1.0; 3]))])), [2.0; 3]);
    }
    Ok(())
}

#[test]
fn an_abstract_kernel_at_fault() -> Result<()> {
    let faults: [(Slot, &str); 5] = [
        (nothing, "did not declare result 0"),
        (|call| Ok(call.declare(0, DType::F32, [2, 1])?), "is float32[2, 1], but the file records"),
        (|call| Ok(call.declare(0, DType::F32, [call.new_size(3..)?])?), "has the size 2, outside"),
        (
            |call| Ok(call.declare(0, DType::F32, [call.new_size(..)? + 1])?),
            "computed from a new size",
        ),
        (|call| Ok(call.get::<TensorView>("x")?.as_slice::<f32>().map(drop)?), "no data"),
    ];
    for (fault, cause) in faults {
        let mut registry = Registry::new();
        registry.define_function("demo::step", ["x"], step)?.abstract_kernel(fault)?;
        assert_refused(
            run(load("step", &registry)),
            ErrorKind::Run,
            &["abstract kernel of demo::step", HERE, cause],
        );
    }
    Ok(())
}

#[test]
fn a_gradient_needs_both_slots() -> Result<()> {
    let (mut neither, gradient) = (Registry::new(), Gradient::new(["x"]));
    neither.define_function("demo::step", ["x"], step)?;
    let words = ["not implemented for demo::step", "custom_fixtures.py"];
    assert_refused(
        load("step", &neither)?.differentiate(&gradient),
        ErrorKind::Unsupported,
        &words,
    );

    let (mut saves, mut goes_back) = (neither.clone(), neither);
    saves.operator("demo::step")?.save_for_backward(|_| Ok(1u8))?;
    assert_refused(load("step", &saves), ErrorKind::Unsupported, &[HERE, "no backward function"]);
    goes_back.operator("demo::step")?.backward(None, |_, ()| Ok(()))?;
    assert_refused(
        load("step", &goes_back),
        ErrorKind::Unsupported,
        &[HERE, "no save-for-backward"],
    );

    saves.operator("demo::step")?.backward(None, |_, ()| Ok(()))?;
    assert_refused(
        run(load("step", &saves)?.differentiate(&gradient)),
        ErrorKind::Run,
        &["gave no `()`"],
    );
    goes_back.operator("demo::step")?.save_for_backward(nothing)?;
    let derived = load("step", &goes_back)?.differentiate(&gradient.without_outputs())?;
    assert_refused(
        run(Ok(derived.clone())),
        ErrorKind::Run,
        &["backward function", HERE, "`x` neither a gradient nor none"],
    );
    assert_refused(
        derived.differentiate(&Gradient::new(["x"])),
        ErrorKind::Unsupported,
        &["backward function of demo::step has no gradient"],
    );
    Ok(())
}

#[test]
fn a_file_that_is_no_shared_library() {
    let options = Options::new().program("step").plugin(fixture("custom.safetensors"));
    assert_refused(
        Model::load_with(fixture("custom.pt2"), options),
        ErrorKind::File,
        &["custom.safetensors", "shared library"],
    );
}

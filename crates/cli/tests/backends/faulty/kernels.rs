//! Kernels over the scaffold's memory, which is the host's. Without `FAULT`, they are right.

use std::cell::Cell;

use crate::device;
use crate::generated::*;

thread_local!(static CURRENT: Cell<i32> = const { Cell::new(-1) });

fn is(fault: &str) -> bool {
    std::env::var("FAULT").is_ok_and(|own| own == fault)
}

fn fail_if(fault: &str) -> Result {
    if is(fault) { Err(format!("{fault} is out of order").into()) } else { Ok(()) }
}

fn at(tensor: &Tensor, index: usize) -> f32 {
    assert!(tensor.dtype() == DType::F32 && index < tensor.count());
    // SAFETY: the element exists, and the device's memory is the host's.
    unsafe { tensor.address().cast::<f32>().add(index).read() }
}

fn fill(out: &TensorMut, element: impl Fn(usize) -> f32) -> Result {
    assert!(out.dtype() == DType::F32 && CURRENT.get() == 0);
    for index in 0..out.count() {
        // SAFETY: as in `at`.
        unsafe { out.address().cast::<f32>().add(index).write(element(index)) };
    }
    Ok(())
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

fn takes(call: Call) -> Result<bool> {
    fail_if("takes")?;
    Ok(!is("declines") && call.is_all(DType::F32)?)
}

fn extend(registry: &Registry) -> Result {
    fail_if("load")?;
    registry.fuse(if is("twice") { c"aten::relu" } else { c"aten::mul.Tensor" })
}

fn compile(_: Call) -> Result<Compiled> {
    fail_if("compile")?;
    Ok(Box::new(|_| fail_if("run")))
}

impl FaultyNativeFunctions for Plugin {
    fn make_backend() -> Backend {
        let mut backend = device::backend();
        backend.make_current = Some(|device| fail_if("guard").map(|()| CURRENT.replace(device)));
        backend.takes = Some(takes);
        if is("compile") || is("run") || is("idle") || is("load") || is("twice") {
            backend.compile = Some(compile);
            backend.extend = Some(extend);
        } else if is("allocate") {
            backend.allocate = |_| Err("allocate is out of order".into());
        } else if is("upload") {
            backend.upload = |_, _, _| fail_if("upload");
        } else if is("download") {
            backend.download = |_, _, _| panic!("download is out of order");
        }
        backend
    }

    fn relu(x: Tensor, result: Output) -> Result {
        fail_if("kernel")?;
        assert!(!is("panic"), "panic is out of order");
        if is("nothing") {
            return Ok(());
        }
        let dtype = if is("dtype") { DType::I32 } else { DType::F32 };
        let out = result.sized(dtype, if is("shape") { &[7] } else { x.shape() })?;
        // Only the model's own call has this shape.
        let is_off = is("value") || is("model") && x.shape() == [3, 6];
        fill(&out, |index| at(&x, index).max(0.0) * if is_off { 1.01 } else { 1.0 })
    }

    fn tanh_out(x: Tensor, out: TensorMut) -> Result {
        fill(&out, |index| if is("out") { at(&x, index) } else { at(&x, index).tanh() })
    }

    fn sigmoid_(x: TensorMut) -> Result {
        fill(&x, |index| if is("in place") { at(&x, index) } else { sigmoid(at(&x, index)) })
    }

    fn new_empty(
        _: Tensor,
        _: Vec<i64>,
        _: Option<DType>,
        _: Option<Value>,
        _: Option<&str>,
        _: Option<bool>,
        result: Output,
    ) -> Result {
        fill(&result.planned()?, |_| f32::NAN)
    }

    fn t(_: Tensor, _: Output) -> Result {
        Err("a view came to a kernel".into())
    }

    fn silu(x: Tensor, result: Output) -> Result {
        fill(&result.planned()?, |index| at(&x, index) * sigmoid(at(&x, index)))
    }

    fn backward_of_silu(x: Tensor, result: Outcome, gradient: Gradient) -> Result {
        fail_if("backward")?;
        if is("no gradient") {
            return Ok(());
        } else if is("zero gradient") {
            return gradient.zero();
        }
        let cotangent = result.cotangent()?;
        fill(&gradient.planned()?, |index| {
            let x = at(&x, index);
            at(&cotangent, index) * sigmoid(x) * (1.0 + x * (1.0 - sigmoid(x)))
        })
    }
}

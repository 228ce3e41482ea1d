//! An operator that ATen lacks, with a kernel for the device and one for the CPU.

use crate::generated::{Call, Registry, Result, Tensor};
use crate::memory::{read, require_floats, write};

pub fn register(registry: &Registry) -> Result {
    registry.define(c"loom::squash(Tensor x, float limit=1.0) -> Tensor")?;
    registry.abstract_kernel(c"loom::squash", |call| {
        let x: Tensor = call.argument(0)?;
        call.declare(0, x.dtype(), x.shape())
    })?;
    registry.kernel(c"loom::squash", c"loom", on_device)?;
    registry.kernel(c"loom::squash", c"cpu", on_host)
}

fn squash(x: f32, limit: f64) -> f32 {
    x / (1.0 + x.abs() / limit as f32)
}

fn on_device(call: Call) -> Result {
    let (values, limit) = (read(call.argument(0)?)?, call.argument(1)?);
    write(call.output(0).planned()?, &Vec::from_iter(values.iter().map(|&x| squash(x, limit))))
}

fn on_host(call: Call) -> Result {
    let (x, limit, out) =
        (call.argument::<Tensor>(0)?, call.argument(1)?, call.output(0).planned()?);
    require_floats(&x)?;
    require_floats(&out)?;
    let (from, to) = (x.address().cast::<f32>(), out.address().cast::<f32>());
    for at in 0..x.count().min(out.count()) {
        // SAFETY: a `cpu` kernel's tensors are in the host's memory, and both have this element.
        unsafe { to.add(at).write(squash(from.add(at).read(), limit)) };
    }
    Ok(())
}

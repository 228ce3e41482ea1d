//! The detector's operators in Rust.

use rushlight::custom::{Call, KernelResult, Registry};
use rushlight::{DType, Tensor, TensorView};

fn soft_clip(x: TensorView<'_>, limit: f64) -> KernelResult<Tensor> {
    let clip = |&x: &f32| limit as f32 * (x / limit as f32).tanh();
    Ok(Tensor::new(&Vec::from_iter(x.as_slice()?.iter().map(clip)), x.shape())?)
}

fn soft_clip_backward(call: &Call<'_>, (): ()) -> KernelResult {
    let limit = call.get::<f64>("limit")? as f32;
    let clipped = call.result::<TensorView>(0)?.as_slice::<f32>()?;
    let cotangent = call.cotangent(0)?.as_slice::<f32>()?;
    for (at, gradient) in call.gradient("x", 0)?.into_slice::<f32>()?.iter_mut().enumerate() {
        *gradient = cotangent[at] * (1.0 - (clipped[at] / limit).powi(2));
    }
    Ok(())
}

fn row_median_shapes(call: &Call<'_>) -> KernelResult {
    let x = call.get::<TensorView>("x")?;
    let &[rows, length @ (1..)] = x.shape() else {
        return Err("x must have rows that are not empty".into());
    };
    call.declare(0, DType::F32, [rows])?;
    Ok(call.reserve(length * size_of::<f32>())?)
}

fn row_median(call: &Call<'_>) -> KernelResult {
    let (x, row) = (call.get::<TensorView>("x")?.as_slice::<f32>()?, call.scratch::<f32>()?);
    for (median, values) in call.output(0)?.into_slice::<f32>()?.iter_mut().zip(x.chunks(row.len()))
    {
        row.copy_from_slice(values);
        *median = *row.select_nth_unstable_by((values.len() - 1) / 2, f32::total_cmp).1;
    }
    Ok(())
}

fn accumulate(call: &Call<'_>) -> KernelResult {
    let total = call.written("total", 0)?.ok_or("there is no total")?.into_slice::<f32>()?;
    let (x, length) = (call.get::<TensorView>("x")?.as_slice::<f32>()?, total.len());
    let decay = call.get::<f64>("decay")? as f32;
    for (column, sum) in total.iter_mut().enumerate() {
        *sum = *sum * decay + x.iter().skip(column).step_by(length).sum::<f32>();
    }
    Ok(())
}

fn peaks(x: TensorView<'_>) -> KernelResult<Tensor> {
    let windows = (1i64..).zip(x.as_slice::<f32>()?.windows(3));
    let found =
        Vec::from_iter(windows.filter(|(_, x)| x[1] > x[0] && x[1] > x[2]).map(|(at, _)| at));
    Ok(Tensor::new(&found, [found.len()])?)
}

pub fn registry() -> rushlight::Result<Registry> {
    let mut registry = Registry::new();
    registry
        .define_function("demo::soft_clip", ["x", "limit=1.0"], soft_clip)?
        .save_for_backward(|_| Ok(()))?
        .backward(None, soft_clip_backward)?;
    registry
        .define("demo::row_median(Tensor x) -> Tensor")?
        .row_major()
        .abstract_kernel(row_median_shapes)?
        .kernel(["cpu"], row_median)?;
    registry
        .define("demo::accumulate(Tensor(a!) total, Tensor x, float decay=0.5) -> ()")?
        .row_major()
        .kernel(["cpu"], accumulate)?;
    registry.define_function("demo::peaks", ["x"], peaks)?;
    Ok(registry)
}

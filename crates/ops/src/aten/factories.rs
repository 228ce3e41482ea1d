//! Operators that make tensors from sizes and scalars.

use std::f64::consts::TAU;

use rushlight_ir::{BinaryOperator, Category, DType, Expr, Function, Size, UnaryOperator, Var};

use crate::Result;
use crate::call::Call;
use crate::promotion::{default_dtype, result_type};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("zeros zeros_like new_zeros zero _efficientzerotensor", |c| {
        filled(c, 0.into(), DType::F32)
    });
    // Uninitialised tensors are zero, so that runs can be repeated.
    table.op(
        "empty.memory_format empty_like empty_strided empty_permuted new_empty new_empty_strided \
         prims::empty prims::empty_strided prims::empty_permuted",
        |c| {
            c.ignore(&["stride", "strides", "physical_layout"]);
            filled(c, 0.into(), DType::F32)
        },
    );
    table.op("ones ones_like new_ones", |c| filled(c, 1.into(), DType::F32));
    table.op("full full_like new_full prims::full prims::full_like", |c| {
        let (dtype, shape) = requested(c, default_dtype(c.scalar("fill_value")?.category()))?;
        fill(c, "fill_value", dtype, &shape)
    });
    table.op("fill.Scalar fill.Tensor prims::fill", |c| {
        let x = c.input()?;
        fill(c, "value", x.dtype(), &x.shape())
    });
    table.op("scalar_tensor prims::scalar_tensor", |c| fill(c, "s", c.dtype_or(DType::F32)?, &[]));
    table.op("eye eye.m", |c| {
        let rows = c.size("n")?;
        let columns = c.optional("m", Call::size)?.unwrap_or(rows.clone());
        let is_diagonal =
            c.builder.positions(rows, 0, 2).equals(c.builder.positions(columns, 1, 2));
        Ok(is_diagonal.cast(c.dtype_or(DType::F32)?))
    });

    table.op("arange arange.start arange.start_step", arange);
    table.op("range range.step", |c| {
        let dtype = c.dtype_or(DType::F32)?;
        let [start, end, step] =
            bounds(c)?.map(|own| if dtype.is_integral() { truncated(&own) } else { own });
        let length = steps_between(&start, &end, &step, UnaryOperator::Floor)? + 1;
        Ok(progression(c, length, start, step, dtype))
    });
    table.op("prims::iota", |c| {
        Ok(progression(
            c,
            c.size("length")?,
            c.scalar("start")?,
            c.scalar("step")?,
            c.dtype("dtype")?,
        ))
    });
    table.op("_dim_arange", |c| {
        let like = c.input()?;
        Ok(c.builder.iota(like.size(c.axis("dim", like.rank())?)))
    });
    table
        .op("linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor", |c| {
            spaced(c, |points| points)
        });
    table.op(
        "logspace logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor",
        |c| {
            let base = c.scalar("base")?;
            spaced(c, |exponents| exponents.scalar(base).pow(exponents))
        },
    );
    register_windows(table);
}

/// The dtype and shape that a factory is asked for. A tensor as its first argument gives those
/// that are not stated.
pub fn requested(c: &Call<'_>, fallback: DType) -> Result<(DType, Vec<Size>)> {
    let is_like = c.has("self") || c.has("a");
    let dtype = c.dtype_or(if is_like { c.input()?.dtype() } else { fallback })?;
    let Some(name) = ["size", "shape"].into_iter().find(|name| c.has(name)) else {
        return Ok((dtype, c.input()?.shape()));
    };
    let shape = c.sizes(name)?;
    for size in &shape {
        c.builder.require(Expr::at_most(0, size), "a size of {} is negative", &[size.into()]);
    }
    Ok((dtype, shape))
}

fn filled<'b>(c: &Call<'b>, value: Expr, fallback: DType) -> Result<Var<'b>> {
    let (dtype, shape) = requested(c, fallback)?;
    Ok(c.builder.full(dtype, &shape, value))
}

fn fill<'b>(c: &Call<'b>, name: &str, dtype: DType, shape: &[Size]) -> Result<Var<'b>> {
    // PyTorch lets a lone element of a narrow float become infinite.
    let may_overflow = dtype != dtype.compute() && shape.iter().all(|size| size.is(1));
    Ok(if may_overflow { c.tensor_as(name, dtype)? } else { c.filling(name, dtype)? }.expand(shape))
}

/// The start, end and step of a range, which must lead from one to the other.
fn bounds(c: &Call<'_>) -> Result<[Expr; 3]> {
    let start = c.optional("start", Call::scalar)?.unwrap_or(0.into());
    let (end, step) = (c.scalar("end")?, c.optional("step", Call::scalar)?.unwrap_or(1.into()));
    let descends = Expr::select(Expr::less(&step, 0), Expr::at_most(&end, &start), false);
    c.builder.require(
        Expr::select(Expr::less(0, &step), Expr::at_most(&start, &end), descends),
        "a step of {} does not lead from {} to {}",
        &[step.clone(), start.clone(), end.clone()],
    );
    Ok([start, end, step])
}

const NOT_REAL: &str = "the bounds must be real numbers";

fn steps_between(start: &Expr, end: &Expr, step: &Expr, rounding: UnaryOperator) -> Result<Size> {
    let span = Expr::binary(BinaryOperator::Sub, end, start);
    let steps = Expr::unary(rounding, Expr::binary(BinaryOperator::TrueDiv, span, step));
    Ok(steps.as_size().ok_or(NOT_REAL)?)
}

fn truncated(value: &Expr) -> Expr {
    Expr::unary(UnaryOperator::Trunc, value)
}

fn arange<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let [start, end, step] = bounds(c)?;
    let category = start.category().max(end.category()).max(step.category()).max(Category::Integer);
    let dtype = c.dtype_or(default_dtype(category))?;
    let length = if category == Category::Integer {
        let [start, end, step] = [&start, &end, &step].map(|value| truncated(value).as_size());
        let ((start, end), step) = start.zip(end).zip(step).ok_or(NOT_REAL)?;
        (start - end).floor_div(step) * -1
    } else {
        steps_between(&start, &end, &step, UnaryOperator::Ceil)?
    };
    Ok(progression(c, length, start, step, dtype))
}

fn progression<'b>(c: &Call<'b>, length: Size, start: Expr, step: Expr, dtype: DType) -> Var<'b> {
    let positions = c.builder.iota(length);
    match dtype.is_integral() {
        true => positions * truncated(&step) + truncated(&start),
        false => positions.cast(DType::F64) * step + start,
    }
    .cast(dtype)
}

/// A function of evenly spaced points. Each half is counted from its own end, so both are exact.
fn spaced<'b>(c: &Call<'b>, function: impl FnOnce(Var<'b>) -> Var<'b>) -> Result<Var<'b>> {
    let category = result_type([c.arg("start"), c.arg("end")])?.category().max(Category::Float);
    let (dtype, steps) = (c.dtype_or(default_dtype(category))?, c.size("steps")?);
    c.builder.require(Expr::at_most(0, &steps), "{} steps are too few", &[(&steps).into()]);
    let wide = dtype.category().max(Category::Float).widest();
    let (start, end) =
        (c.tensor_as("start", dtype)?.cast(wide), c.tensor_as("end", dtype)?.cast(wide));
    let step = (end - start) / (&steps - 1).maximum(1);
    let positions = c.builder.iota(&steps);
    let rising = start + step * positions.cast(wide);
    let falling = end + step * (positions - (&steps - 1)).cast(wide);
    Ok(function(rising.where_(positions.lt(steps.floor_div(2).maximum(1)), falling)).cast(dtype))
}

fn register_windows(table: &mut Table<'_>) {
    table.op("bartlett_window bartlett_window.periodic", |c| window(c, |x| -(x * 2 - 1).abs() + 1));
    table.op("hann_window hann_window.periodic", |c| window(c, |x| (x * TAU).cos() * -0.5 + 0.5));
    table.op(
        "hamming_window hamming_window.periodic hamming_window.periodic_alpha \
         hamming_window.periodic_alpha_beta",
        |c| {
            let alpha = c.optional("alpha", Call::float)?.unwrap_or(0.54);
            let beta = c.optional("beta", Call::float)?.unwrap_or(0.46);
            window(c, |x| (x * TAU).cos() * -beta + alpha)
        },
    );
    table.op("blackman_window blackman_window.periodic", |c| {
        window(c, |x| (x * (2.0 * TAU)).cos() * 0.08 - (x * TAU).cos() * 0.5 + 0.42)
    });
    table.op("kaiser_window kaiser_window.periodic kaiser_window.beta", |c| {
        let beta = c.optional("beta", Call::float)?.unwrap_or(12.0);
        window(c, |x| {
            let height = (x - x.square()).sqrt() * (2.0 * beta.abs());
            let [here, peak] = [height, x.scalar(beta)].map(|x| x.unary(Function::ScaledBesselI0));
            here / peak * (height - beta.abs()).exp()
        })
    });
}

/// Samples a function on `[0, 1]`. A periodic window leaves out the last point.
fn window<'b>(c: &Call<'b>, shape: impl FnOnce(Var<'b>) -> Var<'b>) -> Result<Var<'b>> {
    let length = c.size("window_length")?;
    let is_periodic = !c.has("periodic") || c.flag("periodic")?;
    let period = (&length - i64::from(!is_periodic)).maximum(1);
    let heights = shape(c.builder.iota(&length).cast(DType::F64) / period);
    let is_single = c.builder.scalar(DType::Bool, Expr::equal(length, 1));
    Ok(heights.replace(is_single, 1).cast(c.dtype_or(DType::F32)?))
}

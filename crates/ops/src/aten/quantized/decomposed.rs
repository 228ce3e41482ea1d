//! The operators that PT2E quantisation leaves in a graph.

use rushlight_ir::Function::{Add, Mul, Sub};
use rushlight_ir::{DType, Reduction, Size, Var};

use super::{
    clamped, mixed, per_channel, range_with_zero, rounded, single, step_for, steps, widely,
    zero_level,
};
use crate::Result;
use crate::aten::matmul::out_dtype_or;
use crate::call::Call;
use crate::table::Table;

fn named(names: &str) -> String {
    names.split_whitespace().map(|name| format!("quantized_decomposed::{name} ")).collect()
}

pub fn register(table: &mut Table<'_>) {
    let per_tensor = |stem: &str| named(&format!("{stem} {stem}.tensor {stem}.tensor2"));
    table.op(&per_tensor("quantize_per_tensor"), |c| {
        let x = c.input()?.widened();
        let inverse = single(c, "scale", DType::F64)?.reciprocal().cast(x.dtype());
        stored(c, rounded(x * inverse) + single(c, "zero_point", x.dtype())?)
    });
    table.op(&per_tensor("dequantize_per_tensor"), |c| {
        let dtype = out_dtype_or(c, DType::F32)?;
        let [zero, scale] = ["zero_point", "scale"].map(|name| single(c, name, dtype.compute()));
        let (zero, scale) = (zero?, scale?);
        Ok(widely(widely(levels(c)?.cast(dtype), |x| x - zero), |x| x * scale))
    });

    table.op(&named("quantize_per_channel"), |c| {
        let x = c.input()?.widened();
        let (scale, zero) = parameters(c, |parameter| per_channel(c, x, parameter))?;
        stored(c, shifted(rounded(steps(x, scale)?), zero)?)
    });
    table.op(&named("dequantize_per_channel"), |c| {
        let x = levels(c)?;
        let values = restored(x, parameters(c, |parameter| per_channel(c, x, parameter))?)?;
        Ok(values.cast(out_dtype_or(c, DType::F32)?))
    });
    table.op(&named("quantize_per_token quantize_per_channel_group"), |c| {
        let (x, (scale, zero)) = grouped(c, c.input()?)?;
        Ok(stored(c, rounded(shifted(steps(x, scale)?, zero)?))?.reshape(&c.input()?.shape()))
    });
    table.op(&named("dequantize_per_token dequantize_per_channel_group"), |c| {
        let (x, parameters) = grouped(c, levels(c)?)?;
        Ok(restored(x, parameters)?.reshape(&c.input()?.shape()).cast(c.dtype("output_dtype")?))
    });
    table.op(&named("convert_element_type.no_fuse"), |c| Ok(c.input()?.cast(c.dtype("dtype")?)));

    table.multi(&named("choose_qparams.tensor"), |c| choose_for_tensor(c, false));
    table.multi(&named("choose_qparams_symmetric.tensor"), |c| choose_for_tensor(c, true));
    table.multi(&named("choose_qparams_per_token"), |c| {
        let x = c.input()?;
        if c.dtype("dtype")? != DType::I8 {
            return Err("tokens are quantised to int8 only".into());
        }
        let largest = x.abs().reduce_keeping(Reduction::Max, &[x.last_axis()]);
        let scale = widely(largest.maximum(1e-5), |largest| largest / 127);
        Ok(vec![scale.cast(DType::F64), scale.filled(0).cast(DType::I64)])
    });
    table.multi(
        &named("choose_qparams_per_token_asymmetric _choose_qparams_per_token_asymmetric_impl"),
        |c| {
            c.ignore(&["dtype"]);
            let range = range_with_zero(c.input()?, &[c.input()?.last_axis()]);
            let scale = step_for(range, 255.0, false).maximum(f64::from(f32::EPSILON));
            let [low, high] = range.map(|end| end / scale);
            let zero = (-low - 128).where_(((low - 128) + (high + 127)).gt(0), -high + 127);
            let zero = rounded(zero.maximum(-128).minimum(127));
            Ok(vec![scale.cast(DType::F64), zero.cast(DType::I64)])
        },
    );
}

/// Scales and zero points.
type Parameters<'b> = (Var<'b>, Option<Var<'b>>);

fn parameters<'b>(
    c: &Call<'b>,
    lay_out: impl Fn(Var<'b>) -> Result<Var<'b>>,
) -> Result<Parameters<'b>> {
    let zero = c.optional("zero_points", Call::tensor)?;
    Ok((lay_out(c.tensor("scales")?)?, zero.map(lay_out).transpose()?))
}

/// With a `group_size`, puts each group in a row of its own, beside its parameters.
fn grouped<'b>(c: &Call<'b>, x: Var<'b>) -> Result<(Var<'b>, Parameters<'b>)> {
    let Some(size) = c.optional("group_size", Call::size)? else {
        return Ok((x, parameters(c, Ok)?));
    };
    let size = size.minimum(x.size(x.last_axis())).maximum(1);
    let rows = x.reshape(&[x.count().floor_div(&size), size]);
    Ok((rows, parameters(c, |parameter| Ok(parameter.along(0, 2)))?))
}

/// The input of a dequantisation, whose other arguments only describe it.
fn levels<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    c.ignore(&["quant_min", "quant_max", "dtype"]);
    c.input()
}

fn shifted<'b>(x: Var<'b>, zero: Option<Var<'b>>) -> Result<Var<'b>> {
    zero.map_or(Ok(x), |zero| mixed(x, Add, zero))
}

fn stored<'b>(c: &Call<'b>, levels: Var<'b>) -> Result<Var<'b>> {
    Ok(clamped(c, levels)?.cast(c.dtype("dtype")?))
}

fn restored<'b>(x: Var<'b>, (scale, zero): Parameters<'b>) -> Result<Var<'b>> {
    mixed(zero.map_or(Ok(x), |zero| mixed(x, Sub, zero))?, Mul, scale)
}

fn choose_for_tensor<'b>(c: &Call<'b>, symmetric: bool) -> Result<Vec<Var<'b>>> {
    let range = range_with_zero(c.input()?.flatten(), &[0]);
    let (bounds, dtype) = ([c.float("quant_min")?, c.float("quant_max")?], c.dtype("dtype")?);
    let scale =
        step_for(range, bounds[1] - bounds[0], symmetric).widened().maximum(c.scalar("eps")?);
    let zero = match symmetric {
        true => c.builder.full(DType::I64, &[Size::ONE], if dtype == DType::U8 { 128 } else { 0 }),
        false => zero_level(range[0].widened(), scale, bounds),
    };
    Ok(vec![scale.cast(DType::F64), zero.cast(DType::I64)])
}

//! torchao's operators, in which each block of a tensor has a scale of its own.

use rushlight_ir::Function::{Add, Div, Log2, Mul};
use rushlight_ir::{DType, Function, Reduction, Size, Var};

use super::{mixed, range_with_zero, rounded, step_for, steps, widely, zero_level};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("torchao::quantize_affine", |c| {
        let (blocks, dtype) = (Blocks::given(c)?, c.dtype("output_dtype")?);
        let mut levels = rounded(steps(blocks.elements, blocks.beside(c.tensor("scale")?))?);
        if let Some(zero) = c.optional("zero_point", Call::tensor)? {
            levels = mixed(levels, Add, blocks.beside(zero))?;
        }
        let [least, most] = bounds(c, dtype)?;
        Ok(levels.maximum(least).minimum(most).cast(dtype).reshape(&c.input()?.shape()))
    });
    table.op("torchao::dequantize_affine", |c| {
        c.ignore(&["input_dtype", "quant_min", "quant_max"]);
        let (blocks, dtype) = (Blocks::given(c)?, c.dtype("output_dtype")?);
        let (levels, zero) = (blocks.elements.cast(dtype), c.optional("zero_point", Call::tensor)?);
        let levels = zero.map_or(levels, |zero| levels - blocks.beside(zero).cast(dtype));
        let values = mixed(levels, Mul, blocks.beside(c.tensor("scale")?))?;
        Ok(values.cast(dtype).reshape(&c.input()?.shape()))
    });
    table.multi("torchao::choose_qparams_affine", choose_parameters);

    table.op("torchao::quantize_affine_float8_non_decomposed", |c| {
        let dtype = c.dtype("float8_dtype")?;
        let most = largest_float8(dtype)?;
        Ok(scaled(c, Div)?.maximum(-most).minimum(most).cast(dtype))
    });
    table.op("torchao::dequantize_affine_float8_non_decomposed", |c| {
        Ok(scaled(c, Mul)?.cast(c.dtype("output_dtype")?))
    });
    table.op("torchao::choose_scale_float8", |c| {
        let (blocks, most) = (Blocks::given(c)?, largest_float8(c.dtype("float8_dtype")?)?);
        let peak = blocks.elements.abs().reduce(Reduction::Max, &blocks.inner_axes());
        let peak = c.optional("hp_value_lb", Call::float)?.map_or(peak, |low| peak.maximum(low));
        let peak = c.optional("hp_value_ub", Call::float)?.map_or(peak, |high| peak.minimum(high));
        let scale = widely(peak, |peak| peak / most);
        Ok(match c.dtype("scale_dtype")? {
            DType::F32 => scale,
            _ => scale.scalar(2).pow(rounded(scale.unary(Log2))),
        }
        .cast(DType::F32))
    });
}

/// A tensor with each axis split in two: which block, and where in it.
struct Blocks<'b> {
    elements: Var<'b>,
}

impl<'b> Blocks<'b> {
    fn new(x: Var<'b>, sizes: &[Size]) -> Result<Blocks<'b>> {
        if sizes.len() != x.rank() {
            return Err("a block needs one size for each axis".into());
        }
        let split = |(whole, size): (Size, &Size)| match whole == *size {
            true => [Size::ONE, whole],
            false => [whole.floor_div(size.maximum(1)), size.clone()],
        };
        let shape = Vec::from_iter(x.shape().into_iter().zip(sizes).flat_map(split));
        Ok(Blocks { elements: x.reshape(&shape) })
    }

    fn given(c: &Call<'b>) -> Result<Blocks<'b>> {
        Blocks::new(c.input()?, &c.sizes("block_size")?)
    }

    fn inner_axes(&self) -> Vec<usize> {
        (1..self.elements.rank()).step_by(2).collect()
    }

    /// Lays out a parameter with one element for each block.
    fn beside(&self, parameter: Var<'b>) -> Var<'b> {
        parameter.reshape(&self.elements.shape_keeping(&self.inner_axes()))
    }
}

fn largest_float8(dtype: DType) -> Result<f64> {
    match dtype {
        DType::F8E4M3Fn => Ok(448.0),
        DType::F8E4M3Fnuz => Ok(240.0),
        DType::F8E5M2 | DType::F8E5M2Fnuz => Ok(57344.0),
        _ => Err(format!("nothing is quantised to {dtype}")),
    }
}

/// The least and the greatest level, which default to those of the dtype.
fn bounds(c: &Call<'_>, dtype: DType) -> Result<[f64; 2]> {
    let (least, most) = match dtype.integer_range() {
        Some((least, most)) => (least as f64, most as f64),
        None => largest_float8(dtype).map(|most| (-most, most))?,
    };
    let given = |name| c.optional(name, Call::float);
    Ok([given("quant_min")?.unwrap_or(least), given("quant_max")?.unwrap_or(most)])
}

/// Combines the input with scales whose shape implies the blocks.
fn scaled<'b>(c: &Call<'b>, function: Function) -> Result<Var<'b>> {
    let (x, scale) = (c.input()?.cast(DType::F32), c.tensor("scale")?);
    if scale.rank() != x.rank() {
        return mixed(x, function, scale);
    }
    let size = |axis| x.size(axis).floor_div(scale.size(axis).maximum(1));
    let blocks = Blocks::new(x, &Vec::from_iter((0..x.rank()).map(size)))?;
    Ok(mixed(blocks.elements, function, blocks.beside(scale))?.reshape(&x.shape()))
}

fn choose_parameters<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (x, blocks, sizes) = (c.input()?, Blocks::given(c)?, c.sizes("block_size")?);
    let [least, most] = bounds(c, c.dtype("target_dtype")?)?;
    let range @ [low, high] = range_with_zero(blocks.elements, &blocks.inner_axes());
    let mapping = c.string("mapping_type")?;
    let scale = match &*mapping {
        "SYMMETRIC" | "ASYMMETRIC" => step_for(range, most - least, mapping == "SYMMETRIC"),
        "SYMMETRIC_NO_CLIPPING_ERR" => {
            widely(low, |low| (low / least).maximum(high.widened() / most))
        }
        other => return Err(format!("there is no mapping `{other}`")),
    };
    let smallest_normal = match x.dtype() {
        DType::F16 => 2f64.powi(-14),
        DType::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    let scale = scale.maximum(c.optional("eps", Call::float)?.unwrap_or(smallest_normal));
    let (zero, zero_dtype) = match &*mapping {
        "ASYMMETRIC" => (zero_level(low, scale, [least, most]), DType::I32),
        _ => (scale.filled(((most + least + 1.0) / 2.0).trunc()), x.dtype()),
    };

    // Without `keepdim`, an axis goes if one block spans it, unless blocks are one element wide.
    let keeps_all = c.flag("keepdim")?;
    let kept =
        (0..x.rank()).filter(|&axis| keeps_all || sizes[axis].is(1) || sizes[axis] != x.size(axis));
    let shape = Vec::from_iter(kept.map(|axis| scale.size(2 * axis)));
    Ok(vec![
        scale.reshape(&shape).cast(c.optional("scale_dtype", Call::dtype)?.unwrap_or(x.dtype())),
        zero.reshape(&shape)
            .cast(c.optional("zero_point_dtype", Call::dtype)?.unwrap_or(zero_dtype)),
    ])
}

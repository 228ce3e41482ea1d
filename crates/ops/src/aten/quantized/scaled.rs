//! Products of 8-bit floats with scales: one for a whole factor, for each row, or for each block.

use rushlight_ir::{DType, Size, Var};

use crate::Result;
use crate::aten::linalg::matrix::{columns, rows};
use crate::aten::matmul::{factors, out_dtype_or};
use crate::call::Call;
use crate::table::Table;

/// The side of a block that shares a float32 scale.
const BLOCK: usize = 128;

pub fn register(table: &mut Table<'_>) {
    table.op("_scaled_mm", |c| {
        let [a, b] = factors(c, 0)?;
        let dtype = out_dtype_or(c, a.dtype())?;
        if !dtype.is_float8() {
            c.ignore(&["scale_result"]);
        }
        let [a, b] = [unscaled(a, c.tensor("scale_a")?)?, unscaled(b, c.tensor("scale_b")?)?];
        finish(c, a.matmul(b), dtype)
    });
    table.op("_scaled_mm_v2", |c| {
        finish(c, product_by_recipes(c, 0)?, out_dtype_or(c, c.input()?.dtype())?)
    });
    table.op("_scaled_addmm", |c| {
        let (addend, beta) = (c.input()?, c.float("beta")?);
        let product = product_by_recipes(c, 1)? * c.scalar("alpha")?;
        let sum = if beta == 0.0 { product } else { product + addend.cast(DType::F32) * beta };
        finish(c, sum, addend.dtype())
    });
    table.op("_scaled_grouped_mm", |c| {
        let ([a, b], ends) = (factors(c, 0)?, c.arg("offs").clone());
        let (own, other) = (c.tensor("scale_a")?, c.tensor("scale_b")?);
        if b.rank() != 3 || own.dtype() != DType::F32 {
            return Err(
                "each group needs a matrix of its own, and a float32 scale for each row".into()
            );
        }
        let a = a.cast(DType::F32) * own.unsqueeze(own.rank());
        let b = b.cast(DType::F32) * other.unsqueeze(1);
        let product = c.aten("_grouped_mm", &[a.into(), b.into(), ends])?;
        finish(c, product, out_dtype_or(c, DType::BF16)?)
    });
}

/// The values that a factor stands for.
fn unscaled<'b>(levels: Var<'b>, scales: Var<'b>) -> Result<Var<'b>> {
    if scales.dtype() != DType::F32 {
        return Err(format!("scales of type {} are laid out for one kind of GPU", scales.dtype()));
    }
    let mut scales = if scales.count().is(1) { scales.reshape(&[Size::ONE; 2]) } else { scales };
    if scales.rank() != 2 {
        return Err("the scales must be one number or a matrix".into());
    }
    for (axis, length) in [rows(levels), columns(levels)].into_iter().enumerate() {
        if !scales.size(axis).is(1) && scales.size(axis) != length {
            levels.builder.require_equal(&scales.size(axis), &length.ceil_div(BLOCK));
            scales = scales.take(axis, levels.builder.iota(length) / BLOCK);
        }
    }
    Ok(levels.cast(DType::F32) * scales)
}

fn product_by_recipes<'b>(c: &Call<'b>, first: usize) -> Result<Var<'b>> {
    const WHOLE_OR_BY_ROW: [i64; 2] = [0, 1];
    let factor = |levels, side: &str| {
        let [recipe, swizzle] = ["recipe", "swizzle"].map(|name| c.ints(&format!("{name}_{side}")));
        let is_plain = swizzle?.iter().all(|&swizzle| swizzle == 0);
        match (&c.tensors(&format!("scale_{side}"))?[..], &recipe?[..]) {
            (&[scales], [recipe]) if is_plain && WHOLE_OR_BY_ROW.contains(recipe) => {
                unscaled(levels, scales)
            }
            _ => Err("scales for blocks are laid out for one kind of GPU".into()),
        }
    };
    let [a, b] = factors(c, first)?;
    Ok(factor(a, "a")?.matmul(factor(b, "b")?))
}

fn finish<'b>(c: &Call<'b>, product: Var<'b>, dtype: DType) -> Result<Var<'b>> {
    c.ignore(&["use_fast_accum"]);
    let bias = c.optional("bias", Call::tensor)?;
    let sum = bias.map_or(product, |bias| product + bias.cast(DType::F32));
    Ok(sum.cast(dtype))
}

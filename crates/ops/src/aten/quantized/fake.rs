//! Fake quantisation, which rounds floats to a grid and leaves them floats.

use rushlight_ir::{DType, Function, Var};

use super::{clamped, per_channel, rounded, single};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi(
        "fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams
         fake_quantize_per_tensor_affine_cachemask
         _fake_quantize_per_tensor_affine_cachemask_tensor_qparams
         fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask
         _fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_channel_affine
         quantized_decomposed::fake_quant_per_channel",
        |c| {
            c.ignore(&["grad_factor"]);
            let x = c.input()?;
            let Snapped { mut values, mut inside, .. } = Snapped::of(c, x)?;
            if c.has("fake_quant_enabled") {
                let off = single(c, "fake_quant_enabled", DType::I64)?.equals(0);
                (values, inside) = (values.replace(off, x.widened()), inside | off);
            }
            Ok([values.cast(x.dtype()), inside][..c.schema.returns().len()].to_vec())
        },
    );
    table.op(
        "fake_quantize_per_tensor_affine_cachemask_backward
         fake_quantize_per_channel_affine_cachemask_backward",
        |c| Ok(c.input()? * c.tensor("mask")?.cast(c.input()?.dtype())),
    );
    table.multi(
        "_fake_quantize_learnable_per_tensor_affine_backward
         _fake_quantize_learnable_per_channel_affine_backward",
        learnable_backward,
    );
}

/// A tensor on the call's grid. All is widened, and broadcasts against the tensor.
struct Snapped<'b> {
    scale: Var<'b>,
    values: Var<'b>,
    /// Where no clamping was needed.
    inside: Var<'b>,
}

impl<'b> Snapped<'b> {
    fn of(c: &Call<'b>, x: Var<'b>) -> Result<Snapped<'b>> {
        let x = x.widened();
        let [scale, zero] =
            [["scale", "scales"], ["zero_point", "zero_points"]].map(|[one, many]| {
                let parameter = c.tensor_as(if c.has(one) { one } else { many }, DType::F32)?;
                if c.has("axis") {
                    per_channel(c, x, parameter)
                } else {
                    Ok(parameter.reshape(&[]))
                }
            });
        let (scale, mut zero) = (scale?, zero?.cast(x.dtype()));
        let steps = x * scale.reciprocal().cast(x.dtype());
        let is_fractional =
            c.arg("zero_point").as_tensor().is_some_and(|zero| zero.dtype().is_float());
        let levels = if c.has("grad_factor") {
            zero = clamped(c, rounded(zero))?;
            rounded(steps) + zero
        } else if is_fractional && c.has("axis") {
            rounded(steps + zero)
        } else {
            zero = zero.unary(Function::Trunc);
            rounded(steps) + zero
        };
        let (kept, scale) = (clamped(c, levels)?, scale.cast(x.dtype()));
        Ok(Snapped { scale, values: (kept - zero) * scale, inside: kept.equals(levels) })
    }
}

/// The gradients for the tensor, the scale and the zero point, with rounding taken as the identity.
fn learnable_backward<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (x, gradient) = (c.tensor("self")?, c.input()?.widened());
    let Snapped { scale, values, inside } = Snapped::of(c, x)?;
    let channel = c.optional("axis", |c, name| c.axis(name, x.rank()))?;
    let others = Vec::from_iter((0..x.rank()).filter(|&axis| Some(axis) != channel));
    let weighted = gradient * c.scalar("grad_factor")?;
    let total = |slope: Var<'b>, name: &str| {
        let sums = (weighted * slope).sum(&others).flatten();
        c.tensor(name).map(|parameter| sums.cast(parameter.dtype()))
    };
    Ok(vec![
        gradient.where_(inside, 0).cast(x.dtype()),
        total((values - x.widened().where_(inside, 0)) / scale, "scale")?,
        total((-scale).replace(inside, 0), "zero_point")?,
    ])
}

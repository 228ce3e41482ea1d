//! Softmax, its masked forms and their gradients.

use rushlight_ir::{DType, Reduction, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("softmax.int _softmax special_softmax", |c| {
        along_dim(c, |x, axis| x.softmax(false, axis))
    });
    table.op("log_softmax.int _log_softmax special_log_softmax", |c| {
        along_dim(c, |x, axis| x.softmax(true, axis))
    });
    table.op("_safe_softmax", |c| along_dim(c, guarded_softmax));
    table.op("_masked_softmax", |c| {
        let hidden = hidden_by_mask(c, c.input()?.rank())?.ok_or("a mask is needed")?;
        along_dim(c, |x, axis| x.replace(hidden, f64::NEG_INFINITY).softmax(false, axis))
    });

    table.op("_softmax_backward_data", |c| backward(c, through_softmax));
    table.op("_log_softmax_backward_data", |c| {
        backward(c, |grad, logs, axis| {
            grad - logs.exp() * grad.reduce_keeping(Reduction::Sum, &[axis])
        })
    });
    table.op("_masked_softmax_backward", |c| {
        let hidden = c.tensor("mask")?;
        backward(c, |grad, output, axis| {
            through_softmax(grad.replace(hidden, 0), output.replace(hidden, 0), axis)
                .replace(hidden, 0)
        })
    });
}

/// The axis `dim`, or else the last.
fn axis_of(c: &Call<'_>, x: Var<'_>) -> Result<usize> {
    Ok(c.optional("dim", |c, name| c.axis(name, x.rank()))?.unwrap_or(x.last_axis()))
}

fn along_dim<'b>(c: &Call<'b>, formula: impl FnOnce(Var<'b>, usize) -> Var<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    let dtype = c.dtype_or(if c.flag("half_to_float")? { DType::F32 } else { x.dtype() })?;
    let rows = x.cast(dtype).widened().with_rank(1);
    Ok(formula(rows, axis_of(c, x)?).reshape(&x.shape()).cast(dtype))
}

/// Gives zeros, and a gradient of zero, where every score is minus infinity.
pub fn guarded_softmax(scores: Var<'_>, axis: usize) -> Var<'_> {
    let is_blind = scores.reduce_keeping(Reduction::Max, &[axis]).equals(f64::NEG_INFINITY);
    scores.replace(is_blind, 0).softmax(false, axis).replace(is_blind, 0)
}

/// What the arguments `mask` and `mask_type` hide, ready to broadcast over scores of this rank.
pub fn hidden_by_mask<'b>(c: &Call<'b>, rank: usize) -> Result<Option<Var<'b>>> {
    /// The type of a mask with a row for each sample.
    const KEY_PADDING: i64 = 1;
    let kind = c.optional("mask_type", Call::int)?;
    c.optional("mask", |c, name| match (c.tensor_as(name, DType::Bool)?, kind) {
        (mask, Some(KEY_PADDING)) if (mask.rank(), rank) == (2, 4) => {
            Ok(mask.reshape(&[mask.size(0), Size::ONE, Size::ONE, mask.size(1)]))
        }
        (mask, Some(0..=2)) => Ok(mask),
        _ => Err("the mask type must be 0, 1 or 2".into()),
    })
}

fn through_softmax<'b>(grad: Var<'b>, output: Var<'b>, axis: usize) -> Var<'b> {
    output * (grad - (grad * output).reduce_keeping(Reduction::Sum, &[axis]))
}

fn backward<'b>(
    c: &Call<'b>,
    formula: impl FnOnce(Var<'b>, Var<'b>, usize) -> Var<'b>,
) -> Result<Var<'b>> {
    let given = c.input()?;
    let [grad, output] = c.operands(given.dtype())?.map(|x| x.with_rank(1));
    // Only a float32 result of a float16 input, which GPUs can give, is taken back to that dtype.
    let was_widened = c.optional("input_dtype", Call::dtype)? == Some(DType::F16);
    let dtype = if was_widened && given.dtype() == DType::F32 { DType::F16 } else { given.dtype() };
    Ok(formula(grad, output, axis_of(c, given)?).reshape(&given.shape()).cast(dtype))
}

//! The gradient of each primitive.

mod attention;
mod control;
mod elementwise;
mod flex;
mod movement;
mod pools;
mod products;
mod reductions;
mod rows;
mod special;

use rushlight_ir::Op;

pub use control::Record;
pub use elementwise::choices;
pub use movement::summed_to;
pub use reductions::shared_among_equals;

use crate::markers::is_redirect;
use crate::{Result, Rule, Shares, Step};

/// Slices and indexing add straight to a sum, and branches and loops have a [`Record`].
pub fn shares<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let only = |share| Ok(vec![Some(share)]);
    match s.op {
        &Op::Elementwise(function) => s.each(|position| elementwise::share(s, function, position)),
        Op::Cast => only(s.cotangent(0)),
        Op::Reshape => only(s.cotangent(0).reshape(&s.inputs[0].shape())),
        Op::Permute(axes) => only(s.cotangent(0).permute(&rushlight_ir::layout::inverse(axes))),
        Op::Expand => only(movement::summed_to(s.cotangent(0), &s.inputs[0].shape())),
        Op::Strided { strides, offset } => only(movement::strided(s, strides, offset)),
        &Op::Concat { axis } => Ok(movement::concat(s, axis)),
        Op::UpdateSlice(slice) => Ok(movement::update_slice(s, slice)),
        &Op::Scatter { indexing, combine } => Ok(movement::scatter(s, indexing, combine)),
        Op::Reduce { reduction, axes } => only(reductions::reduce(s, *reduction, axes)),
        &Op::Scan { reduction, axis } => only(reductions::scan(s, reduction, axis)?),
        Op::MatMul => s.each(|position| Ok(Some(products::matmul(s, position)))),
        Op::Convolution { window, groups } => {
            s.each(|position| Ok(Some(products::convolution(s, window, *groups, position))))
        }
        Op::Pool { reduction, window } => pools::shares(s, *reduction, window),
        &Op::Softmax { log } => only(rows::softmax(s, log)),
        Op::Normalize { centered, epsilon, weight, bias } => {
            Ok(rows::normalize(s, *centered, epsilon, [*weight, *bias]))
        }
        Op::Attention { causal, scale } => Ok(attention::shares(s, *causal, scale)),
        Op::FlexAttention(flex) => Ok(flex::shares(s, flex)),
        Op::Recurrent { .. } => {
            s.through(|nested, inputs| nested.decompose(s.op, inputs).unwrap_or_default())
        }
        op if is_redirect(op) => Ok(vec![None, s.cotangents[0]]),
        Op::Kernel(call) => match s.registry.find::<Rule>(&call.operator) {
            Some(rule) => rule.0(s),
            None => s.no_gradient(),
        },
        Op::External(call) => match s.registry.find::<Rule>(call.kernel) {
            Some(rule) => rule.0(s),
            None => s.no_gradient(),
        },
        _ => s.no_gradient(),
    }
}

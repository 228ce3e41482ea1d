//! Finds primitives that models write out by hand, and forms that backends run faster.

mod activations;
mod attention;
mod masks;
mod norms;
mod volumes;
mod weights;

use rushlight_ir::{DType, Function, Op, Type, Var};

pub use weights::is_narrow_weight;

/// The node's result in a better form, if it is the end of an idiom.
pub fn recognize<'b>(op: &Op, inputs: &[Var<'b>], result: &Type) -> Option<Var<'b>> {
    match (op, inputs) {
        (Op::Index(indexing), [table, indices @ ..]) => {
            weights::look_up(*table, *indexing, indices)
        }
        _ if result.dtype != DType::F32 => None,
        (Op::Elementwise(Function::Mul), &[a, b]) => {
            let idioms = [norms::unweighted, norms::weighted, activations::gated];
            idioms.iter().find_map(|idiom| idiom(a, b).or_else(|| idiom(b, a)))
        }
        (Op::Elementwise(Function::Add), &[a, b]) => {
            norms::biased(a, b).or_else(|| norms::biased(b, a))
        }
        (Op::Elementwise(Function::Div), &[a, b]) => {
            activations::hard(a, b).or_else(|| norms::divided(a, b))
        }
        (Op::MatMul, &[a, b]) => attention::written_out(a, b).or_else(|| weights::narrow(a, b)),
        (Op::Attention { causal, scale }, _) => attention::leaner(inputs, *causal, scale),
        (Op::Convolution { window, groups }, &[x, weights]) => {
            volumes::convolution(x, weights, window, *groups, &result.shape)
        }
        (Op::Pool { reduction, window }, &[x]) => {
            volumes::pool(x, *reduction, window, &result.shape)
        }
        _ => None,
    }
}

//! What is known of an attention mask before the run.

use rushlight_ir::{DType, Function, Var};

use crate::patterns::{compact, operands, under_views, uniform};

pub enum Hides {
    Nothing,
    /// The keys after each query's own position.
    Future,
}

/// What a constant `[batch, heads, queries, keys]` mask does, if a flag can say it.
pub fn hides(mask: Var<'_>) -> Option<Hides> {
    let small = compact(mask).constant()?.to_contiguous()?;
    let keeps: Vec<bool> = match small.dtype() {
        DType::Bool => small.bytes().iter().map(|&keeps| keeps != 0).collect(),
        DType::F32 => {
            // Each causal row keeps a key, beside which the lowest finite term hides as well.
            let keeps = |&term: &f32| (term == 0.0 || term <= f32::MIN).then_some(term == 0.0);
            small.elements().iter().map(keeps).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let (queries, keys) = (small.shape()[2], small.shape()[3]);
    let is_whole = mask.size(2).is(queries as i64) && mask.size(3).is(keys as i64);
    let is_past = (0..keeps.len()).map(|at| at % keys <= at / keys % queries);
    match keeps.contains(&false) {
        false => Some(Hides::Nothing),
        true => (is_whole && is_past.eq(keeps.iter().copied())).then_some(Hides::Future),
    }
}

/// The condition of `where(condition, 0, -inf)`, which takes a quarter of the memory.
pub fn as_boolean(mask: Var<'_>) -> Option<Var<'_>> {
    under_views(mask, &mut |terms| {
        let [keeps, kept, hidden] = operands(terms, Function::Select)?;
        ((uniform(kept)?, uniform(hidden)?) == (0.0, f64::NEG_INFINITY)).then_some(keeps)
    })
}

/// Whether the mask picks among finite numbers, as far as `steps` steps back show.
pub fn is_finite(mask: Var<'_>, steps: usize) -> bool {
    let earlier = |x: &Var<'_>| steps > 0 && is_finite(*x, steps - 1);
    match (operands::<3>(mask, Function::Select), mask.producer()) {
        (Some([_, choices @ ..]), _) => choices.iter().all(earlier),
        (_, Some((op, inputs))) if op.is_view() => is_finite(inputs[0], steps),
        _ => uniform(mask).is_some_and(f64::is_finite),
    }
}

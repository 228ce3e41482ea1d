//! Attention that is written as products and a softmax, and attention that does needless work.

use rushlight_ir::{Expr, Function, Op, Reduction, Size, Var};

use super::masks::{self, Hides};
use crate::patterns::{compact, either, input_of, operands, under_views, uniform, unshaped};

/// Scores that are further below a row's largest than float32 can tell get no weight.
const NEGLIGIBLE: f64 = -1e9;
/// Adding a score to a term below this changes nothing.
const ABSORBING: f64 = -1e30;
/// Scores that took more steps than this are not searched for a product.
const MOST_STEPS: usize = 6;

/// `query * keys_transposed * scale + mask`.
struct Scores<'b> {
    query: Var<'b>,
    keys_transposed: Var<'b>,
    scale: f64,
    /// It broadcasts to `shape`.
    mask: Option<Var<'b>>,
    /// Those of the product, with the batch axes as the model last had them.
    shape: Vec<Size>,
}

/// `softmax(scores) * value`.
pub fn written_out<'b>(weights: Var<'b>, value: Var<'b>) -> Option<Var<'b>> {
    let inner = unguarded(same_matrices(weights));
    let is_guarded = inner.is_some();
    let scores = input_of(inner.unwrap_or(same_matrices(weights)), Op::Softmax { log: false })?;
    let Scores { query, keys_transposed, scale, mask, shape } = scores_of(scores, MOST_STEPS)?;
    let batch = &shape[..shape.len() - 2];
    (value.rank() == weights.rank()).then_some(())?;
    let as_heads = |x: Var<'b>| {
        let matrices = x.reshape(&[batch, &x.shape()[x.rank() - 2..]].concat());
        matrices.with_rank(4).merge(0..batch.len().max(2) - 1)
    };
    let heads_mask = mask.map(|mask| as_heads(mask.expand(&shape)));
    let heads = [as_heads(query), as_heads(keys_transposed).transposed(), as_heads(value)];
    let [query, key, heads] = heads.map(|x| under_views(x, &mut Some).unwrap_or(x));
    let inputs = Vec::from_iter([query, key, heads].into_iter().chain(heads_mask));
    let mut result = leaner(&inputs, false, &scale.into())
        .unwrap_or_else(|| query.attention(key, heads, heads_mask, false, scale.into()));
    // A plain softmax of a row with no key is NaN, where the primitive gives zeros.
    if let Some(mask) =
        heads_mask.filter(|&mask| !is_guarded && !masks::is_finite(mask, MOST_STEPS))
    {
        let is_blind = compact(mask).reduce_keeping(Reduction::Max, &[3]).equals(f64::NEG_INFINITY);
        result = result.replace(is_blind, f64::NAN);
    }
    Some(result.reshape(&weights.shape_with(weights.last_axis(), value.size(value.last_axis()))))
}

/// The same matrices before their batch axes were regrouped.
fn same_matrices(x: Var<'_>) -> Var<'_> {
    let matrix = |x: Var<'_>| x.shape().split_off(x.rank().saturating_sub(2));
    Some(unshaped(x)).filter(|&source| matrix(source) == matrix(x)).unwrap_or(x)
}

/// The softmax inside `where(all(scores == -inf), 0, softmax(scores))`.
fn unguarded(weights: Var<'_>) -> Option<Var<'_>> {
    let [is_blind, zero, softmax] = operands(weights, Function::Select)?;
    let is_blind = input_of(is_blind, Op::Expand).unwrap_or(is_blind);
    let [sees_any] = operands(unshaped(is_blind), Function::Not)?;
    let (Op::Reduce { reduction: Reduction::Max | Reduction::Sum, axes }, inputs) =
        unshaped(sees_any).producer()?
    else {
        return None;
    };
    let [is_hidden] = operands(inputs[0], Function::Not)?;
    let [scores, lowest] = operands(is_hidden, Function::Eq)?;
    let matches = axes == [scores.last_axis()]
        && is_blind.shape() == scores.shape_keeping(&axes)
        && (uniform(zero)?, uniform(lowest)?) == (0.0, f64::NEG_INFINITY)
        && input_of(softmax, Op::Softmax { log: false })? == scores;
    matches.then_some(softmax)
}

fn scores_of(x: Var<'_>, steps: usize) -> Option<Scores<'_>> {
    let earlier = |x| scores_of(x, steps.checked_sub(1)?);
    let unmasked = |x| earlier(x).filter(|scores| scores.mask.is_none());
    let scaled = |x, factor: f64| {
        let scores = unmasked(x).filter(|_| factor.is_normal())?;
        Some(Scores { scale: scores.scale * factor, ..scores })
    };
    let (op, inputs) = x.producer()?;
    match (op, &inputs[..]) {
        (Op::MatMul, &[query, keys_transposed]) if query.rank() == keys_transposed.rank() => {
            Some(Scores { query, keys_transposed, scale: 1.0, mask: None, shape: x.shape() })
        }
        (Op::Reshape, &[source]) if same_matrices(x) == source => {
            let scores = earlier(source)?;
            let mask = scores.mask.map(|mask| mask.expand(&source.shape()).reshape(&x.shape()));
            Some(Scores { mask, shape: x.shape(), ..scores })
        }
        (Op::Elementwise(Function::Mul), _) => {
            either(x, Function::Mul, |scores, factor| scaled(scores, uniform(factor)?))
        }
        (Op::Elementwise(Function::Div), &[scores, by]) => scaled(scores, uniform(by)?.recip()),
        (Op::Elementwise(Function::Add), _) => either(x, Function::Add, |scores, term| {
            let (scores, term) = (earlier(scores)?, compact(term));
            Some(Scores { mask: Some(scores.mask.map_or(term, |mask| mask + term)), ..scores })
        }),
        (Op::Elementwise(Function::Select), &[condition, a, b]) => {
            let (scores, filler, keeps) = match uniform(b) {
                Some(filler) => (earlier(a)?, filler, compact(condition)),
                None => (earlier(b)?, uniform(a)?, compact(condition).unary(Function::Not)),
            };
            let filler = match scores.mask {
                _ if filler <= ABSORBING => filler,
                None if filler <= NEGLIGIBLE && steps == MOST_STEPS => f32::MIN.into(),
                _ => return None,
            };
            let kept = scores.mask.unwrap_or(x.scalar(0));
            Some(Scores { mask: Some(kept.where_(keeps, filler)), ..scores })
        }
        _ => None,
    }
}

/// The same attention without repeated heads, scaling passes, or a mask that a flag can replace.
pub fn leaner<'b>(inputs: &[Var<'b>], causal: bool, scale: &Expr) -> Option<Var<'b>> {
    let (&[mut query, mut key, mut value], mask) = inputs.split_first_chunk()?;
    let mut scale = scale.clone();
    for side in [&mut query, &mut key] {
        if let Some(known) = scale.known()
            && let Some((unscaled, factor)) = unscaled(*side)
        {
            (*side, scale) = (unscaled, (known.to_f64() * factor).into());
        }
    }
    if let Some(heads) = unrepeated(key).zip(unrepeated(value))
        && heads.0.size(1) == heads.1.size(1)
    {
        (key, value) = heads;
    }
    let (mask, causal) = match mask.first().map(|&mask| (mask, masks::hides(mask))) {
        Some((_, Some(Hides::Nothing))) | None => (None, causal),
        Some((_, Some(Hides::Future))) => (None, true),
        Some((mask, None)) => (Some(masks::as_boolean(mask).unwrap_or(mask)), causal),
    };
    let is_new = [query, key, value].into_iter().chain(mask).ne(inputs.iter().copied());
    is_new.then(|| query.attention(key, value, mask, causal, scale))
}

/// A value before it was multiplied by one number, and that number.
fn unscaled(x: Var<'_>) -> Option<(Var<'_>, f64)> {
    let mut factor = 1.0;
    let unscaled = under_views(x, &mut |x| {
        let tame = |by| uniform(by).filter(|by| (1e-6..1e6).contains(by));
        let source;
        (source, factor) = either(x, Function::Mul, |source, by| Some((source, tame(by)?)))?;
        Some(source)
    })?;
    Some((unscaled, factor))
}

/// Keys or values before each head was repeated for a group of queries.
fn unrepeated(heads: Var<'_>) -> Option<Var<'_>> {
    let repeated = input_of(heads, Op::Reshape)?;
    let grouped = input_of(repeated, Op::Expand).filter(|grouped| grouped.rank() == 5)?;
    let merged =
        [grouped.size(0), grouped.size(1) * repeated.size(2), grouped.size(3), grouped.size(4)];
    let matches = grouped.shape() == repeated.shape_with(2, 1) && heads.shape() == merged;
    matches.then(|| grouped.squeeze(2))
}

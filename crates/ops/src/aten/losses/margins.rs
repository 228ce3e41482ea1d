//! Losses that ask for a margin between scores or distances.

use rushlight_ir::{Function, Message, Reduction, Size, Var};

use super::{spread, summarized};
use crate::Result;
use crate::aten::matmul::promoted_factors;
use crate::call::Call;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    // Tracing gives an unbatched sample's loss a batch axis.
    table.has_spurious_axes("multilabel_margin_loss multilabel_margin_loss_forward");
    table.op("hinge_embedding_loss", |c| {
        let (dtype, [is_alike, is_apart]) = (inexact(c.input()?.dtype()), signs(c)?);
        let x = c.input()?.cast(dtype).widened();
        let apart = hinge(-x + c.scalar("margin")?);
        summarized(c, apart.replace(is_alike, 0) + x.replace(is_apart, 0), dtype)
    });
    table.op("margin_ranking_loss", |c| {
        // Integers wrap until they meet the margin.
        let common = c.common_dtype(3)?;
        let ([first, second, target], dtype) = (c.operands(common)?, inexact(common));
        let deficit = (-target * (first - second)).cast(dtype.compute());
        summarized(c, hinge(deficit + c.scalar("margin")?), dtype)
    });
    table.op("cosine_embedding_loss", cosine_embedding);
    table.op("triplet_margin_loss", triplet);

    table.op("multi_margin_loss", |c| {
        let Contest { shortfalls, weights, squared, .. } = Contest::of(c)?;
        let penalties = if squared { shortfalls.square() } else { shortfalls } * weights;
        let losses = penalties.mean_keeping(&[1]).reshape(&c.tensor("target")?.shape());
        summarized(c, losses, c.input()?.dtype())
    });
    table.op("multi_margin_loss_backward", |c| {
        let Contest { shortfalls, weights, squared, is_target } = Contest::of(c)?;
        let slopes = if squared { shortfalls * 2 } else { shortfalls.unary(Function::Sign) };
        let slopes = slopes * weights;
        to_scores(c, slopes.replace(is_target, -slopes.reduce_keeping(Reduction::Sum, &[1])))
    });

    table.op("multilabel_margin_loss", |c| Ok(multilabel(c)?[0]));
    table.multi("multilabel_margin_loss_forward", multilabel);
    table.op("multilabel_margin_loss_backward", |c| {
        // The target says the same.
        c.ignore(&["is_target"]);
        let (shortfalls, listings) = label_shortfalls(c)?;
        let slopes = shortfalls.unary(Function::Sign) * listings.unsqueeze(2);
        to_scores(c, slopes.sum(&[1]) - slopes.sum(&[2]))
    });
}

/// `max(x, 0)`, with the slope of 1 at zero that PyTorch's `clamp` has.
fn hinge(x: Var<'_>) -> Var<'_> {
    x.replace(x.lt(0), 0)
}

/// Where the target is 1, and where it is -1 as its own dtype holds that.
fn signs<'b>(c: &Call<'b>) -> Result<[Var<'b>; 2]> {
    let equals = |sign: i64| c.aten("eq.Scalar", &[c.arg("target").clone(), sign.into()]);
    Ok([equals(1)?, equals(-1)?])
}

fn cosine_embedding<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    /// What PyTorch adds to each squared length.
    const GUARD: f64 = 1e-12;
    let ([a, b], [is_alike, is_apart]) = (promoted_factors(c)?, signs(c)?);
    // Products wrap or overflow in the operands' own dtype.
    let dtype = inexact(a.dtype());
    let dot =
        |x: Var<'b>, y: Var<'b>| (x * y).cast(dtype.compute()).sum(&[is_alike.rank()]).cast(dtype);
    let [own, other] = [a, b].map(|side| dot(side, side) + GUARD);
    let cosine = (dot(a, b) / (own * other).sqrt()).widened();
    let (alike, apart) = (-cosine + 1, hinge(cosine - c.scalar("margin")?));
    summarized(c, alike.where_(is_alike, 0) + apart.where_(is_apart, 0), dtype)
}

fn triplet<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let distance = |from, to| {
        c.aten("pairwise_distance", &[from, to, "p", "eps"].map(|name| c.arg(name).clone()))
    };
    let (near, mut far) = (distance("anchor", "positive")?, distance("anchor", "negative")?);
    if c.flag("swap")? {
        far = far.minimum(distance("positive", "negative")?.cast(far.dtype()));
    }
    let dtype = inexact(c.common_dtype(3)?).real();
    let [near, far] = [near, far].map(|own| own.cast(dtype.compute()));
    summarized(c, hinge(near + c.scalar("margin")? - far), dtype)
}

/// `self` as `[samples, classes]`, widened.
fn scores<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.tensor("self")?;
    if x.rank() > 2 || !x.dtype().is_float() {
        return Err(format!("the scores must be a vector or a matrix of floats, not {}", x.ty()));
    }
    Ok(x.widened().with_rank(2))
}

/// The gradient of `self`, from the slopes of each sample's summed penalties.
fn to_scores<'b>(c: &Call<'b>, slopes: Var<'b>) -> Result<Var<'b>> {
    let (x, grad) = (c.tensor("self")?, c.tensor_as("grad_output", slopes.dtype())?.along(0, 2));
    let of_scores = spread(c, grad, slopes.size(0))? * slopes / slopes.size(1);
    Ok(of_scores.reshape(&x.shape()).cast(x.dtype()))
}

/// How each sample's one target fares against the other classes.
struct Contest<'b> {
    /// By how much the target misses its margin over each class.
    shortfalls: Var<'b>,
    is_target: Var<'b>,
    /// A column with the weight of each sample's target.
    weights: Var<'b>,
    squared: bool,
}

impl<'b> Contest<'b> {
    fn of(c: &Call<'b>) -> Result<Contest<'b>> {
        let x = scores(c)?;
        let squared = match c.float("p")? {
            1.0 => false,
            2.0 => true,
            _ => return Err("`p` must be 1 or 2".into()),
        };
        let target = c.tensor("target")?.reshape(&[x.size(0), Size::ONE]);
        let is_target = c.builder.positions(x.size(1), 1, 2).equals(target);
        let gaps = -x.gather(1, target) + c.scalar("margin")? + x;
        let weights = match c.optional("weight", Call::tensor)? {
            Some(weight) => weight.cast(x.dtype()).reshape(&[x.size(1)]).take(0, target),
            None => x.scalar(1),
        };
        Ok(Contest {
            shortfalls: gaps.where_(gaps.gt(0) & !is_target, 0),
            is_target,
            weights,
            squared,
        })
    }
}

/// By how much each target misses its margin over each class that is none, as `[samples, target,
/// other]`, and how often each class is listed as a target.
fn label_shortfalls<'b>(c: &Call<'b>) -> Result<(Var<'b>, Var<'b>)> {
    let x = scores(c)?;
    let labels = c.tensor("target")?.reshape(&x.shape());
    (labels.ge(-1) & labels.lt(x.size(1))).assert_all(Message::text("a target is out of range"));
    // A sample's list ends at its first -1.
    let is_listed = labels.scan(Reduction::Min, 1).ge(0);
    let listings = x.filled(0).scatter_along(
        1,
        labels.maximum(0),
        is_listed.cast(x.dtype()),
        Some(Reduction::Sum),
    );
    let gaps = -x.unsqueeze(2) + 1 + x.unsqueeze(1);
    let competes = listings.gt(0).unsqueeze(2) & listings.equals(0).unsqueeze(1);
    Ok((gaps.where_(competes & gaps.gt(0), 0), listings))
}

fn multilabel<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (x, (shortfalls, listings)) = (c.input()?, label_shortfalls(c)?);
    let losses = (shortfalls.sum(&[2]) * listings).mean_keeping(&[1]);
    Ok(vec![
        summarized(c, losses.reshape(&x.shape()[..x.last_axis()]), x.dtype())?,
        listings.gt(0).reshape(&c.tensor("target")?.shape()).cast(x.dtype()),
    ])
}

//! Negative log-likelihood and cross entropy.

use rushlight_ir::{DType, Reduction, Size, Var};

use super::Summary;
use crate::Result;
use crate::aten::matmul::linear;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("nll_loss nll_loss2d nll_loss_nd", |c| Ok(likelihood(c)?[0]));
    table.multi("nll_loss_forward nll_loss2d_forward", likelihood);
    table.op("nll_loss_backward nll_loss2d_backward", |c| {
        let x = c.tensor("self")?;
        let targets = Targets::of(c, x.widened())?;
        let (grad, total) =
            (c.input()?.widened(), c.tensor_as("total_weight", x.dtype().compute())?);
        let per_sample = match Summary::of(c)? {
            Summary::Each => grad.reshape(&targets.sample_shape),
            Summary::Mean => grad / total,
            Summary::Sum => grad,
        };
        Ok(targets.distribute(-per_sample).cast(x.dtype()))
    });
    table.op("cross_entropy_loss", |c| {
        let x = c.input()?;
        let targets = Targets::of(c, x.widened())?;
        Ok(cross_entropy(c, x.widened(), &targets)?.cast(targets.result_dtype(c)?))
    });
    table.op("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction", |c| {
        Ok(linear_cross_entropy(c)?[0])
    });
    table.multi("torch_nn::_linear_cross_entropy_batch_chunked", linear_cross_entropy);
}

/// What each sample should be classed as, and how much it counts.
struct Targets<'b> {
    kind: Kind<'b>,
    /// The axis of the classes.
    axis: usize,
    classes: Size,
    /// The scores' shape with one class.
    sample_shape: Vec<Size>,
    /// Along the axis of the classes.
    class_weights: Option<Var<'b>>,
    /// What a mean divides by.
    total: Var<'b>,
}

enum Kind<'b> {
    /// Each has the shape of the samples. An ignored sample has the label and the weight 0.
    Labels {
        labels: Var<'b>,
        counts: Var<'b>,
        weights: Var<'b>,
    },
    Probabilities(Var<'b>),
}

impl<'b> Targets<'b> {
    fn of(c: &Call<'b>, scores: Var<'b>) -> Result<Targets<'b>> {
        let (target, ignored) = (c.tensor("target")?, c.size("ignore_index")?);
        let axis = usize::from(scores.rank() > 1);
        let (classes, sample_shape) = (scores.size(axis), scores.shape_keeping(&[axis]));
        let weight = c.optional("weight", Call::tensor)?;
        let weight = weight.map(|own| own.cast(scores.dtype()).reshape(&[scores.size(axis)]));
        let (kind, total) = if target.dtype().is_integral() {
            let labels = target.cast(DType::I64).reshape(&sample_shape);
            let counts = labels.differs(ignored);
            let labels = labels.where_(counts, 0);
            let weights =
                weight.map_or(scores.scalar(1), |own| own.take(0, labels)).where_(counts, 0);
            (Kind::Labels { labels, counts, weights }, weights.reduce_all(Reduction::Sum))
        } else {
            let probabilities = target.cast(scores.dtype()).conform(&scores.shape());
            (
                Kind::Probabilities(probabilities),
                scores.scalar(sample_shape.iter().product::<Size>()),
            )
        };
        let class_weights = weight.map(|own| own.along(axis, scores.rank()));
        Ok(Targets { kind, axis, classes, sample_shape, class_weights, total })
    }

    fn result_dtype(&self, c: &Call<'b>) -> Result<DType> {
        match self.kind {
            Kind::Labels { .. } => Ok(c.input()?.dtype()),
            Kind::Probabilities(_) => c.common_dtype(3),
        }
    }

    fn weighted(&self, per_class: Var<'b>) -> Var<'b> {
        self.class_weights.map_or(per_class, |weights| per_class * weights)
    }

    /// Each sample's weighted log-likelihood, with the share `smoothing` of its target spread evenly.
    fn log_likelihoods(&self, logs: Var<'b>, smoothing: f64) -> Var<'b> {
        let summed = |terms| self.weighted(terms).reduce_keeping(Reduction::Sum, &[self.axis]);
        let even = logs.scalar(smoothing) / &self.classes;
        match self.kind {
            Kind::Labels { labels, counts, weights } => {
                let own = logs.gather(self.axis, labels) * weights;
                let mixed = || own * (1.0 - smoothing) + summed(logs) * even;
                if smoothing > 0.0 { mixed() } else { own }.where_(counts, 0)
            }
            Kind::Probabilities(shares) if smoothing > 0.0 => {
                summed(logs * (shares * (1.0 - smoothing) + even))
            }
            Kind::Probabilities(shares) => summed(logs * shares),
        }
    }

    /// Gives each class its weighted share of a sample's value.
    fn distribute(&self, per_sample: Var<'b>) -> Var<'b> {
        match self.kind {
            Kind::Labels { labels, counts, weights } => {
                let classes = labels.builder.positions(&self.classes, self.axis, labels.rank());
                // Reading the labels as indices is what checks their range.
                let labels = classes.flatten().take(0, labels);
                (per_sample * weights).where_(classes.equals(labels) & counts, 0)
            }
            Kind::Probabilities(shares) => self.weighted(shares) * per_sample,
        }
    }

    fn loss(&self, c: &Call<'b>, logs: Var<'b>, smoothing: f64) -> Result<Var<'b>> {
        let losses = self.log_likelihoods(logs, smoothing).squeeze(self.axis);
        Ok(Summary::of(c)?.apply(losses.scalar(0) - losses, self.total))
    }
}

/// The loss and the total weight, which a batch that is not reduced leaves at zero.
fn likelihood<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (logs, dtype) = (c.input()?.widened(), c.input()?.dtype());
    let targets = Targets::of(c, logs)?;
    let is_totalled = Summary::of(c)? != Summary::Each || logs.rank() == 1;
    let total = if is_totalled { targets.total } else { logs.scalar(0) };
    Ok(vec![targets.loss(c, logs, 0.0)?.cast(dtype), total.cast(dtype)])
}

fn smoothing(c: &Call<'_>) -> Result<f64> {
    match c.optional("label_smoothing", Call::float)?.unwrap_or(0.0) {
        share @ ..=1.0 => Ok(share),
        share => Err(format!("a label smoothing of {share} is not between 0 and 1")),
    }
}

fn cross_entropy<'b>(c: &Call<'b>, scores: Var<'b>, targets: &Targets<'b>) -> Result<Var<'b>> {
    targets.loss(c, scores.softmax(true, targets.axis), smoothing(c)?)
}

/// The loss, and the gradients of the input, the weight and the bias, each empty unless asked for.
fn linear_cross_entropy<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    // These trade memory against rounding, and the work here is always done in a wide dtype.
    c.ignore(&["batch_chunk_size", "acc_policy", "acc_dtype", "allow_retain_graph"]);
    if smoothing(c)? > 0.0 {
        return Err("the chunked loss has no label smoothing".into());
    }
    let (x, dtype) = (c.input()?.widened(), c.input()?.dtype());
    let weight = c.tensor_as("linear_weight", x.dtype())?;
    let scores = linear(x, weight, c.optional("linear_bias", Call::tensor)?);
    let targets = Targets::of(c, scores)?;
    let divisor = if Summary::of(c)? == Summary::Mean { targets.total } else { x.scalar(1) };
    let shares = targets.distribute(x.scalar(1)) / divisor;
    let slopes = scores.softmax(false, 1) * shares.reduce_keeping(Reduction::Sum, &[1]) - shares;
    let mut results = vec![cross_entropy(c, scores, &targets)?.cast(dtype)];
    for (flag, gradient) in [
        ("compute_input_grad", slopes.matmul(weight)),
        ("compute_linear_weight_grad", slopes.transposed().matmul(x)),
        ("compute_linear_bias_grad", slopes.sum(&[0])),
    ] {
        let empty = c.builder.full(dtype, &vec![Size::ZERO; gradient.rank()], 0);
        results.push(if c.flag(flag)? { gradient.cast(dtype) } else { empty });
    }
    Ok(results)
}

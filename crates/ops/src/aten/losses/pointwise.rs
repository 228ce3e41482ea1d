//! Losses that compare a prediction with its target element by element.

use std::f64::consts::TAU;

use rushlight_ir::{Function, Message, Var};

use super::{spread, summarized};
use crate::Result;
use crate::aten::activation::log_sigmoid;
use crate::call::Call;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    register_regression(table);
    register_likelihoods(table);
}

/// Applies `formula` to the prediction and the target, in floats.
fn loss<'b>(c: &Call<'b>, formula: impl FnOnce(Var<'b>, Var<'b>) -> Var<'b>) -> Result<Var<'b>> {
    let dtype = inexact(c.common_dtype(2)?);
    let [x, target] = c.operands(dtype)?;
    summarized(c, formula(x, target), dtype)
}

/// The gradient of a loss with the slope that `formula` gives.
fn backward<'b>(
    c: &Call<'b>,
    formula: impl FnOnce(Var<'b>, Var<'b>) -> Var<'b>,
) -> Result<Var<'b>> {
    let dtype = c.common_dtype(3)?;
    let [grad, x, target] = c.operands(dtype)?;
    let slopes = formula(x, target);
    Ok((spread(c, grad, slopes.count())? * slopes).cast(dtype))
}

/// A number or an optional tensor, ready for arithmetic with the prediction. It is 1 if absent.
fn setting<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    let dtype = inexact(c.common_dtype(2)?).compute();
    let given = c.optional(name, |c, name| c.tensor_as(name, dtype))?;
    Ok(given.unwrap_or_else(|| c.builder.scalar(dtype, 1)))
}

fn register_regression(table: &mut Table<'_>) {
    table.op("mse_loss", |c| loss(c, |x, target| (x - target).square()));
    table.op("mse_loss_backward", |c| backward(c, |x, target| (x - target) * 2));
    table.op("l1_loss", |c| {
        let dtype = c.common_dtype(2)?;
        let [x, target] = c.operands(dtype)?;
        summarized(c, (x - target).abs(), dtype.real())
    });
    table.op("huber_loss", |c| {
        let delta = width(c, "delta")?;
        loss(c, |x, target| huber(x - target, delta))
    });
    table.op("huber_loss_backward", |c| {
        let delta = width(c, "delta")?;
        backward(c, |x, target| (x - target).maximum(-delta).minimum(delta))
    });
    table.op("smooth_l1_loss", |c| {
        let beta = width(c, "beta")?;
        match c.float("beta")? {
            0.0 => loss(c, |x, target| (x - target).abs()),
            _ => loss(c, |x, target| huber(x - target, beta) / beta),
        }
    });
    table.op("smooth_l1_loss_backward", |c| {
        let beta = width(c, "beta")?;
        backward(c, |x, target| {
            let gap = x - target;
            gap.unary(Function::Sign).where_(gap.abs().ge(beta), gap / beta)
        })
    });
}

/// How far the quadratic part of a loss reaches.
fn width<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    if c.float(name)? < 0.0 {
        Err(format!("`{name}` must not be negative"))
    } else {
        setting(c, name)
    }
}

fn huber<'b>(gap: Var<'b>, delta: Var<'b>) -> Var<'b> {
    (gap.square() * 0.5).where_(gap.abs().lt(delta), (gap.abs() - delta * 0.5) * delta)
}

fn register_likelihoods(table: &mut Table<'_>) {
    table.op("binary_cross_entropy", |c| {
        let weight = setting(c, "weight")?;
        loss(c, |x, target| {
            let target = target.reshape(&x.shape());
            let inside = [x, target].map(|side| side.ge(0) & side.le(1));
            (inside[0] & inside[1])
                .assert_all(Message::text("every input and target must be between 0 and 1"));
            let hit = floored_log(x, x.equals(0), Var::log);
            let miss = floored_log(-x, x.equals(1), Var::log1p);
            ((target - 1) * miss - target * hit) * weight
        })
    });
    table.op("binary_cross_entropy_backward", |c| {
        /// PyTorch's floor for the variance.
        const LEAST: f64 = 1e-12;
        let weight = setting(c, "weight")?;
        backward(c, |x, target| {
            (x - target.reshape(&x.shape())) / ((-x + 1) * x).maximum(LEAST) * weight
        })
    });
    table.op("binary_cross_entropy_with_logits", |c| {
        let dtype = c.tensor("target")?.dtype();
        let wide = c.common_dtype(2)?.compute();
        let [x, target] = c.operands(wide)?;
        let emphasis = (setting(c, "pos_weight")? - 1) * target + 1;
        let losses = (-target + 1) * x - log_sigmoid(x) * emphasis;
        summarized(c, losses * setting(c, "weight")?, dtype)
    });
    table.op("soft_margin_loss", |c| {
        let dtype = c.input()?.dtype();
        let [x, target] = c.operands(dtype)?;
        // The power overflows in the narrow dtype.
        summarized(c, (-x * target).cast(dtype).exp().log1p(), dtype)
    });
    table.op("soft_margin_loss_backward", |c| {
        backward(c, |x, target| -target * (-x * target).sigmoid())
    });
    table.op("kl_div", |c| match c.flag("log_target")? {
        true => loss(c, |x, target| target.exp() * (target - x)),
        false => {
            loss(c, |x, target| target * target.replace(target.equals(0), 1).log() - target * x)
        }
    });
    table.op("poisson_nll_loss", |c| {
        let (is_log, full, guard) = (c.flag("log_input")?, c.flag("full")?, setting(c, "eps")?);
        loss(c, |x, target| {
            let partial =
                if is_log { x.exp() - target * x } else { x - target * (x + guard).log() };
            if full { partial + log_factorial(target) } else { partial }
        })
    });
}

/// A logarithm that stops at -100. It never sees its pole, so that its gradient stays finite.
fn floored_log<'b>(x: Var<'b>, at_pole: Var<'b>, log: fn(Var<'b>) -> Var<'b>) -> Var<'b> {
    log(x.replace(at_pole, 1)).maximum(-100).replace(at_pole, -100)
}

/// Stirling's approximation, and zero up to 1.
fn log_factorial(count: Var<'_>) -> Var<'_> {
    let is_small = count.le(1);
    let n = count.replace(is_small, 1);
    (n * n.log() - n + (n * TAU).log() * 0.5).replace(is_small, 0)
}

//! Reductions and norms.

use rushlight_ir::{Function, Reduction, Var};
use rushlight_ops::{Arg, Call};

use super::{Backward, Table, all};
use crate::primitives::shared_among_equals;
use crate::{Result, Shares};

pub fn register(table: &mut Table<'_>) {
    table.rule("max min median nanmedian", |c| {
        let x = c.input()?;
        all([shared_among_equals(c.cotangent(0), x, c.results[0], &Vec::from_iter(0..x.rank()))])
    });
    table.rule("logsumexp special_logsumexp", |c| {
        let Reduced { x, y, g, .. } = Reduced::of(c)?;
        all([g * (x - y).exp().conjugate()])
    });
    table.rule("linalg_vector_norm", |c| norm(c, c.float("ord")?));
    table.rule(
        "norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dtype norm.ScalarOpt_dim_dtype
         frobenius_norm.dim",
        |c| norm(c, c.optional("p", Call::float)?.unwrap_or(2.0)),
    );
    table.rule_if(
        "linalg_matrix_norm.str_ord linalg_norm.ord_str",
        |c| Ok(c.string("ord")? == "fro"),
        |c| norm(c, 2.0),
    );
    table.rule("std std.dim std.correction std_mean std_mean.dim std_mean.correction", deviation);
    table.rule("cosine_similarity", cosine_similarity);
    table.rule("segment_reduce", |c| {
        let known = [c.cotangent(0), c.result(0)].map(Arg::from);
        let rest = c.arguments(["data", "reduce", "lengths", "offsets", "axis", "initial"]);
        all([c.aten("_segment_reduce_backward", &[&known[..], &rest].concat())?])
    });
}

/// A reduction over `dim`, widened. The result and its cotangent keep the axes.
struct Reduced<'b> {
    x: Var<'b>,
    y: Var<'b>,
    g: Var<'b>,
    axes: Vec<usize>,
}

impl<'b> Reduced<'b> {
    fn of(c: &Backward<'b>) -> Result<Reduced<'b>> {
        let x = c.input()?;
        let x = x.cast(c.dtype_or(x.dtype())?).widened();
        let axes = c.optional("dim", |c, name| c.axes(name, x.rank()))?;
        let axes = axes.filter(|axes| !axes.is_empty() && x.rank() > 0);
        let axes = axes.unwrap_or_else(|| (0..x.rank()).collect());
        let [y, g] = [c.result(0), c.cotangent(0)].map(|own| own.reshape(&x.shape_keeping(&axes)));
        Ok(Reduced { x, y, g, axes })
    }
}

fn scaled<'b>(x: Var<'b>, factor: Var<'b>) -> Var<'b> {
    x.map_parts(|part| part * factor)
}

/// The gradient is zero where the norm is, and for an element that is.
fn norm<'b>(c: &Backward<'b>, order: f64) -> Result<Shares<'b>> {
    let Reduced { x, y, g, axes } = Reduced::of(c)?;
    let (size, is_zero) = (x.abs(), y.equals(0));
    let of_size = match order {
        0.0 => return Ok(vec![None]),
        1.0 => g,
        2.0 => return all([scaled(x, (g / y).replace(is_zero, 0))]),
        _ if order.is_infinite() => {
            // The result may have been rounded, and would then equal no element.
            let which = if order > 0.0 { Reduction::Max } else { Reduction::Min };
            shared_among_equals(g, size, size.reduce_keeping(which, &axes), &axes)
        }
        _ => (g * (size / y).pow(order - 1.0)).replace(is_zero | size.equals(0), 0),
    };
    all([match x.dtype().is_complex() {
        true => scaled(x, (of_size / size).replace(size.equals(0), 0)),
        false => x.unary(Function::Sign) * of_size,
    }])
}

/// The gradient is zero where the deviation is.
fn deviation<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let Reduced { x, y, g, axes } = Reduced::of(c)?;
    let unbiased = i64::from(*c.arg("unbiased") != Arg::from(false));
    let correction = c.optional("correction", Call::scalar)?.unwrap_or(unbiased.into());
    let freedom = (g.scalar(x.count_over(&axes)) - correction).maximum(0);
    let mut share = scaled(x - x.mean_keeping(&axes), (g / (y * freedom)).replace(y.equals(0), 0));
    if c.cotangents.get(1).is_some_and(Option::is_some) {
        share = share + c.cotangent(1).reshape(&y.shape()) / x.count_over(&axes);
    }
    all([share])
}

/// PyTorch raises a short norm to `eps` without recording that.
fn cosine_similarity<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let both = c.builder.broadcast(&c.promoted::<2>()?.map(|x| x.with_rank(1)));
    let (axes, least) = ([c.axis("dim", both[0].rank())?], c.scalar("eps")?);
    let [y, g] =
        [c.result(0), c.cotangent(0)].map(|own| own.reshape(&both[0].shape_keeping(&axes)));
    let norms = [0, 1].map(|at| both[at].square().reduce_keeping(Reduction::Sum, &axes).sqrt());
    let raised = norms.map(|norm| norm.maximum(&least));
    all([0, 1].map(|own| {
        let direction = (both[own] / norms[own]).replace(norms[own].equals(0), 0);
        (both[1 - own] / raised[1 - own] - y * direction) * (g / raised[own])
    }))
}

//! The gradients of the built-in opaque kernels.

mod factors;
mod spectra;

use rushlight_backend::Registry;
use rushlight_ir::{DType, Expr, Reduction, Type, Var};

pub use factors::qr;

use crate::{Result, Rule, Shares, Step};

pub fn register(registry: &mut Registry) {
    let zero = || Rule::new(|s| Ok(vec![None; s.inputs.len()]));
    let rules = [
        (rushlight_ops::DEAD_END, Rule::new(dead_end)),
        ("reference::reinterpret", zero()),
        ("reference::random_poisson", zero()),
        ("reference::random_binomial", zero()),
        ("reference::next_after", Rule::new(next_after)),
        ("reference::log_cumulative_sum_exp", Rule::new(log_cumulative_sum_exp)),
        ("reference::sum_bins", over_bins("reference::spread_bins")),
        ("reference::spread_bins", over_bins("reference::sum_bins")),
        ("numerics::fourier", Rule::new(fourier)),
        ("numerics::distances", Rule::new(distances)),
        ("numerics::lu", by_columns(factors::lu)),
        ("numerics::cholesky", by_columns(factors::cholesky)),
        ("numerics::solve_triangular", by_columns(factors::solve_triangular)),
        ("numerics::swap_rows", Rule::new(swap_rows)),
        ("numerics::basis", Rule::new(factors::basis)),
        ("numerics::reflect", Rule::new(factors::reflect)),
        ("numerics::svd", by_columns(spectra::svd)),
        ("numerics::eigh", by_columns(spectra::eigh)),
        ("numerics::eig", by_columns(spectra::eig)),
        ("numerics::exponential", by_columns(exponential)),
    ];
    for (name, rule) in rules {
        registry.attach(name, rule);
    }
}

/// A scalar says that it stands for an operator's own rule, inside a score function.
fn dead_end<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    Err(match s.scalars() {
        [] => "there is no gradient, as in PyTorch".into(),
        _ => "in FlexAttention's score function this has no gradient; write it out".into(),
    })
}

/// Shows a rule the matrices themselves, where the kernel holds them column by column. A vector
/// becomes a column.
fn by_columns(rule: for<'b> fn(&Step<'_, 'b>) -> Result<Shares<'b>>) -> Rule {
    fn turned<'b>(all: &[Option<Var<'b>>]) -> Shares<'b> {
        all.iter().map(|own| own.map(Var::transposed)).collect()
    }
    Rule::new(move |s| {
        let [inputs, results] =
            [&s.inputs, &s.results].map(|all| all.iter().map(|own| own.transposed()).collect());
        let (cotangents, needed) = (turned(&s.cotangents), s.needed.clone());
        Ok(turned(&rule(&Step { inputs, results, cotangents, needed, ..*s })?))
    })
}

/// A flag of a built-in kernel's call.
fn flag(s: &Step<'_, '_>, position: usize) -> bool {
    s.scalars()[position].known().is_some_and(|value| value.is_true())
}

fn call<'b>(name: &str, inputs: &[Var<'b>], scalars: &[Expr], result: Type) -> Var<'b> {
    inputs[0].builder.kernel(name, inputs, scalars, vec![result])[0]
}

/// As in torchvision, the regions get no gradient.
fn over_bins(adjoint: &'static str) -> Rule {
    Rule::new(move |s| {
        let inputs = [&[s.cotangent(0)], &s.inputs[1..]].concat();
        Ok(vec![Some(call(adjoint, &inputs, &[], s.inputs[0].ty())), None, None, None])
    })
}

fn next_after<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    Ok(vec![Some(s.cotangent(0).where_(s.inputs[0].differs(s.inputs[1]), 0)), None])
}

/// The sum of `g[j] exp(x[i] - y[j])` over `j ≥ i` is such a scan again, if `g` has a logarithm. So
/// `g` is lifted above zero, and the lift's own sum is taken away.
fn log_cumulative_sum_exp<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let wide = s.inputs[0].dtype().category().widest();
    let [x, g] = [s.inputs[0], s.cotangent(0)].map(|own| own.cast(wide));
    let scan = |rows: Var<'b>| call("reference::log_cumulative_sum_exp", &[rows], &[], rows.ty());
    let (last, x) = (x.last_axis(), x.conjugate());
    let (y, largest) = (scan(x), g.abs().reduce_keeping(Reduction::Max, &[last]));
    let lift = (largest * 2).replace(largest.equals(0), 1).cast(wide);
    let total = |weights: Var<'b>| (scan((weights.log() - y).flip(last)).flip(last) + x).exp();
    Ok(vec![Some(total(g + lift) - total(lift))])
}

fn fourier<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (x, g, last) = (s.inputs[0], s.cotangent(0), s.inputs[0].last_axis());
    let scalars = [(!flag(s, 0)).into(), s.scalars()[1].clone()];
    let back = |rows: Var<'b>, result| call("numerics::fourier", &[rows], &scalars, result);
    // In half a spectrum, every bin but the first and any middle one stands for two.
    let copies = |half: Var<'b>, signal: Var<'b>| {
        let bins = s.builder.iota(half.size(last));
        (bins.gt(0) & (bins * 2).lt(signal.size(last))).cast(half.dtype().real()) + 1
    };
    Ok(vec![Some(match (x.dtype().is_complex(), g.dtype().is_complex()) {
        (true, true) => back(g, x.ty()),
        (true, false) => back(g, x.ty()).map_parts(|part| part * copies(x, g)),
        (false, _) => back(g.map_parts(|part| part / copies(g, x)), x.ty()),
    })])
}

fn distances<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    s.each(|position| {
        let (own, other) = (s.inputs[position], s.inputs[1 - position]);
        let [found, g] = [s.results[0], s.cotangent(0)]
            .map(|pairs| if position == 0 { pairs } else { pairs.transposed() });
        let result = Type::new(DType::F64, own.shape());
        Ok(Some(call("numerics::distances_backward", &[own, other, found, g], s.scalars(), result)))
    })
}

fn swap_rows<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (g, undo) = (s.cotangent(0), [(!flag(s, 0)).into()]);
    Ok(vec![Some(call("numerics::swap_rows", &[g, s.inputs[1]], &undo, g.ty())), None])
}

fn exponential<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    Ok(vec![Some(s.aten("matrix_exp_backward", &[s.inputs[0].into(), s.cotangent(0).into()])?)])
}

//! Activation functions and their gradients.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rushlight_ir::{BinaryOperator, Expr, Function, Var};

use super::pointwise::promoted;
use super::random::uniform_between;
use super::special::normal_cdf;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
/// What SELU tends to on the left, negated.
pub const SELU_DEPTH: f64 = SELU_ALPHA * SELU_SCALE;

pub fn register(table: &mut Table<'_>) {
    register_piecewise_linear(table);
    register_leaky(table);
    register_exponential(table);
    register_gated(table);
}

/// A scalar argument, in the precision that arithmetic on the first argument has.
fn setting<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    c.tensor_as(name, c.input()?.dtype().compute())
}

/// As [`setting`], rounded as the first argument is.
fn rounded_setting<'b>(c: &Call<'b>, name: &str) -> Result<Var<'b>> {
    Ok(c.tensor_as(name, c.input()?.dtype())?.widened())
}

fn register_piecewise_linear(table: &mut Table<'_>) {
    table.op("relu", |c| Ok(c.input()?.maximum(0)));
    table.op("relu6", |c| Ok(c.input()?.maximum(0).minimum(6)));
    table.op("hardtanh", |c| {
        Ok(c.input()?.maximum(c.scalar("min_val")?).minimum(c.scalar("max_val")?))
    });
    table.op("hardtanh_backward", |c| {
        let (least, most) = (setting(c, "min_val")?, setting(c, "max_val")?);
        promoted(c, |[grad, x]| grad.replace(x.le(least) | x.ge(most), 0))
    });
    table.op("threshold", |c| {
        let x = c.input()?;
        Ok(x.replace(x.widened().le(setting(c, "threshold")?), c.scalar("value")?))
    });
    table.op("threshold_backward", |c| {
        let threshold = c.scalar("threshold")?;
        promoted(c, |[grad, x]| grad.replace(x.le(threshold), 0))
    });
    table.op("hardsigmoid", |c| Ok(c.input()?.unary(Function::HardSigmoid)));
    table.op("hardsigmoid_backward", |c| {
        promoted(c, |[grad, x]| (grad / 6).where_(x.abs().lt(3), 0))
    });
    table.op("hardshrink", |c| {
        let width = rounded_setting(c, "lambd")?;
        promoted(c, |[x]| x.replace(x.abs().le(width), 0))
    });
    table.op("softshrink", |c| {
        let width = setting(c, "lambd")?;
        promoted(c, |[x]| (x - width.where_(x.gt(0), -width)).replace(x.abs().le(width), 0))
    });
    table.op("hardshrink_backward softshrink_backward", |c| {
        let width = rounded_setting(c, "lambd")?;
        promoted(c, |[grad, x]| grad.replace(x.abs().le(width), 0))
    });
}

/// `value` where `x` is positive, and scaled by `slope` elsewhere.
fn leak<'b>(value: Var<'b>, x: Var<'b>, slope: Var<'b>) -> Var<'b> {
    value.where_(x.gt(0), value * slope)
}

fn register_leaky(table: &mut Table<'_>) {
    table.op("leaky_relu", |c| {
        let slope = setting(c, "negative_slope")?;
        promoted(c, |[x]| leak(x, x, slope))
    });
    table.op("leaky_relu_backward", |c| {
        // A result has its input's sign, since PyTorch allows no negative slope then.
        c.ignore(&["self_is_result"]);
        let slope = setting(c, "negative_slope")?;
        promoted(c, |[grad, x]| leak(grad, x, slope))
    });
    table.op("prelu", |c| {
        let (x, weight) = (c.input()?, c.tensor("weight")?);
        let slopes = if x.rank() < 2 { weight.reshape(&[]) } else { weight.along(1, x.rank()) };
        Ok(leak(x, x, slopes))
    });
    table.op("_prelu_kernel", |c| promoted(c, |[x, slopes]| leak(x, x, slopes)));
    table.multi("_prelu_kernel_backward", |c| {
        let (grad, x) = (c.input()?, c.tensor("self")?);
        Ok(vec![leak(grad, x, c.tensor("weight")?), (x * grad).replace(x.gt(0), 0)])
    });

    table.op("rrelu", |c| Ok(randomized_relu(c)?.0));
    table.op("rrelu_with_noise rrelu_with_noise_", |c| {
        let (result, noise) = randomized_relu(c)?;
        noise.inspect(|noise| c.update("noise", *noise));
        c.ignore(&["noise"]);
        Ok(result)
    });
    table.multi("rrelu_with_noise_functional", |c| {
        let (result, noise) = randomized_relu(c)?;
        Ok(vec![result, noise.unwrap_or(c.tensor("noise")?)])
    });
    table.op("rrelu_with_noise_backward", |c| {
        c.ignore(&["self_is_result"]);
        let (slope, training) = (mean_slope(c)?, c.flag("training")?);
        promoted(
            c,
            |[grad, x, noise]| if training { grad * noise } else { leak(grad, x, x.scalar(slope)) },
        )
    });
}

fn mean_slope(c: &Call<'_>) -> Result<Expr> {
    let sum = Expr::binary(BinaryOperator::Add, c.scalar("lower")?, c.scalar("upper")?);
    Ok(Expr::binary(BinaryOperator::TrueDiv, sum, 2))
}

/// The result and, in training, the factor that each element was given.
fn randomized_relu<'b>(c: &Call<'b>) -> Result<(Var<'b>, Option<Var<'b>>)> {
    if !c.flag("training")? {
        let slope = mean_slope(c)?;
        return Ok((promoted(c, |[x]| leak(x, x, x.scalar(slope)))?, None));
    }
    let x = c.input()?;
    let slopes = uniform_between(c.builder, &x.ty(), c.scalar("lower")?, c.scalar("upper")?);
    let noise = slopes.where_(x.le(0), 1);
    Ok((x * noise, Some(noise)))
}

fn elu<'b>(x: Var<'b>, alpha: Var<'b>, scale: Var<'b>, rate: Var<'b>) -> Var<'b> {
    (x * scale).where_(x.gt(0), (x * rate).expm1() * (alpha * scale))
}

fn register_exponential(table: &mut Table<'_>) {
    table.op("elu", |c| {
        let [alpha, scale, rate] = ["alpha", "scale", "input_scale"].map(|name| setting(c, name));
        let (alpha, scale, rate) = (alpha?, scale?, rate?);
        promoted(c, |[x]| elu(x, alpha, scale, rate))
    });
    table.op("selu", |c| {
        promoted(c, |[x]| elu(x, x.scalar(SELU_ALPHA), x.scalar(SELU_SCALE), x.scalar(1)))
    });
    table.op("celu", |c| {
        let alpha = setting(c, "alpha")?;
        promoted(c, |[x]| elu(x, alpha, x.scalar(1), alpha.reciprocal()))
    });
    table.op("elu_backward", |c| {
        let (grad, x) = (c.input()?, setting(c, "self_or_result")?);
        let (scale, rate) = (setting(c, "scale")?, setting(c, "input_scale")?);
        let depth = setting(c, "alpha")? * scale;
        let height = if c.flag("is_result")? { x + depth } else { (x * rate).exp() * depth };
        Ok((grad.widened() * (height * rate).where_(x.le(0), scale)).cast(grad.dtype()))
    });
    table.op("softplus", |c| {
        let (beta, limit) = (setting(c, "beta")?, setting(c, "threshold")?);
        promoted(c, |[x]| {
            let steep = x * beta;
            x.where_(steep.gt(limit), steep.exp().log1p() / beta)
        })
    });
    table.op("softplus_backward", |c| {
        let (beta, limit) = (setting(c, "beta")?, setting(c, "threshold")?);
        promoted(c, |[grad, x]| {
            let steep = x * beta;
            grad.where_(steep.gt(limit), grad * steep.sigmoid())
        })
    });
    table.op("log_sigmoid", |c| promoted(c, |[x]| log_sigmoid(x)));
    table.multi("log_sigmoid_forward", |c| {
        Ok(vec![promoted(c, |[x]| log_sigmoid(x))?, promoted(c, |[x]| (-x.abs()).exp())?])
    });
    table.op("log_sigmoid_backward", |c| {
        // The buffer only saves computing the exponential again.
        c.ignore(&["buffer"]);
        promoted(c, |[grad, x]| grad * (-x).sigmoid())
    });
    table.op("sigmoid_backward", |c| promoted(c, |[grad, y]| grad * ((-y + 1) * y).conjugate()));
    table.op("tanh_backward", |c| promoted(c, |[grad, y]| grad * (-y.square() + 1).conjugate()));
}

/// Each side is smooth up to zero, where `abs` and `min` would lose the derivative.
pub fn log_sigmoid(x: Var<'_>) -> Var<'_> {
    let is_negative = x.lt(0);
    x.where_(is_negative, 0) - x.where_(is_negative, -x).exp().log1p()
}

fn register_gated(table: &mut Table<'_>) {
    table.op("silu", |c| match c.input()? {
        z if z.dtype().is_complex() => promoted(c, |[z]| z * z.sigmoid()),
        x => Ok(x.unary(Function::Silu)),
    });
    table.op("silu_backward", |c| {
        promoted(c, |[grad, x]| {
            let gate = x.sigmoid();
            grad * (gate * (x * (-gate + 1) + 1)).conjugate()
        })
    });
    table.op("hardswish", |c| Ok(c.input()?.unary(Function::HardSwish)));
    table.op("hardswish_backward", |c| {
        promoted(c, |[grad, x]| (grad * (x / 3 + 0.5)).where_(x.lt(3), grad).replace(x.le(-3), 0))
    });
    table.op("mish", |c| promoted(c, |[x]| x * x.exp().log1p().tanh()));
    table.op("mish_backward", |c| {
        promoted(c, |[grad, x]| {
            let gate = x.exp().log1p().tanh();
            grad * (gate + x * x.sigmoid() * (-gate.square() + 1))
        })
    });
    table.op("gelu", |c| {
        Ok(c.input()?.unary(if approximates(c)? { Function::GeluTanh } else { Function::Gelu }))
    });
    table.op("gelu_backward infinitely_differentiable_gelu_backward", |c| {
        let slope = if approximates(c)? { gelu_tanh_slope } else { gelu_slope };
        promoted(c, |[grad, x]| grad * slope(x))
    });
    table.op("glu", |c| {
        let (x, _, value, gate) = halves(c, "self")?;
        Ok((value * gate.sigmoid()).cast(x.dtype()))
    });
    table.op("glu_jvp", |c| {
        let ((x, _, _, gate), (_, _, rise, gate_rise)) = (halves(c, "x")?, halves(c, "dx")?);
        let gate = gate.sigmoid();
        Ok((rise * gate + c.input()?.widened() * (-gate + 1) * gate_rise).cast(x.dtype()))
    });
    table.op("glu_backward", |c| {
        let (x, axis, value, gate) = halves(c, "self")?;
        let gate = gate.sigmoid();
        let passed = c.input()?.widened() * gate;
        Ok(c.builder.concat(&[passed, passed * value * (-gate + 1)], axis).cast(x.dtype()))
    });
}

fn approximates(c: &Call<'_>) -> Result<bool> {
    match c.optional("approximate", Call::string)?.as_deref() {
        None | Some("none") => Ok(false),
        Some("tanh") => Ok(true),
        Some(other) => Err(format!("there is no approximation `{other}`")),
    }
}

const SQRT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

fn gelu_slope(x: Var<'_>) -> Var<'_> {
    normal_cdf(x) + x * ((x.square() * -0.5).exp() * (SQRT_2_OVER_PI / 2.0))
}

fn gelu_tanh_slope(x: Var<'_>) -> Var<'_> {
    let cubic_share = x.square() * 0.044715;
    let gate = (x * (cubic_share + 1) * SQRT_2_OVER_PI).tanh();
    (gate + 1 + x * (-gate.square() + 1) * (cubic_share * 3 + 1) * SQRT_2_OVER_PI) * 0.5
}

/// An argument, the axis `dim`, and its two halves along that, widened.
fn halves<'b>(c: &Call<'b>, name: &str) -> Result<(Var<'b>, usize, Var<'b>, Var<'b>)> {
    let x = c.tensor(name)?;
    let axis = c.axis("dim", x.rank())?;
    let (size, half) = (x.size(axis), x.size(axis).floor_div(2));
    let template = "an axis of size {} cannot be halved";
    c.builder.require(Expr::equal(size.modulo(2), 0), template, &[size.into()]);
    let wide = x.widened();
    Ok((x, axis, wide.slice(axis, 0, &half, 1), wide.slice(axis, &half, &half, 1)))
}

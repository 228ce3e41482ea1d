//! Elementwise operators.

use rushlight_ir::{Function, Var};
use rushlight_ops::{Arg, Call, full_names};

use super::{Backward, Pullback, Table, all};
use crate::{Result, Shares};

/// Marks an operator whose rule treats each element alone, and so holds for operands of any shape.
pub struct IsElementwise;

impl Table<'_> {
    fn elementwise(&mut self, names: &str, pullback: Pullback) {
        full_names(names).for_each(|name| _ = self.registry.attach(name, IsElementwise));
        self.rule(names, pullback);
    }
}

pub fn register(table: &mut Table<'_>) {
    register_choices(table);
    register_special(table);
    register_quantized(table);
    table.elementwise("mish", |c| {
        all([c.aten("mish_backward", &[c.cotangent(0).into(), c.input()?.widened().into()])?])
    });
    table.elementwise("log_sigmoid log_sigmoid_forward", |c| {
        all([c.cotangent(0) * (-c.input()?.widened()).sigmoid()])
    });
    // A draw does not follow its distribution's parameters.
    table.rule("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor", |_| {
        Ok(vec![None; 2])
    });
}

/// The gradients of two operands, where the one that `loses` gets none and equal ones get half.
fn contest<'b>(
    g: Var<'b>,
    [a, b]: [Var<'b>; 2],
    loses: fn(Var<'b>, Var<'b>) -> Var<'b>,
) -> [Var<'b>; 2] {
    let each = g.replace(a.equals(b), g * 0.5);
    [each.replace(loses(a, b), 0), each.replace(loses(b, a), 0)]
}

fn register_choices(table: &mut Table<'_>) {
    table.elementwise("maximum max.other prims::maximum", |c| {
        all(contest(c.cotangent(0), c.promoted()?, |own, other| own.lt(other)))
    });
    table.elementwise("minimum min.other prims::minimum", |c| {
        all(contest(c.cotangent(0), c.promoted()?, |own, other| own.gt(other)))
    });
    table.elementwise("fmax fmin prims::fmax prims::fmin", |c| {
        let ([a, b], g) = (c.promoted()?, c.cotangent(0));
        let takes_first = a.equals(c.result(0)) | b.is_nan();
        let each = g.replace(a.equals(b), g * 0.5);
        all([each.where_(takes_first, 0), each.where_(!takes_first | a.equals(b), 0)])
    });
    table.elementwise(
        "clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor",
        clamp,
    );
}

fn clamp<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let (g, dtype) = (c.cotangent(0), c.results[0].dtype());
    let operand = |name| c.optional(name, |c, name| Ok(c.tensor_as(name, dtype)?.widened()));
    let (x, least, most) =
        (c.tensor_as("self", dtype)?.widened(), operand("min")?, operand("max")?);
    if c.schema.overload() != "Tensor" {
        let bounds = [least.map(|least| x.gt(least)), most.map(|most| x.lt(most))];
        return all([bounds.into_iter().flatten().fold(g, |g, inside| g.where_(inside, 0))]);
    }
    let [of_x, of_least, of_most] = match (least, most) {
        (Some(least), Some(most)) => {
            let ties = least.lt(most) & (x.equals(least) | x.equals(most));
            let each = g.replace(ties, g * 0.5);
            let is_capped = x.gt(most) | most.lt(least) | x.equals(most) & ties;
            [
                each.replace(x.lt(least) | x.gt(most), 0),
                each.where_(x.le(least) & least.le(most) & (x.lt(least) | ties), 0),
                each.where_(is_capped, 0),
            ]
        }
        (Some(bound), None) | (None, Some(bound)) => {
            let loses = if least.is_some() { Var::lt } else { Var::gt };
            let [of_x, of_bound] = contest(g, [x, bound], loses);
            [of_x, of_bound, of_bound]
        }
        (None, None) => [g; 3],
    };
    all([of_x, of_least, of_most])
}

fn register_special(table: &mut Table<'_>) {
    table.elementwise(
        "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other special_xlogy special_xlogy.self_scalar
         special_xlogy.other_scalar",
        |c| times_logarithm(c, Function::Log, 0),
    );
    table.elementwise(
        "special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar",
        |c| times_logarithm(c, Function::Log1p, 1),
    );
    table
        .elementwise("special_entr", |c| all([-c.cotangent(0) * (c.input()?.widened().log() + 1)]));
    table.elementwise("logit special_logit", |c| {
        let [x, margin] = c.arguments(["self", "eps"]);
        all([c.aten("logit_backward", &[c.cotangent(0).into(), x, margin])?])
    });
    table.elementwise("logaddexp", |c| log_add_exp(c, 1.0));
    table.elementwise("logaddexp2", |c| log_add_exp(c, std::f64::consts::LN_2));
    table.elementwise("sinc special_sinc", |c| {
        let (x, pi) = (c.input()?.widened(), std::f64::consts::PI);
        // The series at zero gives the second derivative too.
        let slope = (((x * pi).cos() - c.result(0)) / x).replace(x.equals(0), x * (pi * pi / -3.0));
        all([c.cotangent(0) * slope.conjugate()])
    });

    table.elementwise("i0 special_i0 special_modified_bessel_i0", |c| {
        all([c.cotangent(0) * of_input(c, "special_i1")?])
    });
    table.elementwise("special_modified_bessel_k0", |c| {
        all([-c.cotangent(0) * of_input(c, "special_modified_bessel_k1")?])
    });
    table.elementwise("special_modified_bessel_k1", |c| {
        let lower = of_input(c, "special_modified_bessel_k0")?;
        all([-c.cotangent(0) * (lower + c.result(0) / c.input()?.widened())])
    });
}

fn of_input<'b>(c: &Call<'b>, operator: &str) -> Result<Var<'b>> {
    c.aten(operator, &[c.input()?.widened().into()])
}

/// The logarithm is that of the second operand plus `shift`.
fn times_logarithm<'b>(c: &Backward<'b>, logarithm: Function, shift: i32) -> Result<Shares<'b>> {
    let ([x, y], g) = (c.promoted()?, c.cotangent(0));
    all([(g * y.unary(logarithm)).replace(x.equals(0) & y.le(-shift), 0), g * x / (y + shift)])
}

/// In the base whose natural logarithm is `unit`.
fn log_add_exp<'b>(c: &Backward<'b>, unit: f64) -> Result<Shares<'b>> {
    let [a, b] = c.promoted()?;
    all([a - b, b - a].map(|lead| c.cotangent(0) * (lead * unit).sigmoid().conjugate()))
}

/// Rounding counts as the identity.
fn register_quantized(table: &mut Table<'_>) {
    table.rule("fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask", |c| {
        straight_through(c, "fake_quantize_per_tensor_affine_cachemask")
    });
    table.rule(
        "fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask
         quantized_decomposed::fake_quant_per_channel",
        |c| straight_through(c, "fake_quantize_per_channel_affine_cachemask"),
    );
    table.rule("fake_quantize_per_tensor_affine.tensor_qparams", |c| {
        straight_through(c, "fake_quantize_per_tensor_affine_cachemask")
    });
    table.rule("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", |c| {
        all([c.cotangent(0).where_(c.results[1], 0)])
    });
    table.rule(
        "_fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_channel_affine",
        |c| {
            let name = format!("{}_backward", c.schema.name().trim_end_matches('_'));
            let arguments = [vec![c.cotangent(0).into()], every_argument(c)].concat();
            Ok(c.delegate(&name, &arguments)?.iter().map(Arg::as_tensor).collect())
        },
    );
}

fn every_argument<'b>(c: &Call<'b>) -> Vec<Arg<'b>> {
    (0..c.schema.arguments().len()).map(|position| c.arg_at(position).clone()).collect()
}

/// `masking` takes the same arguments, and also says where nothing was clamped.
fn straight_through<'b>(c: &Backward<'b>, masking: &str) -> Result<Shares<'b>> {
    let inside = c.delegate(masking, &every_argument(c))?[1].as_tensor();
    Ok(vec![inside.map(|inside| c.cotangent(0).where_(inside, 0)), None, None])
}

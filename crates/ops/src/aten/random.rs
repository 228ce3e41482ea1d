//! Random draws. They have PyTorch's distributions, and not its sequences.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use rushlight_ir::{
    BinaryOperator, Builder, DType, Expr, Function, Message, Reduction, Size, Type, Var,
};

use super::factories::requested;
use crate::Result;
use crate::call::Call;
use crate::promotion::result_type;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    register_continuous(table);
    register_discrete(table);
}

fn register_continuous(table: &mut Table<'_>) {
    table.op("rand rand.generator rand_like rand_like.generator", |c| {
        Ok(in_each_part(&inexact_type(c)?, |ty| unit_interval(c.builder, ty).cast(ty.dtype)))
    });
    table.op("uniform prims::uniform", |c| {
        c.ignore(&["stride"]);
        let (low, high) = (c.scalar(either(c, "from", "low"))?, c.scalar(either(c, "to", "high"))?);
        let template = "a uniform distribution cannot reach from {} to {}";
        c.builder.require(Expr::at_most(&low, &high), template, &[low.clone(), high.clone()]);
        Ok(in_each_part(&inexact_type(c)?, |ty| {
            uniform_between(c.builder, ty, low.clone(), high.clone())
        }))
    });
    table.op(
        "randn randn.generator randn_like randn_like.generator normal_functional \
         normal.float_float prims::normal",
        |c| normal(c, inexact_type(c)?),
    );
    table.op("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor", |c| {
        let parameters = [c.arg("mean"), c.arg("std")];
        let tensors = Vec::from_iter(parameters.iter().filter_map(|own| own.as_tensor()));
        let shape =
            c.builder.broadcast_shapes(&Vec::from_iter(tensors.iter().map(|own| own.shape())));
        normal(
            c,
            Type {
                dtype: result_type(parameters.into_iter().filter(|own| own.as_tensor().is_some()))?,
                shape,
            },
        )
    });
    table.op("log_normal", |c| {
        let (x, deviation) = (c.input()?, positive(c, "std")?);
        let standard = draw(c.builder, "normal", &[], &[], &Type::new(DType::F64, x.shape()));
        Ok((standard * deviation + c.scalar("mean")?).exp().cast(x.dtype()))
    });
    table.op("exponential", |c| {
        let x = c.input()?;
        Ok((exponential(c.builder, &x.shape()) / positive(c, "lambd")?).cast(x.dtype()))
    });
    table.op("cauchy", |c| {
        let x = c.input()?;
        let angle = (unit_interval(c.builder, &Type::new(DType::F64, x.shape())) - 0.5) * PI;
        Ok((angle.unary(Function::Tan) * positive(c, "sigma")? + c.scalar("median")?)
            .cast(x.dtype()))
    });
    table.op("_standard_gamma", |c| {
        let shapes = c.input()?;
        Ok(above_zero(with_parameters("gamma", &[shapes]), shapes.dtype()))
    });
    table.op("_sample_dirichlet", |c| {
        let shapes = c.input()?;
        let masses = above_zero(with_parameters("gamma", &[shapes]), DType::F64);
        let shares = masses / masses.reduce_keeping(Reduction::Sum, &[masses.last_axis()]);
        let below_one = 1.0 - 0.5f64.powi(significant_bits(shapes.dtype()));
        Ok(above_zero(shares.minimum(below_one), shapes.dtype()))
    });
}

fn register_discrete(table: &mut Table<'_>) {
    table.op("bernoulli bernoulli.p bernoulli.Tensor bernoulli_.float", |c| {
        let x = c.input()?;
        let wide = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let chance = c.tensor_as(either(c, "p", "self"), wide)?;
        (chance.ge(0) & chance.le(1))
            .assert_all(Message::text("a probability is not between 0 and 1"));
        Ok(coins(chance.expand(&x.shape())).cast(x.dtype()))
    });
    table.op("geometric", |c| {
        let (x, chance) = (c.input()?, positive(c, "p")?);
        c.builder.require(
            Expr::less(&chance, 1),
            "the probability {} is not below 1",
            std::slice::from_ref(&chance),
        );
        let wait = exponential(c.builder, &x.shape());
        Ok(((wait / -(-wait.scalar(chance)).log1p()).floor() + 1).cast(x.dtype()))
    });
    table.op("poisson", |c| {
        let rates = c.input()?;
        Ok(with_parameters("poisson", &[rates]).cast(rates.dtype()))
    });
    table.op("binomial", |c| {
        let counts = c.input()?;
        Ok(with_parameters("binomial", &[counts, c.tensor("prob")?]).cast(counts.dtype()))
    });
    table.op(
        "randint randint.generator randint.low randint.low_generator randint_like \
         randint_like.Tensor randint_like.low_dtype randint_like.generator \
         randint_like.Tensor_generator randint_like.low_generator_dtype",
        |c| integers(c, "low", "high"),
    );
    table.op("random random.to random.from", |c| integers(c, "from", "to"));
    table.op("randperm randperm.generator", |c| {
        let order =
            draw(c.builder, "permutation", &[], &[], &Type::new(DType::I64, [c.size("n")?]));
        Ok(order.cast(c.dtype_or(DType::I64)?))
    });
    table.op("multinomial", multinomial);
}

/// The name that this overload gives to an argument.
fn either<'n>(c: &Call<'_>, name: &'n str, other: &'n str) -> &'n str {
    if c.has(name) { name } else { other }
}

fn positive(c: &Call<'_>, name: &str) -> Result<Expr> {
    let value = c.scalar(name)?;
    let template = "a distribution's parameter is {} and must be positive";
    c.builder.require(Expr::less(0, &value), template, std::slice::from_ref(&value));
    Ok(value)
}

fn inexact_type(c: &Call<'_>) -> Result<Type> {
    match requested(c, DType::F32)? {
        (dtype, _) if dtype.is_integral() => Err(format!("this distribution cannot give {dtype}")),
        (dtype, shape) => Ok(Type { dtype, shape }),
    }
}

fn significant_bits(dtype: DType) -> i32 {
    match dtype {
        DType::F64 => 53,
        DType::F32 => 24,
        DType::F16 => 11,
        DType::BF16 => 8,
        DType::F8E4M3Fn | DType::F8E4M3Fnuz => 4,
        _ => 3,
    }
}

fn draw<'b>(
    builder: &'b Builder,
    routine: &str,
    inputs: &[Var<'b>],
    scalars: &[Expr],
    ty: &Type,
) -> Var<'b> {
    builder.effect(&format!("reference::random_{routine}"), inputs, scalars, vec![ty.clone()])[0]
}

/// A float64 draw for each element of the broadcast parameters.
fn with_parameters<'b>(routine: &str, parameters: &[Var<'b>]) -> Var<'b> {
    let builder = parameters[0].builder;
    let wide =
        builder.broadcast(&Vec::from_iter(parameters.iter().map(|own| own.cast(DType::F64))));
    draw(builder, routine, &wide, &[], &wide[0].ty())
}

/// Draws real numbers once, or twice for the parts of complex ones.
fn in_each_part<'b>(ty: &Type, draw: impl Fn(&Type) -> Var<'b>) -> Var<'b> {
    let part = Type::new(ty.dtype.real(), &ty.shape);
    let real = draw(&part);
    if ty.dtype.is_complex() { real.binary(Function::Complex, draw(&part)) } else { real }
}

/// Widened numbers in `[0, 1)` that the dtype holds exactly, so that none rounds up to 1.
fn unit_interval<'b>(builder: &'b Builder, ty: &Type) -> Var<'b> {
    let bits = significant_bits(ty.dtype).into();
    draw(builder, "uniform", &[], &[bits], &Type::new(ty.dtype.compute(), &ty.shape))
}

/// Real numbers from `low` up to, but not including, `high`.
pub fn uniform_between<'b>(builder: &'b Builder, ty: &Type, low: Expr, high: Expr) -> Var<'b> {
    let span = Expr::binary(BinaryOperator::Sub, &high, &low);
    let values = (unit_interval(builder, ty) * span + &low).cast(ty.dtype);
    values.replace(values.equals(high), low)
}

/// Booleans that are true with these probabilities.
pub fn coins(chance: Var<'_>) -> Var<'_> {
    unit_interval(chance.builder, &chance.ty()).lt(chance)
}

/// Float64 waiting times with a mean of 1. None is zero.
fn exponential<'b>(builder: &'b Builder, shape: &[Size]) -> Var<'b> {
    (-(-unit_interval(builder, &Type::new(DType::F64, shape))).log1p()).maximum(f64::EPSILON / 4.0)
}

/// Casts draws whose logarithm must exist.
fn above_zero(values: Var<'_>, dtype: DType) -> Var<'_> {
    let least = match dtype {
        DType::F64 => f64::MIN_POSITIVE,
        DType::F16 => 0.5f64.powi(14),
        _ => f32::MIN_POSITIVE.into(),
    };
    values.maximum(least).cast(dtype)
}

fn normal<'b>(c: &Call<'b>, ty: Type) -> Result<Var<'b>> {
    let wide = Type::new(ty.dtype.compute(), &ty.shape);
    let standard = in_each_part(&wide, |part| {
        let values = draw(c.builder, "normal", &[], &[], part);
        if ty.dtype.is_complex() { values * FRAC_1_SQRT_2 } else { values }
    });
    if !c.has("std") {
        return Ok(standard.cast(ty.dtype));
    }
    let deviation = c.tensor_as("std", wide.dtype.real())?;
    deviation.ge(0).assert_all(Message::text("a standard deviation is negative"));
    let spread = standard.map_parts(|part| part * deviation);
    Ok(match c.arg("mean").as_scalar() {
        // PyTorch adds a number to both parts of a complex draw.
        Some(mean) => spread.map_parts(|part| part + mean),
        None => spread + c.tensor_as("mean", wide.dtype)?,
    }
    .cast(ty.dtype))
}

/// Without an upper bound, they go as far as the dtype holds every integer.
fn integers<'b>(c: &Call<'b>, low: &str, high: &str) -> Result<Var<'b>> {
    let (dtype, shape) = requested(c, DType::I64)?;
    let range =
        dtype.integer_range().map(|(least, most)| (least as i64, most.min(i64::MAX.into()) as i64));
    let least = c.optional(low, Call::scalar)?.unwrap_or(0.into());
    let end = match c.arg(high).as_tensor() {
        Some(end) => Some(end.cast(DType::I64).item()),
        None => c.optional(high, Call::scalar)?,
    };
    let most = match end {
        Some(end) => Expr::binary(BinaryOperator::Sub, end, 1),
        None => range.map_or(1 << significant_bits(dtype), |(_, most)| most).into(),
    };
    if let Some((lowest, highest)) = range {
        let fits =
            Expr::select(Expr::at_most(lowest, &least), Expr::at_most(&most, highest), false);
        let template = "the integers from {} to {} are out of bounds for the dtype";
        c.builder.require(fits, template, &[least.clone(), most.clone()]);
    }
    Ok(draw(c.builder, "integers", &[], &[least, most], &Type::new(DType::I64, shape)).cast(dtype))
}

fn multinomial<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (weights, count) = (c.input()?.cast(DType::F64), c.size("num_samples")?);
    let axis = weights.last_axis();
    (weights.ge(0) & weights.lt(f64::INFINITY))
        .assert_all(Message::text("a probability is infinite, NaN or negative"));
    weights.sum(&[axis]).gt(0).assert_all(Message::text("a row's probabilities sum to zero"));
    if c.flag("replacement")? || count.is(1) {
        let ty = Type::new(DType::I64, weights.shape_with(axis, count));
        return Ok(draw(c.builder, "categories", &[weights.scan(Reduction::Sum, axis)], &[], &ty));
    }
    // Each category arrives after an exponential wait, and the first to arrive are drawn.
    let speeds = weights / exponential(c.builder, &weights.shape());
    Ok(speeds.arg_sort(true, axis).narrow(axis, 0, count))
}

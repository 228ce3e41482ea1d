//! Special functions.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use rushlight_ir::{DType, Function, Message, Var};

use super::pointwise::{functions, in_floats};
use crate::Result;
use crate::call::Call;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    use Function::*;
    let entries = [
        ("erf special_erf prims::erf", Erf),
        ("erfc special_erfc prims::erfc", Erfc),
        ("special_erfcx prims::erfcx", Erfcx),
        ("erfinv special_erfinv prims::erf_inv", ErfInverse),
        ("special_log_ndtr", LogNdtr),
        ("special_ndtri prims::ndtri", Ndtri),
        ("lgamma special_gammaln prims::lgamma", Lgamma),
        ("digamma special_digamma special_psi prims::digamma", Digamma),
        ("igamma special_gammainc prims::igamma", LowerGamma),
        ("igammac special_gammaincc prims::igammac", UpperGamma),
        ("special_zeta special_zeta.self_scalar special_zeta.other_scalar prims::zeta", Zeta),
        ("special_bessel_j0 prims::bessel_j0", BesselJ0),
        ("special_bessel_j1 prims::bessel_j1", BesselJ1),
        ("special_bessel_y0", BesselY0),
        ("special_bessel_y1", BesselY1),
        ("special_i0e prims::bessel_i0e", ScaledBesselI0),
        ("special_i1e prims::bessel_i1e", ScaledBesselI1),
        ("special_scaled_modified_bessel_k0", ScaledBesselK0),
        ("special_scaled_modified_bessel_k1", ScaledBesselK1),
        ("special_airy_ai", AiryAi),
    ];
    functions(table, inexact, &entries);
    for (names, scaled, growth) in [
        ("i0 special_i0 special_modified_bessel_i0 prims::bessel_i0", ScaledBesselI0, 1),
        ("special_i1 special_modified_bessel_i1 prims::bessel_i1", ScaledBesselI1, 1),
        ("special_modified_bessel_k0", ScaledBesselK0, -1),
        ("special_modified_bessel_k1", ScaledBesselK1, -1),
    ] {
        table.op(names, move |c| in_floats(c, |[x]| x.unary(scaled) * (x.abs() * growth).exp()));
    }
    table.op("special_spherical_bessel_j0 prims::spherical_bessel_j0", |c| {
        in_floats(c, |[x]| (x.sin() / x).replace(x.equals(0), 1).replace(x.is_infinite(), 0))
    });
    table.op("special_ndtr", |c| in_floats(c, |[x]| normal_cdf(x)));
    table.op("polygamma polygamma_ special_polygamma", polygamma);
    table.op("mvlgamma special_multigammaln", |c| {
        let order = c.count("p")?;
        let constant = order as f64 * order.saturating_sub(1) as f64 / 4.0 * PI.ln();
        let x = floats(c)?;
        let shifts = c.builder.positions(order, 0, x.rank() + 1).cast(x.dtype()) / 2;
        Ok(((x - shifts).unary(Lgamma).widened().sum(&[0]) + constant).cast(x.dtype()))
    });

    table.op("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", xlogy);
    table.op("special_xlogy special_xlogy.self_scalar special_xlogy.other_scalar", xlogy);
    table.op("special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar", |c| {
        times_logarithm(c, Log1p)
    });
    table.op("special_entr", |c| {
        in_floats(c, |[x]| {
            (-x * x.log()).replace(x.equals(0), 0).replace(x.lt(0), f64::NEG_INFINITY)
        })
    });
    table.op("logit special_logit", |c| {
        let x = floats(c)?;
        let inside = |(least, most)| x.minimum(most).replace(x.lt(least), least);
        let chance = logit_bounds(c, x)?.map_or(x, inside).widened();
        Ok((chance / (-chance + 1)).log().cast(x.dtype()))
    });
    table.op("logit_backward", |c| {
        let x = c.tensor("self")?;
        let slope = in_floats(c, |[grad, x]| grad / (x * (-x + 1)).abs())?;
        Ok(match logit_bounds(c, x)? {
            Some((least, most)) => slope.replace(x.lt(least) | x.gt(most), 0),
            None => slope.replace(x.lt(0) | x.gt(1), f64::NAN),
        })
    });
    register_polynomials(table);
}

fn register_polynomials(table: &mut Table<'_>) {
    use Function::*;
    let overloads =
        |name: &str| ["", ".x_scalar", ".n_scalar"].map(|own| [name, own].concat()).join(" ");
    for (name, function) in
        [("special_hermite_polynomial_h", HermiteH), ("special_hermite_polynomial_he", HermiteHe)]
    {
        functions(table, inexact, &[(&overloads(name), function)]);
    }
    for (name, function) in
        [("special_laguerre_polynomial_l", Laguerre), ("special_legendre_polynomial_p", Legendre)]
    {
        table.op(&overloads(name), move |c| of_limited_degree(c, function));
    }
    for (kind, function) in
        [('t', ChebyshevT), ('u', ChebyshevU), ('v', ChebyshevV), ('w', ChebyshevW)]
    {
        let names = overloads(&format!("special_chebyshev_polynomial_{kind}"));
        functions(table, inexact, &[(&names, function)]);
        table.op(&overloads(&format!("special_shifted_chebyshev_polynomial_{kind}")), move |c| {
            in_floats(c, |[x, degree]| (x * 2 - 1).binary(function, degree))
        });
    }
}

/// For a recurrence that never overflows, and so takes a step for each degree.
fn of_limited_degree<'b>(c: &Call<'b>, function: Function) -> Result<Var<'b>> {
    const MOST_DEGREE: f64 = (1 << 20) as f64;
    let dtype = inexact(c.common_dtype(2)?);
    let (x, degree) = (c.tensor_at(0, dtype)?, c.tensor_at(1, dtype)?);
    let wide = degree.widened();
    let is_over = wide.gt(MOST_DEGREE) & wide.lt(f64::INFINITY);
    let limit = format!("a polynomial's degree is over the limit of {MOST_DEGREE}");
    (!is_over).assert_all(Message::text(limit));
    Ok(x.binary(function, degree.replace(is_over, 0)))
}

/// The input, with integers becoming floats.
fn floats<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    c.tensor("self").map(|x| x.cast(inexact(x.dtype())))
}

/// What `eps` keeps a probability between. A negative one stands for none.
fn logit_bounds<'b>(c: &Call<'b>, x: Var<'b>) -> Result<Option<(Var<'b>, Var<'b>)>> {
    let margin = c.optional("eps", Call::float)?.filter(|margin| *margin >= 0.0);
    Ok(margin.map(|margin| (x.scalar(margin), -x.scalar(margin) + 1)))
}

pub fn normal_cdf(x: Var<'_>) -> Var<'_> {
    ((x * FRAC_1_SQRT_2).unary(Function::Erf) + 1) * 0.5
}

fn xlogy<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    times_logarithm(c, Function::Log)
}

/// Zero where the factor is, unless the other operand is NaN.
fn times_logarithm<'b>(c: &Call<'b>, logarithm: Function) -> Result<Var<'b>> {
    in_floats(c, |[x, y]| (x * y.unary(logarithm)).replace(x.equals(0) & !y.is_nan(), 0))
}

fn polygamma<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (order, x) = (c.count("n")?, floats(c)?);
    let (dtype, x) = (x.dtype(), x.widened());
    let zeta = |x: Var<'b>| x.scalar(order + 1).binary(Function::Zeta, x);
    Ok(match order {
        0 => x.unary(Function::Digamma),
        // PyTorch reflects this order alone, which leaves its poles finite.
        1 => {
            let is_reflected = x.lt(0.5);
            let direct = zeta(x.replace(is_reflected, -x + 1));
            direct.replace(is_reflected, x.scalar(PI * PI) / (x * PI).sin().square() - direct)
        }
        _ => {
            let wide = x.cast(DType::F64);
            let factorial = wide.scalar(order + 1).unary(Function::Lgamma).exp();
            zeta(wide) * if order % 2 == 0 { -factorial } else { factorial }
        }
    }
    .cast(dtype))
}

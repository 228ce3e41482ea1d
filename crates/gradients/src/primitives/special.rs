//! The derivatives of special functions.

use std::f64::consts::{FRAC_2_SQRT_PI, TAU};

use rushlight_ir::{Function, Var};

use crate::{Result, Step};

/// The derivative of `y` by the input at `position`. A function of one input has it twice.
pub fn slope<'b>(
    s: &Step<'_, 'b>,
    function: Function,
    position: usize,
    [x, last]: [Var<'b>; 2],
    y: Var<'b>,
) -> Result<Var<'b>> {
    use Function::*;
    let bell = || (-x.square()).exp() * FRAC_2_SQRT_PI;
    let gamma_density = || ((x - 1) * last.log() - last - x.unary(Lgamma)).exp();
    Ok(match function {
        Erf => bell(),
        Erfc => -bell(),
        Erfcx => x * y * 2 - FRAC_2_SQRT_PI,
        ErfInverse => y.square().exp() / FRAC_2_SQRT_PI,
        LogNdtr => (x.square() * -0.5 - y).exp() / TAU.sqrt(),
        Ndtri => (y.square() * 0.5).exp() * TAU.sqrt(),
        Lgamma => x.unary(Digamma),
        Digamma => s.aten("polygamma", &[1.into(), x.into()])?,
        Zeta if position == 1 => -x * (x + 1).binary(Zeta, last),
        LowerGamma if position == 1 => gamma_density(),
        UpperGamma if position == 1 => -gamma_density(),
        BesselJ0 => -x.unary(BesselJ1),
        BesselJ1 => (x.unary(BesselJ0) - y / x).replace(x.equals(0), 0.5),
        BesselY0 => -x.unary(BesselY1),
        BesselY1 => (x.unary(BesselY0) - y / x).replace(x.equals(0), f64::INFINITY),
        ScaledBesselI0 => x.unary(ScaledBesselI1) - x.unary(Sign) * y,
        ScaledBesselI1 => {
            (x.unary(ScaledBesselI0) - y * x.unary(Sign) - y / x).replace(x.equals(0), 0.5)
        }
        ScaledBesselK0 => y - x.unary(ScaledBesselK1),
        ScaledBesselK1 => y - x.unary(ScaledBesselK0) - y / x,
        _ => return s.no_gradient(),
    })
}

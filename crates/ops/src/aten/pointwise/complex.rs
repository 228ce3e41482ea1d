//! Builds complex numbers and takes them apart.

use std::f64::consts::PI;

use rushlight_ir::Function;

use super::in_floats;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("complex", |c| Ok(c.tensor("real")?.binary(Function::Complex, c.tensor("imag")?)));
    table.op("polar", |c| {
        let (modulus, angle) = (c.tensor("abs")?, c.tensor("angle")?);
        Ok((modulus * angle.cos()).binary(Function::Complex, modulus * angle.sin()))
    });
    table.op("real prims::real", |c| Ok(c.input()?.real()));
    table.op("imag prims::imag", |c| Ok(c.input()?.imaginary()));
    // Conjugation and negation are never put off, so there is nothing to resolve.
    table.op("conj _conj prims::conj", |c| Ok(c.input()?.conjugate()));
    table.op("_neg_view", |c| Ok(-c.input()?));
    table.op("resolve_conj resolve_neg", |c| c.input());
    table.op("conj_physical _conj_physical prims::conj_physical", |c| Ok(c.input()?.conjugate()));
    table.may_alias("conj_physical");
    table.op("angle", |c| match c.input()? {
        z if z.dtype().is_complex() => Ok(z.imaginary().binary(Function::Atan2, z.real())),
        _ => in_floats(c, |[x]| x.scalar(PI).where_(x.lt(0), 0).replace(x.is_nan(), x)),
    });
    table.op("sgn", |c| match c.input()? {
        z if z.dtype().is_complex() => in_floats(c, |[z]| {
            let modulus = z.abs();
            z.map_parts(|part| part / modulus).replace(modulus.equals(0), 0)
        }),
        x => Ok(x.unary(Function::Sign)),
    });
}

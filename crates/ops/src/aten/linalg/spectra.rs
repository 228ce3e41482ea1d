//! Eigenvalues and singular values, and the rank and pseudo-inverse that follow from them.

use rushlight_ir::{DType, Reduction, Var};

use super::elimination::absent;
use super::matrix::{adjoint, adjoint_if, batch_with, columns, recompose, rows};
use super::routines::{self, Vectors};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.multi("linalg_svd _linalg_svd prims::svd", |c| {
        c.ignore(&["driver"]);
        let (a, complete) = (c.input()?, c.flag("full_matrices")?);
        if c.has("compute_uv") && !c.flag("compute_uv")? {
            return Ok(vec![absent(a, a.dtype()), singular_values(a), absent(a, a.dtype())]);
        }
        let [u, values, v] = svd(a, complete);
        Ok(vec![u, values, adjoint(v)])
    });
    table.op("linalg_svdvals", |c| {
        c.ignore(&["driver"]);
        Ok(singular_values(c.input()?))
    });
    table.multi("svd", |c| {
        let (a, complete) = (c.input()?, !c.flag("some")?);
        if c.flag("compute_uv")? {
            return Ok(svd(a, complete).into());
        }
        let [u, v] =
            [rows(a), columns(a)].map(|n| a.scalar(0).expand(&batch_with(a, &[n.clone(), n])));
        Ok(vec![u, singular_values(a), v])
    });

    table.multi("linalg_eigh _linalg_eigh", |c| {
        Ok(eigh(hermitian_input(c)?, c.optional("compute_v", Call::flag)?.unwrap_or(true)).into())
    });
    table.op("linalg_eigvalsh", |c| Ok(eigh(hermitian_input(c)?, false)[0]));
    table.multi("linalg_eig", |c| {
        let a = c.input()?;
        Ok(routines::eig(a, true).map(|part| part.cast(a.dtype().complex())).into())
    });
    table.op("linalg_eigvals _linalg_eigvals", |c| {
        let a = c.input()?;
        Ok(routines::eig(a, false)[0].cast(a.dtype().complex()))
    });

    table.op(
        "linalg_matrix_rank linalg_matrix_rank.tol_tensor linalg_matrix_rank.atol_rtol_tensor
         linalg_matrix_rank.atol_rtol_float",
        |c| {
            let a = c.input()?;
            let values = if c.flag("hermitian")? { eigh(a, false)[0] } else { singular_values(a) };
            let counted = significant(c, values)?.cast(DType::I64);
            Ok(counted.sum(&[counted.last_axis()]))
        },
    );
    table.op(
        "pinverse linalg_pinv linalg_pinv.rcond_tensor linalg_pinv.atol_rtol_tensor
         linalg_pinv.atol_rtol_float",
        |c| {
            let [u, values, v] = if c.flag("hermitian")? {
                let [values, vectors] = eigh(c.input()?, true);
                [vectors, values, vectors]
            } else {
                svd(c.input()?, false)
            };
            Ok(recompose(v, values.reciprocal().where_(significant(c, values)?, 0), u))
        },
    );
}

/// U, the singular values and V, in the precision of `a`.
pub fn svd(a: Var<'_>, complete: bool) -> [Var<'_>; 3] {
    let [u, values, v] =
        routines::svd(a, if complete { Vectors::Complete } else { Vectors::Reduced });
    [u.cast(a.dtype()), values.cast(a.dtype().real()), v.cast(a.dtype())]
}

pub fn singular_values(a: Var<'_>) -> Var<'_> {
    routines::svd(a, Vectors::None)[1].cast(a.dtype().real())
}

/// Eigenvalues and vectors from the lower triangle, in the precision of `a`.
pub fn eigh(a: Var<'_>, with_vectors: bool) -> [Var<'_>; 2] {
    let [values, vectors] = routines::eigh(a, with_vectors);
    let vectors = if with_vectors { vectors.cast(a.dtype()) } else { absent(a, a.dtype()) };
    [values.cast(a.dtype().real()), vectors]
}

/// The input, with the triangle that `UPLO` names as its lower one.
fn hermitian_input<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    match &*c.string("UPLO")? {
        letter @ ("L" | "l" | "U" | "u") => {
            Ok(adjoint_if(letter.eq_ignore_ascii_case("U"), c.input()?))
        }
        other => Err(format!("`UPLO` must be L or U, not {other}")),
    }
}

/// Which singular values or eigenvalues exceed the call's absolute and relative tolerances.
fn significant<'b>(c: &Call<'b>, values: Var<'b>) -> Result<Var<'b>> {
    let tolerance = |names: [&str; 2]| {
        let name = names.into_iter().find(|name| *c.arg(name) != Arg::None);
        name.map(|name| c.tensor_as(name, DType::F64).map(|x| x.unsqueeze(x.rank()))).transpose()
    };
    let (a, zero) = (c.input()?, c.builder.scalar(DType::F64, 0));
    let absolute = tolerance(["atol", "tol"])?.unwrap_or(zero);
    let epsilon = if values.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let relative = match tolerance(["rtol", "rcond"])? {
        Some(given) => given,
        None if c.has("tol") => zero,
        None => zero.where_(absolute.gt(0), zero.scalar(epsilon) * rows(a).maximum(columns(a))),
    };
    let sizes = values.abs().cast(DType::F64);
    let largest = sizes.reduce_keeping(Reduction::Max, &[sizes.last_axis()]);
    Ok(sizes.gt(absolute.maximum(relative * largest)))
}

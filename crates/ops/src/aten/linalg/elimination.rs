//! Triangular factorisations and determinants.

use rushlight_ir::{DType, Function, Reduction, Var};

use super::matrix::{
    adjoint_if, columns, diagonal, identity, join_triangles, leading, order, rows, shorter_side,
};
use super::routines::{self, Factors, require_success};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub const SINGULAR: &str = "the matrix is singular";

pub fn register(table: &mut Table<'_>) {
    table.multi("linalg_cholesky linalg_cholesky_ex cholesky", |c| {
        let (a, upper) = (c.input()?, c.flag("upper")?);
        let [lower, info] = routines::cholesky(adjoint_if(upper, a));
        let results = vec![adjoint_if(upper, lower).cast(a.dtype())];
        with_info(c, results, info, "the matrix is not positive-definite")
    });
    table.multi("linalg_lu_factor linalg_lu_factor_ex _lu_with_info", |c| {
        let (factors, info) = routines::lu(c.input()?, c.flag("pivot")?);
        with_info(c, published(factors, c.input()?).into(), info, SINGULAR)
    });
    table.multi("linalg_ldl_factor linalg_ldl_factor_ex", |c| {
        let (factors, info) = routines::ldl(c.input()?, c.flag("hermitian")?);
        with_info(c, published(factors, c.input()?).into(), info, SINGULAR)
    });
    table.multi("linalg_lu", |c| {
        let (a, pivot) = (c.input()?, c.flag("pivot")?);
        Ok(unpack(routines::lu(a, pivot).0, a.dtype(), pivot, true))
    });
    table.multi("lu_unpack", |c| {
        let factors = Factors { packed: c.input()?, pivots: c.tensor("LU_pivots")? };
        Ok(unpack(factors, c.input()?.dtype(), c.flag("unpack_pivots")?, c.flag("unpack_data")?))
    });
    table.multi("_linalg_check_errors", |c| {
        c.ignore(&["is_matrix"]);
        let name = c.string("api_name")?;
        let cause = match &name {
            _ if name.contains("cholesky") => "the matrix is not positive-definite",
            _ if name.contains("svd") || name.contains("eig") => "the iteration failed to converge",
            _ => SINGULAR,
        };
        require_success(c.input()?, &format!("{name}: {cause}"));
        Ok(Vec::new())
    });

    table.reads_strides("_linalg_det _linalg_slogdet");
    table.multi("linalg_det det _linalg_det", |c| {
        determinant(c, |sign, diagonal| vec![sign * product(diagonal)])
    });
    table.multi("linalg_slogdet slogdet _linalg_slogdet", |c| {
        determinant(c, |sign, diagonal| signed_logarithm(sign, diagonal).into())
    });
    table.multi("logdet", |c| {
        determinant(c, |sign, diagonal| {
            let [sign, logarithm] = signed_logarithm(sign, diagonal);
            vec![sign.log() + logarithm.cast(sign.dtype())]
        })
    });
}

/// Finishes an operator that can fail. One with `check_errors` also gives the failure codes.
pub fn with_info<'b>(
    c: &Call<'b>,
    mut results: Vec<Var<'b>>,
    info: Var<'b>,
    message: &str,
) -> Result<Vec<Var<'b>>> {
    if c.optional("check_errors", Call::flag)?.unwrap_or(true) && c.schema.name() != "_lu_with_info"
    {
        require_success(info, message);
    }
    results.extend(c.has("check_errors").then(|| info.cast(DType::I32)));
    Ok(results)
}

/// Factors of `a` in the dtypes that PyTorch gives them.
pub fn published<'b>(factors: Factors<'b>, a: Var<'b>) -> [Var<'b>; 2] {
    [factors.packed.cast(a.dtype()), factors.pivots.cast(DType::I32)]
}

/// What stands for a result that was not asked for.
pub fn absent(like: Var<'_>, dtype: DType) -> Var<'_> {
    like.builder.full(dtype, &[0.into()], 0)
}

/// P, L and U.
fn unpack(factors: Factors<'_>, dtype: DType, permutation: bool, triangles: bool) -> Vec<Var<'_>> {
    let a = factors.packed.cast(dtype);
    let (m, k, mut results) = (rows(a), shorter_side(a), vec![absent(a, dtype); 3]);
    if permutation {
        results[0] = routines::swap_rows(factors, identity(a, &m, &m), true).cast(dtype);
    }
    if triangles {
        results[1] = join_triangles(identity(a, &m, &k), leading(a, &m, &k));
        results[2] = join_triangles(leading(a, &k, &columns(a)), 0);
    }
    results
}

/// `combine` takes the sign of the row exchanges, and U's diagonal.
fn determinant<'b>(
    c: &Call<'b>,
    combine: impl FnOnce(Var<'b>, Var<'b>) -> Vec<Var<'b>>,
) -> Result<Vec<Var<'b>>> {
    let (a, gives_factors) = (c.input()?, c.schema.name().starts_with('_'));
    // PyTorch factors the transpose of a real row-major matrix, and traced gradients rely on that.
    let transposes = gives_factors
        && !a.dtype().is_complex()
        && c.backing.as_ref().ok_or("the matrix's strides are not known")?.layout.is_contiguous();
    let (factors, _) = routines::lu(adjoint_if(transposes, a), true);
    let diagonal = diagonal(factors.packed);
    let exchanged = factors.pivots.differs(c.builder.iota(order(a)) + 1);
    let sign = product(diagonal.scalar(1).replace(exchanged, -1));

    let narrowed =
        |x: Var<'b>| x.cast(if x.dtype().is_complex() { a.dtype() } else { a.dtype().real() });
    let mut results = Vec::from_iter(combine(sign, diagonal).into_iter().map(narrowed));
    if gives_factors {
        results.extend(published(factors, a));
    }
    Ok(results)
}

fn product(x: Var<'_>) -> Var<'_> {
    x.reduce(Reduction::Product, &[x.last_axis()])
}

fn signed_logarithm<'b>(sign: Var<'b>, diagonal: Var<'b>) -> [Var<'b>; 2] {
    let sizes = diagonal.abs();
    let signs = match diagonal.dtype().is_complex() {
        true => (diagonal / sizes.cast(diagonal.dtype())).replace(sizes.equals(0), 0),
        false => diagonal.unary(Function::Sign),
    };
    [sign * product(signs), sizes.log().sum(&[sizes.last_axis()])]
}

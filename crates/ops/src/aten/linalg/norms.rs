//! Norms of matrices, and condition numbers.

use rushlight_ir::{Expr, Reduction, Var};

use super::matrix::{batch_with, columns, order, rows};
use super::solving::invert;
use super::spectra::singular_values;
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

/// Those with a reduction take the largest of their kind, or the smallest.
#[derive(Clone, Copy)]
enum Norm {
    Frobenius,
    Nuclear,
    SingularValue(Reduction),
    ColumnSum(Reduction),
    RowSum(Reduction),
}

pub fn register(table: &mut Table<'_>) {
    table.op("linalg_matrix_norm linalg_matrix_norm.str_ord", |c| {
        over_axes(c, Norm::read(c, "ord")?)
    });
    table.op("nuclear_norm nuclear_norm.dim", |c| over_axes(c, Norm::Nuclear));
    table.op("linalg_norm.ord_str", |c| over_axes(c, Norm::read(c, "ord")?));
    table.op("linalg_norm", |c| {
        let axes = c.optional("dim", Call::ints)?.map_or(c.input()?.rank(), |axes| axes.len());
        let ord = match c.arg("ord") {
            Arg::None => 2.into(),
            _ if axes == 2 => return over_axes(c, Norm::read(c, "ord")?),
            ord => ord.clone(),
        };
        let [x, dim, keep, dtype] =
            ["self", "dim", "keepdim", "dtype"].map(|name| c.arg(name).clone());
        c.aten("linalg_vector_norm", &[x, ord, dim, keep, dtype])
    });
    table.op("linalg_cond linalg_cond.p_str", |c| {
        let norm = c.optional("p", Norm::read)?.unwrap_or(Norm::SingularValue(Reduction::Max));
        Ok(condition_number(c.input()?, norm))
    });
}

impl Norm {
    fn read(c: &Call<'_>, name: &str) -> Result<Norm> {
        if let Arg::String(text) = c.arg(name) {
            return match &**text {
                "fro" => Ok(Norm::Frobenius),
                "nuc" => Ok(Norm::Nuclear),
                _ => Err(format!("there is no matrix norm `{text}`")),
            };
        }
        let order = c.float(name)?;
        let extreme = if order < 0.0 { Reduction::Min } else { Reduction::Max };
        match order.abs() {
            1.0 => Ok(Norm::ColumnSum(extreme)),
            2.0 => Ok(Norm::SingularValue(extreme)),
            f64::INFINITY => Ok(Norm::RowSum(extreme)),
            _ => Err(format!("there is no matrix norm of order {order}")),
        }
    }

    fn of(self, a: Var<'_>) -> Var<'_> {
        let (down, across) = (a.rank().saturating_sub(2), a.last_axis());
        match self {
            Norm::Frobenius => a.abs().square().sum(&[down, across]).sqrt(),
            Norm::Nuclear => singular_values(a).sum(&[down]),
            Norm::SingularValue(which) => extreme(singular_values(a), which),
            Norm::ColumnSum(which) => extreme(a.abs().sum(&[down]), which),
            Norm::RowSum(which) => extreme(a.abs().sum(&[across]), which),
        }
    }
}

/// Over the last axis. The largest of no sizes is zero.
fn extreme(sizes: Var<'_>, which: Reduction) -> Var<'_> {
    if which == Reduction::Min {
        let any = Expr::less(0, sizes.size(sizes.last_axis()));
        sizes.builder.require(any, "an empty matrix has no norm of negative order", &[]);
    }
    sizes.reduce(which, &[sizes.last_axis()]).maximum(0)
}

fn over_axes<'b>(c: &Call<'b>, norm: Norm) -> Result<Var<'b>> {
    let x = c.input()?.cast(c.dtype_or(c.input()?.dtype())?);
    let axes = c.optional("dim", |c, name| c.axes(name, x.rank()))?;
    let axes = axes.unwrap_or_else(|| (0..x.rank()).collect());
    if axes.len() != 2 || x.dtype().is_integral() {
        return Err("a matrix norm takes two axes of real or complex floats".into());
    }
    let batch = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
    let norms = norm.of(x.permute(&[&batch[..], &axes].concat()).widened()).cast(x.dtype().real());
    Ok(if c.flag("keepdim")? { norms.reshape(&x.shape_keeping(&axes)) } else { norms })
}

fn condition_number(a: Var<'_>, norm: Norm) -> Var<'_> {
    let is_empty = Expr::equal(rows(a) * columns(a), 0);
    if is_empty.known().is_some_and(|empty| empty.is_true()) {
        return a.builder.full(a.dtype().real(), &batch_with(a, &[]), 0);
    }
    let product = match norm {
        Norm::SingularValue(which) => {
            let values = singular_values(a);
            let [most, least] = [Reduction::Max, Reduction::Min].map(|end| extreme(values, end));
            return if which == Reduction::Max { most / least } else { least / most };
        }
        Norm::Nuclear => {
            order(a);
            let values = singular_values(a);
            values.sum(&[values.last_axis()]) * values.reciprocal().sum(&[values.last_axis()])
        }
        _ => {
            let [inverse, info] = invert(a);
            (norm.of(a) * norm.of(inverse)).replace(info.gt(0), f64::INFINITY)
        }
    };
    product.replace(product.is_nan(), f64::INFINITY)
}

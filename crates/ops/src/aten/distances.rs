//! Distances between tensors, and between their rows.

use rushlight_ir::{DType, Expr, Indexing, Reduction, Type, Var};

use super::linalg::matrix::{batch_with, broadcast_batches, columns, rows};
use super::matmul::{factors, promoted_factors};
use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::inexact;
use crate::table::Table;

/// With more rows than this, PyTorch finds Euclidean distances through a matrix product.
const FEW_ROWS: i64 = 25;

pub fn register(table: &mut Table<'_>) {
    table.op("dist", |c| {
        let [a, b] = promoted_factors(c)?;
        c.aten("linalg_vector_norm", &[(a - b).into(), c.arg("p").clone()])
    });
    table.op("pairwise_distance", |c| {
        let [a, b] = promoted_factors(c)?;
        let gaps = (a - b).cast(inexact(a.dtype()));
        let gaps = (gaps.widened() + c.scalar("eps")?).cast(gaps.dtype());
        let [p, keep] = ["p", "keepdim"].map(|name| c.arg(name).clone());
        c.aten("linalg_vector_norm", &[gaps.into(), p, Arg::list([-1]), keep])
    });
    table.op("cosine_similarity", |c| {
        let [a, b] = promoted_factors(c)?;
        let (rank, least) = (a.rank().max(b.rank()), c.scalar("eps")?);
        let axis = c.axis("dim", rank)?;
        let both = c.builder.broadcast(&[a.with_rank(1), b.with_rank(1)]);
        let [x, y] = [both[0].widened(), both[1].widened()]
            .map(|x| x / x.square().reduce_keeping(Reduction::Sum, &[axis]).sqrt().maximum(&least));
        Ok((x * y).sum(&[axis]).cast(a.dtype()))
    });

    table.op("cdist _cdist_forward", |c| {
        let ([a, b], p) = (point_sets(factors(c, 0)?)?, exponent(c)?);
        let by_product = match c.optional("compute_mode", Call::int)?.unwrap_or(0) {
            0 => rows(a).hint().max(rows(b).hint()) > FEW_ROWS,
            1 => true,
            2 => false,
            other => return Err(format!("there is no compute mode {other}")),
        };
        Ok(if by_product && p == 2.0 { euclidean(a, b) } else { distances(a, b, p) })
    });
    table.op("_euclidean_dist", |c| point_sets(factors(c, 0)?).map(|[a, b]| euclidean(a, b)));
    table.op("_cdist_backward", |c| {
        let [a, b] = point_sets(factors(c, 1)?)?;
        Ok(gradient(a, b, [c.tensor("cdist")?, c.input()?], exponent(c)?))
    });

    table.op("pdist _pdist_forward", |c| {
        let [x, _] = point_sets([c.input()?; 2])?;
        Ok(distances(x, x, exponent(c)?).index(PAIRS, &ordered_pairs(x)))
    });
    table.op("_pdist_backward", |c| {
        let [x, _] = point_sets([c.tensor("self")?; 2])?;
        let squares = [c.tensor("pdist")?, c.input()?].map(|condensed| {
            let zeros = condensed.scalar(0).expand(&[rows(x), rows(x)]);
            let upper = zeros.scatter(PAIRS, &ordered_pairs(x), condensed, None);
            upper + upper.transposed()
        });
        Ok(gradient(x, x, squares, exponent(c)?))
    });
}

const PAIRS: Indexing = Indexing { axis: 0, wraps: false };

fn exponent(c: &Call<'_>) -> Result<f64> {
    Some(c.float("p")?).filter(|p| *p >= 0.0).ok_or_else(|| "`p` must not be negative".into())
}

/// Two batches of points with as many coordinates.
fn point_sets([a, b]: [Var<'_>; 2]) -> Result<[Var<'_>; 2]> {
    if !a.dtype().is_float() || a.dtype() != b.dtype() || a.rank().min(b.rank()) < 2 {
        return Err("the points must be the rows of matrices of one float dtype".into());
    }
    Ok([a, b.conform(&b.shape_with(b.last_axis(), columns(a)))])
}

fn euclidean<'b>(a: Var<'b>, b: Var<'b>) -> Var<'b> {
    let [own, other] =
        [a, b].map(|x| x.widened().square().reduce_keeping(Reduction::Sum, &[x.last_axis()]));
    (own + other.transposed() - a.matmul(b.transposed()) * 2).maximum(0).sqrt().cast(a.dtype())
}

fn distances<'b>(a: Var<'b>, b: Var<'b>, p: f64) -> Var<'b> {
    let points = broadcast_batches([a, b].map(|x| x.cast(DType::F64)));
    let result = Type::new(DType::F64, batch_with(points[0], &[rows(a), rows(b)]));
    a.builder.kernel("numerics::distances", &points, &[p.into()], vec![result])[0].cast(a.dtype())
}

/// The gradient for `a`, from the distances and the gradient for them.
fn gradient<'b>(a: Var<'b>, b: Var<'b>, of_pairs: [Var<'b>; 2], p: f64) -> Var<'b> {
    let [own, other] = broadcast_batches([a, b].map(|x| x.cast(DType::F64)));
    let shape = batch_with(own, &[rows(a), rows(b)]);
    let [found, weights] = of_pairs.map(|x| x.cast(DType::F64).expand(&shape));
    // The largest difference is found by comparison, so it must not have been rounded.
    let found = if p.is_infinite() { distances(own, other, p) } else { found };
    let (inputs, p) = ([own, other, found, weights], Expr::from(p));
    a.builder.kernel("numerics::distances_backward", &inputs, &[p], vec![own.ty()])[0]
        .cast(a.dtype())
}

/// The positions of both rows in each pair of different rows, in row-major order.
fn ordered_pairs(x: Var<'_>) -> [Var<'_>; 2] {
    let n = rows(x);
    let count = (&n * (&n - 1)).floor_div(2);
    // Counted from the end, the runs of pairs that share a first row have lengths 1, 2, 3…
    let back = -x.builder.iota(&count) + (count - 1);
    let run = (((back * 8 + 1).cast(DType::F64).sqrt() - 1) / 2).cast(DType::I64);
    [-run + (&n - 2), run * (run + 1) / 2 - back + (n - 1)]
}

//! Counting elements by value.

use rushlight_ir::{DType, Expr, Message, Reduction, Size, Var};

use crate::Result;
use crate::aten::sorting::search;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("bincount", |c| {
        let x = c.input()?.cast(DType::I64);
        let weights = match c.optional("weights", Call::tensor)? {
            Some(weights) if weights.dtype() == DType::F32 => weights.conform(&x.shape()),
            Some(weights) => weights.cast(DType::F64).conform(&x.shape()),
            None => x.scalar(1),
        };
        let length = (x.reduce_all(Reduction::Max).maximum(-1) + 1).maximum(c.size("minlength")?);
        Ok(tally(x, weights, length.item_as_length()))
    });
    table.op("histc", histc);
    table.multi("histogram.bin_ct histogram.bins_tensor", |c| histogram(c, c.input()?.along(0, 2)));
    table.multi("histogramdd histogramdd.int_bins histogramdd.TensorList_bins", |c| {
        histogram(c, points(c)?)
    });
    table.multi("_histogramdd_bin_edges", |c| Ok(histogram(c, points(c)?)?.split_off(1)));
    table.op("_histogramdd_from_bin_cts _histogramdd_from_bin_tensors", |c| {
        Ok(histogram(c, points(c)?)?[0])
    });
}

/// The total weight that falls into each of `length` bins.
fn tally<'b>(bins: Var<'b>, weights: Var<'b>, length: Size) -> Var<'b> {
    weights.scalar(0).expand(&[length]).put(0, bins, weights, Some(Reduction::Sum))
}

/// The input as `[points, coordinates]`.
fn points<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let x = c.input()?;
    Ok(x.merge(0..x.last_axis()))
}

/// The range to divide: the one given, or else that of the values. An empty one grows by `margin`.
fn outer_edges<'b>(values: Var<'b>, given: Option<[f64; 2]>, margin: f64) -> [Var<'b>; 2] {
    let is_empty = values.builder.scalar(DType::Bool, Expr::equal(values.count(), 0));
    let found = |reduction, fallback| {
        values.reduce_all(reduction).cast(DType::F64).replace(is_empty, fallback)
    };
    let [low, high] = match given {
        Some(range) => range.map(|edge| values.builder.scalar(DType::F64, edge)),
        None => [found(Reduction::Min, 0), found(Reduction::Max, 1)],
    };
    (low.le(high) & (high - low).lt(f64::INFINITY))
        .assert_all(Message::text("a histogram's range must be finite and in order"));
    let margin = low.scalar(margin).where_(low.equals(high), 0);
    [low - margin, high + margin]
}

fn histc<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, bins) = (c.input()?.flatten(), c.size("bins")?);
    let range = Some([c.float("min")?, c.float("max")?]).filter(|[low, high]| low != high);
    let values = if x.dtype().is_integral() { x.cast(DType::F64) } else { x };
    let [low, high] = outer_edges(values, range, 1.0).map(|edge| edge.cast(values.dtype()));
    let bin = ((values - low) * &bins / (high - low)).cast(DType::I64).minimum(&bins - 1);
    let inside = values.ge(low) & values.le(high);
    Ok(tally(bin.where_(inside, 0), inside.cast(DType::I64), bins).cast(x.dtype()))
}

/// The edges of the bins for each coordinate.
fn bin_edges<'b>(c: &Call<'b>, columns: &[Var<'b>]) -> Result<Vec<Var<'b>>> {
    if let Ok(edges) = c.tensors("bins") {
        return Ok(edges);
    }
    let (counts, range) = (c.counts("bins", columns.len())?, c.optional("range", Call::scalars)?);
    let bound = |position: usize| Some(range.as_ref()?.get(position)?.known()?.to_f64());
    let edges = |(axis, (column, count)): (usize, (&Var<'b>, usize))| {
        let given = bound(2 * axis).zip(bound(2 * axis + 1)).map(<[f64; 2]>::from);
        if range.is_some() && given.is_none() {
            return Err("the range needs two fixed numbers for each coordinate".into());
        }
        let [low, high] = outer_edges(*column, given, 0.5);
        let arguments = [low.into(), high.into(), (count + 1).into(), Arg::DType(column.dtype())];
        c.aten("linspace.Tensor_Tensor", &arguments)
    };
    columns.iter().zip(counts).enumerate().map(edges).collect()
}

/// The histogram, and then the edges of its bins on each axis.
fn histogram<'b>(c: &Call<'b>, points: Var<'b>) -> Result<Vec<Var<'b>>> {
    let rank = points.size(1).known_usize().filter(|&rank| rank <= rushlight_ir::MAX_RANK);
    let rank = rank.ok_or("the number of coordinates must be small, and fixed at export")?;
    let columns = Vec::from_iter((0..rank).map(|axis| points.select(1, axis)));
    let edges = bin_edges(c, &columns)?;
    if edges.len() != rank {
        return Err("each coordinate needs its own bins".into());
    }
    let shape = Vec::from_iter(edges.iter().map(|edges| edges.count() - 1));
    let mut bin = c.builder.full(DType::I64, &[points.size(0)], 0);
    let mut inside = c.builder.scalar(DType::Bool, true);
    for ((&values, &edges), count) in columns.iter().zip(&edges).zip(&shape) {
        // The last bin holds its upper edge too.
        bin = bin * count + search(edges, values, true).minimum(count) - 1;
        inside = inside & values.ge(edges.select(0, 0)) & values.le(edges.select(0, count));
    }
    let weights = c.optional("weight", Call::tensor)?.map_or(points.scalar(1), Var::flatten);
    let weights = weights.cast(DType::F64).where_(inside, 0);
    let mut totals = tally(bin.where_(inside, 0), weights, shape.iter().product()).reshape(&shape);
    if c.flag("density")? {
        totals = totals / totals.reduce_all(Reduction::Sum);
        for (axis, (edges, count)) in edges.iter().zip(&shape).enumerate() {
            let widths = edges.slice(0, 1, count, 1) - edges.slice(0, 0, count, 1);
            totals = totals / widths.cast(DType::F64).along(axis, rank);
        }
    }
    Ok([vec![totals.cast(points.dtype())], edges].concat())
}

//! Pooling to a given size.

use rushlight_ir::{Builder, DType, Expr, Reduction, Size, Var, Window, layout};

use super::indexed::largest_at;
use crate::Result;
use crate::aten::convolution::{batched, like_input};
use crate::aten::resampling::Taps;
use crate::call::Call;
use crate::table::Table;
use crate::windows::{flat_positions, max_positions, spatial_sizes};

pub fn register(table: &mut Table<'_>) {
    for axes in 1..=3 {
        table.op(&format!("adaptive_avg_pool{axes}d"), move |c| average(c, axes));
        table.multi(&format!("adaptive_max_pool{axes}d"), move |c| maximum(c, axes));
    }
    for axes in 2..=3 {
        let name = format!("_adaptive_avg_pool{axes}d");
        table.op(&name, move |c| average(c, axes));
        table.op(&format!("{name}_backward"), move |c| average_backward(c, axes));
    }
}

/// The batched input, and the sizes that it is pooled to.
fn geometry<'b>(c: &Call<'b>, axes: usize) -> Result<(Var<'b>, Vec<Size>)> {
    Ok((batched(c.input()?, axes)?, c.sizes_for("output_size", axes)?))
}

/// The window that does the job, if the sizes are known and divide evenly.
fn even_window(x: Var<'_>, counts: &[Size]) -> Option<Window> {
    let pairs = layout::known(&spatial_sizes(x))?.into_iter().zip(layout::known(counts)?);
    let divided = |(size, count): (usize, usize)| {
        (size > 0 && size.is_multiple_of(count)).then(|| size / count)
    };
    let (size, axes) = (pairs.map(divided).collect::<Option<Vec<_>>>()?, counts.len());
    Some(Window { stride: size.clone(), size, dilation: vec![1; axes], padding: vec![0; axes] })
}

/// Each of `count` windows over an axis, as `[count, longest]` positions and `[count, 1]` lengths.
/// A shorter window repeats its last position.
fn windows<'b>(builder: &'b Builder, size: &Size, count: &Size) -> (Var<'b>, Var<'b>) {
    builder.require(Expr::less(0, size), "an empty axis cannot be pooled", &[]);
    let (numbers, divisor) = (builder.positions(count, 0, 2), count.maximum(1));
    let starts = (numbers * size).floor_div(&divisor);
    let lasts = ((numbers + 1) * size - 1).floor_div(&divisor);
    let longest = (size.ceil_div(&divisor) + size.modulo(&divisor).minimum(1)).minimum(size);
    ((starts + builder.iota(longest)).minimum(lasts), lasts - starts + 1)
}

fn means<'b>(builder: &'b Builder, dtype: DType, size: &Size, count: &Size) -> Taps<'b> {
    let (indices, lengths) = windows(builder, size, count);
    let is_inside = builder.iota(indices.size(1)).lt(lengths);
    let weights = lengths.cast(dtype).reciprocal().where_(is_inside, 0);
    Taps { indices, weights, is_ragged: true }
}

fn average<'b>(c: &Call<'b>, axes: usize) -> Result<Var<'b>> {
    let (x, counts) = geometry(c, axes)?;
    let wide = x.widened();
    let pooled = if counts == spatial_sizes(x) {
        wide
    } else if counts.iter().all(|count| count.is(1)) {
        wide.mean_keeping(&Vec::from_iter(2..x.rank()))
    } else if let Some(window) = even_window(x, &counts) {
        let area = window.size.iter().copied().product::<Size>();
        wide.pool(Reduction::Sum, window, &counts) / area
    } else {
        (2..).zip(&counts).fold(wide, |x, (axis, count)| match count {
            _ if *count == x.size(axis) => x,
            _ if count.is(1) => x.mean_keeping(&[axis]),
            _ => means(c.builder, x.dtype(), &x.size(axis), count).apply(x, axis),
        })
    };
    Ok(like_input(pooled.cast(x.dtype()), c.input()?))
}

fn average_backward<'b>(c: &Call<'b>, axes: usize) -> Result<Var<'b>> {
    let (gradient, x) = (batched(c.input()?, axes)?, batched(c.tensor("self")?, axes)?);
    let spread = (2..x.rank()).fold(gradient.widened(), |gradient, axis| {
        let size = x.size(axis);
        means(c.builder, gradient.dtype(), &size, &gradient.size(axis))
            .spread(gradient, axis, &size)
    });
    Ok(like_input(spread.cast(x.dtype()), c.input()?))
}

fn maximum<'b>(c: &Call<'b>, axes: usize) -> Result<Vec<Var<'b>>> {
    let (input, (x, counts)) = (c.input()?, geometry(c, axes)?);
    let results = if let Some(window) = even_window(x, &counts) {
        let pooled = x.widened().pool(Reduction::Max, window.clone(), &counts);
        [pooled.cast(x.dtype()), max_positions(x.widened(), pooled, &window)]
    } else {
        let coordinates = counts.iter().enumerate().map(|(axis, count)| {
            let (positions, _) = windows(c.builder, &x.size(2 + axis), count);
            let mut shape = vec![Size::ONE; 2 * axes];
            (shape[axis], shape[axes + axis]) = (count.clone(), positions.size(1));
            positions.reshape(&shape)
        });
        let positions = flat_positions(c.builder, &Vec::from_iter(coordinates), &spatial_sizes(x));
        largest_at(x, x.merge(2..x.rank()).take(2, positions), positions)
    };
    Ok(results.map(|result| like_input(result, input)).into())
}

//! Pooling over windows of one size.

mod adaptive;
mod indexed;

use rushlight_ir::{DType, Reduction, Size, Var, Window};

use super::convolution::{batched, like_input};
use crate::Result;
use crate::call::Call;
use crate::table::Table;
use crate::windows::{Sliding, max_positions, spatial_sizes, spread_sums};

pub fn register(table: &mut Table<'_>) {
    adaptive::register(table);
    indexed::register(table);
    for axes in 1..=3 {
        table.op(&format!("max_pool{axes}d"), move |c| Ok(maximum(c, axes)?[0]));
        table
            .multi(&format!("max_pool{axes}d_with_indices"), move |c| Ok(maximum(c, axes)?.into()));
        table.op(&format!("avg_pool{axes}d"), move |c| average(c, axes));
    }
    for axes in 2..=3 {
        table.op(&format!("avg_pool{axes}d_backward"), move |c| average_backward(c, axes));
    }
    table.op("max_pool2d_backward", |c| {
        Ok(indexed::send_back(c.input()?, maximum(c, 2)?[1], c.tensor("self")?, 2))
    });
}

/// The batched input, the window, and how many of those fit each axis.
fn geometry<'b>(c: &Call<'b>, axes: usize) -> Result<(Var<'b>, Window, Vec<Size>)> {
    let size = c.counts("kernel_size", axes)?;
    let stride =
        if c.ints("stride")?.is_empty() { size.clone() } else { c.counts("stride", axes)? };
    let dilation = if c.has("dilation") { c.counts("dilation", axes)? } else { vec![1; axes] };
    let window = Window { size, stride, dilation, padding: c.counts("padding", axes)? };
    let (x, sliding) = (batched(c.tensor("self")?, axes)?, Sliding::from(&window).checked()?);
    let counts = sliding.counts(c.builder, &spatial_sizes(x), c.flag("ceil_mode")?);
    Ok((x, window, counts))
}

/// The largest elements and their positions.
fn maximum<'b>(c: &Call<'b>, axes: usize) -> Result<[Var<'b>; 2]> {
    let (input, (x, window, counts)) = (c.tensor("self")?, geometry(c, axes)?);
    let pooled = x.widened().pool(Reduction::Max, window.clone(), &counts);
    let positions = max_positions(x.widened(), pooled, &window);
    Ok([pooled.cast(x.dtype()), positions].map(|result| like_input(result, input)))
}

fn average<'b>(c: &Call<'b>, axes: usize) -> Result<Var<'b>> {
    let (x, window, counts) = geometry(c, axes)?;
    let divisors = divisors(c, x, &window, &counts)?;
    let means = x.widened().pool(Reduction::Sum, window, &counts) / divisors;
    Ok(like_input(means.cast(x.dtype()), c.input()?))
}

fn average_backward<'b>(c: &Call<'b>, axes: usize) -> Result<Var<'b>> {
    let (x, window, counts) = geometry(c, axes)?;
    let gradient = batched(c.input()?, axes)?.conform(&[&x.shape()[..2], &counts].concat());
    let shares = gradient.widened() / divisors(c, x, &window, &counts)?;
    let spread = spread_sums(shares, &window, &spatial_sizes(x));
    Ok(like_input(spread.cast(x.dtype()), c.input()?))
}

/// What each window's sum is divided by. Whatever reaches past the padding never counts.
fn divisors<'b>(c: &Call<'b>, x: Var<'b>, window: &Window, counts: &[Size]) -> Result<Var<'b>> {
    let (counts_padding, ceil_mode) = (c.flag("count_include_pad")?, c.flag("ceil_mode")?);
    let dtype = x.dtype().compute();
    match c.optional("divisor_override", Call::int)? {
        Some(0) => return Err("the divisor must not be zero".into()),
        Some(divisor) => return Ok(c.builder.scalar(dtype, divisor)),
        None => {}
    }
    let lengths = counts.iter().enumerate().map(|(axis, count)| {
        let (size, padding) = (window.size[axis], window.padding[axis]);
        if !ceil_mode && (counts_padding || padding == 0) {
            return c.builder.scalar(DType::I64, size);
        }
        let margin = Size::from(if counts_padding { padding } else { 0 });
        let starts = c.builder.positions(count, axis, counts.len()) * window.stride[axis] - padding;
        (starts + size).minimum(x.size(2 + axis) + &margin) - starts.maximum(margin * -1)
    });
    Ok(lengths.fold(c.builder.scalar(DType::I64, 1), |area, length| area * length).cast(dtype))
}

//! Pooling.

use rushlight_ir::{Reduction, Var, Window};

use super::convolution::window_counts;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    for axes in 1..=3 {
        table.op(&format!("max_pool{axes}d"), move |c| {
            let (x, window) = (c.input()?, window(c, axes)?);
            let batched = x.with_rank(axes + 2);
            let spatial = window_counts(batched, &window, c.flag("ceil_mode")?);
            let result = batched.pool(Reduction::Max, window, &spatial);
            Ok(if x.rank() == axes + 2 { result } else { result.squeeze(0) })
        });
        table.op(&format!("adaptive_avg_pool{axes}d"), adaptive_average);
    }
}

fn window(c: &Call<'_>, axes: usize) -> Result<Window> {
    let size = c.counts("kernel_size", axes)?;
    let stride =
        if c.ints("stride")?.is_empty() { size.clone() } else { c.counts("stride", axes)? };
    let dilation = if c.has("dilation") { c.counts("dilation", axes)? } else { vec![1; axes] };
    Ok(Window { size, stride, dilation, padding: c.counts("padding", axes)? })
}

fn adaptive_average<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, sizes) = (c.input()?, c.sizes("output_size")?);
    if !sizes.iter().all(|size| size.is(1)) {
        return Err("only an output size of 1 is supported".into());
    }
    let axes = Vec::from_iter(x.rank().saturating_sub(sizes.len())..x.rank());
    Ok(x.widened().mean_keeping(&axes).cast(x.dtype()))
}

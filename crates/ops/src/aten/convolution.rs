//! Convolutions.

use rushlight_ir::{Expr, Size, Var, Window, layout};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("conv1d conv2d conv3d convolution", convolution);
}

fn convolution<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, weight) = (c.input()?, c.tensor("weight")?);
    if c.flag("transposed")? {
        return Err("transposed convolution is not supported".into());
    }
    c.ignore(&["output_padding"]);
    let size = weight
        .shape()
        .get(2..)
        .and_then(layout::known)
        .ok_or("the window's size must be fixed at export")?;
    let axes = size.len();
    let window = Window {
        size,
        stride: c.counts("stride", axes)?,
        dilation: c.counts("dilation", axes)?,
        padding: c.counts("padding", axes)?,
    };
    let batched = x.with_rank(axes + 2).widened();
    let spatial = window_counts(batched, &window, false);
    let result = batched.convolution(weight.widened(), window, c.count("groups")?, &spatial);
    let result = c
        .optional("bias", Call::tensor)?
        .map_or(result, |bias| result + bias.widened().along(1, axes + 2));
    Ok(if x.rank() == axes + 2 { result } else { result.squeeze(0) }.cast(x.dtype()))
}

/// How many windows fit each spatial axis of a batched input that is padded alike on both sides.
/// With `ceil_mode`, a last partial window counts if it starts before the trailing padding.
pub fn window_counts(x: Var<'_>, window: &Window, ceil_mode: bool) -> Vec<Size> {
    let count = |axis: usize| {
        let (stride, padding) = (window.stride[axis], window.padding[axis]);
        let padded = x.size(axis + 2) + padding + padding;
        let slack = &padded - window.extent(axis);
        let count = match ceil_mode {
            true => (slack.ceil_div(stride) + 1).minimum((&padded - padding).ceil_div(stride)),
            false => slack.floor_div(stride) + 1,
        };
        let template = "a window of {} does not fit an axis of {}, padding included";
        x.builder.require(
            Expr::less(0, &count),
            template,
            &[window.extent(axis).into(), padded.into()],
        );
        count
    };
    (0..window.size.len()).map(count).collect()
}

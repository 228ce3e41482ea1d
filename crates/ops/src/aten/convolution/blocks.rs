//! Moves elements between the channels and the spatial axes.

use rushlight_ir::{Size, Var};

use super::batched;
use crate::Result;
use crate::call::Call;
use crate::table::Table;
use crate::windows::{Sliding, channels_first, channels_last, spatial_sizes};

pub fn register(table: &mut Table<'_>) {
    table.op("im2col", |c| {
        let (x, window) = (batched(c.input()?, 2)?, window(c)?);
        let counts = window.counts(c.builder, &spatial_sizes(x), false);
        let columns = window.patches(x, &counts, 0.0).permute(&[0, 5, 3, 4, 1, 2]);
        let shape = [x.size(0), columns.count_over(&[1, 2, 3]), counts.iter().product()];
        let columns = columns.reshape(&shape);
        Ok(if c.input()?.rank() == 3 { columns.squeeze(0) } else { columns })
    });
    table.op("col2im", add_columns);
    table.op("pixel_shuffle", shuffle_pixels);
    table.op("pixel_unshuffle", unshuffle_pixels);
    table.op("channel_shuffle native_channel_shuffle", |c| {
        let (x, groups) = (c.input()?, c.size("groups")?);
        let sizes = [groups.clone(), x.size(1).floor_div(groups.maximum(1))];
        let (pixels, last) = (channels_last(x), x.last_axis());
        Ok(channels_first(pixels.split_axis(last, &sizes).transposed().merge(last..last + 2)))
    });
}

fn window(c: &Call<'_>) -> Result<Sliding> {
    let list = |name| c.sizes_for(name, 2);
    let (size, stride) = (list("kernel_size")?, list("stride")?);
    Sliding { size, stride, dilation: list("dilation")?, padding: list("padding")? }.checked()
}

fn add_columns<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, window, sizes) = (batched(c.input()?, 1)?, window(c)?, c.sizes_for("output_size", 2)?);
    let counts = window.counts(c.builder, &sizes, false);
    let [height, width] = [0, 1].map(|axis| window.size[axis].clone());
    let channels = x.size(1).floor_div(&height * &width);
    let columns = x.split_axis(2, &counts).split_axis(1, &[channels, height, width]);
    let image = window.overlap_add(columns.widened().permute(&[0, 4, 5, 2, 3, 1]), &sizes);
    let image = image.cast(x.dtype());
    Ok(if c.input()?.rank() == 2 { image.squeeze(0) } else { image })
}

/// The input with all its leading axes as one batch, and the factor.
fn images<'b>(c: &Call<'b>, factor: &str) -> Result<(Var<'b>, Size)> {
    match (c.input()?.rank().checked_sub(3), c.count(factor)?) {
        (Some(leading), factor @ 1..) => Ok((c.input()?.merge(0..leading), factor.into())),
        _ => Err("shuffling pixels needs three axes and a positive factor".into()),
    }
}

/// Channels-last `pixels` with the leading axes of the input.
fn with_leading_axes<'b>(c: &Call<'b>, pixels: Var<'b>) -> Result<Var<'b>> {
    let shape = c.input()?.shape();
    Ok(channels_first(pixels).split_axis(0, &shape[..shape.len() - 3]))
}

fn shuffle_pixels<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, factor) = images(c, "upscale_factor")?;
    let channels = x.size(1).floor_div(&factor * &factor);
    let shape = [x.size(0), x.size(2) * &factor, x.size(3) * &factor, channels.clone()];
    let blocks = x.split_axis(1, &[channels, factor.clone(), factor]);
    with_leading_axes(c, blocks.permute(&[0, 4, 2, 5, 3, 1]).reshape(&shape))
}

fn unshuffle_pixels<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (x, factor) = images(c, "downscale_factor")?;
    let split =
        |x: Var<'b>, axis| x.split_axis(axis, &[x.size(axis).floor_div(&factor), factor.clone()]);
    with_leading_axes(c, split(split(x, 3), 2).permute(&[0, 2, 4, 1, 3, 5]).merge(3..6))
}

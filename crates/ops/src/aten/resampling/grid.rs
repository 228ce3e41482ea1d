//! Sampling on grids whose coordinates run from -1 to 1, and the grids of affine maps.

use rushlight_ir::{Expr, Size, Var};

use super::{Edges, Interpolation, Sampler};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;
use crate::windows::{channels_first, channels_last, spatial_sizes};

const SAMPLERS: &str = "grid_sampler grid_sampler_2d grid_sampler_3d _grid_sampler_2d_cpu_fallback
    cudnn_grid_sampler";
const GRADIENTS: &str = "grid_sampler_2d_backward grid_sampler_3d_backward
    _grid_sampler_2d_cpu_fallback_backward cudnn_grid_sampler_backward";

pub fn register(table: &mut Table<'_>) {
    table.op(SAMPLERS, |c| Ok(channels_first(sampler(c)?.0.values()).cast(images(c)?.dtype())));
    table.general(GRADIENTS, sampling_backward);
    table.op("affine_grid_generator cudnn_affine_grid_generator", |c| {
        let (theta, (batch, sizes)) = (c.input()?, grid_sizes(c)?);
        let maps = theta.widened().conform(&[batch, sizes.len().into(), (sizes.len() + 1).into()]);
        let moved = homogeneous_points(c, &sizes)?.matmul(maps.transposed());
        Ok(moved.split_axis(1, &sizes).cast(theta.dtype()))
    });
    table.op("affine_grid_generator_backward cudnn_affine_grid_generator_backward", |c| {
        let (gradient, (batch, sizes)) = (c.input()?, grid_sizes(c)?);
        let rows = gradient.reshape(&[batch, sizes.iter().product(), sizes.len().into()]);
        Ok(rows.transposed().matmul(homogeneous_points(c, &sizes)?).cast(gradient.dtype()))
    });
}

/// cuDNN's operators have no such argument, and always do.
fn aligns_corners(c: &Call<'_>) -> Result<bool> {
    Ok(!c.has("align_corners") || c.flag("align_corners")?)
}

fn images<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    c.tensor(if c.has("input") { "input" } else { "self" })
}

/// The sampler, and for each spatial axis how many pixels a unit of the grid spans.
fn sampler<'b>(c: &Call<'b>) -> Result<(Sampler<'b>, Vec<Var<'b>>)> {
    let (x, grid, at_centres) = (images(c)?.widened(), c.tensor("grid")?, aligns_corners(c)?);
    let mode = |name| Ok::<_, String>(c.optional(name, Call::count)?.unwrap_or(0));
    let interpolation = *[Interpolation::Linear, Interpolation::Nearest, Interpolation::Cubic]
        .get(mode("interpolation_mode")?)
        .ok_or("there is no such interpolation mode")?;
    let edges = *[Edges::Zeros, Edges::Repeated, Edges::Reflected { at_centres }]
        .get(mode("padding_mode")?)
        .ok_or("there is no such padding mode")?;
    if !(4..=5).contains(&x.rank()) || grid.rank() != x.rank() {
        return Err("the input and the grid must both have four or five axes".into());
    }
    let (sizes, last) = (spatial_sizes(x), grid.last_axis());
    let mut shape = grid.shape_with(0, x.size(0));
    shape[last] = sizes.len().into();
    // PyTorch rounds each step on the coordinates to the grid's dtype, except for cubics in a volume.
    let is_wide = sizes.len() == 3 && interpolation == Interpolation::Cubic;
    let grid = if is_wide { grid.widened() } else { grid }.conform(&shape);
    let (mut coordinates, mut scales) = (Vec::new(), Vec::new());
    for (axis, size) in sizes.iter().enumerate() {
        c.builder.require(Expr::less(0, size), "an empty image cannot be sampled", &[]);
        let scale = grid.scalar(size - usize::from(at_centres)) / 2;
        // A point lists its coordinates from the last axis backwards.
        let scaled = (grid.select(last, sizes.len() - 1 - axis) + 1) * scale;
        let places = if at_centres { scaled } else { scaled - 0.5 };
        coordinates.push(if sizes.len() == 3 { finite(places, size, edges) } else { places });
        scales.push(scale.widened());
    }
    Ok((Sampler::new(channels_last(x), &coordinates, interpolation, edges), scales))
}

/// In a volume, unlike an image, PyTorch lets no coordinate that is not finite turn a result into NaN.
fn finite<'b>(places: Var<'b>, size: &Size, edges: Edges) -> Var<'b> {
    let is_finite = places.abs().lt(f64::INFINITY);
    match edges {
        Edges::Zeros => places.where_(is_finite, size + 2),
        Edges::Repeated => places.replace(places.is_nan(), size - 1),
        Edges::Reflected { .. } => places.where_(is_finite, size - 1),
    }
}

fn sampling_backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    let ((sampler, scales), dtype) = (sampler(c)?, images(c)?.dtype());
    let gradient = channels_last(c.tensor("grad_output")?.widened());
    let of_axis = |axis: usize| sampler.coordinate_gradient(gradient, axis) * scales[axis];
    let of_grid = Vec::from_iter((0..scales.len()).rev().map(of_axis));
    let of_grid = c.builder.stack(&of_grid, gradient.last_axis());
    c.masked(&[channels_first(sampler.image_gradient(gradient)), of_grid].map(|x| x.cast(dtype)))
}

/// The batch size and the spatial sizes of an affine grid.
fn grid_sizes(c: &Call<'_>) -> Result<(Size, Vec<Size>)> {
    let sizes = match c.has("size") {
        true => c.sizes("size")?,
        false => ["N", "C", "H", "W"].iter().map(|name| c.size(name)).collect::<Result<_>>()?,
    };
    match &sizes[..] {
        [batch, _, spatial @ ..] if (2..=3).contains(&spatial.len()) => {
            Ok((batch.clone(), spatial.into()))
        }
        _ => Err("an affine grid needs four or five sizes".into()),
    }
}

/// A row for each pixel: its coordinates from the last axis backwards, and then a one.
fn homogeneous_points<'b>(c: &Call<'b>, sizes: &[Size]) -> Result<Var<'b>> {
    let (dtype, margin) = (c.input()?.dtype().compute(), usize::from(aligns_corners(c)?));
    let coordinates = sizes.iter().enumerate().rev().map(|(axis, size)| {
        let centred = c.builder.positions(size, axis, sizes.len()) * 2 - (size - 1);
        centred.cast(dtype) / (size - margin).maximum(1)
    });
    let columns =
        coordinates.chain([c.builder.scalar(dtype, 1)]).map(|column| column.expand(sizes));
    Ok(c.builder.stack(&Vec::from_iter(columns), sizes.len()).merge(0..sizes.len()))
}

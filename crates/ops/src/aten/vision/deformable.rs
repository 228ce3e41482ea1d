//! Convolution whose taps move by offsets that the data gives.

use rushlight_ir::{Size, Var, Window};

use crate::Result;
use crate::aten::resampling::{Edges, Interpolation, Sampler};
use crate::call::Call;
use crate::table::Table;
use crate::windows::{
    Sliding, channels_first, channels_last, spatial_sizes, transposed_convolution, weight_gradient,
};

pub fn register(table: &mut Table<'_>) {
    table.op("torchvision::deform_conv2d", |c| {
        let deformed = Deformed::of(c)?;
        let columns = deformed.columns(deformed.sampler.values() * deformed.mask);
        let (weight, counts) = (deformed.weight, spatial_sizes(columns));
        let sums = columns.convolution(weight, pointwise(), deformed.groups, &counts);
        let bias = c.tensor("bias")?.widened().conform(&[weight.size(0)]).along(1, 4);
        Ok((sums + bias).cast(c.input()?.dtype()))
    });
    table.multi("torchvision::_deform_conv2d_backward", backward);
}

fn pointwise() -> Window {
    Window { size: vec![1; 2], stride: vec![1; 2], dilation: vec![1; 2], padding: vec![0; 2] }
}

/// The taps are sampled as `[batch × offset groups, height, width, taps, channels of the group]`,
/// and then meet the weight in a pointwise convolution.
struct Deformed<'b> {
    sampler: Sampler<'b>,
    mask: Var<'b>,
    /// `[filters, taps × channels / groups, 1, 1]`.
    weight: Var<'b>,
    groups: usize,
    /// The batch size and the number of offset groups.
    images: [Size; 2],
}

impl<'b> Deformed<'b> {
    fn of(c: &Call<'b>) -> Result<Deformed<'b>> {
        let (x, weight) = (c.tensor("input")?.widened(), c.tensor("weight")?.widened());
        let (groups, offset_groups) = (c.count("groups")?, c.count("offset_groups")?);
        if [x.rank(), weight.rank()] != [4; 2] || groups == 0 || offset_groups == 0 {
            return Err("the input and the weight need four axes, and one group at least".into());
        }
        let pair = |name: &str| -> Result<_> {
            ["h", "w"].iter().map(|axis| c.size(&format!("{name}_{axis}"))).collect()
        };
        let (size, stride) = (spatial_sizes(weight), pair("stride")?);
        let window = Sliding { size, stride, dilation: pair("dilation")?, padding: pair("pad")? }
            .checked()?;
        let counts = window.counts(c.builder, &spatial_sizes(x), false);
        let (images, taps) = ([x.size(0), offset_groups.into()], weight.count_over(&[2, 3]));
        let by_tap = |name: &str, parts: usize| -> Result<Var<'b>> {
            let shape = [&[x.size(0), &taps * offset_groups * parts], &counts[..]].concat();
            let values = c.tensor(name)?.widened().conform(&shape);
            let values = values.split_axis(1, &[offset_groups.into(), taps.clone(), parts.into()]);
            Ok(values.merge(0..2).permute(&[0, 3, 4, 1, 2]))
        };
        let (offsets, numbers) = (by_tap("offset", 2)?, c.builder.iota(&taps));
        let steps = [numbers.floor_div(&window.size[1]), numbers.remainder(&window.size[1])];
        let coordinates = [0, 1].map(|axis| {
            let starts = c.builder.positions(&counts[axis], axis, 3) * &window.stride[axis];
            let regular = starts - &window.padding[axis] + steps[axis] * &window.dilation[axis];
            regular.cast(x.dtype()) + offsets.select(4, axis)
        });
        let by_group = x.split_axis(1, &[offset_groups.into(), x.size(1).floor_div(offset_groups)]);
        let pixels = channels_last(by_group.merge(0..2));
        c.ignore(&["mask"]);
        Ok(Deformed {
            sampler: Sampler::new(pixels, &coordinates, Interpolation::Linear, Edges::Zeros),
            mask: if c.flag("use_mask")? { by_tap("mask", 1)? } else { x.scalar(1) },
            weight: channels_last(weight).merge(1..4).unsqueeze(2).unsqueeze(3),
            groups,
            images,
        })
    }

    /// The samples as an image whose channels go by group, tap and channel.
    fn columns(&self, samples: Var<'b>) -> Var<'b> {
        let pixels = samples.split_axis(0, &self.images).move_axis(1, 4).merge(4..6);
        let channels = [self.groups.into(), pixels.size(4).floor_div(self.groups)];
        channels_first(pixels.split_axis(4, &channels).transpose(3, 4).merge(3..6))
    }

    /// The inverse of [`Deformed::columns`], for samples of this shape.
    fn samples(&self, columns: Var<'b>, shape: &[Size]) -> Var<'b> {
        let (taps, offset_groups) = (&shape[3], &self.images[1]);
        let channels = (offset_groups * &shape[4]).floor_div(self.groups);
        let pixels =
            channels_last(columns).split_axis(3, &[self.groups.into(), taps.clone(), channels]);
        let pixels = pixels.transpose(3, 4).merge(4..6);
        pixels.split_axis(4, &[offset_groups.clone(), shape[4].clone()]).move_axis(4, 1).merge(0..2)
    }
}

fn backward<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    c.ignore(&["bias"]);
    let (deformed, gradient, x) = (Deformed::of(c)?, c.input()?.widened(), c.tensor("input")?);
    let Deformed { sampler, mask, weight, groups, .. } = &deformed;
    let (values, counts) = (sampler.values(), spatial_sizes(gradient));
    let of_columns = transposed_convolution(gradient, *weight, &pointwise(), *groups, &counts);
    let of_masked = deformed.samples(of_columns, &values.shape());
    let of_values = of_masked * *mask;
    let of_weight =
        weight_gradient(deformed.columns(values * *mask), gradient, &pointwise(), *groups);
    let of_offsets = [0, 1].map(|axis| sampler.coordinate_gradient(of_values, axis));
    let (given_mask, offset) = (c.tensor("mask")?, c.tensor("offset")?);
    let gradients = [
        channels_first(sampler.image_gradient(of_values)).reshape(&x.shape()),
        channels_first(of_weight.reshape(&channels_last(c.tensor("weight")?).shape())),
        c.builder.stack(&of_offsets, 4).permute(&[0, 3, 4, 1, 2]).reshape(&offset.shape()),
        match c.flag("use_mask")? {
            true => channels_first((of_masked * values).sum(&[4])).reshape(&given_mask.shape()),
            false => given_mask.filled(0),
        },
        gradient.sum(&[0, 2, 3]),
    ];
    Ok(gradients.map(|gradient| gradient.cast(x.dtype())).into())
}

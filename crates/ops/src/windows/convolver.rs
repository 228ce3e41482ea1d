//! A convolution and its two adjoints. Where the window or the number of groups is known only at
//! run time, they are matrix products with a row for each window.

use rushlight_ir::{Size, Var, Window};

use super::{Sliding, channels_first, channels_last, spatial_sizes, transposed_convolution};

pub struct Convolver {
    pub window: Sliding,
    pub groups: Size,
}

impl Convolver {
    fn fixed(&self) -> Option<(Window, usize)> {
        self.window.fixed().zip(self.groups.known_usize())
    }

    /// Splits an axis into the groups and what each has.
    fn by_group<'b>(&self, x: Var<'b>, axis: usize) -> Var<'b> {
        x.split_axis(axis, &[self.groups.clone(), x.size(axis).floor_div(&self.groups)])
    }

    /// An image as `[groups, pixels, channels]`.
    fn pixel_rows<'b>(&self, x: Var<'b>) -> Var<'b> {
        self.by_group(channels_last(x).merge(0..self.window.axes() + 1), 1).transpose(0, 1)
    }

    /// The windows over an image as `[groups, windows, taps × channels]`.
    fn window_rows<'b>(&self, x: Var<'b>, counts: &[Size]) -> Var<'b> {
        let (patches, axes) = (self.window.patches(x, counts, 0.0), self.window.axes());
        self.by_group(patches.merge(0..axes + 1).merge(1..axes + 1), 2).move_axis(2, 0).merge(2..4)
    }

    /// A weight as `[groups, filters, taps × channels]`.
    fn filter_rows<'b>(&self, weight: Var<'b>) -> Var<'b> {
        self.by_group(channels_last(weight).merge(1..weight.rank()), 0)
    }

    /// `counts` gives the result's spatial sizes.
    pub fn convolve<'b>(&self, x: Var<'b>, weight: Var<'b>, counts: &[Size]) -> Var<'b> {
        if let Some((window, groups)) = self.fixed() {
            let filters = weight.size(0).floor_div(groups) * groups;
            return x.convolution(
                weight.conform(&weight.shape_with(0, filters)),
                window,
                groups,
                counts,
            );
        }
        let sums = self.window_rows(x, counts).matmul(self.filter_rows(weight).transposed());
        let shape = [&[x.size(0)], counts, &[weight.size(0)]].concat();
        channels_first(sums.transpose(0, 1).reshape(&shape))
    }

    /// The adjoint in the input, whose spatial `sizes` are given.
    pub fn transposed<'b>(&self, x: Var<'b>, weight: Var<'b>, sizes: &[Size]) -> Var<'b> {
        if let Some((window, groups)) = self.fixed() {
            return transposed_convolution(x, weight, &window, groups, sizes);
        }
        let rows = self.pixel_rows(x).matmul(self.filter_rows(weight));
        let rows = rows.split_axis(2, &[self.window.size.iter().product(), weight.size(1)]);
        let (counts, channels) = (spatial_sizes(x), weight.size(1) * &self.groups);
        let shape = [&[x.size(0)], &counts[..], &self.window.size, &[channels]].concat();
        self.window.overlap_add(rows.move_axis(0, 2).reshape(&shape), sizes)
    }

    /// The adjoint in the weight.
    pub fn weight_gradient<'b>(&self, x: Var<'b>, gradient: Var<'b>) -> Var<'b> {
        let (axes, counts) = (self.window.axes(), spatial_sizes(gradient));
        let (filters, channels) = (gradient.size(1), x.size(1).floor_div(&self.groups));
        let shape = [&[filters.clone(), channels.clone()], &self.window.size[..]].concat();
        if x.size(1) == self.groups && filters == self.groups {
            let factors = (0..axes).fold(channels_last(gradient), |x, _| x.unsqueeze(1 + axes));
            let terms = self.window.patches(x, &counts, 0.0) * factors;
            return terms.sum(&Vec::from_iter(0..=axes)).move_axis(axes, 0).reshape(&shape);
        }
        let rows = self.pixel_rows(gradient).transposed();
        // The taps must get behind the channels: in the patches or in the result, whichever is smaller.
        if rows.size(2).hint() <= rows.size(1).hint() {
            let patches = self.window.patches(x, &counts, 0.0).move_axis(2 * axes + 1, axes + 1);
            let columns = self.by_group(patches.merge(0..axes + 1).merge(1..axes + 2), 1);
            return rows.matmul(columns.transpose(0, 1)).cast(x.dtype()).reshape(&shape);
        }
        let sums = rows.matmul(self.window_rows(x, &counts)).cast(x.dtype());
        channels_first(sums.reshape(&[&[filters], &self.window.size[..], &[channels]].concat()))
    }
}

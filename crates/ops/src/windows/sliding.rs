//! Where a window goes, and what it covers.

use rushlight_ir::{Builder, Expr, Indexing, Layout, Reduction, Size, Var, Window, layout};

use super::{channels_first, channels_last};

/// PyTorch's kernels take a window's numbers as 32-bit integers, and ours rely on some such bound.
const LARGEST_NUMBER: i32 = i32::MAX;

/// A [`Window`] whose numbers may be known only at run time.
pub struct Sliding {
    pub size: Vec<Size>,
    pub stride: Vec<Size>,
    pub dilation: Vec<Size>,
    pub padding: Vec<Size>,
}

impl From<&Window> for Sliding {
    fn from(window: &Window) -> Sliding {
        let lists = [&window.size, &window.stride, &window.dilation, &window.padding];
        let [size, stride, dilation, padding] =
            lists.map(|list| list.iter().map(|&number| number.into()).collect());
        Sliding { size, stride, dilation, padding }
    }
}

impl Sliding {
    /// The window, unless its numbers are known to be out of range.
    pub fn checked(self) -> Result<Sliding, String> {
        let lists = [("size", &self.size), ("stride", &self.stride), ("dilation", &self.dilation)];
        let lists = lists.map(|(name, list)| (name, list, 1));
        for (name, list, least) in lists.into_iter().chain([("padding", &self.padding, 0)]) {
            let mut known = list.iter().filter_map(Size::known);
            if let Some(number) = known.find(|n| !(least..=LARGEST_NUMBER.into()).contains(n)) {
                return Err(format!("a window's {name} cannot be {number}"));
            }
        }
        Ok(self)
    }

    pub fn fixed(&self) -> Option<Window> {
        Some(Window {
            size: layout::known(&self.size)?,
            stride: layout::known(&self.stride)?,
            dilation: layout::known(&self.dilation)?,
            padding: layout::known(&self.padding)?,
        })
    }

    pub fn axes(&self) -> usize {
        self.size.len()
    }

    /// How many elements of the padded axis `count` windows span.
    pub fn reach(&self, axis: usize, count: &Size) -> Size {
        (count - 1) * &self.stride[axis] + (&self.size[axis] - 1) * &self.dilation[axis] + 1
    }

    /// How many windows fit each axis of these sizes, when it is padded alike on both sides.
    /// With `ceil_mode`, a last partial window counts if it starts before the trailing padding.
    pub fn counts(&self, builder: &Builder, sizes: &[Size], ceil_mode: bool) -> Vec<Size> {
        let count = |(axis, size): (usize, &Size)| {
            let (stride, padding) = (&self.stride[axis], &self.padding[axis]);
            let (padded, extent) = (size + padding * 2, self.reach(axis, &Size::ONE));
            let slack = &padded - &extent;
            let count = match ceil_mode {
                true => (slack.ceil_div(stride) + 1).minimum((size + padding).ceil_div(stride)),
                false => slack.floor_div(stride) + 1,
            };
            let template = "a window of {} does not fit an axis of {}, padding included";
            builder.require(Expr::less(0, &count), template, &[extent.into(), padded.into()]);
            count
        };
        sizes.iter().enumerate().map(count).collect()
    }

    /// The padding after an axis of `size` that `count` windows reach into.
    fn trailing_padding(&self, axis: usize, size: &Size, count: &Size) -> Size {
        (self.reach(axis, count) - &self.padding[axis] - size).maximum(0)
    }

    /// What each window holds, as `[batch, windows…, taps…, channels]`, with `fill` for padding.
    pub fn patches<'b>(&self, x: Var<'b>, counts: &[Size], fill: f64) -> Var<'b> {
        let padded = counts.iter().enumerate().fold(channels_last(x), |x, (axis, count)| {
            let after = self.trailing_padding(axis, &x.size(1 + axis), count);
            x.pad(1 + axis, &self.padding[axis], after, fill)
        });
        let own = Layout::contiguous(&padded.shape()).strides;
        let scaled =
            |steps: &[Size]| Vec::from_iter(own[1..].iter().zip(steps).map(|(a, b)| a * b));
        padded.strided(Layout {
            shape: [&[x.size(0)], counts, &self.size, &[x.size(1)]].concat(),
            strides: [&own[..1], &scaled(&self.stride), &scaled(&self.dilation), &[Size::ONE]]
                .concat(),
            offset: Size::ZERO,
        })
    }

    /// The adjoint of [`Sliding::patches`]: adds them up into an image of these spatial `sizes`.
    pub fn overlap_add<'b>(&self, patches: Var<'b>, sizes: &[Size]) -> Var<'b> {
        let (builder, axes) = (patches.builder, self.axes());
        let (mut shape, mut indices) = (vec![patches.size(0)], Vec::new());
        for (axis, size) in sizes.iter().enumerate() {
            let count = patches.size(1 + axis);
            shape.push(self.trailing_padding(axis, size, &count) + size + &self.padding[axis]);
            let starts = builder.positions(count, axis, 2 * axes) * &self.stride[axis];
            let taps = builder.positions(&self.size[axis], axes + axis, 2 * axes);
            indices.push(starts + taps * &self.dilation[axis]);
        }
        shape.push(patches.size(patches.last_axis()));
        let (zeros, indexing) =
            (patches.scalar(0).expand(&shape), Indexing { axis: 1, wraps: false });
        let padded = zeros.scatter(indexing, &indices, patches, Some(Reduction::Sum));
        let cut = |x: Var<'b>, axis: usize| x.slice(1 + axis, &self.padding[axis], &sizes[axis], 1);
        channels_first((0..axes).fold(padded, cut))
    }
}

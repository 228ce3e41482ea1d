//! Pooling of regions of interest, each over a grid of bins.

use rushlight_ir::{DType, Expr, Function, Indexing, Reduction, Size, Type, Var};

use super::floats;
use crate::Result;
use crate::call::Call;
use crate::table::Table;
use crate::windows::{channels_first, channels_last};

pub fn register(table: &mut Table<'_>) {
    table.op("torchvision::roi_align", |c| Ok(average(c)?[0]));
    table.multi("torchvision::ps_roi_align torchvision::ps_roi_pool", |c| Ok(average(c)?.into()));
    table.op(
        "torchvision::_roi_align_backward torchvision::_ps_roi_align_backward
        torchvision::_ps_roi_pool_backward",
        average_backward,
    );
    table.multi("torchvision::roi_pool", maximum);
    table.op("torchvision::_roi_pool_backward", maximum_backward);
}

/// The bins of each region, in the form that the routines take.
struct Bins<'b> {
    /// The shape of the images.
    shape: [Size; 4],
    /// Whether each bin of a region reads channels of its own.
    is_position_sensitive: bool,
    images: Var<'b>,
    /// For the rows and then the columns, `[regions, bins, 3]`: a start, a length and a sample count.
    spans: [Var<'b>; 2],
}

impl<'b> Bins<'b> {
    fn of(c: &Call<'b>) -> Result<Bins<'b>> {
        let shape = match c.has("input") {
            true => c.input()?.shape(),
            false => {
                let names = ["batch_size", "channels", "height", "width"];
                names.iter().map(|name| c.size(name)).collect::<Result<_>>()?
            }
        };
        let shape: [Size; 4] = shape.try_into().map_err(|_| "the input needs four axes")?;
        let regions = floats(c, "rois")?.cast(c.input()?.dtype().compute());
        let regions = regions.conform(&[regions.size(0), 5.into()]);
        let is_position_sensitive = c.schema.name().contains("ps_roi");
        let corners = regions * c.scalar("spatial_scale")?;
        let spans = |name: &str, first: usize, size: &Size| {
            let count = c.size(name)?;
            c.builder.require(Expr::less(0, &count), "a region needs one bin at least", &[]);
            let edges = [first, first + 2].map(|column| corners.narrow(1, column, 1));
            let numbers = c.builder.iota(&count).cast(corners.dtype());
            let parts = match c.has("sampling_ratio") {
                true => sampled(c, edges, numbers, is_position_sensitive)?,
                false => whole_pixels(c, edges, numbers, size, is_position_sensitive),
            };
            Ok::<_, String>(c.builder.stack(&c.builder.broadcast(&parts), 2))
        };
        let spans = [spans("pooled_height", 2, &shape[2])?, spans("pooled_width", 1, &shape[3])?];
        Ok(Bins {
            shape,
            is_position_sensitive,
            images: regions.select(1, 0).cast(DType::I64),
            spans,
        })
    }

    /// How the channels of the images split into those of a bin, and groups.
    fn channels_and_groups(&self) -> [Size; 2] {
        let [rows, columns] = self.spans.map(|spans| spans.size(1));
        let groups = if self.is_position_sensitive { rows * columns } else { Size::ONE };
        [self.shape[1].floor_div(groups.maximum(1)), groups]
    }

    /// The images as the routines take them.
    fn pixels(&self, images: Var<'b>) -> Var<'b> {
        channels_last(images).split_axis(3, &self.channels_and_groups()).transposed()
    }

    fn result_shape(&self) -> [Size; 4] {
        let ([rows, columns], [channels, _]) = (self.spans, self.channels_and_groups());
        [rows.size(0), rows.size(1), columns.size(1), channels]
    }

    fn call(&self, routine: &str, x: Var<'b>, result: Type) -> Var<'b> {
        let inputs = [x, self.images, self.spans[0], self.spans[1]];
        x.builder.kernel(routine, &inputs, &[], vec![result])[0]
    }

    /// How many samples each bin has.
    fn counts(&self) -> Var<'b> {
        let [rows, columns] = self.spans.map(|spans| spans.narrow(2, 2, 1));
        rows.unsqueeze(2) * columns.unsqueeze(1)
    }

    /// What each bin's sum is divided by. Only `ps_roi_align` lets an empty one give NaN.
    fn divisors(&self, c: &Call<'b>) -> Var<'b> {
        let may_be_zero = self.is_position_sensitive && c.has("sampling_ratio");
        if may_be_zero { self.counts() } else { self.counts().maximum(1) }
    }
}

/// Equal bins between two edges, with a given number of samples or about one for each pixel.
fn sampled<'b>(
    c: &Call<'b>,
    edges: [Var<'b>; 2],
    numbers: Var<'b>,
    is_position_sensitive: bool,
) -> Result<[Var<'b>; 3]> {
    let is_aligned = is_position_sensitive || c.flag("aligned")?;
    let [start, end] = edges.map(|edge| if is_aligned { edge - 0.5 } else { edge });
    let extent = if is_aligned { end - start } else { (end - start).maximum(1) };
    let (length, ratio) = (extent / numbers.size(0), c.int("sampling_ratio")?);
    let samples = if ratio > 0 { length.scalar(ratio) } else { length.ceil() };
    Ok([start + numbers * length, length, samples])
}

/// Bins that are widened to whole pixels, with a sample on each.
fn whole_pixels<'b>(
    c: &Call<'b>,
    edges: [Var<'b>; 2],
    numbers: Var<'b>,
    size: &Size,
    is_position_sensitive: bool,
) -> [Var<'b>; 3] {
    let [start, end] =
        edges.map(|edge| (edge.abs() + 0.5).floor().binary(Function::CopySign, edge));
    let length = (end - start + usize::from(!is_position_sensitive)).maximum(1) / numbers.size(0);
    // `ps_roi_pool` never reads the last row or column, although its gradient writes to them.
    let limit = size - usize::from(is_position_sensitive && c.has("input"));
    let [first, past] = [(numbers * length).floor(), ((numbers + 1) * length).ceil()]
        .map(|edge| (edge + start).maximum(0).minimum(&limit));
    [first - 0.5, past - first, past - first]
}

/// The mean of each bin, and the channel that it comes from where bins have their own.
fn average<'b>(c: &Call<'b>) -> Result<[Var<'b>; 2]> {
    let (x, bins) = (floats(c, "input")?, Bins::of(c)?);
    let result = Type::new(x.dtype(), bins.result_shape());
    let sums = bins.call("reference::sum_bins", bins.pixels(x), result);
    let means = channels_first(sums / bins.divisors(c)).cast(c.input()?.dtype());
    let shape = means.shape();
    let channels = c.builder.iota(means.count_over(&[1, 2, 3])).reshape(&shape[1..]);
    Ok([means, channels.cast(DType::I32).expand(&shape)])
}

fn average_backward<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    c.ignore(&["channel_mapping"]);
    let (gradient, bins) = (channels_last(floats(c, "grad")?), Bins::of(c)?);
    let shares = gradient.conform(&bins.result_shape()) / bins.divisors(c);
    let ([batch, _, height, width], [channels, groups]) = (&bins.shape, bins.channels_and_groups());
    let pixels = Type::new(shares.dtype(), [batch, height, width, &groups, &channels]);
    let sums = bins.call("reference::spread_bins", shares, pixels);
    Ok(channels_first(sums.transposed().merge(3..5)).conform(&bins.shape).cast(c.input()?.dtype()))
}

fn maximum<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    let (x, bins) = (floats(c, "input")?, Bins::of(c)?);
    let (pixels, result) = (bins.pixels(x), Type::new(DType::I64, bins.result_shape()));
    let offsets = bins.call("reference::largest_in_bins", pixels, result);
    let is_missing = offsets.lt(0);
    let fallbacks = x.scalar(0).replace(bins.counts().gt(0), f64::from(f32::MIN));
    let largest = pixels.flatten().take(0, offsets.maximum(0)).replace(is_missing, fallbacks);
    let places =
        offsets.floor_div(x.size(1).maximum(1)).remainder(x.count_over(&[2, 3]).maximum(1));
    let places = places.replace(is_missing, -1).cast(DType::I32);
    Ok([largest.cast(c.input()?.dtype()), places].map(channels_first).into())
}

fn maximum_backward<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (gradient, bins) = (floats(c, "grad")?, Bins::of(c)?);
    let (places, [batch, channels, height, width]) = (c.tensor("argmax")?, &bins.shape);
    let zeros = gradient.scalar(0).expand(&[batch.clone(), channels.clone(), height * width]);
    let indices = [bins.images.along(0, 4), c.builder.positions(channels, 1, 4), places.maximum(0)];
    let (shares, indexing) = (gradient.where_(places.ge(0), 0), Indexing { axis: 0, wraps: false });
    let sums = zeros.scatter(indexing, &indices, shares, Some(Reduction::Sum));
    Ok(sums.reshape(&bins.shape).cast(c.input()?.dtype()))
}

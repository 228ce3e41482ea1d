//! Matrix products, convolutions and pools.

use rushlight_ir::{Reduction, Size, Window};

use super::scalar::{identity, wide_name};
use super::source::{Group, Source};
use super::{Generated, THREADS, count};
use crate::plan::Task;

/// Large tiles are used only if there are enough of them to occupy a GPU.
const FEWEST_LARGE_TILES: i64 = 128;

/// Calls the template of tiled products, with the functions `left`, `right` and `put`.
fn tiled(
    mut source: Source,
    kind: &'static str,
    sizes: [Size; 4],
    tensor_cores: bool,
) -> Generated {
    let [batch, rows, columns, depth] = &sizes;
    let blocks = |scale: usize| batch * rows.ceil_div(32 * scale) * columns.ceil_div(32 * scale);
    let scale = if blocks(2).hint() >= FEWEST_LARGE_TILES { 2 } else { 1 };
    let sizes = [source.divisor(rows), source.divisor(columns), source.size(depth)].join(", ");
    source.line(format!("multiply<{scale}, {tensor_cores}>({sizes}, left, right, put);"));
    source.finish(kind, &blocks(scale), THREADS)
}

pub fn matmul(mut source: Source, task: &Task, tensor_cores: bool) -> Generated {
    let (left, right) = (&task.inputs[0], &task.inputs[1]);
    let (last, split) = (left.shape.len() - 1, right.shape.len() - 2);
    let groups = [Group::from_iter(0..split), (split..last).collect(), vec![last]];
    source.reader("left", left, &groups);
    source.reader("right", right, &[groups[0].clone(), vec![split + 1], vec![split]]);
    source.writer(&task.epilogue, &groups);
    source.line("const auto &put = write;");
    let [batch, rows, depth] = groups.map(|group| count(&left.shape, &group));
    tiled(source, "product", [batch, rows, right.shape[split + 1].clone(), depth], tensor_cores)
}

/// The axes of `[batch, channels, spatial…]` that make a row of a product, and the channels.
fn rows_and_channels(rank: usize) -> [Group; 2] {
    [[0].into_iter().chain(2..rank).collect(), vec![1]]
}

/// Defines `write(row, channel, own)`, and `tapped(row, channel, tap)`, which gives what the window
/// of a row of the result has at a tap. Gives the numbers of rows and of taps.
fn windows(source: &mut Source, task: &Task, window: &Window, padding: &str) -> [Size; 2] {
    let (x, shape) = (&task.inputs[0], task.targets[0].shape());
    let groups = rows_and_channels(shape.len());
    let rows = Vec::from_iter(groups[0].iter().map(|&axis| shape[axis].clone()));
    let taps = Vec::from_iter(window.size.iter().map(|&size| Size::from(size)));
    source.reader("image", x, &Vec::from_iter((0..shape.len()).map(|axis| vec![axis])));
    source.writer(&task.epilogue, &groups);
    source.line("const auto tapped = [&](I row, I channel, I tap) {");
    let mut arguments = source.coordinate("row", &rows, 0) + ", channel";
    for axis in 0..taps.len() {
        let own = [window.stride[axis], window.dilation[axis], window.padding[axis]];
        source.allow(&(&rows[axis + 1] * own[0] + &taps[axis] * own[1]));
        let [stride, dilation, before] = own.map(|number| source.size(&number.into()));
        let (at, tap) =
            (source.coordinate("row", &rows, axis + 1), source.coordinate("tap", &taps, axis));
        let size = source.size(&x.shape[axis + 2]);
        source
            .line(format!("  const I p{axis} = {at} * {stride} + {tap} * {dilation} - {before};"));
        source.line(format!("  if (p{axis} < 0 || p{axis} >= {size}) return {padding};"));
        arguments += &format!(", p{axis}");
    }
    source.line(format!("  return wide(image({arguments}));"));
    source.line("};");
    [rows.iter().product(), taps.iter().product()]
}

/// Sums or otherwise reduces `term(row, channel, k)`, with a thread for each result.
fn direct(
    mut source: Source,
    task: &Task,
    kind: &'static str,
    reduction: Reduction,
    [rows, depth]: [Size; 2],
) -> Generated {
    let target = &task.targets[0];
    let sizes = [rows, target.shape()[1].clone()];
    let items = sizes.iter().product();
    let has_channels_last = target.layout.order().last() == Some(&1);
    let nested = if has_channels_last { sizes } else { [sizes[1].clone(), sizes[0].clone()] };
    let row_axis = usize::from(!has_channels_last);
    let place =
        [row_axis, 1 - row_axis].map(|axis| source.coordinate("at", &nested, axis)).join(", ");
    let (count, depth) = (source.size(&items), source.size(&depth));
    let identity = identity(reduction, task.inputs[0].dtype());
    source.line(format!("const auto read = [&](I at, I k) {{ return term({place}, k); }};"));
    source.line(format!("const auto put = [&](I at, auto own) {{ write({place}, own); }};"));
    source.line(format!("reduce<1>({count}, {depth}, {identity}, {reduction:?}(), read, put);"));
    source.finish(kind, &items, 1)
}

pub fn pool(mut source: Source, task: &Task, reduction: Reduction, window: &Window) -> Generated {
    let sizes = windows(&mut source, task, window, &identity(reduction, task.inputs[0].dtype()));
    source.line("const auto &term = tapped;");
    direct(source, task, "pool", reduction, sizes)
}

/// Defines the factors of a convolution as a product for each group: `left(group, row, k)` and
/// `right(group, column, k)`, where `k` goes through the channels of each tap. Gives its sizes.
fn factors(source: &mut Source, task: &Task, window: &Window, groups: usize) -> [Size; 4] {
    let weight = &task.inputs[1];
    let [rows, taps] = windows(source, task, window, &format!("{}(0)", wide_name(weight.dtype())));
    let (columns, channels) = (weight.shape[0].floor_div(groups), &weight.shape[1]);
    source.reader("weight", weight, &[vec![0], (2..weight.shape.len()).chain([1]).collect()]);
    source.allow(&weight.shape[0]);
    source.allow(&task.inputs[0].shape[1]);
    let (width, depth) = (source.divisor(&columns), source.divisor(channels));
    source.line(format!("const I width = {width}, depth = {depth};"));
    source.line("const auto left = [&](I group, I row, I k) {");
    source.line("  return tapped(row, group * depth + k % depth, k / depth);");
    source.line("};");
    source.line("const auto right = [&](I group, I column, I k) {");
    source.line("  return wide(weight(group * width + column, k));");
    source.line("};");
    [groups.into(), rows, columns, taps * channels]
}

pub fn convolution(mut source: Source, task: &Task, window: &Window, groups: usize) -> Generated {
    let [_, rows, _, depth] = factors(&mut source, task, window, groups);
    source.line("const auto term = [&](I row, I channel, I k) {");
    source.line("  return times(left(channel / width, row, k), right(0, channel, k));");
    source.line("};");
    direct(source, task, "convolution", Reduction::Sum, [rows, depth])
}

/// An implicit GEMM: the windows are read as the rows of a matrix that is never stored.
pub fn tiled_convolution(
    mut source: Source,
    task: &Task,
    window: &Window,
    groups: usize,
    tensor_cores: bool,
) -> Generated {
    let sizes = factors(&mut source, task, window, groups);
    source.line("const auto put = [&](I group, I row, I column, auto own) {");
    source.line("  write(row, group * width + column, own);");
    source.line("};");
    tiled(source, "convolution", sizes, tensor_cores)
}

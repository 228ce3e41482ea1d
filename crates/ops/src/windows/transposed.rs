//! Transposed convolution, as ordinary convolutions of the input as it is.
//!
//! Along an axis with stride `s`, the results at `phase, phase + s…` all read the same few taps of
//! the weight. Neighbouring phases that read the same inputs become the channels of one convolution,
//! and the results are interleaved. No zero is ever multiplied, except for padding.

use std::collections::BTreeMap;

use rushlight_ir::{DType, Size, Tensor, Var, Window};

use super::{channels_first, channels_last, flat_positions};

/// A depthwise convolution stays one, with a call for each phase, up to this many phases.
const MOST_SEPARATE_PHASES: usize = 64;

/// Neighbouring phases of one axis that read the same inputs.
struct Run {
    phases: usize,
    /// The inputs that a phase's first result reads, ascending and evenly spaced. There may be none.
    inputs: Vec<i64>,
    /// For each phase, the tap that meets each of those inputs.
    taps: Vec<i64>,
}

/// The runs that make up the first `period` phases of an axis.
fn runs(window: &Window, axis: usize, period: usize, joins: bool) -> Vec<Run> {
    let mut by_phase = BTreeMap::<usize, (Vec<i64>, Vec<i64>)>::new();
    let stride = window.stride[axis] as i128;
    for tap in (0..window.size[axis]).rev() {
        let reach = tap as i128 * window.dilation[axis] as i128 - window.padding[axis] as i128;
        let (inputs, taps) = by_phase.entry(reach.rem_euclid(stride) as usize).or_default();
        inputs.push(-reach.div_euclid(stride) as i64);
        taps.push(tap as i64);
    }
    let gap = |phases| (phases > 0).then(|| Run { phases, inputs: Vec::new(), taps: Vec::new() });
    let (mut runs, mut next) = (Vec::new(), 0);
    for (phase, (inputs, taps)) in by_phase.into_iter().filter(|(phase, _)| *phase < period) {
        runs.extend(gap(phase - next));
        match runs.last_mut() {
            Some(run) if joins && run.inputs == inputs => {
                run.phases += 1;
                run.taps.extend(taps);
            }
            _ => runs.push(Run { phases: 1, inputs, taps }),
        }
        next = phase + 1;
    }
    runs.extend(gap(period - next));
    runs
}

struct Transposed<'b> {
    x: Var<'b>,
    /// `[taps, channels / groups, groups, filters / groups]`.
    weight: Var<'b>,
    window_size: Vec<Size>,
    groups: usize,
    /// For each axis, how many results a phase has.
    counts: Vec<Size>,
    runs: Vec<Vec<Run>>,
}

/// The adjoint of a convolution with this window and weight, whose input has these spatial `sizes`.
pub fn transposed_convolution<'b>(
    x: Var<'b>,
    weight: Var<'b>,
    window: &Window,
    groups: usize,
    sizes: &[Size],
) -> Var<'b> {
    let period = |(size, &stride): (&Size, &usize)| {
        size.known_usize().map_or(stride, |size| stride.min(size.max(1)))
    };
    let periods = Vec::from_iter(sizes.iter().zip(&window.stride).map(period));
    let channels = weight.size(0).floor_div(groups);
    let is_depthwise = groups > 1 && channels.is(1) && weight.size(1).is(1);
    let phases = periods.iter().fold(1, |phases: usize, &period| phases.saturating_mul(period));
    let joins = !is_depthwise || phases > MOST_SEPARATE_PHASES;
    let by_group = weight.merge(2..weight.rank()).split_axis(0, &[groups.into(), channels]);
    let transposed = Transposed {
        x: x.conform(&x.shape_with(1, weight.size(0))),
        weight: by_group.permute(&[3, 1, 0, 2]),
        window_size: window.size.iter().map(|&size| size.into()).collect(),
        groups,
        counts: sizes.iter().zip(&periods).map(|(size, &period)| size.ceil_div(period)).collect(),
        runs: (0..sizes.len()).map(|axis| runs(window, axis, periods[axis], joins)).collect(),
    };
    let lengths = transposed.counts.iter().zip(&periods).map(|(count, &period)| count * period);
    let shape = [x.size(0)].into_iter().chain(lengths).chain([weight.size(1) * groups]);
    let whole = transposed.interleaved(&[]).reshape(&Vec::from_iter(shape));
    let cut = |x: Var<'b>, (axis, size): (usize, &Size)| x.slice(2 + axis, 0, size, 1);
    sizes.iter().enumerate().fold(channels_first(whole), cut)
}

impl<'b> Transposed<'b> {
    /// The results of the `chosen` runs of the first axes and all phases of the others. The axes
    /// are the batch, a result and a phase for each chosen run, and then all the rest as one.
    fn interleaved(&self, chosen: &[&Run]) -> Var<'b> {
        let Some(runs) = self.runs.get(chosen.len()) else { return self.convolved(chosen) };
        let last = 2 + 2 * chosen.len();
        let part = |run| self.interleaved(&[chosen, &[run]].concat()).merge(last..last + 2);
        let parts = Vec::from_iter(runs.iter().map(part));
        self.x.builder.concat(&parts, last).merge(last - 1..last + 1)
    }

    /// As [`Transposed::interleaved`], once every axis has its run.
    fn convolved(&self, chosen: &[&Run]) -> Var<'b> {
        let (axes, filters) = (chosen.len(), self.weight.size(3));
        let phases = Vec::from_iter(chosen.iter().map(|run| Size::from(run.phases)));
        let (batch, groups) = (self.x.size(0), self.groups.into());
        let shape = [&[batch], &self.counts[..], &[groups], &phases, &[filters]].concat();
        let results = if chosen.iter().any(|run| run.inputs.is_empty()) {
            self.x.scalar(0).expand(&shape)
        } else {
            let (x, window) = self.input_and_window(chosen);
            let results = x.convolution(self.weight_of(chosen), window, self.groups, &self.counts);
            channels_last(results).reshape(&shape)
        };
        let pairs = (0..axes).flat_map(|axis| [1 + axis, 2 + axes + axis]);
        let order = Vec::from_iter([0].into_iter().chain(pairs).chain([1 + axes, 2 + 2 * axes]));
        results.permute(&order).merge(1 + 2 * axes..3 + 2 * axes)
    }

    fn input_and_window(&self, chosen: &[&Run]) -> (Var<'b>, Window) {
        let each = |read: fn(&[i64]) -> i64| {
            Vec::from_iter(chosen.iter().map(|run| read(&run.inputs) as usize))
        };
        let window = Window {
            size: each(|inputs| inputs.len() as i64),
            stride: each(|_| 1),
            dilation: each(|inputs| inputs.get(1).map_or(1, |second| second - inputs[0])),
            padding: each(|inputs| (-inputs[0]).max(0)),
        };
        let unread = each(|inputs| inputs[0].max(0)).into_iter().enumerate();
        let x = unread.fold(self.x, |x, (axis, unread)| {
            let start = x.size(2 + axis).minimum(unread);
            x.slice(2 + axis, &start, x.size(2 + axis) - &start, 1)
        });
        (x, window)
    }

    /// A convolution's weight, whose filters go by group and then by phase.
    fn weight_of(&self, chosen: &[&Run]) -> Var<'b> {
        let axes = chosen.len();
        let coordinates = chosen.iter().enumerate().map(|(axis, run)| {
            let mut shape = vec![1; 2 * axes];
            (shape[axis], shape[axes + axis]) = (run.phases, run.inputs.len());
            self.x.builder.constant(Tensor::from_values(DType::I64, &shape, &run.taps))
        });
        let taps = flat_positions(self.x.builder, &Vec::from_iter(coordinates), &self.window_size);
        let picked = self.weight.take(0, taps.merge(0..axes));
        // From `[phases, taps…, channels, groups, filters]`.
        let order = [axes + 2, 0, axes + 3, axes + 1].into_iter().chain(1..=axes);
        picked.permute(&Vec::from_iter(order)).merge(0..3)
    }
}

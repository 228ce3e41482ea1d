//! Convolution as a product whose left rows are windows of the image, read where they lie.
//!
//! A block of windows that reaches into the padding is read from a padded copy of just the pixels under it.

use std::ops::Range;

use super::{ConvolutionSpec, Geometry};
use crate::cpu::{ELEMENT_WORK, even_part};
use crate::epilogue::Target;
use crate::matmul::one_row;
use crate::matmul::packed::Panels;
use crate::matmul::partition::{self, MAX_ROWS, Partition};
use crate::matmul::product::{Product, Right, Runs, panel_scratch};
use crate::matmul::tile::Left;
use crate::simd::{Vector, with_vector};
use crate::view::volume;
use crate::{Cpu, ImageShape, Matrix, PackedMatrix};

pub(super) struct Direct {
    /// For each group, a matrix with one row per tap and input channel.
    groups: Vec<PackedMatrix>,
}

/// The weights of one call.
#[derive(Clone, Copy)]
pub(super) enum Filters<'a> {
    Packed(&'a [PackedMatrix]),
    /// One row per tap and input channel of a group, and one column per output channel.
    Strided {
        matrix: Matrix<'a>,
        groups: usize,
    },
}

/// Output pixels that are contiguous: several whole lines, or a piece of one.
struct Block {
    image: usize,
    lines: Range<usize>,
    columns: Range<usize>,
}

/// How one call is cut into tasks.
struct Plan {
    cpu: Cpu,
    geometry: Geometry,
    partition: Partition,
    panels: Panels,
    panel_scratch: usize,
    bands: usize,
    pieces: usize,
}

impl Direct {
    pub(super) fn new(cpu: &Cpu, spec: &ConvolutionSpec, weights: &[f32]) -> Direct {
        let (inputs, outputs, taps) =
            (spec.in_channels / spec.groups, spec.out_channels / spec.groups, spec.window.taps());
        let depth = inputs * taps;
        // With more pixels than channels, threads split the pixels, and panels need not divide among them.
        let sharing = if spec.groups > 1 || volume(spec.expected_output) > outputs {
            1
        } else {
            cpu.threads()
        };
        let mut reordered = vec![0.0; if taps == 1 { 0 } else { outputs * depth }];
        let pack_group = |group: usize| {
            let mut filters = &weights[group * outputs * depth..][..outputs * depth];
            if taps > 1 {
                cpu.for_work(filters.len() * ELEMENT_WORK).for_each_rows(
                    &mut reordered,
                    depth,
                    |first, part| {
                        for (to, from) in part
                            .chunks_exact_mut(depth)
                            .zip(filters[first * depth..].chunks_exact(depth))
                        {
                            for (tap, to) in to.chunks_exact_mut(inputs).enumerate() {
                                to.iter_mut()
                                    .zip(from.chunks_exact(taps))
                                    .for_each(|(to, from)| *to = from[tap]);
                            }
                        }
                    },
                );
                filters = &reordered;
            }
            PackedMatrix::wide(cpu, Matrix::dense(filters, outputs, depth).transposed(), sharing)
        };
        Direct { groups: (0..spec.groups).map(pack_group).collect() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.groups.iter().map(PackedMatrix::bytes).sum()
    }

    pub(super) fn only_matrix(&self) -> Option<&PackedMatrix> {
        self.groups.first().filter(|_| self.groups.len() == 1)
    }

    pub(super) fn filters(&self) -> Filters<'_> {
        Filters::Packed(&self.groups)
    }
}

impl<'a> Filters<'a> {
    fn groups(self) -> usize {
        match self {
            Filters::Packed(groups) => groups.len(),
            Filters::Strided { groups, .. } => groups,
        }
    }

    fn depth(self) -> usize {
        match self {
            Filters::Packed(groups) => groups[0].depth(),
            Filters::Strided { matrix, .. } => matrix.rows,
        }
    }

    /// Those of each group.
    fn panels(self, cpu: &Cpu) -> Panels {
        match self {
            Filters::Packed(groups) => groups[0].panels,
            Filters::Strided { matrix, groups } => {
                with_vector!(cpu, V => Panels::choose::<V>(matrix.columns / groups, 1))
            }
        }
    }

    fn group(self, group: usize, panels: Panels) -> Right<'a> {
        match self {
            Filters::Packed(groups) => Right::Packed(&groups[group]),
            Filters::Strided { matrix, .. } => {
                let size = [matrix.rows, panels.columns];
                Right::Strided(matrix.block([0, group * panels.columns], size), panels)
            }
        }
    }

    pub(super) fn scratch(self, cpu: &Cpu, geometry: Geometry) -> usize {
        let plan = self.plan(cpu, geometry);
        plan.cpu.scratch_len(plan.thread_scratch())
    }

    fn plan(self, cpu: &Cpu, mut geometry: Geometry) -> Plan {
        let Geometry { window, input, output } = geometry;
        let same_size = (input.height, input.width) == (output.height, output.width);
        if same_size && (window.size, window.stride, window.padding) == ([1, 1], [1, 1], [0, 0]) {
            // Lines and images mean nothing to a pointwise convolution, so it is cut anywhere.
            let line = |shape: ImageShape| ImageShape {
                batch: 1,
                height: 1,
                width: shape.batch * shape.height * shape.width,
                ..shape
            };
            geometry = Geometry { window, input: line(input), output: line(output) };
        }
        let ImageShape { batch, height, width, .. } = geometry.output;
        let (panels, groups) = (self.panels(cpu), self.groups());
        let cpu = cpu.for_work(volume([
            batch,
            groups,
            partition::work(height * width, panels.columns, self.depth()),
        ]));
        let partition = Partition::new(&cpu, batch, height * width, MAX_ROWS, panels);
        let bands = partition.row_blocks.min(height);
        Plan {
            cpu,
            geometry,
            partition,
            panels,
            panel_scratch: match self {
                Filters::Packed(_) => 0,
                Filters::Strided { .. } => panel_scratch(self.depth(), panels.width),
            },
            bands,
            pieces: partition.row_blocks.div_ceil(bands).min(width),
        }
    }

    /// # Safety
    /// `target` must be valid for the output of `geometry`, and `input` must hold its input.
    pub(super) unsafe fn run<V: Vector>(
        self,
        cpu: &Cpu,
        geometry: Geometry,
        input: &[f32],
        target: &Target,
        scratch: &mut [f32],
    ) {
        let plan = self.plan(cpu, geometry);
        let Geometry { window, input: shape, output } = plan.geometry;
        let (channels, groups) = (shape.channels, self.groups());
        let count = output.batch * plan.bands * plan.pieces * plan.partition.column_groups;
        plan.cpu.run_with_scratch(count, scratch, plan.thread_scratch(), |tasks, scratch| {
            let (panel_scratch, scratch) = scratch.split_at_mut(plan.panel_scratch);
            let mut copied = None;
            for task in tasks {
                let (index, panels) = plan.partition.task(task);
                let block = plan.block(index);
                let (pixels, line_len) = match plan.pixels_in_place(&block, input) {
                    Some(pixels) => (pixels, shape.width * channels),
                    None => {
                        if copied.replace(index) != Some(index) {
                            plan.copy_padded(&block, input, scratch);
                        }
                        (&*scratch, window.span(1, block.columns.len()) * channels)
                    }
                };
                let strides = [
                    window.dilation[0].wrapping_mul(line_len),
                    window.dilation[1].wrapping_mul(channels),
                ];
                let runs = if groups == 1 && window.dilation[1] == 1 {
                    Runs { counts: [window.size[0], 1], strides, len: window.size[1] * channels }
                } else {
                    Runs { counts: window.size, strides, len: channels / groups }
                };
                let rows = block.lines.len() * block.columns.len();
                let first_pixel = (block.image * output.height + block.lines.start) * output.width
                    + block.columns.start;
                for group in 0..groups {
                    let right = self.group(group, plan.panels);
                    let pixels = &pixels[group * (channels / groups)..];
                    let target = target.at(first_pixel, group * plan.panels.columns);
                    if let (1, [1, 1], Right::Packed(weights)) = (rows, runs.counts, right) {
                        for panel in panels.clone() {
                            let target = target.at(0, panel * weights.panels.width);
                            // SAFETY: the one run is as long as the weights are deep, and this task owns these outputs.
                            unsafe {
                                one_row::times_panel::<V>(
                                    &pixels[..runs.len],
                                    weights,
                                    panel,
                                    &target,
                                )
                            };
                        }
                        continue;
                    }
                    let left = Left {
                        start: pixels.as_ptr(),
                        row_stride: window.stride[1].wrapping_mul(channels),
                        line_rows: block.columns.len(),
                        line_stride: window.stride[0].wrapping_mul(line_len),
                    };
                    let afterwards = match right {
                        Right::Packed(weights) => weights.upcoming_after(&plan.cpu, task, count),
                        Right::Strided(..) => None,
                    };
                    let product = Product {
                        left,
                        runs,
                        rows,
                        right,
                        panels: panels.clone(),
                        target,
                        afterwards,
                    };
                    // SAFETY: `pixels` holds every window of the block, and this task owns these outputs.
                    unsafe { product.run::<V>(panel_scratch) };
                }
            }
        });
    }
}

impl Plan {
    fn block(&self, index: usize) -> Block {
        let output = self.geometry.output;
        Block {
            image: index / (self.bands * self.pieces),
            lines: even_part(output.height, self.bands, index / self.pieces % self.bands),
            columns: even_part(output.width, self.pieces, index % self.pieces),
        }
    }

    fn thread_scratch(&self) -> usize {
        let Geometry { window, input, output } = self.geometry;
        if self.is_inside(0, &(0..output.height)) && self.is_inside(1, &(0..output.width)) {
            return self.panel_scratch;
        }
        let largest = [output.height.div_ceil(self.bands), output.width.div_ceil(self.pieces)];
        volume([window.span(0, largest[0]), window.span(1, largest[1]), input.channels])
            .saturating_add(self.panel_scratch)
    }

    /// Whether the windows of `outputs` stay clear of the padding along `axis`.
    fn is_inside(&self, axis: usize, outputs: &Range<usize>) -> bool {
        let Geometry { window, input, .. } = self.geometry;
        let origin = window.origin(axis, outputs.start);
        origin >= 0
            && origin as usize + window.span(axis, outputs.len())
                <= [input.height, input.width][axis]
    }

    /// The input from the first tap of `block` on, unless the block reaches into the padding.
    fn pixels_in_place<'a>(&self, block: &Block, input: &'a [f32]) -> Option<&'a [f32]> {
        let Geometry { window, input: shape, .. } = self.geometry;
        (self.is_inside(0, &block.lines) && self.is_inside(1, &block.columns)).then(|| {
            let pixel = window.position(0, block.lines.start, 0) * shape.width
                + window.position(1, block.columns.start, 0);
            &shape.image(input, block.image)[pixel * shape.channels..]
        })
    }

    fn copy_padded(&self, block: &Block, input: &[f32], copy: &mut [f32]) {
        let Geometry { window, input: shape, .. } = self.geometry;
        let (image, channels) = (shape.image(input, block.image), shape.channels);
        let (top, left) =
            (window.origin(0, block.lines.start), window.origin(1, block.columns.start));
        let width = window.span(1, block.columns.len());
        let clip = |x: isize| x.clamp(0, width as isize) as usize;
        let inside = clip(-left) * channels..clip(shape.width as isize - left) * channels;
        for line in 0..window.span(0, block.lines.len()) {
            let (y, line) =
                (top + line as isize, &mut copy[line * width * channels..][..width * channels]);
            if inside.is_empty() || !(0..shape.height as isize).contains(&y) {
                line.fill(0.0);
                continue;
            }
            let first = (y as usize * shape.width + left.max(0) as usize) * channels;
            line[..inside.start].fill(0.0);
            line[inside.clone()].copy_from_slice(&image[first..][..inside.len()]);
            line[inside.end..].fill(0.0);
        }
    }
}

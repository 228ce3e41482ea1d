//! Several convolutions in a row, a band of lines at a time, so that the images between them never leave the
//! second-level cache. A thread keeps the lines that its next band shares with this one.

use std::ops::Range;

use super::{Geometry, PackedConvolution};
use crate::cpu::even_part;
use crate::epilogue::Target;
use crate::memory::LINE_FLOATS;
use crate::view::volume;
use crate::{Cpu, Epilogue, ImageShape, RowsMut};

/// The most convolutions in a chain.
pub const MAX_LINKS: usize = 4;
/// The floats that a band's images between the convolutions should fit in.
const BAND_FLOATS: usize = 80 << 10;

/// One convolution of a chain, and the shape of its output.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub weights: &'a PackedConvolution,
    pub epilogue: Epilogue<'a>,
    pub output: ImageShape,
}

struct Plan<'a> {
    links: &'a [Link<'a>],
    input: ImageShape,
    /// Runs one band.
    alone: Cpu,
    bands: usize,
    /// For each link, the most lines of its output in a band.
    heights: [usize; MAX_LINKS],
}

impl<'a> Plan<'a> {
    fn new(cpu: &Cpu, links: &'a [Link<'a>], input: ImageShape) -> Plan<'a> {
        assert!((1..=MAX_LINKS).contains(&links.len()), "too few or too many convolutions");
        let output = links[links.len() - 1].output;
        let mut plan = Plan { links, input, alone: cpu.for_work(0), bands: 1, heights: [0; _] };
        let floats: usize = links[..links.len() - 1]
            .iter()
            .map(|link| ImageShape { batch: 1, ..link.output }.elements())
            .sum();
        let shares = if output.batch.is_multiple_of(cpu.threads()) { 1 } else { cpu.threads() };
        plan.bands =
            floats.div_ceil(BAND_FLOATS).next_multiple_of(shares).min(output.height).max(1);
        let mut height = output.height.div_ceil(plan.bands).max(1);
        for (position, link) in links.iter().enumerate().rev() {
            plan.heights[position] = height.min(link.output.height).max(1);
            height = link.weights.spec.window.span(0, plan.heights[position]);
        }
        plan
    }

    fn input_of(&self, position: usize) -> ImageShape {
        position.checked_sub(1).map_or(self.input, |earlier| self.links[earlier].output)
    }

    /// The lines of its input that a link reads for `lines` of its output, and their geometry.
    fn band(&self, position: usize, lines: &Range<usize>) -> (Range<usize>, Geometry) {
        let (link, input) = (&self.links[position], self.input_of(position));
        let mut window = link.weights.spec.geometry(input, link.output).window;
        let top = window.origin(0, lines.start);
        let clip = |line: isize| line.clamp(0, input.height as isize) as usize;
        let span = if lines.is_empty() { 0 } else { window.span(0, lines.len()) };
        let read = clip(top)..clip(top + span as isize);
        window.padding[0] = (-top).max(0) as usize;
        let input = ImageShape { batch: 1, height: read.len(), ..input };
        let output = ImageShape { batch: 1, height: lines.len(), ..link.output };
        (read, Geometry { window, input, output })
    }

    fn buffer_len(&self, position: usize) -> usize {
        let ImageShape { width, channels, .. } = self.links[position].output;
        volume([self.heights[position], width, channels]).next_multiple_of(LINE_FLOATS)
    }

    /// The images between links, then room for a padded copy of any link's band.
    fn thread_scratch(&self) -> usize {
        let padded = self.links.iter().enumerate().map(|(position, link)| {
            let window = link.weights.spec.window;
            let size = [window.span(0, self.heights[position]), window.span(1, link.output.width)];
            let copy = volume([size[0], size[1], link.weights.spec.in_channels]);
            if link.weights.spec.is_depthwise() { 0 } else { self.alone.scratch_len(copy) }
        });
        (0..self.links.len() - 1).map(|at| self.buffer_len(at)).sum::<usize>()
            + padded.max().unwrap_or(0)
    }
}

/// The scratch, in floats, that [`convolve_chain`] needs.
pub fn convolve_chain_scratch(cpu: &Cpu, links: &[Link], input: ImageShape) -> usize {
    if links.iter().any(|link| link.output.elements() == 0) {
        return 0;
    }
    cpu.scratch_len(Plan::new(cpu, links, input).thread_scratch())
}

/// Computes what [`convolve`](super::convolve) would for each link in turn. Each must [work in
/// bands](PackedConvolution::works_in_bands), and only the last may have a residual or an empty output.
pub fn convolve_chain(
    cpu: &Cpu,
    links: &[Link],
    input: &[f32],
    input_shape: ImageShape,
    out: RowsMut,
    scratch: &mut [f32],
) {
    let (last, output) = (links.len() - 1, links[links.len() - 1].output);
    if output.elements() == 0 {
        return;
    }
    for (position, link) in links.iter().enumerate() {
        assert!(link.weights.isa == cpu.isa() && link.weights.works_in_bands());
        assert!(position == last || link.epilogue.residual.is_none() && link.output.elements() > 0);
        link.epilogue
            .assert_covers(link.output.elements() / link.output.channels, link.output.channels);
    }
    out.assert_holds(output.elements() / output.channels, output.channels);
    let target = &Target::new(out.data.as_mut_ptr(), out.stride, links[last].epilogue);
    let plan = &Plan::new(cpu, links, input_shape);
    cpu.run_with_scratch(
        output.batch * plan.bands,
        scratch,
        plan.thread_scratch(),
        |tasks, scratch| {
            // For each link, the image and the lines that its buffer holds.
            let mut held = [const { (usize::MAX, 0..0) }; MAX_LINKS];
            for task in tasks {
                let image = task / plan.bands;
                // Going backwards, each link needs some lines, of which it must compute those that it does not hold.
                let (mut needed, mut fresh) =
                    ([const { 0..0 }; MAX_LINKS], [const { 0..0 }; MAX_LINKS]);
                let mut lines = even_part(output.height, plan.bands, task % plan.bands);
                for position in (0..=last).rev() {
                    let (held_image, held) = &held[position];
                    let overlaps =
                        position < last && *held_image == image && held.contains(&lines.start);
                    fresh[position] =
                        if overlaps { held.end.min(lines.end) } else { lines.start }..lines.end;
                    needed[position] = lines;
                    lines = plan.band(position, &fresh[position]).0;
                }

                let line_len = |shape: ImageShape| shape.width * shape.channels;
                let mut source =
                    &input_shape.image(input, image)[lines.start * line_len(input_shape)..];
                let mut rest = &mut *scratch;
                for (position, link) in links.iter().enumerate() {
                    let (needed, fresh) = (needed[position].clone(), &fresh[position]);
                    let buffer;
                    (buffer, rest) = rest.split_at_mut(if position < last {
                        plan.buffer_len(position)
                    } else {
                        0
                    });
                    let target = if position == last {
                        target.at((image * output.height + fresh.start) * output.width, 0)
                    } else {
                        let (line_len, kept) = (line_len(link.output), fresh.start - needed.start);
                        let from = if kept > 0 { needed.start - held[position].1.start } else { 0 };
                        buffer.copy_within(from * line_len..(from + kept) * line_len, 0);
                        let fresh = &mut buffer[kept * line_len..needed.len() * line_len];
                        Target::new(fresh.as_mut_ptr(), link.output.channels, link.epilogue)
                    };
                    if !fresh.is_empty() {
                        let geometry = plan.band(position, fresh).1;
                        let room = (position + 1..last).map(|later| plan.buffer_len(later)).sum();
                        let source = &source[..geometry.input.elements()];
                        // SAFETY: the source was just cut to the geometry. The target is this thread's buffer, or this
                        // task's lines of the output, which was checked with its epilogue.
                        unsafe {
                            link.weights.run(
                                &plan.alone,
                                geometry,
                                source,
                                &target,
                                &mut rest[room..],
                            )
                        };
                    }
                    (held[position], source) = ((image, needed), buffer);
                }
            }
        },
    );
}

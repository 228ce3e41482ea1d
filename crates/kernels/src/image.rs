//! The geometry of images, and of windows that slide over them.

use std::ops::Range;

use crate::view::volume;

/// The sizes of a dense, channels-last batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    pub batch: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl ImageShape {
    #[inline]
    pub(crate) fn elements(&self) -> usize {
        volume([self.batch, self.height, self.width, self.channels])
    }

    /// Image number `index` of `data`.
    #[inline]
    pub(crate) fn image<'a>(&self, data: &'a [f32], index: usize) -> &'a [f32] {
        let len = self.height * self.width * self.channels;
        &data[index * len..][..len]
    }
}

/// A sliding window. Each pair is vertical, then horizontal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// At the top and at the left. The size of the output implies the rest.
    pub padding: [usize; 2],
}

impl Window {
    #[inline]
    pub(crate) fn taps(&self) -> usize {
        volume(self.size)
    }

    /// Panics unless the window moves and its coordinates over `output` are far from overflowing.
    #[track_caller]
    pub(crate) fn assert_valid(&self, output: [usize; 2]) {
        for (axis, outputs) in output.into_iter().enumerate() {
            let steps = [self.size[axis], self.stride[axis], self.dilation[axis]];
            assert!(!steps.contains(&0), "a window's size, stride and dilation must be positive");
            let reaches =
                [volume([outputs, steps[1]]), volume([steps[0], steps[2]]), self.padding[axis]];
            assert!(
                reaches.iter().all(|&reach| reach <= usize::MAX / 8),
                "the window reaches too far"
            );
        }
    }

    /// How many pixels along `axis` are under `outputs` neighbouring windows, or between them.
    #[inline]
    pub(crate) fn span(&self, axis: usize, outputs: usize) -> usize {
        (outputs - 1) * self.stride[axis] + (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    /// The coordinate of the first tap of window `output`, which is negative in the padding.
    #[inline(always)]
    pub(crate) fn origin(&self, axis: usize, output: usize) -> isize {
        (output * self.stride[axis]) as isize - self.padding[axis] as isize
    }

    /// The taps of window `output` that fall inside an image of `extent` pixels.
    #[inline(always)]
    pub(crate) fn taps_inside(&self, axis: usize, output: usize, extent: usize) -> Range<usize> {
        let (origin, dilation) = (self.origin(axis, output), self.dilation[axis]);
        let taps_before = |edge: isize| {
            let distance = (edge - origin).max(0) as usize;
            (if dilation == 1 { distance } else { distance.div_ceil(dilation) })
                .min(self.size[axis])
        };
        taps_before(0)..taps_before(extent as isize)
    }

    /// The coordinate of a tap that falls inside the image.
    #[inline(always)]
    pub(crate) fn position(&self, axis: usize, output: usize, tap: usize) -> usize {
        output * self.stride[axis] + tap * self.dilation[axis] - self.padding[axis]
    }
}

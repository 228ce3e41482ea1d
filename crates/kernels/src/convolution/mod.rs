//! Two-dimensional convolution of channels-last images.

mod chain;
mod depthwise;
mod direct;
mod transform;
mod winograd;

use crate::epilogue::Target;
use crate::simd::with_vector;
use crate::view::volume;
use crate::{Cpu, Epilogue, ImageShape, Isa, RowsMut, Window};
pub use chain::{Link, MAX_LINKS, convolve_chain, convolve_chain_scratch};
use depthwise::Depthwise;
use direct::Direct;
use winograd::Winograd;

/// Everything about a convolution that is known when its weights are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvolutionSpec {
    pub window: Window,
    pub groups: usize,
    pub in_channels: usize,
    pub out_channels: usize,
    /// A typical height and width of the output. It guides the choice of algorithm only; any size works.
    pub expected_output: [usize; 2],
    /// Allows Winograd's algorithm, which has a few times the rounding error, and spreads an infinity or NaN over a
    /// tile of up to 4 by 4 outputs.
    pub winograd: bool,
}

/// The weights of a convolution, packed for one algorithm and instruction set.
pub struct PackedConvolution {
    spec: ConvolutionSpec,
    isa: Isa,
    algorithm: Algorithm,
}

enum Algorithm {
    Direct(Direct),
    Depthwise(Depthwise),
    Winograd(Winograd),
}

impl PackedConvolution {
    /// Packs contiguous `[out_channels, in_channels / groups, height, width]` weights.
    pub fn new(cpu: &Cpu, spec: ConvolutionSpec, weights: &[f32]) -> PackedConvolution {
        let ConvolutionSpec { window, groups, in_channels, out_channels, .. } = spec;
        window.assert_valid([1, 1]);
        assert!(
            groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
            "the groups must divide the channels"
        );
        let weights = &weights[..volume([out_channels, in_channels / groups, window.taps()])];
        let algorithm = if groups > 1 && groups == in_channels && groups == out_channels {
            Algorithm::Depthwise(with_vector!(cpu, V => Depthwise::new::<V>(&spec, weights)))
        } else if let Some(tile) = winograd::best_tile(&spec) {
            Algorithm::Winograd(
                with_vector!(cpu, V => Winograd::new::<V>(cpu, &spec, tile, weights)),
            )
        } else {
            Algorithm::Direct(Direct::new(cpu, &spec, weights))
        };
        PackedConvolution { spec, isa: cpu.isa(), algorithm }
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        match &self.algorithm {
            Algorithm::Direct(direct) => direct.bytes(),
            Algorithm::Depthwise(depthwise) => depthwise.bytes(),
            Algorithm::Winograd(winograd) => winograd.bytes(),
        }
    }

    /// Whether it is as fast on a few lines at a time, as [`convolve_chain`] needs.
    pub fn works_in_bands(&self) -> bool {
        !matches!(self.algorithm, Algorithm::Winograd(_))
    }

    fn is_depthwise(&self) -> bool {
        matches!(self.algorithm, Algorithm::Depthwise(_))
    }

    /// # Safety
    /// `target` must be valid for the output of `geometry`, and `input` must hold its input.
    unsafe fn run(
        &self,
        cpu: &Cpu,
        geometry: Geometry,
        input: &[f32],
        target: &Target,
        scratch: &mut [f32],
    ) {
        // SAFETY: passed on from the caller.
        unsafe {
            with_vector!(cpu, V => match &self.algorithm {
                Algorithm::Direct(direct) => direct.run::<V>(cpu, geometry, input, target, scratch),
                Algorithm::Depthwise(depthwise) => depthwise.run::<V>(cpu, geometry, input, target),
                Algorithm::Winograd(winograd) => winograd.run::<V>(cpu, geometry, input, target, scratch),
            })
        }
    }

    #[track_caller]
    fn geometry(&self, input: ImageShape, output: ImageShape) -> Geometry {
        assert_eq!(input.batch, output.batch, "the input and the output differ in batch size");
        assert_eq!(
            (input.channels, output.channels),
            (self.spec.in_channels, self.spec.out_channels),
            "wrong channels"
        );
        self.spec.window.assert_valid([output.height, output.width]);
        Geometry { window: self.spec.window, input, output }
    }
}

/// The sizes of one call. Algorithms are given only those whose output is not empty.
#[derive(Clone, Copy)]
struct Geometry {
    window: Window,
    input: ImageShape,
    output: ImageShape,
}

/// The scratch, in floats, that [`convolve`] needs.
pub fn convolve_scratch(
    cpu: &Cpu,
    packed: &PackedConvolution,
    input: ImageShape,
    output: ImageShape,
) -> usize {
    let geometry = packed.geometry(input, output);
    match &packed.algorithm {
        _ if output.elements() == 0 => 0,
        Algorithm::Direct(direct) => direct.scratch(cpu, geometry),
        Algorithm::Depthwise(_) => 0,
        Algorithm::Winograd(winograd) => winograd.scratch(cpu, geometry),
    }
}

/// Computes `out = epilogue(convolution of input)`, with zeros for padding. The residual and the output have one row per pixel.
#[allow(clippy::too_many_arguments)]
pub fn convolve(
    cpu: &Cpu,
    packed: &PackedConvolution,
    input: &[f32],
    input_shape: ImageShape,
    epilogue: Epilogue,
    out: RowsMut,
    output_shape: ImageShape,
    scratch: &mut [f32],
) {
    assert_eq!(packed.isa, cpu.isa(), "the weights were packed for another instruction set");
    let geometry = packed.geometry(input_shape, output_shape);
    if output_shape.elements() == 0 {
        return;
    }
    let (input, channels) = (&input[..input_shape.elements()], output_shape.channels);
    let pixels = output_shape.elements() / channels;
    epilogue.assert_covers(pixels, channels);
    out.assert_holds(pixels, channels);
    let target = &Target::new(out.data.as_mut_ptr(), out.stride, epilogue);
    // SAFETY: the input and the target were checked against the geometry, and the output is borrowed exclusively.
    unsafe { packed.run(cpu, geometry, input, target, scratch) }
}

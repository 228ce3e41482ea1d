//! Two-dimensional convolution of channels-last images.

mod chain;
mod depthwise;
mod direct;
mod transform;
mod winograd;

use crate::epilogue::Target;
use crate::simd::with_vector;
use crate::view::volume;
use crate::{Cpu, Epilogue, ImageShape, Isa, Matrix, PackedMatrix, RowsMut, Window};
pub use chain::{Link, MAX_LINKS, convolve_chain, convolve_chain_scratch};
use direct::{Direct, Filters};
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
    Depthwise(Vec<f32>),
    Winograd(Winograd),
}

impl PackedConvolution {
    /// Packs contiguous `[out_channels, in_channels / groups, height, width]` weights.
    pub fn new(cpu: &Cpu, spec: ConvolutionSpec, weights: &[f32]) -> PackedConvolution {
        let ConvolutionSpec { window, groups, in_channels, out_channels, .. } = spec;
        spec.assert_valid();
        let weights = &weights[..volume([out_channels, in_channels / groups, window.taps()])];
        let algorithm = if spec.is_depthwise() {
            Algorithm::Depthwise(depthwise::by_tap(&spec, weights))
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
            Algorithm::Depthwise(weights) => size_of_val(&weights[..]),
            Algorithm::Winograd(winograd) => winograd.bytes(),
        }
    }

    /// The weights, if they are one matrix.
    pub(crate) fn only_matrix(&self) -> Option<&PackedMatrix> {
        let Algorithm::Direct(direct) = &self.algorithm else { return None };
        direct.only_matrix()
    }

    /// Whether it is as fast on a few lines at a time, as [`convolve_chain`] needs.
    pub fn works_in_bands(&self) -> bool {
        !matches!(self.algorithm, Algorithm::Winograd(_))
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
                Algorithm::Direct(direct) => direct.filters().run::<V>(cpu, geometry, input, target, scratch),
                Algorithm::Depthwise(weights) => depthwise::run::<V>(cpu, geometry, weights, input, target),
                Algorithm::Winograd(winograd) => winograd.run::<V>(cpu, geometry, input, target, scratch),
            })
        }
    }
}

impl ConvolutionSpec {
    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels && self.groups == self.out_channels
    }

    #[track_caller]
    fn assert_valid(&self) {
        let ConvolutionSpec { window, groups, in_channels, out_channels, .. } = *self;
        window.assert_valid([1, 1]);
        assert!(
            groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
            "the groups must divide the channels"
        );
    }

    fn filters<'a>(&self, data: &'a [f32]) -> Filters<'a> {
        let depth = volume([self.window.taps(), self.in_channels / self.groups]);
        Filters::Strided {
            matrix: Matrix::dense(data, depth, self.out_channels),
            groups: self.groups,
        }
    }

    #[track_caller]
    fn geometry(&self, input: ImageShape, output: ImageShape) -> Geometry {
        assert_eq!(input.batch, output.batch, "the input and the output differ in batch size");
        assert_eq!(
            (input.channels, output.channels),
            (self.in_channels, self.out_channels),
            "wrong channels"
        );
        self.window.assert_valid([output.height, output.width]);
        Geometry { window: self.window, input, output }
    }
}

/// The sizes of one call. Algorithms are given only those whose output is not empty.
#[derive(Clone, Copy)]
struct Geometry {
    window: Window,
    input: ImageShape,
    output: ImageShape,
}

impl Geometry {
    /// Checks the operands of a call, unless its output is empty.
    #[track_caller]
    fn operands<'a>(
        &self,
        input: &'a [f32],
        epilogue: Epilogue,
        out: RowsMut,
    ) -> Option<(&'a [f32], Target)> {
        let (elements, channels) = (self.output.elements(), self.output.channels);
        (elements > 0).then(|| {
            epilogue.assert_covers(elements / channels, channels);
            out.assert_holds(elements / channels, channels);
            (
                &input[..self.input.elements()],
                Target::new(out.data.as_mut_ptr(), out.stride, epilogue),
            )
        })
    }
}

/// The scratch, in floats, that [`convolve`] needs.
pub fn convolve_scratch(
    cpu: &Cpu,
    packed: &PackedConvolution,
    input: ImageShape,
    output: ImageShape,
) -> usize {
    let geometry = packed.spec.geometry(input, output);
    match &packed.algorithm {
        _ if output.elements() == 0 => 0,
        Algorithm::Direct(direct) => direct.filters().scratch(cpu, geometry),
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
    let geometry = packed.spec.geometry(input_shape, output_shape);
    let Some((input, target)) = &geometry.operands(input, epilogue, out) else { return };
    // SAFETY: the input and the target were checked against the geometry, and the output is borrowed exclusively.
    unsafe { packed.run(cpu, geometry, input, target, scratch) }
}

/// The scratch, in floats, that [`convolve_unpacked`] needs.
pub fn convolve_unpacked_scratch(
    cpu: &Cpu,
    spec: &ConvolutionSpec,
    input: ImageShape,
    output: ImageShape,
) -> usize {
    let needs_none = output.elements() == 0 || spec.is_depthwise();
    if needs_none { 0 } else { spec.filters(&[]).scratch(cpu, spec.geometry(input, output)) }
}

/// As [`convolve`], for weights that change from call to call. They are dense
/// `[height, width, in_channels / groups, out_channels]`, and not empty.
#[allow(clippy::too_many_arguments)]
pub fn convolve_unpacked(
    cpu: &Cpu,
    spec: &ConvolutionSpec,
    weights: &[f32],
    input: &[f32],
    input_shape: ImageShape,
    epilogue: Epilogue,
    out: RowsMut,
    output_shape: ImageShape,
    scratch: &mut [f32],
) {
    spec.assert_valid();
    let geometry = spec.geometry(input_shape, output_shape);
    let Some((input, target)) = &geometry.operands(input, epilogue, out) else { return };
    // SAFETY: as in `convolve`. The weights are read with bounds checks.
    unsafe {
        with_vector!(cpu, V => match spec.is_depthwise() {
            true => depthwise::run::<V>(cpu, geometry, weights, input, target),
            false => spec.filters(weights).run::<V>(cpu, geometry, input, target, scratch),
        })
    }
}

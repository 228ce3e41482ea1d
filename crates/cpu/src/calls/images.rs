//! Windows over dense `[batch, height, width, channels]` images.

use std::sync::Arc;

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, Shape, ViewMut};
use rushlight_kernels::{
    ConvolutionSpec, Cpu, Epilogue, ImageShape, Link, MAX_LINKS, PackedConvolution, Pooling,
    RowsMut, Window, convolve, convolve_chain, convolve_chain_scratch, convolve_scratch,
    convolve_unpacked, convolve_unpacked_scratch, pool,
};

use super::{Finish, float_bytes};

#[derive(Clone)]
pub struct Convolution {
    pub cpu: Cpu,
    pub weights: Arc<PackedConvolution>,
    pub finish: Finish,
}

impl Kernel for Convolution {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        float_bytes(convolve_scratch(
            &self.cpu,
            &self.weights,
            image(binding.input(0)),
            image(binding.output(0)),
        ))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (input, out) = (arguments.input(0), arguments.output(0));
        let (from, to, epilogue) =
            (image(input.shape), image(out.shape), self.finish.epilogue(arguments));
        convolve(
            &self.cpu,
            &self.weights,
            input.dense(),
            from,
            epilogue,
            pixels_of(out),
            to,
            arguments.scratch(0),
        );
        Ok(())
    }
}

/// The second input is the weights, as `[height, width, in_channels / groups, out_channels]`.
pub struct UnpackedConvolution {
    pub cpu: Cpu,
    pub window: Window,
    pub groups: usize,
    pub finish: Finish,
}

impl UnpackedConvolution {
    fn spec(&self, binding: &Binding<'_>) -> (ConvolutionSpec, ImageShape, ImageShape) {
        let (from, to) = (image(binding.input(0)), image(binding.output(0)));
        let spec = ConvolutionSpec {
            window: self.window,
            groups: self.groups,
            in_channels: from.channels,
            out_channels: to.channels,
            expected_output: [to.height, to.width],
            winograd: false,
        };
        (spec, from, to)
    }
}

impl Kernel for UnpackedConvolution {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        let (spec, from, to) = self.spec(binding);
        float_bytes(convolve_unpacked_scratch(&self.cpu, &spec, from, to))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let ((spec, from, to), epilogue) =
            (self.spec(arguments.binding()), self.finish.epilogue(arguments));
        let (input, weights) = (arguments.input(0).dense(), arguments.input(1).dense());
        let (out, scratch) = (pixels_of(arguments.output(0)), arguments.scratch(0));
        convolve_unpacked(&self.cpu, &spec, weights, input, from, epilogue, out, to, scratch);
        Ok(())
    }
}

/// Convolutions in a row. After the image, the inputs give the sizes of each result but the last.
pub struct Chain(pub Vec<Convolution>);

impl Chain {
    fn links<'a>(
        &'a self,
        binding: &Binding<'_>,
        epilogue: impl Fn(&'a Finish) -> Epilogue<'a>,
    ) -> [Link<'a>; MAX_LINKS] {
        std::array::from_fn(|position| {
            let is_inner = position + 1 < self.0.len();
            let own = &self.0[position.min(self.0.len() - 1)];
            let output =
                image(if is_inner { binding.input(1 + position) } else { binding.output(0) });
            Link { weights: &own.weights, epilogue: epilogue(&own.finish), output }
        })
    }
}

impl Kernel for Chain {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        let links = &self.links(binding, |_| Epilogue::default())[..self.0.len()];
        float_bytes(convolve_chain_scratch(&self.0[0].cpu, links, image(binding.input(0))))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let links =
            &self.links(arguments.binding(), |finish| finish.epilogue(arguments))[..self.0.len()];
        let (input, out) = (arguments.input(0), arguments.output(0));
        let out = pixels_of(out);
        convolve_chain(
            &self.0[0].cpu,
            links,
            input.dense(),
            image(input.shape),
            out,
            arguments.scratch(0),
        );
        Ok(())
    }
}

pub struct Pool {
    pub cpu: Cpu,
    pub pooling: Pooling,
    pub window: Window,
}

impl Kernel for Pool {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (input, out) = (arguments.input(0), arguments.output(0));
        let (from, to) = (image(input.shape), image(out.shape));
        pool(&self.cpu, self.pooling, self.window, input.dense(), from, out.dense(), to);
        Ok(())
    }
}

fn pixels_of(out: ViewMut<'_>) -> RowsMut<'_> {
    RowsMut { stride: out.shape.strides[2], data: out.elements() }
}

fn image(Shape { sizes, .. }: Shape<'_>) -> ImageShape {
    ImageShape { batch: sizes[0], height: sizes[1], width: sizes[2], channels: sizes[3] }
}

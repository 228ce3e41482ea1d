//! Windows over dense `[batch, height, width, channels]` images.

use std::sync::Arc;

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, Shape};
use rushlight_kernels::{
    Cpu, ImageShape, PackedConvolution, Pooling, RowsMut, Window, convolve, convolve_scratch, pool,
};

use super::{Finish, float_bytes};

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
            RowsMut { stride: out.shape.strides[2], data: out.elements() },
            to,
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

fn image(Shape { sizes, .. }: Shape<'_>) -> ImageShape {
    ImageShape { batch: sizes[0], height: sizes[1], width: sizes[2], channels: sizes[3] }
}

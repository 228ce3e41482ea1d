//! Fused elementwise expressions, casts and copies.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError};
use rushlight_kernels::{Cpu, Expression, Strided, map, map_scratch};

use super::float_bytes;

/// The operands have one shape, of two axes or more, and any strides.
pub struct Map {
    pub cpu: Cpu,
    pub expression: Expression,
}

impl Kernel for Map {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        float_bytes(map_scratch(&self.cpu, &self.expression, binding.output(0).count()))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let mut sources = [Strided::default(); Expression::MAX_SOURCES];
        let sources = &mut sources[..arguments.input_count()];
        for (position, source) in sources.iter_mut().enumerate() {
            let input = arguments.input(position);
            *source = Strided { bytes: input.bytes, strides: input.shape.strides };
        }
        let (out, scratch) = (arguments.output(0), arguments.scratch(0));
        map(
            &self.cpu,
            &self.expression,
            out.shape.sizes,
            sources,
            out.bytes,
            out.shape.strides,
            scratch,
        );
        Ok(())
    }
}

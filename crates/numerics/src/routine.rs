//! Plain functions as kernels of the registry.

use rushlight_backend::{
    Arguments, Binding, Kernel, KernelError, KernelSignature, Registry, Shape,
};

type Run = fn(&Arguments<'_>) -> Result<(), KernelError>;
type ScratchBytes = fn(&Binding<'_>) -> usize;

pub struct Routine {
    run: Run,
    scratch_bytes: Option<ScratchBytes>,
}

impl Routine {
    pub fn new(run: Run) -> Routine {
        Routine { run, scratch_bytes: None }
    }

    pub fn with_scratch(self, bytes: ScratchBytes) -> Routine {
        Routine { scratch_bytes: Some(bytes), ..self }
    }

    /// Defines `numerics::name`.
    pub fn define(self, registry: &mut Registry, name: &str, arguments: &str, results: usize) {
        let (name, scratch_buffers) =
            (&format!("numerics::{name}"), self.scratch_bytes.is_some().into());
        registry
            .define_routine(KernelSignature { name, arguments, results, scratch_buffers }, self);
    }
}

impl Kernel for Routine {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        self.scratch_bytes.map_or(0, |bytes| bytes(binding))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        (self.run)(arguments)
    }
}

/// The number of matrices in a batch, and the sizes of the last two axes.
pub fn last_two(shape: Shape<'_>) -> (usize, [usize; 2]) {
    let split = shape.sizes.split_last_chunk();
    split.map_or((0, [0, 0]), |(batch, sizes)| (batch.iter().product(), *sizes))
}

//! The bytes of a tensor as another dtype.

use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry};
use rushlight_ir::DType;

pub fn register(registry: &mut Registry) {
    let signature = KernelSignature {
        name: "reference::reinterpret",
        arguments: "Tensor self",
        results: 1,
        scratch_buffers: 0,
    };
    registry.define_routine(signature, Reinterpret);
}

struct Reinterpret;

impl Kernel for Reinterpret {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let result = arguments.output(0);
        let (dtype, bytes) = (result.shape.dtype, result.dense::<u8>());
        bytes.copy_from_slice(arguments.input(0).dense());
        if dtype == DType::Bool {
            // Other kernels may count on a boolean being 0 or 1.
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(())
    }
}

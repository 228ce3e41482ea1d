//! The `reference::*` kernels. Inputs may have any strides. Results are row-major, except that
//! [`Convert`] writes through any strides.

mod convert;
mod elementwise;
mod generate;
mod indexing;
mod order;
mod product;
mod reduce;
mod window;

use rushlight_backend::{Call, Kernel, KernelSignature, Operand, Registry};
use rushlight_ir::Origin;

pub use convert::Convert;
pub use elementwise::Elementwise;
pub use generate::{Iota, Nonzero, Scalar};
pub use indexing::{Index, Scatter};
pub use order::{ArgReduce, ArgSort, order_entries};
pub use product::{Convolution, MatMul};
pub use reduce::{Pool, Reduce, Scan};

/// A kernel with one result, and the operator that it is registered as.
pub trait Operator: Kernel + Sized {
    const SIGNATURE: KernelSignature<'static>;

    fn call(self, inputs: &[Operand], result: &Operand, origin: &Origin) -> Call {
        Call::new(Self::SIGNATURE.name, self, inputs.to_vec(), vec![result.clone()], origin)
    }
}

macro_rules! operators {
    ($($kernel:ident: $name:literal($arguments:literal), scratch $scratch:literal;)*) => {
        $(impl Operator for $kernel {
            const SIGNATURE: KernelSignature<'static> = KernelSignature {
                name: concat!("reference::", $name),
                arguments: $arguments,
                results: 1,
                scratch_buffers: $scratch,
            };
        })*

        pub fn register(registry: &mut Registry) {
            $(registry.define_kernel::<$kernel>($kernel::SIGNATURE);)*
        }
    };
}

operators! {
    Scalar: "scalar"("Scalar value"), scratch 0;
    Iota: "iota"(""), scratch 0;
    Nonzero: "nonzero"("Tensor self"), scratch 0;
    Convert: "copy"("Tensor self"), scratch 0;
    Elementwise: "elementwise"("Tensor[] inputs"), scratch 0;
    Index: "index"("Tensor self, Tensor[] indices"), scratch 1;
    Scatter: "scatter"("Tensor updates, Tensor[] indices"), scratch 1;
    Reduce: "reduce"("Tensor self"), scratch 0;
    Scan: "scan"("Tensor self"), scratch 0;
    Pool: "pool"("Tensor self"), scratch 0;
    ArgReduce: "arg_reduce"("Tensor self"), scratch 0;
    ArgSort: "arg_sort"("Tensor self"), scratch 1;
    MatMul: "matmul"("Tensor self, Tensor other"), scratch 1;
    Convolution: "convolution"("Tensor self, Tensor weight"), scratch 1;
}

//! The `cpu::*` operators: each hands its operands to one SIMD kernel.

mod attention;
mod flex;
mod images;
mod map;
mod products;
mod recurrent;
mod rows;

use rushlight_backend::{Call, Kernel, KernelSignature, Operand, Registry, View};
use rushlight_ir::Origin;
use rushlight_kernels::Rows;

pub use attention::Attention;
pub use flex::{BlockCounts, FlexAttention};
pub use images::{Chain, Convolution, Pool, UnpackedConvolution};
pub use map::Map;
pub use products::{BatchedProduct, Finish, PackedProduct};
pub use recurrent::Recurrent;
pub use rows::{Normalize, Reduce, Softmax};

/// A kernel, and the operator that it is registered as.
pub trait Operator: Kernel + Sized {
    const NAME: &str;

    fn call(self, inputs: Vec<Operand>, results: Vec<Operand>, origin: &Origin) -> Call {
        Call::new(Self::NAME, self, inputs, results, origin)
    }
}

macro_rules! operators {
    ($($kernel:ident: $name:literal($arguments:literal) -> $results:literal, scratch $scratch:literal;)*) => {
        $(impl Operator for $kernel {
            const NAME: &str = concat!("cpu::", $name);
        })*

        /// Defines the `cpu::*` operators and their kernels.
        pub fn register(registry: &mut Registry) {
            $(registry.define_kernel::<$kernel>(KernelSignature {
                name: $kernel::NAME,
                arguments: $arguments,
                results: $results,
                scratch_buffers: $scratch,
            });)*
        }
    };
}

operators! {
    Map: "map"("Tensor[] inputs") -> 1, scratch 1;
    PackedProduct: "linear"("Tensor self, Tensor? residual") -> 1, scratch 1;
    BatchedProduct: "matmul"("Tensor self, Tensor other, Tensor? residual") -> 1, scratch 1;
    Convolution: "convolution"("Tensor self, Tensor? residual") -> 1, scratch 1;
    UnpackedConvolution: "unpacked_convolution"("Tensor self, Tensor weight, Tensor? residual") -> 1, scratch 1;
    Chain: "convolutions"("Tensor[] inputs") -> 1, scratch 1;
    Pool: "pool"("Tensor self") -> 1, scratch 0;
    Reduce: "reduce"("Tensor self") -> 1, scratch 0;
    Softmax: "softmax"("Tensor self") -> 1, scratch 0;
    Normalize: "normalize"("Tensor self, Tensor? weight, Tensor? bias, float eps") -> 1, scratch 0;
    Attention: "attention"("Tensor query, Tensor key, Tensor value, Tensor? mask, float scale") -> 1, scratch 1;
    FlexAttention: "flex_attention"("Tensor query, Tensor key, Tensor value, Tensor states, Tensor[] operands, float scale") -> 3, scratch 1;
    BlockCounts: "block_counts"("Tensor[] operands, int queries, int keys") -> 1, scratch 1;
    Recurrent: "recurrent"("Tensor self, Tensor hidden, Tensor cell, Tensor? weight, Tensor? bias") -> 3, scratch 1;
}

/// A `[rows, columns]` operand whose columns are adjacent.
fn rows_of(view: View<'_>) -> Rows<'_> {
    Rows { data: view.elements(), stride: view.shape.strides[0] }
}

fn float_bytes(floats: usize) -> usize {
    floats.saturating_mul(size_of::<f32>())
}

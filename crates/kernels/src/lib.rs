//! SIMD kernels for `f32`, and the thread pool that runs them.
//!
//! Every kernel takes a [`Cpu`], which names the instruction set and the number of threads. They all keep these rules:
//!
//! - Bounds are checked on entry, and a slice that is too short is a panic. Any size may be 0 or 1.
//! - Nothing is allocated. Working memory comes from the caller, sized by the kernel's `*_scratch` function for the
//!   same shapes and `Cpu`. Scratch and outputs may hold anything on entry.
//! - Results do not depend on which thread took which task.
//! - Constant operands are packed once, and then work only with the instruction set that packed them.
//!
//! Each kernel is written once, over the trait in the module `simd`. A new instruction set is one more implementation
//! of that trait.

mod attention;
mod convolution;
mod cpu;
mod elementwise;
mod epilogue;
mod image;
mod isa;
mod map;
mod matmul;
mod memory;
mod normalize;
mod pairwise;
mod pooling;
mod recurrence;
mod reduce;
mod simd;
mod softmax;
mod storage;
mod thread_pool;
mod transpose;
mod view;

pub use attention::{
    AttentionShape, Blocks, Flex, Heads, Mask, PairFunctions, attend, attend_flexibly,
    attend_flexibly_scratch, attend_scratch,
};
pub use convolution::{
    ConvolutionSpec, Link, MAX_LINKS, PackedConvolution, convolve, convolve_chain,
    convolve_chain_scratch, convolve_scratch, convolve_unpacked, convolve_unpacked_scratch,
};
pub use cpu::Cpu;
pub use elementwise::{Binary, Lanes, Unary, binary, unary};
pub use epilogue::{Activation, Epilogue};
pub use image::{ImageShape, Window};
pub use isa::{Isa, UnknownIsa};
pub use map::{Element, Expression, Instruction, Strided, map, map_scratch};
pub use matmul::{
    Batch, Columns, PackedMatrix, Sequence, Weights, matmul, matmul_packed, matmul_packed_scratch,
    matmul_scratch,
};
pub use normalize::{Norm, normalize};
pub use pairwise::{
    Comparison, Integer, PairFault, PairFunction, PairStep, Source, count_in_blocks,
    count_in_blocks_scratch,
};
pub use pooling::{Pooling, pool};
pub use recurrence::{Cell, PackedRecurrence, recur, recur_scratch};
pub use reduce::{Reduction, reduce};
pub use softmax::softmax;
pub use transpose::transpose;
pub use view::{Matrix, Rows, RowsMut};

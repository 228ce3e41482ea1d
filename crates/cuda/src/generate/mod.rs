//! Writes a task as a kernel: its formulas become functions, which it hands to a template.

mod attention;
mod flex;
mod indexing;
mod products;
mod rows;
mod scalar;
mod source;

use rushlight_backend::Operand;
use rushlight_ir::{Expr, Op, Size};

pub use scalar::{expression, type_name};

use crate::plan::{Task, Work};
use source::Source;

/// In every block, as in rows.cuh.
pub const THREADS: usize = 256;
const WARP: usize = 32;

/// Before its operands and scalars, a kernel gets the address of the record of faults, the number
/// to report under, and the number of the trip.
pub const LEADING_WORDS: usize = 3;

/// The files that every program includes, in order.
pub const HEADERS: [(&str, &str); 4] = [
    ("hardware.cuh", include_str!("../kernels/hardware.cuh")),
    ("values.cuh", include_str!("../kernels/values.cuh")),
    ("rows.cuh", include_str!("../kernels/rows.cuh")),
    ("tiles.cuh", include_str!("../kernels/tiles.cuh")),
];

/// Products are fused with sums only where a template asks, so elementwise work rounds as PyTorch's.
pub const OPTIONS: [&str; 3] =
    ["--std=c++17", "--fmad=false", "--device-as-default-execution-space"];

/// The names of kernels in profiles.
pub const KINDS: [&str; 15] = [
    "map",
    "reduce",
    "extreme",
    "scan",
    "softmax",
    "normalize",
    "recurrent",
    "index",
    "scatter",
    "pool",
    "convolution",
    "product",
    "attention",
    "flex_attention",
    "block_counts",
];

pub struct Generated {
    pub kind: &'static str,
    pub name: String,
    pub text: String,
    pub inputs: Vec<Operand>,
    pub scalars: Vec<Expr>,
    pub blocks: Size,
    /// How many times it is launched.
    pub trips: Size,
    pub may_fail: bool,
}

/// For any task but the library's.
pub fn generate(task: &Task) -> Generated {
    let source = Source::new(&task.targets);
    match &task.work {
        Work::Map => rows::map(source, task),
        Work::Tiled { op: Op::Convolution { window, groups }, tensor_cores } => {
            products::tiled_convolution(source, task, window, *groups, *tensor_cores)
        }
        Work::Tiled { tensor_cores, .. } => products::matmul(source, task, *tensor_cores),
        Work::Primitive(op) => match op {
            Op::Reduce { reduction, axes } => rows::reduce(source, task, *reduction, axes),
            Op::ArgReduce { largest, axis } => rows::extreme(source, task, *largest, *axis),
            Op::Scan { reduction, axis } => rows::scan(source, task, *reduction, *axis),
            Op::Softmax { log } => rows::softmax(source, task, *log),
            Op::Normalize { centered, epsilon, weight, .. } => {
                rows::normalize(source, task, *centered, epsilon, *weight)
            }
            Op::Recurrent { cell, reverse } => rows::recurrent(source, task, *cell, *reverse),
            Op::Index(indexing) => indexing::index(source, task, *indexing),
            Op::Scatter { indexing, combine } => {
                indexing::scatter(source, task, *indexing, *combine)
            }
            Op::Pool { reduction, window } => products::pool(source, task, *reduction, window),
            Op::Convolution { window, groups } => {
                products::convolution(source, task, window, *groups)
            }
            Op::Attention { causal, scale } => attention::attention(source, task, *causal, scale),
            Op::FlexAttention(own) => flex::flex_attention(source, task, own),
            Op::BlockCounts(own) => flex::block_counts(source, task, own),
            _ => unreachable!("the backend does not take {op}"),
        },
        Work::Library(_) => unreachable!("the library's products have no source"),
    }
}

/// One program of several kernels.
pub fn program<'k>(kernels: impl IntoIterator<Item = &'k str>) -> String {
    let includes = HEADERS.iter().map(|(name, _)| format!("#include \"{name}\"\n"));
    includes.chain(kernels.into_iter().map(|text| format!("\n{text}"))).collect()
}

/// The elements along some axes.
fn count(shape: &[Size], axes: &[usize]) -> Size {
    axes.iter().map(|&axis| &shape[axis]).product()
}

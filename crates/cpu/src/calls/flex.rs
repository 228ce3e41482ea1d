//! FlexAttention, and the counts from which its block masks are built.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError};
use rushlight_ir::BlockState;
use rushlight_kernels::{
    Blocks, Cpu, Flex, PairFault, PairFunction, PairFunctions, Source, attend_flexibly,
    attend_flexibly_scratch, count_in_blocks, count_in_blocks_scratch,
};

use super::attention::{heads, shape};
use super::float_bytes;

const _: () = assert!(
    Blocks::EMPTY == BlockState::Empty as u8
        && Blocks::PARTIAL == BlockState::Partial as u8
        && Blocks::FULL == BlockState::Full as u8
);

/// As [`Attention`](super::Attention). The block states have the queries' batches and heads.
pub struct FlexAttention {
    pub cpu: Cpu,
    pub score: Option<PairFunction>,
    pub mask: PairFunction,
    pub block: [usize; 2],
    /// Without this, the last two results are not written.
    pub has_statistics: bool,
}

impl FlexAttention {
    fn functions(&self) -> PairFunctions<'_> {
        PairFunctions { score: self.score.as_ref(), mask: &self.mask }
    }
}

impl Kernel for FlexAttention {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        float_bytes(attend_flexibly_scratch(&self.cpu, shape(binding), self.functions()))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let states = arguments.input(3);
        let strides = std::array::from_fn(|axis| states.shape.strides[axis]);
        let flex = Flex {
            functions: self.functions(),
            sources: &sources(arguments, 4),
            blocks: Blocks { states: states.bytes, strides, size: self.block },
            statistics: self.has_statistics.then(|| [1, 2].map(|at| arguments.output(at).dense())),
        };
        let (shape, scale) = (shape(arguments.binding()), arguments.scalar(0).to_f64() as f32);
        let (out, scratch) = (arguments.output(0).dense(), arguments.scratch(0));
        attend_flexibly(&self.cpu, shape, heads(arguments), scale, flex, out, scratch)
            .map_err(error)
    }
}

/// The inputs are the primitive's, and the scalars its lengths.
pub struct BlockCounts {
    pub cpu: Cpu,
    pub mask: PairFunction,
    pub block: [usize; 2],
}

impl Kernel for BlockCounts {
    fn scratch_bytes(&self, _: &Binding<'_>, _: usize) -> usize {
        float_bytes(count_in_blocks_scratch(&self.cpu, &self.mask))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (out, sources) = (arguments.output(0), &sources(arguments, 0));
        let [queries, keys] = [0, 1].map(|at| arguments.scalar(at).to_f64() as usize);
        let shape = [out.shape.sizes[0], out.shape.sizes[1], queries, keys];
        let (out, scratch) = (out.dense(), arguments.scratch(0));
        count_in_blocks(&self.cpu, &self.mask, sources, shape, self.block, out, scratch)
            .map_err(error)
    }
}

/// The inputs from `first` on.
fn sources<'a>(arguments: &Arguments<'a>, first: usize) -> [Source<'a>; PairFunction::MAX_SOURCES] {
    let mut sources = [Source::default(); _];
    for (source, position) in sources.iter_mut().zip(first..arguments.input_count()) {
        let input = arguments.input(position);
        *source =
            Source { bytes: input.bytes, sizes: input.shape.sizes, strides: input.shape.strides };
    }
    sources
}

fn error(fault: PairFault) -> KernelError {
    match fault {
        PairFault::IndexOutOfRange { index, size } => format!(
            "in a score or mask function, the index {index} is out of range for an axis of size {size}"
        )
        .into(),
        PairFault::DivisionByZero => "integer division by zero in a score or mask function".into(),
    }
}

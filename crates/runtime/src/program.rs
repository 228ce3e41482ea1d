//! A compiled model, which any number of machines can run.

use std::ops::Range;
use std::sync::Arc;

use rushlight_backend::{
    Allocation, Backend, Binding, Kernel, KernelError, Memory, Place, Registry, Slot,
};
use rushlight_ir::{Expr, Module, Number, Origin, Size, Storage, Symbol, Type};

use crate::flatten::Check;
use crate::parameters::Parameters;
use crate::placement::Pool;
use crate::{Fault, assemble, coalesce, flatten};

pub struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) calls: Vec<Call>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) parameters: Parameters,
    pub(crate) results: Vec<Type>,
    /// A new machine's tables, with all that no symbol affects filled in.
    pub(crate) tables: Tables,
    /// Regions hold the graph's inputs, then its results, then constants and pools.
    pub(crate) region_count: usize,
    pub(crate) preset_regions: Vec<(usize, Preset)>,
    pub(crate) symbol_count: usize,
    /// The backends' names, with the host's last.
    pub(crate) devices: Vec<String>,
    /// For each buffer, the backend in whose memory it is.
    pub(crate) memories: Vec<usize>,
    /// For each backend, its memory, unless that is the host's.
    pub(crate) device_memories: Vec<Option<Arc<dyn Memory>>>,
    /// For each input and result, whether only copies touch it, so that it may lie anywhere.
    pub(crate) is_only_copied: Vec<bool>,
}

/// What a region holds, unless that is a machine's own bytes on the host.
#[derive(Clone)]
pub(crate) enum Preset {
    Constant(Storage),
    /// It was uploaded once, for all machines.
    RemoteConstant(Arc<Allocation>),
    /// In the memory of the backend at this position.
    RemotePool(usize),
}

pub(crate) enum Step {
    Bind(usize),
    Call(usize),
    Copy { from: usize, to: usize },
    Item { buffer: usize, symbol: Symbol, origin: Origin },
    Define { symbol: Symbol, value: Size },
    Jump(usize),
    JumpUnless { buffer: usize, target: usize },
}

/// A call of an out or scratch variant.
pub(crate) struct Call {
    pub kernel: Arc<dyn Kernel>,
    pub backend: usize,
    pub is_external: bool,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub scratch: Vec<usize>,
    /// Positions in the table of scalars.
    pub scalars: Range<usize>,
    pub variant: Arc<rushlight_schema::Schema>,
    pub origin: Origin,
    pub fused: Vec<Origin>,
    pub flops: Size,
    pub attribute_bytes: usize,
}

/// What must be worked out, in this order, when one of `symbols` has a new value.
#[derive(Default)]
pub(crate) struct Segment {
    pub symbols: Vec<usize>,
    pub checks: Vec<Check>,
    pub formulas: Vec<Formula>,
    pub scalars: Vec<(usize, Expr, Origin)>,
    pub calls_with_scratch: Vec<usize>,
    pub pools: Vec<Pool>,
    /// The buffers that are the caller's results.
    pub results: Vec<usize>,
}

/// A size, and the words and buffer lengths that have it as their value.
pub(crate) struct Formula {
    pub size: Size,
    pub words: Vec<usize>,
    pub lengths: Vec<usize>,
    pub origin: Origin,
}

/// What binding writes and running reads.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    /// For each slot: its offset, sizes and strides.
    pub words: Vec<usize>,
    pub scalars: Vec<Number>,
    /// For each buffer: its bytes, and where they are.
    pub lengths: Vec<usize>,
    pub places: Vec<Place>,
}

impl Program {
    /// Each node goes to the first of `backends` that takes it. The last one's memory is the host's.
    pub fn compile(
        module: &Module,
        backends: &[&dyn Backend],
        registry: &Registry,
    ) -> Result<Program, String> {
        let mut flat = flatten::flatten(module, backends)?;
        coalesce::coalesce(&mut flat);
        assemble::assemble(flat, module, backends, registry)
    }

    pub fn result_types(&self) -> &[Type] {
        &self.results
    }

    /// The memory in which inputs, results and state may stay, if there is one.
    #[inline]
    pub(crate) fn device(&self) -> Option<&Arc<dyn Memory>> {
        self.device_memories[0].as_ref().filter(|memory| memory.location().is_some())
    }
}

impl Call {
    #[cold]
    pub fn fault(&self, error: KernelError) -> Fault {
        Fault::Model { message: error.0, origin: self.origin.clone() }
    }

    #[inline]
    pub fn binding<'a>(&'a self, tables: &'a Tables) -> Binding<'a> {
        Binding {
            inputs: &self.inputs,
            outputs: &self.outputs,
            scalars: &tables.scalars[self.scalars.clone()],
            words: &tables.words,
        }
    }
}

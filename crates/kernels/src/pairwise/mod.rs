//! Functions of a query and a key, such as FlexAttention's, interpreted on patches of pairs.

mod bounds;
mod counts;
mod integers;
mod interpreter;
mod sources;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub use counts::{count_in_blocks, count_in_blocks_scratch};
pub use integers::{Comparison, Integer};
pub(crate) use interpreter::Interpreter;
pub use sources::Source;

use crate::{Element, Instruction};

/// The most pairs in a patch. A few registers of this length fit the first-level cache.
pub(crate) const PATCH: usize = 512;

/// One step of a [`PairFunction`]. Operands are the positions of earlier steps. A value is an `i64`
/// or an `f32`, and truth is the float 1 or 0.
#[derive(Clone, Debug)]
pub enum PairStep {
    Score,
    /// The element of a source with the axes batch, head, query and key. An axis of size 1 repeats.
    Load(usize, Element),
    /// The element of a source at one integer for each axis. If `wraps`, those may count from the end.
    Gather {
        source: usize,
        element: Element,
        indices: Vec<usize>,
        wraps: bool,
    },
    /// Any instruction but a load.
    Float(Instruction),
    Integer(Integer, [usize; 2]),
    Compare(Comparison, [usize; 2]),
    /// As [`Instruction::Select`], between integers.
    SelectInteger([usize; 3]),
    ToFloat(usize),
    /// Truncates to a signed integer of this many bits. What does not fit gives the smallest.
    ToInteger(u32, usize),
    /// Wraps to a value that the integer element can hold.
    Wrap(Element, usize),
}

impl PairStep {
    fn operands(&self) -> &[usize] {
        match self {
            PairStep::Score | PairStep::Load(..) => &[],
            PairStep::Gather { indices, .. } => indices,
            PairStep::Float(instruction) => instruction.operands(),
            PairStep::Integer(_, operands) | PairStep::Compare(_, operands) => operands,
            PairStep::SelectInteger(operands) => operands,
            PairStep::ToFloat(operand)
            | PairStep::ToInteger(_, operand)
            | PairStep::Wrap(_, operand) => std::slice::from_ref(operand),
        }
    }
}

/// Its value is that of its last step, which is a float.
#[derive(Clone, Debug)]
pub struct PairFunction {
    /// Each step, and a register that none of its operands is in.
    steps: Vec<(PairStep, usize)>,
    registers: usize,
}

impl PairFunction {
    pub const MAX_STEPS: usize = 256;
    pub const MAX_SOURCES: usize = 64;

    /// # Panics
    /// If there are no steps or too many, or one uses a later one.
    pub fn new(steps: Vec<PairStep>) -> PairFunction {
        assert!((1..=Self::MAX_STEPS).contains(&steps.len()), "too few or too many steps");
        let mut last_use = vec![usize::MAX; steps.len()];
        for (position, step) in steps.iter().enumerate() {
            for &operand in step.operands() {
                assert!(operand < position, "a step uses a later one");
                last_use[operand] = position;
            }
        }
        let mut function = PairFunction { steps: Vec::new(), registers: 0 };
        let mut free = Vec::new();
        for (position, step) in steps.into_iter().enumerate() {
            let register = free.pop().unwrap_or(function.registers);
            function.registers = function.registers.max(register + 1);
            for &operand in step.operands() {
                if last_use[operand] == position {
                    last_use[operand] = usize::MAX;
                    free.push(function.steps[operand].1);
                }
            }
            function.steps.push((step, register));
        }
        function
    }
}

/// Some pairs of one head, laid out as a line of `width` lanes for each key. A lane stands for a
/// query, and spare lanes repeat the last.
#[derive(Clone, Debug)]
pub(crate) struct Patch {
    pub batch: usize,
    pub head: usize,
    pub queries: Range<usize>,
    pub keys: Range<usize>,
    pub width: usize,
}

impl Patch {
    pub(crate) fn len(&self) -> usize {
        self.keys.len() * self.width
    }

    /// The same queries with few enough keys at a time for an [`Interpreter`].
    pub(crate) fn parts(&self) -> impl Iterator<Item = Patch> {
        pieces(self.keys.clone(), PATCH / self.width).map(|keys| Patch { keys, ..self.clone() })
    }
}

/// Cuts a range at each multiple of `step`.
pub(crate) fn pieces(mut range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = range.start;
        range.start = (start - start % step).saturating_add(step).min(range.end);
        (start < range.end).then_some(start..range.start)
    })
}

/// Why a [`PairFunction`] has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PairFault {
    IndexOutOfRange { index: i64, size: usize },
    DivisionByZero,
}

/// The least fault that any task met, which does not depend on their order.
#[derive(Default)]
pub(crate) struct Faults(Mutex<Option<PairFault>>);

impl Faults {
    pub(crate) fn note(&self, outcome: Result<(), PairFault>) {
        if let Err(fault) = outcome {
            let mut least = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            *least = Some(least.map_or(fault, |other| other.min(fault)));
        }
    }

    pub(crate) fn outcome(self) -> Result<(), PairFault> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }
}

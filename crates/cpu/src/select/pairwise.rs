//! Translates a function of a query and a key into the kernels' steps.

use rushlight_ir::{DType, Function, Graph, Node, Op, Pairwise, Value};
use rushlight_kernels::{Comparison, Instruction, Integer, PairFunction, PairStep};
use rustc_hash::FxHashMap;

use super::formula::{can_apply, element, instruction, is_computed};

/// `None` if the kernels cannot run it. Its operands are the sources from `first_source` on.
pub fn translated(
    Pairwise(graph): &Pairwise,
    first_source: usize,
    has_score: bool,
) -> Option<PairFunction> {
    let sources = &graph.inputs[..graph.inputs.len() - usize::from(has_score)];
    let is_readable = graph.inputs.iter().all(|&input| element(graph.ty(input).dtype).is_some());
    (is_readable && first_source + sources.len() <= PairFunction::MAX_SOURCES).then_some(())?;
    let (steps, positions) = Default::default();
    let mut translation = Translation { graph, sources, first_source, steps, positions };
    for node in &graph.nodes {
        let position = translation.node(node)?;
        translation.positions.insert(node.outputs[0], position);
    }
    let result = translation.position(graph.outputs[0])?;
    if result + 1 != translation.steps.len() {
        translation.push(PairStep::Float(Instruction::Select([result; 3])));
    }
    let fits = translation.steps.len() <= PairFunction::MAX_STEPS;
    fits.then(|| PairFunction::new(translation.steps))
}

struct Translation<'a> {
    graph: &'a Graph,
    /// The inputs other than the score.
    sources: &'a [Value],
    first_source: usize,
    steps: Vec<PairStep>,
    positions: FxHashMap<Value, usize>,
}

impl Translation<'_> {
    fn push(&mut self, step: PairStep) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn dtype(&self, value: Value) -> DType {
        self.graph.ty(value).dtype
    }

    fn source(&self, value: Value) -> Option<usize> {
        Some(self.first_source + self.sources.iter().position(|&own| own == value)?)
    }

    /// An input is loaded when it is first used, so that few registers are alive at once.
    fn position(&mut self, value: Value) -> Option<usize> {
        if let Some(&known) = self.positions.get(&value) {
            return Some(known);
        }
        let element = element(self.dtype(value))?;
        let step = self.source(value).map_or(PairStep::Score, |at| PairStep::Load(at, element));
        let position = self.push(step);
        self.positions.insert(value, position);
        Some(position)
    }

    fn positions(&mut self, values: &[Value]) -> Option<Vec<usize>> {
        values.iter().map(|&value| self.position(value)).collect()
    }

    fn node(&mut self, node: &Node) -> Option<usize> {
        let (from, to) = (self.dtype(*node.inputs.last()?), self.dtype(node.outputs[0]));
        let result = element(to)?;
        if let Op::Index(indexing) = node.op {
            let (source, indices) =
                (self.source(node.inputs[0])?, self.positions(&node.inputs[1..])?);
            let wraps = indexing.wraps;
            return Some(self.push(PairStep::Gather { source, element: result, indices, wraps }));
        }
        if let Some(given) = node.op.marked_input(node.inputs.len()) {
            return self.position(node.inputs[given]);
        }
        let operands = self.positions(&node.inputs)?;
        let exact = match node.op {
            Op::Cast => self.cast(operands[0], from, to)?,
            Op::Elementwise(function) if is_computed(from) => {
                self.of_floats(function, from, operands)?
            }
            Op::Elementwise(function) => self.push(of_integers(function, &operands)?),
            _ => return None,
        };
        Some(match to {
            DType::F16 | DType::BF16 => {
                self.push(PairStep::Float(Instruction::Round(result, exact)))
            }
            DType::U8 | DType::I8 | DType::I32 => self.push(PairStep::Wrap(result, exact)),
            _ => exact,
        })
    }

    fn of_floats(&mut self, function: Function, dtype: DType, mut at: Vec<usize>) -> Option<usize> {
        let function = match function {
            // A sum of truths is true if either is.
            Function::Add if dtype == DType::Bool => Function::Or,
            _ if !can_apply(function, dtype) => return None,
            Function::Not => {
                at.push(self.push(PairStep::Float(Instruction::Constant(0.0))));
                Function::Eq
            }
            _ => function,
        };
        Some(self.push(PairStep::Float(instruction(function, &at)?)))
    }

    /// The value as an `f32` or an `i64`, before it is narrowed.
    fn cast(&mut self, x: usize, from: DType, to: DType) -> Option<usize> {
        let x = match (is_computed(from), is_computed(to)) {
            (false, true) => self.push(PairStep::ToFloat(x)),
            (true, false) if from == DType::Bool || to == DType::I64 => {
                self.push(PairStep::ToInteger(64, x))
            }
            (true, false) if to == DType::I32 => self.push(PairStep::ToInteger(32, x)),
            (true, false) => return None,
            _ => x,
        };
        if to != DType::Bool {
            return Some(x);
        }
        let zero = self.push(PairStep::Float(Instruction::Constant(0.0)));
        Some(self.push(PairStep::Float(instruction(Function::Ne, &[x, zero])?)))
    }
}

fn of_integers(function: Function, operands: &[usize]) -> Option<PairStep> {
    let pair = [operands[0], operands[operands.len() - 1]];
    let op = match function {
        Function::Select => return Some(PairStep::SelectInteger(operands.try_into().ok()?)),
        Function::Eq => return Some(PairStep::Compare(Comparison::Equal, pair)),
        Function::Ne => return Some(PairStep::Compare(Comparison::NotEqual, pair)),
        Function::Lt => return Some(PairStep::Compare(Comparison::Less, pair)),
        Function::Le => return Some(PairStep::Compare(Comparison::AtMost, pair)),
        Function::Neg => Integer::Neg,
        Function::Abs => Integer::Abs,
        Function::Sign => Integer::Sign,
        Function::Not => Integer::Not,
        Function::Add => Integer::Add,
        Function::Sub => Integer::Sub,
        Function::Mul => Integer::Mul,
        Function::Max => Integer::Max,
        Function::Min => Integer::Min,
        Function::And => Integer::And,
        Function::Or => Integer::Or,
        Function::Xor => Integer::Xor,
        Function::ShiftLeft => Integer::ShiftLeft,
        Function::ShiftRight => Integer::ShiftRight,
        Function::Div => Integer::Div,
        Function::FloorDiv => Integer::FloorDiv,
        Function::Fmod => Integer::Fmod,
        Function::Remainder => Integer::Remainder,
        Function::Pow => Integer::Pow,
        _ => return None,
    };
    Some(PairStep::Integer(op, pair))
}

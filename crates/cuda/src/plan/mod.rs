//! Cuts a graph into tasks, each of which becomes one kernel. It needs no GPU.
//!
//! Elementwise nodes and views collect in formulas, which the kernel that reads them computes.
//! A formula that must be stored then moves, where it can, into the kernel that feeds it.

mod constants;
mod epilogues;
mod flex;
mod formula;
mod layers;
mod library;
mod movement;
mod products;
mod sinks;
#[cfg(test)]
mod tests;

use rushlight_backend::{Call, Operand, Schedule, Step};
use rushlight_ir::{Category, DType, Function, Graph, Layout, Node, Op, Origin, Size, Type, Value};

pub use formula::{Formula, Term};
pub use library::LibraryProduct;

/// Keeps a kernel's operands and registers within bounds.
const MOST_TERMS: usize = 64;

/// What the GPU and its libraries can do, and what the caller allows.
pub struct Abilities<'a> {
    pub has_tensor_cores: bool,
    pub tf32_matmul: bool,
    pub tf32_convolution: bool,
    pub library_takes: &'a dyn Fn(&LibraryProduct) -> Result<bool, String>,
}

#[derive(Clone)]
pub enum Work {
    /// The epilogue is all.
    Map,
    Primitive(Op),
    /// A product or convolution that passes tiles through shared memory.
    Tiled {
        op: Op,
        tensor_cores: bool,
    },
    Library(Box<LibraryProduct>),
}

#[derive(Clone)]
pub struct Task {
    pub work: Work,
    pub inputs: Vec<Formula>,
    /// Gives what is stored in the first target.
    pub epilogue: Formula,
    pub targets: Vec<Operand>,
    pub origin: Origin,
    pub flops: Size,
}

pub enum Planned {
    Task(Task),
    Step(Step),
}

impl Task {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.inputs.iter().chain([&self.epilogue])
    }

    /// Adds to a call what reports need.
    pub fn describing(&self, call: Call) -> Call {
        let mut fused = vec![self.origin.clone()];
        for origin in self.formulas().flat_map(|formula| &formula.origins) {
            if !fused.contains(origin) {
                fused.push(origin.clone());
            }
        }
        Call { fused, flops: self.flops.clone(), ..call }
    }
}

struct Planner<'a> {
    graph: &'a Graph,
    abilities: &'a Abilities<'a>,
    schedule: Schedule,
    planned: Vec<Planned>,
    values: Vec<Option<Formula>>,
    /// That of the node at hand.
    origin: Origin,
}

/// The schedule has its buffers and outputs, but no steps yet.
pub fn plan(graph: &Graph, abilities: &Abilities<'_>) -> Result<(Schedule, Vec<Planned>), String> {
    let (schedule, inputs) = Schedule::for_graph(graph);
    let values = vec![None; graph.value_count()];
    let mut planner = Planner {
        graph,
        abilities,
        schedule,
        planned: Vec::new(),
        values,
        origin: Origin::default(),
    };
    for (value, operand) in graph.inputs.iter().zip(&inputs) {
        planner.values[value.index()] = Some(Formula::load(operand));
    }
    let has_one_reader = sinks::have_one_reader(graph);
    for node in &graph.nodes {
        planner.origin = node.origin.clone();
        for (value, mut formula) in node.outputs.iter().zip(planner.select(node)?) {
            if graph.outputs.contains(value) && !formula.is_plain() {
                formula = Formula::load(&planner.whole(&formula));
            } else if !has_one_reader[value.index()] || formula.terms.len() > MOST_TERMS {
                formula = planner.plain(&formula);
            }
            planner.values[value.index()] = Some(formula);
        }
    }
    planner.origin = Origin::default();
    for &output in &graph.outputs {
        let buffer = planner.whole(&planner.value(output)).buffer;
        planner.schedule.outputs.push(buffer);
    }
    let Planner { mut schedule, planned, .. } = planner;
    let planned = epilogues::fuse(planned, &mut schedule, abilities)?;
    Ok((schedule, planned))
}

impl Planner<'_> {
    fn value(&self, value: Value) -> Formula {
        self.values[value.index()].clone().expect("a verified graph defines a value before its use")
    }

    fn select(&mut self, node: &Node) -> Result<Vec<Formula>, String> {
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| self.value(input)));
        let types = self.graph.types(&node.outputs);
        let ty = match &node.op {
            Op::External(call) => return Ok(self.external(call, &inputs, &types)),
            Op::Recurrent { .. } => return Ok(self.recurrent(&node.op, &inputs, &types)),
            Op::FlexAttention(flex) => return Ok(self.flex_attention(flex, &inputs, &types)),
            _ => &types[0],
        };
        Ok(vec![match &node.op {
            Op::Constant(tensor) => self.constant(tensor),
            Op::Scalar(value) => {
                Formula::leaf(Term::Scalar(value.clone()), value.category().widest(), &[])
                    .cast(ty.dtype)
            }
            Op::Iota => {
                Formula::leaf(Term::Position(Layout::contiguous(&ty.shape)), DType::I64, &ty.shape)
            }
            Op::Cast => inputs[0].clone().cast(ty.dtype),
            Op::Elementwise(function) => self.elementwise(*function, &inputs, ty.dtype),
            op if op.is_view() => self.view(op, &inputs[0], &ty.shape),
            Op::Concat { axis } => self.concat(*axis, &inputs, ty, node.outputs[0]),
            Op::UpdateSlice(slice) => self.update_slice(slice, &inputs),
            Op::Scatter { .. } => self.scatter(&node.op, &inputs),
            Op::MatMul => self.matmul(&inputs, ty)?,
            Op::Convolution { .. } => self.convolution(&node.op, &inputs, ty),
            Op::BlockCounts(counts) => self.block_counts(counts, &inputs),
            op => self.layer(op, &inputs, ty),
        }])
    }

    fn elementwise(&mut self, function: Function, inputs: &[Formula], dtype: DType) -> Formula {
        let mut formula = Formula::apply(function, inputs, dtype);
        formula.note(&self.origin);
        // A later slice must not hide a division by zero.
        let is_nonzero = |own: &Formula| matches!(own.terms[..], [(Term::Literal(1..), _)]);
        if divides_integers(function, dtype) && !is_nonzero(&inputs[1]) {
            return Formula::load(&self.stored(&formula));
        }
        formula
    }

    fn map(&mut self, formula: &Formula, target: &Operand) {
        let origin = formula.origins.last().unwrap_or(&self.origin).clone();
        self.planned.push(Planned::Task(Task {
            work: Work::Map,
            inputs: Vec::new(),
            epilogue: formula.clone(),
            targets: vec![target.clone()],
            origin,
            flops: Size::ZERO,
        }));
    }

    /// Adds a task that stores what it computes as it is.
    fn task(&mut self, work: Work, inputs: Vec<Formula>, targets: &[Operand], flops: Size) {
        let epilogue = Formula::leaf(Term::Own, targets[0].dtype, targets[0].shape());
        let (targets, origin) = (targets.to_vec(), self.origin.clone());
        self.planned.push(Planned::Task(Task { work, inputs, epilogue, targets, origin, flops }));
    }

    fn stored_in_order(&mut self, formula: &Formula, order: &[usize]) -> Operand {
        let ty = Type::new(formula.dtype(), &formula.shape);
        let target = self.schedule.temporary_in_order(&ty, order);
        self.map(formula, &target);
        target
    }

    fn row_major_copy(&mut self, formula: &Formula) -> Operand {
        self.stored_in_order(formula, &Vec::from_iter(0..formula.shape.len()))
    }

    fn stored(&mut self, formula: &Formula) -> Operand {
        formula
            .as_load()
            .cloned()
            .unwrap_or_else(|| self.stored_in_order(formula, &formula.order()))
    }

    /// A formula that is cheap to compute many times. What is stored for it is stored narrow.
    fn plain(&mut self, formula: &Formula) -> Formula {
        if formula.is_plain() && formula.terms.len() <= MOST_TERMS {
            return formula.clone();
        }
        Formula::load(&self.stored(&formula.before_widening())).cast(formula.dtype())
    }

    fn as_whole(&self, formula: &Formula) -> Option<Operand> {
        let is_whole =
            |own: &&Operand| own.layout.is_contiguous() && self.schedule.fills_buffer(own);
        formula.as_load().filter(is_whole).cloned()
    }

    /// All of an input or temporary, in row-major order.
    fn whole(&mut self, formula: &Formula) -> Operand {
        self.as_whole(formula).unwrap_or_else(|| self.row_major_copy(formula))
    }
}

/// Whether a zero as the second argument is an error.
pub fn divides_integers(function: Function, dtype: DType) -> bool {
    use Function::*;
    dtype.category() <= Category::Integer && matches!(function, Div | FloorDiv | Remainder | Fmod)
}

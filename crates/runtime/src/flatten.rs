//! Turns a module into one list of steps with jumps, over buffers that have no address yet.

use rushlight_backend::{self as backend, Backend, Call};
use rushlight_compile::{Part, Piece, partition};
use rushlight_ir::{Expr, Graph, Message, Module, Node, Op, Origin, Size, Storage, Symbol, Type};
use rustc_hash::FxHashMap;

pub enum Step {
    Bind(usize),
    /// With the backend that runs it.
    Call(Call, usize),
    Copy {
        from: usize,
        to: usize,
    },
    Item {
        buffer: usize,
        symbol: Symbol,
        origin: Origin,
    },
    Define {
        symbol: Symbol,
        value: Size,
    },
    Jump(usize),
    JumpUnless {
        buffer: usize,
        target: usize,
    },
    Nothing,
}

#[derive(Clone, PartialEq)]
pub enum Home {
    Arena,
    /// The graph input at this position.
    Input(usize),
    Output(usize),
    Constant(Storage),
}

#[derive(Clone)]
pub struct Buffer {
    pub bytes: Size,
    pub home: Home,
    /// The backend whose memory it is in.
    pub memory: usize,
    /// The segment that works out its size.
    pub segment: usize,
    /// The step before which it holds nothing.
    pub birth: usize,
}

#[derive(Clone)]
pub struct Check {
    pub condition: Expr,
    pub message: Message,
    pub origin: Origin,
}

/// Steps whose sizes become known together.
pub struct Segment {
    /// The segment that is always bound before this one, and stays so.
    pub parent: Option<usize>,
    pub checks: Vec<Check>,
}

#[derive(Default)]
pub struct Flat {
    /// Each step, and the segment that works out its sizes.
    pub steps: Vec<(Step, usize)>,
    pub buffers: Vec<Buffer>,
    pub segments: Vec<Segment>,
    /// For each block, the steps that follow its own branches and loops. Every step between two
    /// of them leads to the later one, and is reached only through the earlier.
    pub joints: Vec<Vec<usize>>,
}

/// Inputs, outputs and the operands of control nodes lie in the last backend's memory.
pub fn flatten(module: &Module, backends: &[&dyn Backend]) -> Result<Flat, String> {
    let mut writer = Writer {
        flat: Flat::default(),
        backends,
        host: backends.len() - 1,
        segment: 0,
        moved: FxHashMap::default(),
    };
    let graph = &module.graph;
    writer.begin_segment(None);
    let inputs = Vec::from_iter(graph.inputs.iter().enumerate().map(|(position, &value)| {
        writer.buffer(graph.ty(value).bytes(), Home::Input(position), writer.host)
    }));
    let values = writer.block(graph, &inputs)?;
    let (results, updates) = values.split_at(module.result_count);
    for (position, &from) in results.iter().enumerate() {
        let bytes = writer.flat.buffers[from].bytes.clone();
        let to = writer.buffer(bytes, Home::Output(position), writer.host);
        writer.push(Step::Copy { from, to });
    }
    writer
        .assign(updates, &Vec::from_iter(module.written.iter().map(|&position| inputs[position])));
    Ok(writer.flat)
}

struct Writer<'b> {
    flat: Flat,
    backends: &'b [&'b dyn Backend],
    host: usize,
    segment: usize,
    /// The copies that the block at hand has made of buffers in other memories.
    moved: FxHashMap<(usize, usize), usize>,
}

impl Writer<'_> {
    fn push(&mut self, step: Step) -> usize {
        self.flat.steps.push((step, self.segment));
        self.flat.steps.len() - 1
    }

    fn here(&self) -> usize {
        self.flat.steps.len()
    }

    fn buffer(&mut self, bytes: Size, home: Home, memory: usize) -> usize {
        self.flat.buffers.push(Buffer {
            bytes,
            home,
            memory,
            segment: self.segment,
            birth: self.here(),
        });
        self.flat.buffers.len() - 1
    }

    fn temporaries(&mut self, types: &[Type]) -> Vec<usize> {
        types.iter().map(|ty| self.buffer(ty.bytes(), Home::Arena, self.host)).collect()
    }

    fn add_segment(&mut self, parent: Option<usize>) -> usize {
        self.flat.segments.push(Segment { parent, checks: Vec::new() });
        self.flat.segments.len() - 1
    }

    fn begin_segment(&mut self, parent: Option<usize>) {
        self.segment = self.add_segment(parent);
        self.push(Step::Bind(self.segment));
    }

    fn duplicate(&mut self, from: usize, memory: usize) -> usize {
        let to = self.buffer(self.flat.buffers[from].bytes.clone(), Home::Arena, memory);
        self.push(Step::Copy { from, to });
        to
    }

    fn moved_to(&mut self, buffer: usize, memory: usize) -> usize {
        if self.flat.buffers[buffer].memory == memory {
            return buffer;
        }
        if let Some(&copy) = self.moved.get(&(buffer, memory)) {
            return copy;
        }
        let copy = self.duplicate(buffer, memory);
        self.moved.insert((buffer, memory), copy);
        copy
    }

    /// Copies all at once, so that a source may also be a target. Coalescing drops the detour
    /// wherever it is not needed.
    fn assign(&mut self, sources: &[usize], targets: &[usize]) {
        let staged = Vec::from_iter(sources.iter().map(|&from| self.duplicate(from, self.host)));
        for (from, &to) in staged.into_iter().zip(targets) {
            self.push(Step::Copy { from, to });
        }
    }

    fn block(&mut self, graph: &Graph, inputs: &[usize]) -> Result<Vec<usize>, String> {
        let mut buffers = vec![usize::MAX; graph.value_count()];
        graph
            .inputs
            .iter()
            .zip(inputs)
            .for_each(|(value, &buffer)| buffers[value.index()] = buffer);
        let mut joints = Vec::new();
        for piece in partition(graph, self.backends)? {
            let (inputs, outputs) = match &piece {
                Piece::Part(part) => (&part.inputs[..], &part.outputs[..]),
                Piece::Control(node) => (&node.inputs[..], &node.outputs[..]),
            };
            let inputs = Vec::from_iter(inputs.iter().map(|value| buffers[value.index()]));
            let results = match &piece {
                Piece::Part(part) => self.part(part, &inputs)?,
                Piece::Control(node) => self.control(node, &inputs, &graph.types(outputs))?,
            };
            outputs.iter().zip(results).for_each(|(value, buffer)| buffers[value.index()] = buffer);
            if matches!(piece, Piece::Control(node) if !node.op.subgraphs().is_empty()) {
                joints.push(self.here());
            }
        }
        self.flat.joints.extend((joints.len() > 1).then_some(joints));
        Ok(graph.outputs.iter().map(|value| buffers[value.index()]).collect())
    }

    /// A subgraph has a segment of its own, since its checks apply only if it runs.
    fn nested_block(
        &mut self,
        graph: &Graph,
        inputs: &[usize],
        parent: usize,
    ) -> Result<Vec<usize>, String> {
        self.begin_segment(Some(parent));
        // It may not run, and in a loop its operands change, so it shares no copy with its parent.
        let outer = std::mem::take(&mut self.moved);
        let outputs = self.block(graph, inputs);
        self.moved = outer;
        outputs
    }

    fn part(&mut self, part: &Part, inputs: &[usize]) -> Result<Vec<usize>, String> {
        let schedule = self.backends[part.backend].schedule(&part.graph)?;
        let buffers =
            schedule.buffers.into_iter().enumerate().map(|(position, buffer)| match buffer {
                backend::Buffer::Input { .. } => self.moved_to(inputs[position], part.backend),
                backend::Buffer::Temporary { bytes } => {
                    self.buffer(bytes, Home::Arena, part.backend)
                }
                backend::Buffer::Constant(storage) => {
                    self.buffer(storage.bytes().len().into(), Home::Constant(storage), part.backend)
                }
            });
        let buffers = Vec::from_iter(buffers);
        let mut unborn =
            Vec::from_iter((0..buffers.len()).map(|position| position >= inputs.len()));
        for step in schedule.steps {
            for written in step.written() {
                if std::mem::take(&mut unborn[written]) {
                    self.flat.buffers[buffers[written]].birth = self.here();
                }
            }
            self.push(match step {
                backend::Step::Copy { from, to } => {
                    Step::Copy { from: buffers[from], to: buffers[to] }
                }
                backend::Step::Call(mut call) => {
                    let operands = call.inputs.iter_mut().chain(&mut call.results);
                    operands.for_each(|operand| operand.buffer = buffers[operand.buffer]);
                    Step::Call(call, part.backend)
                }
            });
        }
        Ok(schedule.outputs.iter().map(|&output| buffers[output]).collect())
    }

    fn control(
        &mut self,
        node: &Node,
        inputs: &[usize],
        results: &[Type],
    ) -> Result<Vec<usize>, String> {
        let origin = node.origin.clone();
        match &node.op {
            Op::Check { condition, message } => {
                let check =
                    Check { condition: condition.clone(), message: message.clone(), origin };
                self.flat.segments[self.segment].checks.push(check);
                Ok(Vec::new())
            }
            Op::Item(symbol) => {
                let buffer = self.moved_to(inputs[0], self.host);
                self.push(Step::Item { buffer, symbol: symbol.clone(), origin });
                self.begin_segment(Some(self.segment));
                Ok(Vec::new())
            }
            Op::Cond { branches, defines } => self.cond(branches, defines, inputs, results),
            Op::While(graphs) => self.while_loop(graphs, inputs, results.len()),
            op => unreachable!("{op} is no control primitive"),
        }
    }

    fn cond(
        &mut self,
        branches: &[Graph; 2],
        defines: &[Symbol],
        inputs: &[usize],
        types: &[Type],
    ) -> Result<Vec<usize>, String> {
        let outer = self.segment;
        let predicate = self.moved_to(inputs[0], self.host);
        let after = if defines.is_empty() { outer } else { self.add_segment(Some(outer)) };
        self.segment = after;
        let results = self.temporaries(types);
        let mut jumps = vec![self.push(Step::Nothing)];
        for branch in branches {
            let values = self.nested_block(branch, &inputs[1..], outer)?;
            let own_types = branch.types(&branch.outputs);
            let sizes = types
                .iter()
                .zip(&own_types)
                .flat_map(|(joint, own)| joint.shape.iter().zip(&own.shape));
            for (joint, own) in sizes {
                if let Some(symbol) = joint.as_symbol().filter(|symbol| defines.contains(symbol)) {
                    self.push(Step::Define { symbol: symbol.clone(), value: own.clone() });
                }
            }
            if after != outer {
                self.push(Step::Bind(after));
            }
            for (from, &to) in values.into_iter().zip(&results) {
                self.push(Step::Copy { from, to });
            }
            jumps.push(self.push(Step::Nothing));
        }
        self.flat.steps[jumps[0]].0 = Step::JumpUnless { buffer: predicate, target: jumps[1] + 1 };
        self.flat.steps[jumps[1]].0 = Step::Jump(self.here());
        self.segment = after;
        Ok(results)
    }

    fn while_loop(
        &mut self,
        [condition, body]: &[Graph; 2],
        inputs: &[usize],
        carried: usize,
    ) -> Result<Vec<usize>, String> {
        let outer = self.segment;
        let mut operands = inputs.to_vec();
        operands[..carried]
            .iter_mut()
            .for_each(|buffer| *buffer = self.duplicate(*buffer, self.host));
        let start = self.here();
        let goes_on = self.nested_block(condition, &operands, outer)?[0];
        let buffer = self.moved_to(goes_on, self.host);
        self.moved.remove(&(goes_on, self.host));
        let exit = self.push(Step::Nothing);
        let values = self.nested_block(body, &operands, outer)?;
        operands.truncate(carried);
        self.assign(&values, &operands);
        self.push(Step::Jump(start));
        self.flat.steps[exit].0 = Step::JumpUnless { buffer, target: self.here() };
        self.segment = outer;
        Ok(operands)
    }
}

impl Step {
    /// Visits each buffer that the step touches, and says whether it writes there.
    pub fn for_each_buffer(&mut self, mut visit: impl FnMut(&mut usize, bool)) {
        match self {
            Step::Call(call, _) => {
                call.inputs.iter_mut().for_each(|operand| visit(&mut operand.buffer, false));
                call.results.iter_mut().for_each(|operand| visit(&mut operand.buffer, true));
            }
            Step::Copy { from, to } => {
                visit(from, false);
                visit(to, true);
            }
            Step::Item { buffer, .. } | Step::JumpUnless { buffer, .. } => visit(buffer, false),
            Step::Bind(_) | Step::Define { .. } | Step::Jump(_) | Step::Nothing => {}
        }
    }
}

impl Flat {
    /// The first and last step of each loop. An inner loop comes before the one around it.
    pub fn loops(&self) -> Vec<(usize, usize)> {
        let jumps_back = |(end, (step, _)): (usize, &(Step, usize))| match *step {
            Step::Jump(start) if start <= end => Some((start, end)),
            _ => None,
        };
        self.steps.iter().enumerate().filter_map(jumps_back).collect()
    }
}

//! Maps each call to its out or scratch variant, and lays out the tables that binding fills.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rushlight_backend::{self as backend, Allocation, Backend, Operand, Place, Registry, Slot};
use rushlight_ir::{Module, Number, OrderedMap, Origin, Size, Storage, Symbol};
use rustc_hash::FxHashMap;

use crate::flatten::{self, Buffer, Flat, Home};
use crate::parameters::Parameters;
use crate::placement::{Life, Pool};
use crate::program::{Call, Formula, Preset, Program, Segment, Step, Tables};

pub fn assemble(
    mut flat: Flat,
    module: &Module,
    backends: &[&dyn Backend],
    registry: &Registry,
) -> Result<Program, String> {
    let graph = &module.graph;
    let segments = flat
        .segments
        .iter()
        .map(|segment| Segment { checks: segment.checks.clone(), ..Segment::default() });
    let program = Program {
        steps: Vec::new(),
        calls: Vec::new(),
        segments: segments.collect(),
        parameters: Parameters::new(module)?,
        results: graph.types(&graph.outputs[..module.result_count]),
        tables: Tables::default(),
        region_count: graph.inputs.len() + module.result_count,
        preset_regions: Vec::new(),
        symbol_count: module.symbol_count,
        devices: backends.iter().map(|backend| backend.name().into()).collect(),
        memories: flat.buffers.iter().map(|buffer| buffer.memory).collect(),
        device_memories: backends.iter().map(|backend| backend.memory()).collect(),
        is_only_copied: only_copied(&mut flat, graph.inputs.len(), module.result_count),
    };
    let lives = lives(&mut flat);
    let mut assembler = Assembler {
        program,
        formulas: OrderedMap::default(),
        pools: BTreeMap::new(),
        uploads: FxHashMap::default(),
    };
    for (buffer, life) in flat.buffers.iter().zip(lives) {
        assembler.add_buffer(buffer, life)?;
    }
    let mut positions = Vec::new();
    for (index, (step, segment)) in flat.steps.into_iter().enumerate() {
        positions.push(assembler.program.steps.len());
        let step = match step {
            flatten::Step::Nothing => continue,
            flatten::Step::Call(call, backend) => {
                assembler.add_call(call, registry, (segment, backend), index)?
            }
            flatten::Step::Bind(segment) => Step::Bind(segment),
            flatten::Step::Copy { from, to } => Step::Copy { from, to },
            flatten::Step::Item { buffer, symbol, origin } => Step::Item { buffer, symbol, origin },
            flatten::Step::Define { symbol, value } => Step::Define { symbol, value },
            flatten::Step::Jump(target) => Step::Jump(target),
            flatten::Step::JumpUnless { buffer, target } => Step::JumpUnless { buffer, target },
        };
        assembler.program.steps.push(step);
    }
    positions.push(assembler.program.steps.len());
    Ok(assembler.finish(&positions))
}

fn only_copied(flat: &mut Flat, inputs: usize, results: usize) -> Vec<bool> {
    let mut is_only_copied = vec![true; inputs + results];
    for (step, _) in &mut flat.steps {
        let copies = matches!(step, flatten::Step::Copy { .. });
        step.for_each_buffer(|&mut buffer, _| match flat.buffers[buffer].home {
            Home::Input(position) => is_only_copied[position] &= copies,
            Home::Output(position) => is_only_copied[inputs + position] &= copies,
            Home::Arena | Home::Constant(_) => {}
        });
    }
    is_only_copied
}

/// For each buffer that is used, the first and last step at which its memory must be its own.
fn lives(flat: &mut Flat) -> Vec<Option<(usize, usize)>> {
    let mut lives = vec![None; flat.buffers.len()];
    for (index, (step, _)) in flat.steps.iter_mut().enumerate() {
        step.for_each_buffer(|&mut buffer, _| {
            lives[buffer].get_or_insert((index, index)).1 = index
        });
    }
    let mut by_last = BTreeMap::<usize, Vec<usize>>::new();
    for (buffer, life) in lives.iter().enumerate() {
        life.inspect(|&(_, last)| by_last.entry(last).or_default().push(buffer));
    }
    // What a loop takes from before it is needed again on the next trip.
    for (start, end) in flat.loops() {
        for &buffer in by_last.range(start..=end).flat_map(|(_, buffers)| buffers) {
            lives[buffer] =
                lives[buffer].map(|(first, last)| (first, if first < start { end } else { last }));
        }
    }
    lives
}

struct Assembler {
    program: Program,
    /// The position of each size among its segment's formulas.
    formulas: OrderedMap<(usize, Size), usize>,
    /// The buffers of each segment in each backend's memory.
    pools: BTreeMap<(usize, usize), Vec<Life>>,
    /// Constants that are on a device already.
    uploads: FxHashMap<(Storage, usize), Arc<Allocation>>,
}

impl Assembler {
    fn formula(&mut self, segment: usize, size: &Size, origin: &Origin) -> &mut Formula {
        let formulas = &mut self.program.segments[segment].formulas;
        let position = *self.formulas.entry((segment, size.clone())).or_insert_with(|| {
            formulas.push(Formula {
                size: size.clone(),
                words: Vec::new(),
                lengths: Vec::new(),
                origin: Origin::default(),
            });
            formulas.len() - 1
        });
        let formula = &mut formulas[position];
        if formula.origin.operator.is_none() {
            formula.origin = origin.clone();
        }
        formula
    }

    fn new_buffer(&mut self, length: usize, place: Place) -> usize {
        self.program.tables.lengths.push(length);
        self.program.tables.places.push(place);
        self.program.tables.places.len() - 1
    }

    fn new_region(&mut self) -> usize {
        self.program.region_count += 1;
        self.program.region_count - 1
    }

    fn constant(&mut self, storage: &Storage, backend: usize) -> Result<Preset, String> {
        let Some(memory) = &self.program.device_memories[backend] else {
            return Ok(Preset::Constant(storage.clone()));
        };
        let key = (storage.clone(), backend);
        if !self.uploads.contains_key(&key) {
            let allocation = Allocation::of(memory.clone(), storage.bytes())?;
            self.uploads.insert(key.clone(), allocation.into());
            storage.release();
        }
        Ok(Preset::RemoteConstant(self.uploads[&key].clone()))
    }

    fn add_buffer(&mut self, buffer: &Buffer, life: Option<(usize, usize)>) -> Result<(), String> {
        let index = self.new_buffer(buffer.bytes.known_usize().unwrap_or(0), Place::default());
        let region = match (&buffer.home, life) {
            (Home::Input(position), _) => *position,
            (Home::Output(position), _) => {
                self.program.segments[buffer.segment].results.push(index);
                self.program.parameters.input_count() + position
            }
            (_, None) => return Ok(()),
            (Home::Constant(storage), _) => {
                let constant = self.constant(storage, buffer.memory)?;
                self.program.preset_regions.push((self.program.region_count, constant));
                self.new_region()
            }
            (Home::Arena, Some((first, last))) => {
                self.pools.entry((buffer.segment, buffer.memory)).or_default().push(Life {
                    buffer: index,
                    first,
                    last,
                });
                0
            }
        };
        self.program.tables.places[index] = Place::whole(region);
        if buffer.bytes.known_usize().is_none() {
            self.formula(buffer.segment, &buffer.bytes, &Origin::default()).lengths.push(index);
        }
        Ok(())
    }

    fn slot(&mut self, operand: &Operand, segment: usize, origin: &Origin) -> Slot {
        let Operand { buffer, dtype, ref layout } = *operand;
        let slot = Slot {
            buffer,
            dtype,
            rank: layout.shape.len(),
            words: self.program.tables.words.len(),
        };
        for size in [&layout.offset].into_iter().chain(&layout.shape).chain(&layout.strides) {
            let word = self.program.tables.words.len();
            self.program.tables.words.push(size.known_usize().unwrap_or(0));
            if size.known_usize().is_none() {
                self.formula(segment, size, origin).words.push(word);
            }
        }
        slot
    }

    fn add_call(
        &mut self,
        call: backend::Call,
        registry: &Registry,
        pool: (usize, usize),
        step: usize,
    ) -> Result<Step, String> {
        let backend::Call {
            operator,
            attributes,
            inputs,
            scalars,
            results,
            origin,
            fused,
            flops,
            attribute_bytes,
            is_external,
        } = call;
        let planned = registry
            .plan(&operator, attributes, results.len())
            .map_err(|error| format!("{error}{origin}"))?;
        let (segment, index) = (pool.0, self.program.calls.len());
        let [inputs, outputs] = [inputs, results].map(|operands| {
            operands.iter().map(|operand| self.slot(operand, segment, &origin)).collect()
        });
        let first_scalar = self.program.tables.scalars.len();
        for (position, scalar) in (first_scalar..).zip(scalars) {
            self.program.tables.scalars.push(scalar.known().unwrap_or(Number::Int(0)));
            if scalar.known().is_none() {
                self.program.segments[segment].scalars.push((position, scalar, origin.clone()));
            }
        }
        let scratch = Vec::from_iter(
            (0..planned.scratch_buffers).map(|_| self.new_buffer(0, Place::default())),
        );
        self.pools.entry(pool).or_default().extend(scratch.iter().map(|&buffer| Life {
            buffer,
            first: step,
            last: step,
        }));
        self.program.segments[segment]
            .calls_with_scratch
            .extend((!scratch.is_empty()).then_some(index));
        let scalars = first_scalar..self.program.tables.scalars.len();
        let (kernel, variant) = (planned.kernel, planned.schema);
        self.program.calls.push(Call {
            kernel,
            backend: pool.1,
            is_external,
            inputs,
            outputs,
            scratch,
            scalars,
            variant,
            origin,
            fused,
            flops,
            attribute_bytes,
        });
        Ok(Step::Call(index))
    }

    /// `positions` says where each flat step went.
    fn finish(mut self, positions: &[usize]) -> Program {
        for ((segment, backend), mut lives) in std::mem::take(&mut self.pools) {
            for life in &mut lives {
                (life.first, life.last) = (positions[life.first], positions[life.last]);
            }
            let pool = Pool::new(self.new_region(), lives);
            if self.program.device_memories[backend].is_some() {
                self.program.preset_regions.push((pool.region, Preset::RemotePool(backend)));
            }
            self.program.segments[segment].pools.push(pool);
        }
        for step in &mut self.program.steps {
            if let Step::Jump(target) | Step::JumpUnless { target, .. } = step {
                *target = positions[*target];
            }
        }
        for segment in &mut self.program.segments {
            let mut symbols = BTreeSet::new();
            let mut note = |symbol: &Symbol| _ = symbols.insert(symbol.index());
            segment.checks.iter().for_each(|check| check.condition.for_each_symbol(&mut note));
            segment.formulas.iter().for_each(|formula| formula.size.for_each_symbol(&mut note));
            segment.scalars.iter().for_each(|(_, scalar, _)| scalar.for_each_symbol(&mut note));
            segment.symbols = symbols.into_iter().collect();
        }
        self.program
    }
}

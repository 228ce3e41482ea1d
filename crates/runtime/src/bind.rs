//! Works out a segment's sizes and addresses once its symbols have values.

use std::collections::BTreeSet;

use rushlight_backend::Frame;
use rushlight_ir::{Expr, Number, Origin};

use crate::Fault;
use crate::program::{Program, Segment, Tables};

pub struct Bound {
    pub symbols: Vec<Option<Number>>,
    pub tables: Tables,
    /// For each buffer, the bytes that its place has room for.
    capacities: Vec<usize>,
    segments: Vec<BoundSegment>,
}

struct BoundSegment {
    /// The values that the tables were last worked out for, if `is_valid`.
    values: Vec<Option<Number>>,
    is_valid: bool,
    is_placed: bool,
}

impl Bound {
    pub fn new(program: &Program) -> Bound {
        let unbound = |segment: &Segment| BoundSegment {
            values: vec![None; segment.symbols.len()],
            is_valid: false,
            is_placed: false,
        };
        Bound {
            symbols: vec![None; program.symbol_count],
            tables: program.tables.clone(),
            capacities: vec![0; program.tables.lengths.len()],
            segments: program.segments.iter().map(unbound).collect(),
        }
    }

    #[inline]
    pub fn bind(
        &mut self,
        program: &Program,
        index: usize,
        frame: &mut Frame<'_>,
    ) -> Result<(), Fault> {
        let (segment, state) = (&program.segments[index], &mut self.segments[index]);
        for (value, &symbol) in state.values.iter_mut().zip(&segment.symbols) {
            state.is_valid &=
                std::mem::replace(value, self.symbols[symbol]) == self.symbols[symbol];
        }
        if !state.is_valid {
            self.evaluate(program, segment)?;
            self.place(segment, index, frame)?;
            self.segments[index].is_valid = true;
        }
        for &buffer in &segment.results {
            frame
                .resize(self.tables.places[buffer].region, self.tables.lengths[buffer])
                .map_err(Fault::memory)?;
        }
        Ok(())
    }

    fn evaluate(&mut self, program: &Program, segment: &Segment) -> Result<(), Fault> {
        let symbols = &self.symbols[..];
        let fault = |message: String, cause: &Expr, origin: &Origin| Fault::Model {
            message: message + &values_in(cause, program, symbols),
            origin: origin.clone(),
        };
        for check in &segment.checks {
            if !check.condition.evaluate(symbols).is_some_and(Number::is_true) {
                return Err(fault(check.message.render(symbols), &check.condition, &check.origin));
            }
        }
        for formula in &segment.formulas {
            let size = &formula.size;
            let value = size.evaluate(symbols).and_then(|value| usize::try_from(value).ok());
            let value = value.ok_or_else(|| {
                fault(
                    format!("the size {size} is negative, too large or undefined"),
                    &size.into(),
                    &formula.origin,
                )
            })?;
            formula.words.iter().for_each(|&word| self.tables.words[word] = value);
            formula.lengths.iter().for_each(|&buffer| self.tables.lengths[buffer] = value);
        }
        for (position, scalar, origin) in &segment.scalars {
            let undefined = || fault(format!("{scalar} overflows or is undefined"), scalar, origin);
            self.tables.scalars[*position] = scalar.evaluate(symbols).ok_or_else(undefined)?;
        }
        for call in segment.calls_with_scratch.iter().map(|&call| &program.calls[call]) {
            for (index, &buffer) in call.scratch.iter().enumerate() {
                let bytes = call.kernel.try_scratch_bytes(&call.binding(&self.tables), index);
                self.tables.lengths[buffer] = bytes.map_err(|error| call.fault(error))?;
            }
        }
        Ok(())
    }

    /// Addresses change only when a buffer outgrows its place, and it then gets room to grow further.
    fn place(
        &mut self,
        segment: &Segment,
        index: usize,
        frame: &mut Frame<'_>,
    ) -> Result<(), Fault> {
        let Tables { lengths, places, .. } = &mut self.tables;
        let was_placed = std::mem::take(&mut self.segments[index].is_placed);
        for pool in &segment.pools {
            let buffers = pool.lives.iter().map(|life| life.buffer);
            if !was_placed
                || buffers.clone().any(|buffer| lengths[buffer] > self.capacities[buffer])
            {
                for buffer in buffers.clone() {
                    let old = if was_placed { self.capacities[buffer] } else { 0 };
                    self.capacities[buffer] = if lengths[buffer] > old {
                        lengths[buffer].max(old + old / 2)
                    } else {
                        old
                    };
                }
                frame
                    .resize(pool.region, pool.place(&self.capacities, places))
                    .map_err(Fault::memory)?;
            }
            buffers.for_each(|buffer| places[buffer].end = places[buffer].start + lengths[buffer]);
        }
        self.segments[index].is_placed = true;
        Ok(())
    }
}

/// The values of the symbols that an expression reads, to follow a message.
fn values_in(expr: &Expr, program: &Program, symbols: &[Option<Number>]) -> String {
    let mut read = BTreeSet::new();
    expr.for_each_symbol(&mut |symbol| _ = read.insert(symbol.clone()));
    let values = Vec::from_iter(read.iter().filter_map(|symbol| {
        Some(format!("{} is {}", program.parameters.describe(symbol), symbols[symbol.index()]?))
    }));
    if values.is_empty() { String::new() } else { format!(" (here {})", values.join(", and ")) }
}

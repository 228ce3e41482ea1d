//! Calls of operators whose work is hidden from us, so that only the file knows their results.

use std::sync::Arc;

use rushlight_ir::{Category, DType, Layout, Size, layout};
use rushlight_pt2::Argument;
use rushlight_schema::Schema;

use super::Result;
use super::alias::Alias;
use super::operator::{Operands, aliases_at, overwrite};
use super::scope::{Named, Scope};
use crate::call::{Arg, Call};

/// Views that span more elements than this are taken to overlap if their spans do.
const MOST_COMPARED: usize = 1 << 28;

/// What tracing saw of a call.
pub struct Traced {
    /// Flattened. Those of a wrapper may follow the operator's own.
    pub results: Vec<Record>,
    /// The length of each list among the results.
    pub list_lengths: Vec<usize>,
    /// For each tensor among the arguments, how its axes nested.
    pub orders: Vec<Vec<usize>>,
}

#[derive(Clone)]
pub enum Record {
    None,
    /// A size is absent if this call is what decides it.
    Tensor(DType, Vec<Option<Size>>),
    Number(Category),
}

impl<'b> Scope<'b> {
    pub(super) fn apply_opaque(
        &self,
        schema: Arc<Schema>,
        operands: Operands<'b>,
        outputs: &[&Argument],
    ) -> Result<Vec<Named<'b>>> {
        refuse_overlap(&schema, &operands)?;
        let values = operands.iter().map(|operand| Some(operand.as_ref()?.value.clone()));
        let mut call =
            Call::new(self.builder, self.context.registry, schema.clone(), values.collect())?;
        let aliases = (0..operands.len()).flat_map(|position| aliases_at(&operands, position));
        call.traced = Some(Traced {
            results: outputs.iter().map(|output| self.record(output)).collect(),
            list_lengths: self.list_lengths.clone(),
            orders: aliases.map(|alias| traced_order(&alias.layout)).collect(),
        });
        let (lowered, history) = (call.lower()?, self.context.history);
        for (position, values) in lowered.updates {
            let mut updates = aliases_at(&operands, position).iter().zip(values);
            updates
                .try_for_each(|(alias, value)| overwrite(alias, history.of_write(alias, value)?))?;
        }
        let mut returned = schema
            .returns()
            .iter()
            .filter(|own| own.alias.is_some())
            .filter_map(|own| {
                let position =
                    schema.arguments().iter().position(|argument| argument.alias == own.alias)?;
                aliases_at(&operands, position).first()
            })
            .peekable();
        let mut results = Vec::new();
        for (position, result) in lowered.results.into_iter().enumerate() {
            results.push(match result {
                Arg::Tensor(value) => {
                    match returned.next_if(|own| own.read().ok() == Some(value)) {
                        Some(argument) => Named::Tensor(argument.clone()),
                        None => {
                            let result =
                                Alias::new(value, self.layout_of(outputs.get(position), value));
                            history.of_result(schema.full_name(), result, false)
                        }
                    }
                }
                Arg::Scalar(value) => Named::Scalar(value),
                _ => Named::Nothing,
            });
        }
        Ok(results)
    }

    fn record(&self, output: &Argument) -> Record {
        match (output, self.recorded(output)) {
            (_, Some(meta)) => Record::Tensor(
                meta.dtype,
                meta.layout.shape.iter().map(|size| self.translate(size)).collect(),
            ),
            (Argument::Number(value), _) => Record::Number(value.category()),
            (Argument::Scalar(name), _) => self
                .graph
                .scalars
                .get(name)
                .map_or(Record::None, |value| Record::Number(value.category())),
            _ => Record::None,
        }
    }
}

/// A broadcast tensor has no order of its own.
fn traced_order(layout: &Layout) -> Vec<usize> {
    let repeats = layout.strides.iter().any(|stride| stride.is(0));
    if repeats || layout.is_contiguous() {
        (0..layout.shape.len()).collect()
    } else {
        layout.order()
    }
}

/// A kernel gets each tensor in memory of its own, so it would not see its writes in another.
fn refuse_overlap(schema: &Schema, operands: &Operands<'_>) -> Result<()> {
    let all = schema.arguments().iter().enumerate().flat_map(|(position, declared)| {
        aliases_at(operands, position).iter().map(move |alias| (declared, alias))
    });
    let all = Vec::from_iter(all);
    for (at, (written, alias)) in all.iter().enumerate().filter(|(_, (own, _))| own.is_written()) {
        let mut others = all[..at].iter().chain(&all[at + 1..]);
        let clashes = |other: &Alias<'_>| overlap(&alias.layout, &other.layout);
        if let Some((other, _)) =
            others.find(|(_, other)| alias.shares_storage(other) && clashes(other))
        {
            let (written, other) = (&written.name, &other.name);
            return Err(format!(
                "the written argument `{written}` shares elements with `{other}`; clone one of them"
            )
            .into());
        }
    }
    Ok(())
}

/// Whether two views of one storage shared an element at the sample's sizes.
fn overlap(first: &Layout, second: &Layout) -> bool {
    let typical =
        |sizes: &[Size]| Vec::from_iter(sizes.iter().map(|size| size.hint().max(0) as usize));
    let [first, second] = [first, second].map(|own| {
        let (shape, strides, start) =
            (typical(&own.shape), typical(&own.strides), own.offset.hint().max(0) as usize);
        let end = start.saturating_add(layout::span(&shape, &strides).unwrap_or(usize::MAX));
        (shape, strides, start..end)
    });
    let shared = first.2.start.max(second.2.start)..first.2.end.min(second.2.end);
    let count =
        |shape: &[usize]| shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    if shared.is_empty()
        || [shared.len(), count(&first.0), count(&second.0)]
            .into_iter()
            .any(|own| own > MOST_COMPARED)
    {
        return !shared.is_empty();
    }
    let mut is_used = vec![false; shared.len()];
    let mut clashes = false;
    for (is_second, (shape, strides, span)) in [(false, first), (true, second)] {
        for mut element in 0..count(&shape) {
            let mut position = span.start;
            for (size, stride) in shape.iter().zip(&strides).rev() {
                (position, element) =
                    (position.saturating_add(element % size * stride), element / size);
            }
            if shared.contains(&position) {
                let slot = &mut is_used[position - shared.start];
                if is_second { clashes |= *slot } else { *slot = true }
            }
        }
    }
    clashes
}

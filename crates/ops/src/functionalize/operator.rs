//! Calls of operators that have a schema: binds arguments, then applies the writes and aliasing.

use std::sync::Arc;

use rushlight_ir::{Layout, Var};
use rushlight_pt2::{Argument, Target};
use rushlight_schema::{Kind, Schema};

use super::alias::Alias;
use super::reinterpret::Reinterpretation;
use super::scope::{Named, Scope, flatten};
use super::{INNER_TENSOR, Result, autocast};
use crate::call::{Arg, Backing, Call};
use crate::table::{IsOpaque, MayAlias, ReadsStrides};

/// In-place operators that change their argument's sizes or strides, and none of its elements.
const RESHAPES_IN_PLACE: [&str; 8] = [
    "as_strided_",
    "detach_",
    "squeeze_",
    "swapaxes_",
    "swapdims_",
    "t_",
    "transpose_",
    "unsqueeze_",
];

/// An argument's value, and the saved tensors in it.
#[derive(Clone)]
pub struct Operand<'b> {
    pub value: Arg<'b>,
    pub aliases: Vec<Alias<'b>>,
    /// The device that its first tensor was traced on, unless that was the CPU.
    accelerator: Option<i64>,
}

/// An entry for each of a schema's arguments, `None` where it was left out.
pub type Operands<'b> = Vec<Option<Operand<'b>>>;

impl<'b> Operand<'b> {
    pub fn new(value: Arg<'b>, aliases: Vec<Alias<'b>>) -> Operand<'b> {
        Operand { value, aliases, accelerator: None }
    }
}

/// How an operator's results relate to its arguments.
enum Aliasing<'b> {
    /// Each result is put into one of these.
    Written(Vec<Alias<'b>>),
    /// Each result is a view of this.
    View(Alias<'b>),
    /// The result is a view of one of these if it only rearranges that, and else new.
    Rebound(Vec<Alias<'b>>),
    /// A result is a view of one of these if the recorded strides agree, and else new.
    Possible(Vec<Alias<'b>>),
}

impl<'b> Scope<'b> {
    pub fn call_operator(
        &self,
        target: &Target,
        inputs: &[(String, Argument)],
        outputs: &[&Argument],
    ) -> Result<Vec<Named<'b>>> {
        let schema = self.schema_of(target)?;
        if schema.full_name() == INNER_TENSOR {
            return self.inner_tensor(inputs);
        }
        let mut operands = self.bind(&schema, inputs)?;
        if self.context.autocasts
            && let Some(result) = outputs.first().and_then(|output| self.recorded(output))
            && let Some(dtype) = autocast::operand_dtype(&schema, result.dtype)
        {
            operands
                .iter_mut()
                .flatten()
                .for_each(|operand| autocast::cast(&mut operand.value, dtype));
        }
        self.apply(schema, operands, outputs)
    }

    /// Matches saved arguments to the schema's: by name, or by position where they have none.
    pub fn bind<'a>(
        &self,
        schema: &Schema,
        inputs: impl IntoIterator<Item = &'a (String, Argument)>,
    ) -> Result<Operands<'b>> {
        let mut bound = vec![None; schema.arguments().len()];
        for (index, (name, argument)) in inputs.into_iter().enumerate() {
            let position = match name.is_empty() {
                true => Some(index),
                false => schema.arguments().iter().position(|own| own.name == *name),
            };
            let slot = position.and_then(|position| bound.get_mut(position));
            *slot.ok_or_else(|| format!("{schema} has no argument `{name}`"))? =
                Some(self.operand(argument)?);
        }
        Ok(bound)
    }

    fn operand(&self, argument: &Argument) -> Result<Operand<'b>> {
        let items = flatten(std::slice::from_ref(argument));
        let mut aliases = Vec::new();
        for item in &items {
            aliases.extend(self.named(item)?.as_alias().cloned());
        }
        let accelerator = items.first().and_then(|item| self.recorded(item)?.accelerator);
        Ok(Operand { value: self.evaluate(argument)?, aliases, accelerator })
    }

    /// `outputs` are the saved names of the results, whose recorded strides decide what aliases.
    pub fn apply(
        &self,
        schema: Arc<Schema>,
        operands: Operands<'b>,
        outputs: &[&Argument],
    ) -> Result<Vec<Named<'b>>> {
        let registry = self.context.registry;
        if registry.find::<IsOpaque>(schema.full_name()).is_some() {
            return self.apply_opaque(schema, operands, outputs);
        }
        let values = operands.iter().map(|operand| Some(operand.as_ref()?.value.clone()));
        let mut call = Call::new(self.builder, registry, schema.clone(), values.collect())?;
        if ["as_strided", "resize"].iter().any(|start| schema.name().starts_with(start))
            || registry.find::<ReadsStrides>(schema.full_name()).is_some()
        {
            call.backing = aliases_at(&operands, 0).first().and_then(|alias| self.backing(alias));
        }
        let shape_of =
            |output: &&Argument| self.translate_all(&self.recorded(output)?.layout.shape);
        call.recorded_shapes = outputs.iter().map(shape_of).collect();
        let dtype_of = |output: &&Argument| Some(self.recorded(output)?.dtype);
        call.recorded_dtypes = outputs.iter().map(dtype_of).collect();
        let (lowered, history) = (call.lower()?, self.context.history);
        for (position, values) in lowered.updates {
            let mut updates = aliases_at(&operands, position).iter().zip(values);
            updates
                .try_for_each(|(alias, value)| overwrite(alias, history.of_write(alias, value)?))?;
        }
        let aliasing = self.aliasing(&call, &operands, outputs)?;
        let mut results = Vec::new();
        for (position, result) in lowered.results.into_iter().enumerate() {
            results.push(match result {
                Arg::Tensor(value) => {
                    let layout = self.layout_of(outputs.get(position), value);
                    let (value, is_argument) = match &aliasing {
                        Aliasing::Written(targets) if position < targets.len() => {
                            (history.of_write(&targets[position], value)?, true)
                        }
                        Aliasing::Possible(sources) => {
                            (value, sources.iter().any(|own| own.read().ok() == Some(value)))
                        }
                        _ => (value, false),
                    };
                    let result = aliasing.place(&call, position, value, layout)?;
                    history.of_result(schema.name(), result, is_argument)
                }
                Arg::Scalar(value) => Named::Scalar(value),
                _ => Named::Nothing,
            });
        }
        Ok(if schema.returns().is_empty() { Vec::new() } else { results })
    }

    fn aliasing(
        &self,
        call: &Call<'b>,
        operands: &Operands<'b>,
        outputs: &[&Argument],
    ) -> Result<Aliasing<'b>> {
        let schema = &call.schema;
        let aliases_where = |keep: &dyn Fn(usize) -> bool| {
            let positions = (0..operands.len()).filter(|&position| keep(position));
            positions.flat_map(|position| aliases_at(operands, position)).cloned().collect()
        };
        if self.context.registry.find::<MayAlias>(schema.full_name()).is_some() {
            // Moving to another device copies, although every device is the same one here.
            let target = outputs.first().and_then(|output| self.recorded(output)?.accelerator);
            let stays = |position: usize| {
                operands[position].as_ref().is_some_and(|operand| operand.accelerator == target)
            };
            let copies = call.flag("copy")?;
            return Ok(Aliasing::Possible(aliases_where(&|position| !copies && stays(position))));
        }
        Ok(match schema.kind() {
            Kind::Inplace if schema.name().starts_with("resize") => {
                Aliasing::Rebound(aliases_at(operands, 0).to_vec())
            }
            Kind::Inplace if schema.name() == "set_" => {
                if aliases_at(operands, 0).iter().any(Alias::outlives_call) {
                    return Err(
                        "an input or a weight cannot be given another storage; use copy_".into()
                    );
                }
                Aliasing::Rebound(aliases_at(operands, 1).to_vec())
            }
            Kind::Inplace if !RESHAPES_IN_PLACE.contains(&schema.name()) => {
                Aliasing::Written(aliases_at(operands, 0).to_vec())
            }
            Kind::Out => {
                Aliasing::Written(aliases_where(&|position| schema.arguments()[position].is_out()))
            }
            _ if schema.returns().iter().any(|result| result.alias.is_some()) => Aliasing::View(
                aliases_at(operands, 0).first().ok_or("a view needs a tensor")?.clone(),
            ),
            _ => Aliasing::Possible(Vec::new()),
        })
    }

    pub fn schema_of(&self, target: &Target) -> Result<Arc<Schema>> {
        let Target::Operator { name, overload } = target else {
            return Err("an operator is expected".into());
        };
        let schema = self.context.registry.catalog().get(name, overload);
        Ok(schema.ok_or_else(|| format!("{name} is not defined"))?)
    }

    fn backing(&self, alias: &Alias<'b>) -> Option<Backing<'b>> {
        let (root, root_layout) = alias.root();
        let root_layout = self.translate_layout(root_layout)?;
        // An offset that depends on data is recorded as a symbol that nothing defines.
        let layout =
            self.translate_layout(&alias.layout).or_else(|| alias.laid_over(&root_layout))?;
        Some(Backing { root, root_layout, layout, changes_signs: alias.changes_signs() })
    }

    fn inner_tensor(&self, inputs: &[(String, Argument)]) -> Result<Vec<Named<'b>>> {
        if let [(_, source), (_, Argument::String(attribute))] = inputs
            && let Named::Subclass(parts) = self.named(source)?
            && let Some((_, part)) = parts.iter().find(|(name, _)| name == attribute)
        {
            return Ok(vec![Named::Tensor(part.clone())]);
        }
        Err("the file does not hold the inner tensor that the graph reads".into())
    }
}

pub fn aliases_at<'a, 'b>(operands: &'a Operands<'b>, position: usize) -> &'a [Alias<'b>] {
    operands.get(position).and_then(Option::as_ref).map_or(&[], |operand| &operand.aliases)
}

impl<'b> Aliasing<'b> {
    /// The tensor that a call returns at one position, which holds `value`.
    fn place(
        &self,
        call: &Call<'b>,
        position: usize,
        value: Var<'b>,
        layout: Layout,
    ) -> Result<Alias<'b>> {
        let source = match self {
            Aliasing::Written(targets) => match targets.get(position) {
                Some(target) => return store(target, value, layout, &call.schema),
                None => None,
            },
            Aliasing::View(source) => match Reinterpretation::of(call, value.dtype()) {
                Some(how) if !source.rearranges_to(value) => {
                    return Ok(source.reinterpreted(how, value, layout));
                }
                _ => Some(source),
            },
            Aliasing::Rebound(sources) => sources.iter().find(|source| source.rearranges_to(value)),
            Aliasing::Possible(sources) => {
                sources.iter().find(|source| source.is_viewed_by(value, &layout))
            }
        };
        Ok(match source {
            Some(source) => source.view(value, layout),
            None => Alias::new(value, layout),
        })
    }
}

pub fn overwrite<'b>(target: &Alias<'b>, value: Var<'b>) -> Result<()> {
    let old = target.read()?;
    // Dropout in evaluation mode gives back its argument, which is no reason to treat it as written.
    if value == old { Ok(()) } else { target.write(value.cast(old.dtype()).conform(&old.shape())) }
}

/// Puts a result into the argument that receives it, and gives the tensor that the call returns.
fn store<'b>(
    target: &Alias<'b>,
    value: Var<'b>,
    layout: Layout,
    schema: &Schema,
) -> Result<Alias<'b>> {
    let old = target.read()?;
    if schema.kind() == Kind::Out && old.count().is(0) {
        // PyTorch gives an empty `out` tensor a new storage of the right size.
        return Ok(Alias::new(value.cast(old.dtype()), layout));
    }
    overwrite(target, value)?;
    Ok(target.clone())
}

//! Calls of operators that have a schema: binds arguments, then applies the writes and aliasing.

use std::sync::Arc;

use rushlight_ir::{Layout, Var};
use rushlight_pt2::{Argument, Target};
use rushlight_schema::{Kind, Schema};

use super::Result;
use super::alias::Alias;
use super::scope::{Named, Scope, flatten};
use crate::call::{Arg, Backing, Call};
use crate::table::MayAlias;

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

impl<'b> Scope<'b> {
    /// `outputs` are the saved names of the results, whose recorded strides decide what aliases.
    pub fn call_operator(
        &self,
        target: &Target,
        inputs: &[(String, Argument)],
        outputs: &[Argument],
    ) -> Result<Vec<Named<'b>>> {
        let schema = self.schema_of(target)?;
        let saved = bind(&schema, inputs)?;
        if schema.qualified_name() == "export::access_subclass_inner_tensor" {
            return self.inner_tensor(&saved);
        }
        let given = saved
            .iter()
            .map(|argument| argument.map(|argument| self.evaluate(argument)).transpose());
        let mut call = Call::new(
            self.builder,
            self.context.registry,
            schema.clone(),
            given.collect::<Result<_>>()?,
        )?;
        let aliases = |position: usize| self.aliases_in(saved.get(position).copied().flatten());
        if schema.name().starts_with("as_strided") || schema.name().starts_with("resize") {
            call.backing = aliases(0)?.first().and_then(|alias| self.backing(alias));
        }
        let lowered = call.lower()?;
        for (position, value) in lowered.updates {
            aliases(position)?.iter().try_for_each(|alias| overwrite(alias, value))?;
        }

        let outputs = flatten(outputs);
        let recorded = |position: usize, value: Var<'b>| {
            let meta = outputs.get(position).and_then(|output| self.recorded(output));
            meta.map_or_else(|| Layout::contiguous(&value.shape()), |meta| meta.layout.clone())
        };
        let reshapes = RESHAPES_IN_PLACE.contains(&schema.name());
        let written = match schema.kind() {
            Kind::Inplace if !reshapes => aliases(0)?,
            Kind::Out => {
                let outs =
                    (0..saved.len()).filter(|&position| schema.arguments()[position].is_out());
                outs.map(aliases).collect::<Result<Vec<_>>>()?.concat()
            }
            _ => Vec::new(),
        };
        let conditional = self.context.registry.find::<MayAlias>(schema.full_name()).is_some();
        let is_view = reshapes
            || !conditional && schema.returns().iter().any(|result| result.alias.is_some());
        let candidates = match conditional && !call.flag("copy")? {
            true => (0..saved.len()).map(aliases).collect::<Result<Vec<_>>>()?.concat(),
            false => Vec::new(),
        };

        let mut results = Vec::new();
        for (position, result) in lowered.results.into_iter().enumerate() {
            results.push(match result {
                Arg::Tensor(value) => {
                    Named::Tensor(match (written.get(position), recorded(position, value)) {
                        (Some(target), layout) => store(target, value, layout, &schema)?,
                        (None, layout) if is_view => {
                            aliases(0)?.first().ok_or("a view needs a tensor")?.view(value, layout)
                        }
                        (None, layout) => match candidates
                            .iter()
                            .find(|source| source.is_viewed_by(value, &layout))
                        {
                            Some(source) => source.view(value, layout),
                            None => Alias::new(value, layout),
                        },
                    })
                }
                Arg::Scalar(value) => Named::Scalar(value),
                _ => Named::Nothing,
            });
        }
        Ok(if schema.returns().is_empty() { Vec::new() } else { results })
    }

    pub fn schema_of(&self, target: &Target) -> Result<Arc<Schema>> {
        let Target::Operator { name, overload } = target else {
            return Err("an operator is expected".into());
        };
        Ok(self
            .context
            .registry
            .catalog()
            .get(name, overload)
            .ok_or_else(|| format!("{name} is not defined"))?)
    }

    /// The tensors that an argument names.
    fn aliases_in(&self, argument: Option<&Argument>) -> Result<Vec<Alias<'b>>> {
        let mut aliases = Vec::new();
        for item in argument.map(std::slice::from_ref).map(flatten).unwrap_or_default() {
            if let Named::Tensor(alias) = self.named(item)? {
                aliases.push(alias);
            }
        }
        Ok(aliases)
    }

    fn backing(&self, alias: &Alias<'b>) -> Option<Backing<'b>> {
        let (root, root_layout) = alias.root();
        Some(Backing {
            root,
            root_layout: self.translate_layout(root_layout)?,
            layout: self.translate_layout(&alias.layout)?,
        })
    }

    fn inner_tensor(&self, saved: &[Option<&Argument>]) -> Result<Vec<Named<'b>>> {
        if let [Some(source), Some(Argument::String(attribute))] = saved
            && let Named::Subclass(parts) = self.named(source)?
            && let Some((_, part)) = parts.iter().find(|(name, _)| name == attribute)
        {
            return Ok(vec![Named::Tensor(part.clone())]);
        }
        Err("the file does not hold the inner tensor that the graph reads".into())
    }
}

/// Matches saved arguments to the schema's: by name, or by position where they have none.
fn bind<'a>(
    schema: &Schema,
    inputs: &'a [(String, Argument)],
) -> Result<Vec<Option<&'a Argument>>> {
    let mut bound = vec![None; schema.arguments().len()];
    for (index, (name, argument)) in inputs.iter().enumerate() {
        let position = if name.is_empty() {
            Some(index)
        } else {
            schema.arguments().iter().position(|own| own.name == *name)
        };
        *position
            .and_then(|position| bound.get_mut(position))
            .ok_or_else(|| format!("{schema} has no argument `{name}`"))? = Some(argument);
    }
    Ok(bound)
}

fn overwrite<'b>(target: &Alias<'b>, value: Var<'b>) -> Result<()> {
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

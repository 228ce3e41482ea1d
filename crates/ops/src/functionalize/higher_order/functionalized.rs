//! Calls of an operator that writes to its arguments, made on copies that are then returned.

use rushlight_ir::{Layout, Size};
use rushlight_pt2::Argument;
use rushlight_schema::Schema;

use super::{MALFORMED, Result, Site};
use crate::call::{Arg, wrap_axis};
use crate::functionalize::alias::Alias;
use crate::functionalize::operator::{Operand, Operands};
use crate::functionalize::scope::Named;

fn written_positions(schema: &Schema) -> impl Iterator<Item = usize> {
    let is_written = |position: &usize| schema.arguments()[*position].is_written();
    (0..schema.arguments().len()).filter(is_written)
}

fn copy_of<'b>(alias: &Alias<'b>) -> Result<Alias<'b>> {
    Ok(Alias::new(alias.read()?, alias.layout.clone()))
}

/// The operator's results, or one `None` if it has none, and then the copies.
fn call_on<'b>(
    site: &Site<'_, 'b>,
    operands: Operands<'b>,
    copies: Vec<Named<'b>>,
) -> Result<Vec<Named<'b>>> {
    let schema = site.scope.schema_of(site.operator(0)?.0)?;
    let mut results = site.scope.apply(schema, operands, site.outputs)?;
    if results.is_empty() {
        results.push(Named::Nothing);
    }
    Ok([results, copies].concat())
}

pub fn on_copies<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (target, inputs) = site.operator(0)?;
    let schema = site.scope.schema_of(target)?;
    let (mut operands, mut copies) = (site.scope.bind(&schema, inputs)?, Vec::new());
    for position in written_positions(&schema) {
        match &mut operands[position] {
            Some(operand) if operand.value != Arg::None => {
                operand.aliases = operand.aliases.iter().map(copy_of).collect::<Result<_>>()?;
                copies.extend(operand.aliases.iter().cloned().map(Named::Tensor));
            }
            _ => copies.push(Named::Nothing),
        }
    }
    call_on(site, operands, copies)
}

/// Here each written argument is given as a view of one of `_all_bases`.
pub fn on_copied_bases<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (target, inputs) = site.operator(0)?;
    let schema = site.scope.schema_of(target)?;
    let bases = site.inputs.iter().position(|(name, _)| name == "_all_bases").ok_or(MALFORMED)?;
    let bases =
        site.values(bases)?.into_iter().map(|base| copy_of(base.as_alias().ok_or(MALFORMED)?));
    let bases = bases.collect::<Result<Vec<_>>>()?;
    let is_own = |name: &str| schema.arguments().iter().any(|own| own.name == name);
    let mut operands = site.scope.bind(&schema, inputs.iter().filter(|(name, _)| is_own(name)))?;
    for position in written_positions(&schema) {
        let name = &schema.arguments()[position].name;
        let value_of = |view: &Option<Alias<'b>>| -> Result<Arg<'b>> {
            Ok(view.as_ref().map(Alias::read).transpose()?.into())
        };
        operands[position] =
            Some(match site.keyword(&format!("_{name}_length")).and_then(as_count) {
                Some(length) => {
                    let views =
                        (0..length).map(|index| view_of(site, &bases, &format!("_{name}_{index}")));
                    let views = views.collect::<Result<Vec<_>>>()?;
                    let values = views.iter().map(value_of).collect::<Result<_>>()?;
                    Operand::new(Arg::List(values), views.into_iter().flatten().collect())
                }
                None if site.keyword(&format!("_{name}_length")).is_some() => {
                    Operand::new(Arg::None, Vec::new())
                }
                None => {
                    let view = view_of(site, &bases, &format!("_{name}"))?;
                    Operand::new(value_of(&view)?, view.into_iter().collect())
                }
            });
    }
    call_on(site, operands, bases.into_iter().map(Named::Tensor).collect())
}

fn as_count(argument: &Argument) -> Option<usize> {
    if let Argument::Number(value) = argument { value.as_int()?.try_into().ok() } else { None }
}

/// The view that the keywords starting with `prefix` describe, unless the argument is `None`.
fn view_of<'b>(
    site: &Site<'_, 'b>,
    bases: &[Alias<'b>],
    prefix: &str,
) -> Result<Option<Alias<'b>>> {
    let keyword = |suffix: &str| site.keyword(&format!("{prefix}_{suffix}"));
    let Some(index) = as_count(keyword("base_index").ok_or(MALFORMED)?) else { return Ok(None) };
    let base = bases.get(index).ok_or(MALFORMED)?;
    let (operator, suffixes) = match (keyword("slice_dim"), keyword("size")) {
        (Some(_), _) => ("aten::slice.Tensor", ["slice_dim", "slice_start", "slice_end"]),
        (_, Some(_)) => ("aten::as_strided", ["size", "stride", "storage_offset"]),
        _ => return Ok(Some(base.clone())),
    };
    let schema = site.scope.context.registry.schema(operator).ok_or(MALFORMED)?;
    let values =
        suffixes.iter().map(|suffix| site.scope.evaluate(keyword(suffix).ok_or(MALFORMED)?));
    let values = values.collect::<Result<Vec<_>>>()?;
    let mut operands = vec![Some(Operand::new(base.read()?.into(), vec![base.clone()]))];
    operands.extend(values.iter().map(|value| Some(Operand::new(value.clone(), Vec::new()))));
    operands.resize(schema.arguments().len(), None);
    let mut view =
        site.scope.apply(schema, operands, &[])?.first().and_then(Named::as_alias).cloned();
    if let Some(view) = &mut view {
        view.layout = layout_of(&base.layout, view.read()?.shape(), &values).ok_or(MALFORMED)?;
    }
    Ok(view)
}

/// The strides of such a view, for which the file has no record.
fn layout_of(base: &Layout, shape: Vec<Size>, keywords: &[Arg<'_>]) -> Option<Layout> {
    let size = |value: &Arg<'_>| value.as_scalar()?.as_size();
    match keywords {
        [_, Arg::List(strides), offset] => Some(Layout {
            shape,
            strides: strides.iter().map(size).collect::<Option<_>>()?,
            offset: size(offset)?,
        }),
        [axis, start, _] => {
            let axis = wrap_axis(axis.as_int()?, shape.len()).ok()?;
            Some(base.sliced(axis, &size(start)?, shape.get(axis)?, 1))
        }
        _ => None,
    }
}

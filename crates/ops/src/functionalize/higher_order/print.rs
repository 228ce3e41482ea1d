//! `print`, with Python's brace formatting.

use rushlight_ir::Category;
use rushlight_pt2::Argument;

use super::{MALFORMED, Result, Site};
use crate::call::Arg;
use crate::functionalize::scope::Named;
use crate::line::{Line, Notation};

pub fn print<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let Argument::String(format) = site.at(0)? else { return Err(MALFORMED.into()) };
    let (mut line, mut rest, mut automatic) = (Line::new(site.scope.builder), &**format, 0..);
    while let Some(start) = rest.find(['{', '}']) {
        let (text, brace, after) = (&rest[..start], &rest[start..=start], &rest[start + 1..]);
        line.text(text);
        if let Some(after) = after.strip_prefix(brace) {
            line.text(brace);
            rest = after;
            continue;
        }
        let field = after.split_once('}').filter(|_| brace == "{");
        let (field, after) =
            field.ok_or_else(|| format!("the format {format:?} has a single `{brace}`"))?;
        let (name, specification) = field.split_once(':').unwrap_or((field, ""));
        let position = if name.is_empty() { automatic.next() } else { name.parse().ok() };
        let argument = match position {
            Some(position) => site.inputs[1..]
                .get(position)
                .filter(|(name, _)| name.is_empty())
                .map(|(_, argument)| argument),
            None => site.keyword(name),
        };
        let unsupported =
            || format!("the field `{{{field}}}` of the format {format:?} is not supported");
        let value = site.scope.evaluate(argument.ok_or_else(unsupported)?)?;
        add(&mut line, &value, notation(specification).ok_or_else(unsupported)?)
            .ok_or_else(unsupported)?;
        rest = after;
    }
    line.text(rest);
    if !site.scope.context.is_silent {
        line.print();
    }
    Ok(Vec::new())
}

fn notation(specification: &str) -> Option<Notation> {
    let digits = |digits: &str| {
        if digits.is_empty() { Some(6) } else { digits.strip_prefix('.')?.parse().ok() }
    };
    match specification.split_at_checked(specification.len().saturating_sub(1))? {
        ("", "" | "d" | "s") => Some(Notation::Plain),
        (before, "f") => digits(before).map(Notation::Fixed),
        (before, "e") => digits(before).map(Notation::Scientific),
        _ => None,
    }
}

fn add<'b>(line: &mut Line<'b>, value: &Arg<'b>, notation: Notation) -> Option<()> {
    match value {
        Arg::None => line.text("None"),
        Arg::String(text) => line.text(text),
        Arg::DType(dtype) => line.text(&format!("torch.{dtype}")),
        Arg::Scalar(value)
            if notation == Notation::Plain || value.category() != Category::Complex =>
        {
            line.scalar(value, notation)
        }
        Arg::Tensor(tensor)
            if notation == Notation::Plain
                || tensor.rank() == 0 && !tensor.dtype().is_complex() =>
        {
            line.tensor(*tensor, notation)
        }
        Arg::List(items) => {
            line.text("[");
            for (position, item) in items.iter().enumerate() {
                line.text(if position == 0 { "" } else { ", " });
                add(line, item, notation)?;
            }
            line.text("]");
        }
        _ => return None,
    }
    Some(())
}

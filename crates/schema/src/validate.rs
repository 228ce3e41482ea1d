//! The rules that a schema must keep beyond its grammar.

use crate::{Argument, Kind, Return, Schema};

type Verdict = Result<(), String>;

pub(crate) fn check(schema: &Schema) -> Verdict {
    out_arguments(schema)?;
    written_returns(schema)?;
    written_positionals(schema)?;
    if schema.name.is_in_place() {
        in_place(schema)?;
    }
    functional_only(schema)
}

fn require(holds: bool, reason: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(reason()) }
}

fn self_argument(schema: &Schema) -> Option<&Argument> {
    schema.self_position().map(|position| &schema.arguments()[position])
}

fn out_arguments(schema: &Schema) -> Verdict {
    let (outs, returns) = (schema.out_arguments(), schema.returns());
    if outs.is_empty() {
        return Ok(());
    }
    for out in outs {
        require(out.is_out(), || format!("unwritten `{}` follows an out argument", out.name))?;
    }
    for (out, returned) in outs.iter().zip(returns) {
        require(out.alias == returned.alias, || {
            format!("the out argument `{out}` and its return `{returned}` have different marks")
        })?;
    }
    if !outs.iter().all(|out| out.ty.is_tensor()) {
        return require(returns.is_empty(), || {
            "an operator with a list or optional out argument must return `()`".into()
        });
    }
    let results = outs.iter().filter(|out| !out.is_scratch()).count();
    require(results == returns.len(), || {
        format!("out arguments ({results}) and returns ({}) differ in number", returns.len())
    })
}

fn written_returns(schema: &Schema) -> Verdict {
    let returns = schema.returns();
    if !returns.iter().any(Return::is_written) {
        return Ok(());
    }
    require(returns.iter().all(Return::is_written), || {
        "written and unwritten returns are mixed".into()
    })?;
    for returned in returns {
        let mut sources = schema.out_arguments().iter().chain(self_argument(schema));
        require(sources.any(|source| source.alias == returned.alias), || {
            format!("the written return `{returned}` is neither `self` nor an out argument")
        })?;
    }
    Ok(())
}

fn written_positionals(schema: &Schema) -> Verdict {
    let self_position = schema.self_position();
    for (position, argument) in schema.arguments().iter().enumerate() {
        if argument.keyword_only || !argument.is_written() || Some(position) == self_position {
            continue;
        }
        require(self_position.is_none_or(|own| own < position), || {
            format!("the written argument `{}` precedes `self`", argument.name)
        })?;
        require(schema.returns().iter().all(|returned| returned.alias != argument.alias), || {
            format!("the written argument `{}` is returned", argument.name)
        })?;
    }
    Ok(())
}

fn in_place(schema: &Schema) -> Verdict {
    require(schema.out_arguments().is_empty(), || {
        "an in-place operator cannot have out arguments".into()
    })?;
    let target = self_argument(schema)
        .filter(|target| target.is_written())
        .ok_or("an in-place operator needs a written `self`")?;
    if target.ty.is_tensor() {
        let returns_self = matches!(schema.returns(), [only] if only.alias == target.alias);
        require(returns_self, || "an in-place operator must return just `self`".into())
    } else {
        require(schema.returns().is_empty(), || {
            "an in-place operator on a list must return `()`".into()
        })
    }
}

fn functional_only(schema: &Schema) -> Verdict {
    let kind = schema.kind();
    let runs = schema.tensor_option_runs().count();
    require(runs <= 1, || "the tensor options appear twice".into())?;
    if kind == Kind::Functional {
        return Ok(());
    }
    require(runs == 0, || format!("an operator of kind {kind} cannot take tensor options"))?;
    require(!schema.overload().contains("functional"), || {
        format!("the overload's name says functional, but its kind is {kind}")
    })
}

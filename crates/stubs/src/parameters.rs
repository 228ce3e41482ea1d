//! The parameters of a kernel and of its backward, in no language yet.

use rushlight_schema::{Argument, BaseType, Return, Schema, Type};

pub struct Parameter<'a> {
    pub name: String,
    pub source: Source<'a>,
}

/// Where a wrapper gets a parameter from.
pub enum Source<'a> {
    Argument(usize, &'a Argument),
    Output(usize),
    /// Every result in turn. Only a call says how long its lists are.
    Outputs,
    Outcome(usize),
    Outcomes,
    Gradient(usize),
    /// For each item of a list.
    Gradients(usize),
}

/// Results that are written arguments take no parameter of their own.
pub fn forward(schema: &Schema, is_keyword: fn(&str) -> bool) -> Vec<Parameter<'_>> {
    let mut parameters = arguments(schema);
    if !schema.returns().iter().any(Return::is_written) {
        parameters.extend(results(schema, Source::Output, Source::Outputs));
    }
    made_distinct(parameters, is_keyword)
}

pub fn backward(schema: &Schema, is_keyword: fn(&str) -> bool) -> Vec<Parameter<'_>> {
    let mut parameters = arguments(schema);
    parameters.extend(results(schema, Source::Outcome, Source::Outcomes));
    for (position, argument) in schema.arguments().iter().enumerate() {
        if *argument.ty.base() == BaseType::Tensor && !argument.is_out() {
            let source = if is_list(&argument.ty) { Source::Gradients } else { Source::Gradient };
            let name = format!("grad_{}", argument.name);
            parameters.push(Parameter { name, source: source(position) });
        }
    }
    made_distinct(parameters, is_keyword)
}

fn is_list(ty: &Type) -> bool {
    matches!(ty.without_optional(), Type::List(..))
}

fn arguments(schema: &Schema) -> Vec<Parameter<'_>> {
    let arguments = schema.arguments().iter().enumerate();
    Vec::from_iter(arguments.map(|(position, argument)| Parameter {
        name: argument.name.clone(),
        source: Source::Argument(position, argument),
    }))
}

fn results<'a>(
    schema: &Schema,
    one: fn(usize) -> Source<'a>,
    all: Source<'a>,
) -> Vec<Parameter<'a>> {
    let returns = schema.returns();
    if returns.iter().any(|result| is_list(&result.ty)) {
        return vec![Parameter { name: "results".into(), source: all }];
    }
    Vec::from_iter(returns.iter().enumerate().map(|(index, result)| {
        let name = match &result.name {
            Some(name) => name.clone(),
            None if returns.len() == 1 => "result".into(),
            None => format!("result{index}"),
        };
        Parameter { name, source: one(index) }
    }))
}

fn made_distinct(mut parameters: Vec<Parameter>, is_keyword: fn(&str) -> bool) -> Vec<Parameter> {
    for at in 0..parameters.len() {
        let (earlier, rest) = parameters.split_at_mut(at);
        let name = &mut rest[0].name;
        while is_keyword(name) || earlier.iter().any(|other| other.name == *name) {
            name.push('_');
        }
    }
    parameters
}

//! The schema of an unknown operator, as far as saved calls show it.

use rushlight_ir::{Category, Expr};
use rushlight_pt2::{Argument, Graph, Node, Target};
use rushlight_schema::Schema;

/// `None` unless the file's names make a valid schema. Arguments left at their defaults are not
/// saved, and a plain call does not say what it writes.
pub fn schema(name: &str, node: &Node, graph: &Graph) -> Option<Schema> {
    let wrapper = if let Target::HigherOrder(wrapper) = &node.target { &**wrapper } else { "" };
    let mut arguments = Vec::new();
    for (name, value) in node.inputs.iter().filter(|(name, _)| !name.is_empty()) {
        // The wrapper hides where written arguments stand. They mostly come first.
        let written_count = arguments.iter().filter(|own: &&String| own.contains('!')).count();
        let mark = format!("Tensor(a{written_count}!)");
        let written = |suffix| name.strip_prefix('_')?.strip_suffix(suffix);
        let is_item =
            |name: &str| name.rsplit_once('_').is_some_and(|(_, end)| end.parse::<usize>().is_ok());
        match (written("_base_index"), written("_length")) {
            _ if wrapper != "auto_functionalized_v2" || !name.starts_with('_') => {
                arguments.push(format!("{} {name}", type_of(value, graph)?));
            }
            (Some(name), _) if !is_item(name) => {
                arguments.insert(written_count, format!("{mark} {name}"))
            }
            (_, Some(name)) => arguments.insert(written_count, format!("{mark}[] {name}")),
            _ => {}
        }
    }
    let outputs = match (wrapper, node.inputs.iter().find(|(name, _)| name == "_all_bases")) {
        (_, Some((_, Argument::List(bases)))) => {
            node.outputs.get(..node.outputs.len().checked_sub(bases.len())?)?
        }
        ("with_effects", _) => node.outputs.get(1..)?,
        _ => &node.outputs,
    };
    let returns = match outputs {
        [] | [Argument::None] => "()".into(),
        [only] => type_of(only, graph)?,
        _ => {
            let types =
                outputs.iter().map(|own| type_of(own, graph)).collect::<Option<Vec<_>>>()?;
            format!("({})", types.join(", "))
        }
    };
    Schema::parse_custom(&format!("{name}({}) -> {returns}", arguments.join(", "))).ok()
}

/// What two calls show together. An argument that one of them leaves out has some default, for
/// which `None` stands in.
pub fn merged(first: Schema, second: Schema) -> Option<Schema> {
    let (longer, other) = match first.arguments().len() < second.arguments().len() {
        true => (&second, &first),
        false => (&first, &second),
    };
    let has = |schema: &Schema, name: &str| {
        schema.arguments().iter().any(|own| own.name == name && own.default.is_none())
    };
    let extra = other
        .arguments()
        .iter()
        .filter(|own| longer.arguments().iter().all(|seen| seen.name != own.name));
    let arguments = longer.arguments().iter().chain(extra).map(|own| {
        match has(longer, &own.name) && has(other, &own.name) {
            true => own.to_string(),
            false => format!("{}? {}=None", own.ty.without_optional(), own.name),
        }
    });
    let (text, arguments) = (longer.to_string(), Vec::from_iter(arguments).join(", "));
    let returns = text.rsplit_once(" -> ")?.1;
    Schema::parse_custom(&format!("{}({arguments}) -> {returns}", longer.full_name())).ok()
}

fn type_of(argument: &Argument, graph: &Graph) -> Option<String> {
    let number = |category| match category {
        Category::Bool => "bool",
        Category::Integer => "SymInt",
        Category::Float => "float",
        Category::Complex => "Scalar",
    };
    Some(String::from(match argument {
        Argument::None => "Tensor?",
        Argument::Tensor(_) => "Tensor",
        Argument::Number(value) => number(value.category()),
        Argument::Scalar(name) => number(graph.scalars.get(name).map(Expr::category)?),
        Argument::String(_) => "str",
        Argument::Device(_) => "Device",
        Argument::DType(_) => "ScalarType",
        Argument::MemoryFormat(_) => "MemoryFormat",
        Argument::Layout { .. } => "Layout",
        Argument::List(items) => {
            let item = items.iter().find(|own| matches!(own, Argument::None)).or(items.first());
            return Some(item.map_or(Some("SymInt".into()), |own| type_of(own, graph))? + "[]");
        }
        _ => return None,
    }))
}

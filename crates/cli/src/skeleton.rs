//! Source code to start a custom operator from. A parsed schema holds only names and types, so
//! nothing in a model's file can become code.

use rushlight_schema::{Argument, BaseType, Schema, Type};

use crate::arguments::SkeletonLanguage;

const CAUTION: &str =
    "Compare with the operator's own schema: a file hides defaults, and may hide writes.";

pub fn skeleton(schema: &Schema, language: SkeletonLanguage) -> String {
    match language {
        SkeletonLanguage::Python => python(schema),
        SkeletonLanguage::Rust => rust(schema),
        SkeletonLanguage::C => c(schema),
    }
}

/// A name for a variable or function. A final `_` keeps it clear of every language's keywords.
fn identifier(name: &str) -> String {
    const KEYWORDS: &str = "and as assert async await box break call class const continue crate def del dyn elif \
        else enum except extern false finally fn for from gen global if impl import in is lambda let loop match \
        mod move mut nonlocal not or pass pub raise ref return self static struct super trait true try type \
        unsafe use where while with yield False None Self True";
    let is_taken = KEYWORDS.split_whitespace().any(|own| own == name);
    let prefix = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    format!("{prefix}{name}{}", if is_taken { "_" } else { "" })
}

fn takes_tensor(schema: &Schema) -> bool {
    schema.arguments().iter().any(|own| *own.ty.base() == BaseType::Tensor)
}

fn python(schema: &Schema) -> String {
    let slot = if takes_tensor(schema) { r#"kernel("cpu")"# } else { "factory" };
    let arguments = Vec::from_iter(schema.arguments().iter().map(|own| identifier(&own.name)));
    let (name, arguments) = (identifier(schema.name()), arguments.join(", "));
    format!(
        "# {CAUTION}\n@registry.define(\"{schema}\").{slot}\ndef {name}({arguments}):\n    raise NotImplementedError\n"
    )
}

fn rust(schema: &Schema) -> String {
    fn ty(own: &Type) -> String {
        match own {
            Type::Optional(inner) => format!("Option<{}>", ty(inner)),
            Type::List(item, _) => format!("Vec<{}>", ty(item)),
            Type::Base(base) => String::from(match base {
                BaseType::Tensor => "TensorView",
                BaseType::Float => "f64",
                BaseType::Bool => "bool",
                BaseType::Str | BaseType::Device => "&str",
                BaseType::ScalarType => "DType",
                BaseType::Scalar => "Number",
                BaseType::Layout => "Option<i64>",
                _ => "i64",
            }),
        }
    }
    let read = |own: &Argument| match (identifier(&own.name), &own.name) {
        (variable, name) if own.is_written() => {
            format!("    let {variable} = call.written(\"{name}\", 0)?;\n")
        }
        (variable, name) => {
            format!("    let {variable} = call.get::<{}>(\"{name}\")?;\n", ty(&own.ty))
        }
    };
    let slot = if takes_tensor(schema) { r#"kernel(["cpu"], "# } else { "factory(" };
    let reads = String::from_iter(schema.arguments().iter().map(read));
    format!(
        "// {CAUTION}\nregistry.define(\"{schema}\")?.row_major().{slot}|call| {{\n{reads}    \
         Err(\"fill each call.output(index), or use call.set_results\".into())\n}})?;\n"
    )
}

fn c(schema: &Schema) -> String {
    let (name, function) = (schema.full_name(), format!("run_{}", schema.name()));
    let read = |(position, own): (usize, &Argument)| {
        let variable = format!("{}_value", identifier(&own.name));
        format!(
            "  RushlightValue {variable};\n  if (!host->argument(call, {position}, &{variable})) return false;\n"
        )
    };
    let reads = String::from_iter(schema.arguments().iter().enumerate().map(read));
    let (slot, device) =
        if takes_tensor(schema) { ("kernel", "\"cpu\", ") } else { ("factory", "") };
    format!(
        "static bool {function}(const RushlightHost *host, RushlightCall *call, void *data) {{\n{reads}  \
         return host->fail(call, \"fill each host->output\");\n}}\n\n\
         // In the plugin's load. {CAUTION}\n\
         host->define(registry, \"{schema}\", RUSHLIGHT_ORDER_ROW_MAJOR, __FILE__, __LINE__);\n\
         host->{slot}(registry, \"{name}\", {device}(RushlightFunction){{{function}, NULL, __FILE__, __LINE__}});\n"
    )
}

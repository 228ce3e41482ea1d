//! The text form of saved graphs, for people to read.

use std::fmt::{self, Display, Formatter};

use crate::{Argument, Graph, Target};

fn joined<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    Vec::from_iter(items.iter().map(text)).join(", ")
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Target::Operator { name, overload } if !overload.is_empty() => {
                write!(f, "{name}.{overload}")
            }
            Target::Operator { name, .. } | Target::Python(name) => f.write_str(name),
            Target::HigherOrder(name) => write!(f, "higher_order::{name}"),
        }
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Argument::None => f.write_str("None"),
            Argument::Number(value) => write!(f, "{value}"),
            Argument::String(text) | Argument::Device(text) => write!(f, "{text:?}"),
            Argument::Tensor(name) | Argument::Scalar(name) => write!(f, "%{name}"),
            Argument::List(items) => write!(f, "[{}]", joined(items, Argument::to_string)),
            Argument::Map(items) => {
                write!(f, "{{{}}}", joined(items, |(key, value)| format!("{key}: {value}")))
            }
            Argument::DType(dtype) => write!(f, "{dtype}"),
            Argument::Layout { strided } => {
                f.write_str(if *strided { "strided" } else { "sparse" })
            }
            Argument::MemoryFormat(format) => write!(f, "{format:?}"),
            Argument::Graph(_) => f.write_str("graph"),
            Argument::Operator(target) => write!(f, "{target}"),
            Argument::Object(class) => write!(f, "<{class}>"),
        }
    }
}

impl Graph {
    fn typed(&self, argument: &Argument) -> String {
        match argument {
            Argument::Tensor(name) if let Some(meta) = self.tensors.get(name) => {
                format!("{argument}: {}{:?}", meta.dtype, meta.layout.shape)
            }
            Argument::Scalar(name) if let Some(value) = self.scalars.get(name) => {
                format!("{argument}: {value}")
            }
            Argument::List(items) => format!("[{}]", joined(items, |item| self.typed(item))),
            _ => argument.to_string(),
        }
    }

    fn write(&self, f: &mut Formatter<'_>, indent: &str) -> fmt::Result {
        writeln!(f, "{indent}graph({}):", joined(&self.inputs, |input| self.typed(input)))?;
        for node in &self.nodes {
            let inputs = joined(&node.inputs, |(name, value)| {
                if name.is_empty() { value.to_string() } else { format!("{name}={value}") }
            });
            writeln!(
                f,
                "{indent}  {} = {}({inputs})",
                joined(&node.outputs, |output| self.typed(output)),
                node.target
            )?;
            for graph in node.subgraphs() {
                graph.write(f, &format!("{indent}    "))?;
            }
        }
        writeln!(f, "{indent}  return {}", joined(&self.outputs, Argument::to_string))
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, "")
    }
}

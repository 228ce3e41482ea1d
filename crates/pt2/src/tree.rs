//! How a program's flat inputs and outputs nest in Python: torch's pytrees.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::error::{Result, damaged};
use crate::json::{self, ModuleCall, NamedTuples, TreeSpec};

/// The Python call that a program stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSignature {
    /// `(args, kwargs)`. Its leaves are the graph's `User` and `Fixed` inputs, in order.
    pub inputs: Tree,
    /// The result. Its leaves are the graph's `User` outputs, in order.
    pub outputs: Tree,
    /// The names of the positional arguments, then of the keyword ones; `*rest` gives `rest_0`,
    /// `rest_1` and so on. Empty if they were not saved.
    pub argument_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    Leaf,
    Branch {
        /// The name that the class is registered under, such as `builtins.tuple`.
        class: String,
        /// A dict's keys or a class's field names, one for each child; otherwise empty.
        keys: Vec<Key>,
        children: Vec<Tree>,
        /// Whatever else the class saved about the value, as JSON.
        context: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Int(i64),
    Name(String),
}

impl CallSignature {
    pub(crate) fn read(calls: &[ModuleCall], tuples: &NamedTuples) -> Result<Self> {
        let saved = (calls.first().and_then(|call| call.signature.as_ref()))
            .ok_or_else(|| damaged("the program does not say how it is called"))?;
        let tree = |text: &str, what| -> Result<Tree> {
            let (_protocol, spec): (IgnoredAny, TreeSpec) = json::parse(text.as_bytes(), what)?;
            Ok(Tree::new(spec, tuples))
        };
        Ok(Self {
            inputs: tree(&saved.in_spec, "the input structure")?,
            outputs: tree(&saved.out_spec, "the output structure")?,
            argument_names: saved.forward_arg_names.clone().unwrap_or_default(),
        })
    }
}

impl Tree {
    fn new(spec: TreeSpec, tuples: &NamedTuples) -> Self {
        let Some(class) = spec.class else { return Self::Leaf };
        let keys = keys(&spec.context, tuples, spec.children_spec.len()).unwrap_or_default();
        let children = spec.children_spec.into_iter().map(|spec| Self::new(spec, tuples)).collect();
        Self::Branch { class, keys, children, context: spec.context.to_string() }
    }

    pub fn children(&self) -> &[Tree] {
        match self {
            Self::Leaf => &[],
            Self::Branch { children, .. } => children,
        }
    }

    pub fn leaf_count(&self) -> usize {
        match self {
            Self::Leaf => 1,
            Self::Branch { children, .. } => children.iter().map(Self::leaf_count).sum(),
        }
    }

    /// Which child `tree[key]` or `tree.key` is.
    pub fn position(&self, key: &Key) -> Option<usize> {
        let Self::Branch { keys, children, .. } = self else { return None };
        let numbered = keys.iter().any(|key| matches!(key, Key::Int(_)));
        match key {
            Key::Int(index) if !numbered => {
                usize::try_from(*index).ok().filter(|&index| index < children.len())
            }
            _ => keys.iter().position(|own| own == key),
        }
    }
}

/// The keys in a node's context, if it has one for each of `count` children.
fn keys(context: &Value, tuples: &NamedTuples, count: usize) -> Option<Vec<Key>> {
    let decoded;
    let context = match context {
        Value::String(text) => {
            if let Some(tuple) = tuples.get(text) {
                let names = &tuple.field_names;
                return (names.len() == count)
                    .then(|| names.iter().cloned().map(Key::Name).collect());
            }
            decoded = serde_json::from_str::<Value>(text).ok()?;
            &decoded
        }
        other => other,
    };
    let listed = match context {
        // A `defaultdict`.
        Value::Object(fields) => fields.get("dict_context")?,
        // A dataclass: the fields that are children, then those that are `None`.
        Value::Array(lists) if lists.first().is_some_and(Value::is_array) => &lists[0],
        other => other,
    };
    let key = |key: &Value| match key {
        Value::String(name) => Some(Key::Name(name.clone())),
        other => other.as_i64().map(Key::Int),
    };
    listed.as_array().filter(|keys| keys.len() == count)?.iter().map(key).collect()
}

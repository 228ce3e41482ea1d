//! The ATen operators that a manifest may list, and how their forms belong together.

use std::sync::Arc;

use rushlight_schema::{Catalog, Kind, Schema};

use crate::manifest::quoted;

/// What torch registers for TorchScript's numbers, lists and strings. No backend has these.
const SCRIPT_ONLY: &str = include_str!("../data/script_only.txt");
/// Operators whose declaration opts out of `device_guard`.
const UNGUARDED: &str = include_str!("../data/unguarded.txt");

/// `add.Tensor`
pub fn short_name(schema: &Schema) -> &str {
    schema.full_name().trim_start_matches("aten::")
}

fn is_in(list: &str, schema: &Schema) -> bool {
    let name = short_name(schema);
    list.lines().any(|line| line == name)
}

pub fn is_guarded(schema: &Schema) -> bool {
    !is_in(UNGUARDED, schema)
}

#[derive(Default)]
pub struct Operators(Catalog);

impl Operators {
    fn overloads(&self, name: &str) -> Vec<Arc<Schema>> {
        let mut overloads = self.0.overloads(&format!("aten::{name}"));
        overloads.retain(|schema| !is_in(SCRIPT_ONLY, schema));
        overloads
    }

    pub fn find(&self, key: &str, entry: &str) -> Result<Arc<Schema>, String> {
        let name = entry.split_once('.').map_or(entry, |(name, _)| name);
        let overloads = self.overloads(name);
        if let Some(schema) = overloads.iter().find(|schema| short_name(schema) == entry) {
            return Ok(schema.clone());
        }
        let advice = if entry.contains("::") || name == "aten" {
            "; write `name` or `name.overload`, with no namespace".into()
        } else if overloads.is_empty() {
            self.nearest(name).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
        } else {
            let names = Vec::from_iter(overloads.iter().map(|schema| short_name(schema)));
            format!("; the overloads are {}", names.join(", "))
        };
        Err(format!("{} in `{key}` is not an ATen operator{advice}", quoted(entry)))
    }

    fn nearest(&self, name: &str) -> Option<&str> {
        let names = self.0.names().into_iter().filter_map(|own| own.strip_prefix("aten::"));
        let near = names.map(|own| (strsim::damerau_levenshtein(name, own), own));
        near.filter(|&(edits, own)| edits <= 2 && !self.overloads(own).is_empty())
            .min()
            .map(|(_, own)| own)
    }

    /// Text that the functional, in-place, mutable and out forms of one operator share.
    pub fn group(&self, schema: &Schema) -> String {
        let functional = self.0.functional_variant(schema);
        functional.as_deref().unwrap_or(schema).signature().to_string()
    }

    /// The in-place and out forms of a functional operator.
    pub fn forms(&self, functional: &Schema) -> Vec<Arc<Schema>> {
        let stem = functional.name().trim_end_matches("_functional");
        let in_place = match stem.strip_prefix("__") {
            Some(special) => format!("__i{special}"),
            None => format!("{stem}_"),
        };
        let mut forms = [self.overloads(stem), self.overloads(&in_place)].concat();
        forms.retain(|form| {
            matches!(form.kind(), Kind::Inplace | Kind::Out)
                && self.0.functional_variant(form).as_deref() == Some(functional)
        });
        forms
    }
}

//! A manifest's keys, checked in torchgen's order.

use serde_json::{Map, Value};

type Result<T> = std::result::Result<T, String>;

const KEYS: [&str; 11] = [
    "backend",
    "class_name",
    "cpp_namespace",
    "use_out_as_primary",
    "device_guard",
    "supported",
    "symint",
    "autograd",
    "full_codegen",
    "non_native",
    "ir_gen",
];

/// None of its text has been checked yet.
pub struct Manifest {
    pub backend: String,
    pub class_name: Option<String>,
    pub namespace: String,
    pub out_is_primary: bool,
    pub device_guard: bool,
    pub supported: Vec<String>,
    pub symint: Vec<String>,
    pub autograd: Vec<String>,
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Manifest> {
        let document = serde_saphyr::from_str(text).map_err(|error| {
            format!("invalid YAML: {}", error.to_string().trim_start_matches("error: "))
        })?;
        let Value::Object(keys) = document else {
            return Err("a manifest must be a mapping of keys to values".into());
        };
        let keys = Keys(keys);
        let mut manifest = Manifest {
            backend: keys.required_text("backend")?,
            class_name: keys.text("class_name")?,
            namespace: keys.required_text("cpp_namespace")?,
            out_is_primary: keys.flag("use_out_as_primary")?,
            device_guard: keys.flag("device_guard")?,
            supported: keys.names("supported")?,
            symint: keys.names("symint")?,
            autograd: keys.names("autograd")?,
        };
        manifest.supported.extend(keys.names("full_codegen")?);
        let unknown = keys.0.keys().filter(|key| !KEYS.contains(&key.as_str()));
        match &Vec::from_iter(unknown.map(|key| quoted(key)))[..] {
            [] => Ok(manifest),
            unknown => Err(format!(
                "unknown {}: {}. The keys are {}",
                if unknown.len() == 1 { "key" } else { "keys" },
                unknown.join(", "),
                KEYS.join(", ")
            )),
        }
    }
}

/// Text from a manifest as a message shows it, with control characters spelt out.
pub fn quoted(text: &str) -> String {
    format!("`{}`", text.escape_debug())
}

struct Keys(Map<String, Value>);

impl Keys {
    fn text(&self, key: &str) -> Result<Option<String>> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(other) => Err(format!("`{key}` must be a name, not {other}")),
        }
    }

    fn required_text(&self, key: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| format!("the key `{key}` is required"))
    }

    fn flag(&self, key: &str) -> Result<bool> {
        match self.0.get(key) {
            None => Ok(false),
            Some(Value::Bool(flag)) => Ok(*flag),
            Some(other) => Err(format!("`{key}` must be a boolean, not {other}")),
        }
    }

    fn names(&self, key: &str) -> Result<Vec<String>> {
        let name = |entry: &Value| match entry {
            Value::String(name) => Ok(name.clone()),
            other => Err(format!("`{key}` must list names of operators, and {other} is not one")),
        };
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Array(entries)) => entries.iter().map(name).collect(),
            Some(other) => Err(format!("`{key}` must be a list, not {other}")),
        }
    }
}

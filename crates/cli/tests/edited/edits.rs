//! Changes to a program's JSON that mostly leave it well formed, so that they reach the compiler.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

const INTEGERS: [i64; 16] =
    [0, 0, 1, 1, -1, -1, 2, 3, 5, -7, 64, 100_000, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: [f64; 6] = [0.0, -1.0, 0.5, 1e-300, 1e9, 1e300];

/// Parts of other programs.
#[derive(Default)]
pub struct Donors {
    /// By the name of the argument.
    arguments: BTreeMap<String, BTreeSet<String>>,
    /// By the names of all the arguments.
    targets: BTreeMap<String, BTreeSet<String>>,
}

fn argument_names(node: &Value) -> String {
    node["inputs"].as_array().into_iter().flatten().map(|input| input["name"].to_string()).collect()
}

/// The JSON pointer of every value inside `value`, but for its stack traces.
fn pointers(value: &Value, here: &str, found: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect()
        }
        Value::Object(members) => members
            .iter()
            .map(|(key, item)| (key.replace('~', "~0").replace('/', "~1"), item))
            .collect(),
        _ => Vec::new(),
    };
    for (key, child) in children.into_iter().filter(|(key, _)| key != "metadata") {
        let pointer = format!("{here}/{key}");
        pointers(child, &pointer, found);
        found.push(pointer);
    }
}

fn all_pointers(program: &Value) -> Vec<String> {
    let mut found = Vec::new();
    pointers(program, "", &mut found);
    found
}

fn parent(pointer: &str) -> &str {
    pointer.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn key(pointer: &str) -> &str {
    &pointer[parent(pointer).len()..]
}

impl Donors {
    pub fn add(&mut self, program: &Value) {
        for pointer in all_pointers(program).iter().filter(|own| key(own) == "/target") {
            let node = program.pointer(parent(pointer)).unwrap();
            self.targets
                .entry(argument_names(node))
                .or_default()
                .insert(node["target"].to_string());
            for input in node["inputs"].as_array().into_iter().flatten() {
                let text = input["arg"].to_string();
                if !text.contains("name") {
                    self.arguments.entry(input["name"].to_string()).or_default().insert(text);
                }
            }
        }
    }
}

/// Makes a few changes, and says what they were.
pub fn edit(program: &mut Value, donors: &Donors, rng: &mut Rng) -> String {
    let mut changes = Vec::new();
    if rng.bool() {
        forget_types(program);
        changes.push("no recorded types".to_owned());
    }
    for _ in 0..rng.usize(1..=3) {
        changes.extend((0..10).find_map(|_| change(program, donors, rng)));
    }
    changes.join("; ")
}

/// Without the record of each result's type, a changed operator is not refused for giving another.
fn forget_types(program: &mut Value) {
    let graph = &mut program["graph_module"]["graph"];
    let inputs = graph["inputs"].to_string();
    if let Some(types) = graph["tensor_values"].as_object_mut() {
        types.retain(|name, _| inputs.contains(&json!(name).to_string()));
    }
}

fn change(program: &mut Value, donors: &Donors, rng: &mut Rng) -> Option<String> {
    let all = all_pointers(program);
    let kind = rng.u8(..12);
    let fits = |pointer: &&String| {
        let value = program.pointer(pointer).unwrap();
        let is_leaf = value.is_number() || value.is_boolean();
        match kind {
            0..3 => is_leaf && pointer.contains("/nodes/") && key(pointer) != "/kind",
            3..5 => is_leaf && pointer.contains("/sizes/"),
            5 => key(pointer) == "/dtype",
            6 => key(pointer) == "/target",
            7 => key(pointer) == "/arg",
            8 => {
                value.as_array().is_some_and(|items| !items.is_empty())
                    && pointer.contains("/graph/")
            }
            9 => pointer.contains("/graph/"),
            _ => true,
        }
    };
    let pointer = rng.choice(Vec::from_iter(all.iter().filter(fits)))?;
    let (old, around) = (program.pointer(pointer)?, program.pointer(parent(pointer))?);
    let donated = |texts: Option<&BTreeSet<String>>, rng: &mut Rng| {
        serde_json::from_str(rng.choice(texts?)?).ok()
    };
    let new = match (kind, old) {
        (5, _) => json!(rng.u8(1..14)),
        (6, _) => donated(donors.targets.get(&argument_names(around)), rng)?,
        (7, _) if rng.bool() => donated(donors.arguments.get(&around["name"].to_string()), rng)?,
        (_, Value::Bool(truth)) => json!(!truth),
        (_, Value::Number(number)) if number.is_f64() => json!(rng.choice(FLOATS)?),
        (_, Value::Number(_)) => json!(rng.choice(INTEGERS)?),
        (8 | 11, Value::Array(items)) if !items.is_empty() => {
            let (mut items, at, other) =
                (items.clone(), rng.usize(..items.len()), rng.usize(..items.len()));
            match rng.u8(..4) {
                0 => drop(items.remove(at)),
                1 => items.insert(other, items[at].clone()),
                2 => items.swap(at, other),
                _ => items.clear(),
            }
            Value::Array(items)
        }
        _ => program
            .pointer(
                rng.choice(Vec::from_iter(all.iter().filter(|own| key(own) == key(pointer))))?,
            )?
            .clone(),
    };
    let shown = String::from_iter(new.to_string().chars().take(60));
    let change = (new != *old)
        .then(|| format!("{} = {shown}", pointer.trim_start_matches("/graph_module")))?;
    *program.pointer_mut(pointer)? = new;
    Some(change)
}

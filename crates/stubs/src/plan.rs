//! What a manifest asks for, checked, and in no language yet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rushlight_schema::{BaseType, Kind, Schema};

use crate::identifiers::Identifier;
use crate::manifest::Manifest;
use crate::operators::{Operators, is_guarded, short_name};

type Result<T> = std::result::Result<T, String>;

/// Devices whose kernels are not a plugin's to give.
const BUILT_IN: [&str; 4] = ["cpu", "cuda", "meta", "reference"];

pub struct Plan {
    pub backend: Identifier,
    pub class: Identifier,
    pub namespace: Vec<Identifier>,
    /// Sorted by name, as is `autograd`.
    pub supported: Vec<Kernel>,
    pub autograd: Vec<Kernel>,
}

/// A listed operator.
pub struct Kernel {
    pub schema: Arc<Schema>,
    /// Overloads share it.
    pub name: String,
    pub takes_symint: bool,
    /// The positions of the arguments that a device guard looks at, in order.
    pub guarded: Option<Vec<usize>>,
    /// The unlisted forms that it also serves.
    pub derived: Vec<Arc<Schema>>,
}

impl Plan {
    /// None if there is nothing to generate.
    pub fn of(manifest: &Manifest) -> Result<Option<Plan>> {
        if manifest.supported.is_empty() && manifest.autograd.is_empty() {
            return Ok(None);
        }
        let backend = Identifier::part("backend", &manifest.backend)?;
        let operators = Operators::default();
        let supported = kernels(manifest, &operators, "supported", &manifest.supported)?;
        if BUILT_IN.iter().any(|name| name.eq_ignore_ascii_case(backend.as_str())) {
            return Err(format!("the backend `{backend}` already has built-in kernels"));
        }
        let autograd = kernels(manifest, &operators, "autograd", &manifest.autograd)?;
        require_whole_groups(&operators, &supported, &autograd)?;
        if supported.is_empty() {
            return Ok(None);
        }

        let class = match &manifest.class_name {
            Some(name) => Identifier::whole("class_name", name)?,
            None => backend.with_suffix("NativeFunctions"),
        };
        let levels = manifest.namespace.split("::");
        let namespace = levels.map(|level| Identifier::whole("cpp_namespace", level));
        let namespace = namespace.collect::<Result<_>>()?;
        let plan = Plan { backend, class, namespace, supported, autograd };
        let class = plan.class.as_str();
        if plan.kernels().any(|kernel| kernel.name == class || kernel.backward_name() == class) {
            return Err(format!("`{class}` in `class_name` is also the name of a kernel"));
        }
        Ok(Some(plan))
    }

    pub fn device(&self) -> String {
        self.backend.as_str().to_ascii_lowercase()
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.supported.iter().chain(&self.autograd)
    }

    pub fn registered(&self) -> impl Iterator<Item = String> {
        let schemas =
            self.kernels().flat_map(|kernel| kernel.derived.iter().chain([&kernel.schema]));
        schemas.map(|schema| short_name(schema).to_owned())
    }
}

impl Kernel {
    pub fn backward_name(&self) -> String {
        backward_name(&self.name)
    }
}

/// A suffix would make the name of one of ATen's own operators.
pub fn backward_name(forward: &str) -> String {
    format!("backward_of_{forward}")
}

fn kernels(
    manifest: &Manifest,
    operators: &Operators,
    key: &str,
    entries: &[String],
) -> Result<Vec<Kernel>> {
    let mut listed = BTreeSet::new();
    let mut schemas = Vec::new();
    for entry in entries.iter().filter(|entry| listed.insert(entry.as_str())) {
        schemas.push(operators.find(key, entry)?);
    }
    let kernel = |schema: Arc<Schema>| {
        let takes_symint = manifest.symint.iter().any(|entry| entry == short_name(&schema));
        let out = if schema.out_arguments().is_empty() { "" } else { "_out" };
        let name = format!("{}{out}{}", schema.name(), if takes_symint { "_symint" } else { "" });
        let mut derived = Vec::new();
        if !manifest.out_is_primary && schema.kind() == Kind::Functional {
            derived = operators.forms(&schema);
            derived.retain(|form| !listed.contains(short_name(form)));
        }
        let guarded = (manifest.device_guard && is_guarded(&schema)).then(|| guarded(&schema));
        Kernel { schema, name, takes_symint, guarded, derived }
    };
    let mut kernels = Vec::from_iter(schemas.into_iter().map(kernel));
    kernels.sort_by_cached_key(|kernel| (kernel.name.clone(), kernel.schema.overload().to_owned()));
    Ok(kernels)
}

/// `self` first, then the out arguments, then the other tensors.
fn guarded(schema: &Schema) -> Vec<usize> {
    let arguments = schema.arguments();
    let tensors = (0..arguments.len()).filter(|&at| *arguments[at].ty.base() == BaseType::Tensor);
    let mut positions = Vec::from_iter(tensors);
    positions.sort_by_key(|&at| (arguments[at].name != "self", !arguments[at].is_out()));
    positions
}

fn require_whole_groups(
    operators: &Operators,
    supported: &[Kernel],
    autograd: &[Kernel],
) -> Result<()> {
    let groups = autograd.iter().map(|kernel| (operators.group(&kernel.schema), kernel));
    let groups = BTreeMap::from_iter(groups);
    for kernel in supported {
        if let Some(other) = groups.get(&operators.group(&kernel.schema)) {
            return Err(format!(
                "the forms of one operator must be in one list, but `supported` has {} (the \
                 kernel `{}`) and `autograd` has {} (the kernel `{}`)",
                short_name(&kernel.schema),
                kernel.name,
                short_name(&other.schema),
                other.name
            ));
        }
    }
    Ok(())
}

//! A user's operators and devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use rushlight_backend::{Backend, Registry};
use rushlight_schema::{BaseType, Kind, Schema, Type};

use crate::definition::Implementation;
use crate::{Call, Definition, Function, Order, Result};

const RESERVED_NAMESPACES: [&str; 6] = ["aten", "at", "prim", "prims", "torch", "pytorch"];
/// The devices that a kernel can name without a plugin.
const BUILT_IN_DEVICES: [&str; 2] = ["cpu", "cuda"];

/// A plugin's backend.
pub trait Device: Backend {
    /// Whether it runs a call of an operator that it implements. Sizes that can change are
    /// `usize::MAX`.
    fn runs(&self, call: &Call<'_>) -> Result<bool>;

    fn takes_subgraphs(&self) -> bool;
}

/// A clone is independent.
#[derive(Clone)]
pub struct Library {
    /// All that is built in.
    pub(crate) base: &'static Registry,
    /// By full name.
    pub(crate) definitions: BTreeMap<String, Definition>,
    devices: Vec<Arc<dyn Device>>,
}

/// A full name without the overload `default`.
fn canonical(name: &str) -> &str {
    name.strip_suffix(".default").unwrap_or(name)
}

impl Library {
    pub fn new(base: &'static Registry) -> Library {
        Library { base, definitions: BTreeMap::new(), devices: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty() && self.devices.is_empty()
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.values()
    }

    pub fn devices(&self) -> &[Arc<dyn Device>] {
        &self.devices
    }

    pub fn device(&self, name: &str) -> Option<&Arc<dyn Device>> {
        self.devices.iter().find(|device| device.name() == name)
    }

    /// Takes any schema that `torch.library` does, if a saved file can call it.
    pub fn define(&mut self, text: &str, order: Order, source: &str) -> Result<&mut Definition> {
        self.insert(parse(text)?, order, source)
    }

    /// For a schema that was inferred from a prototype, or that was written for one.
    pub fn define_prototype(&mut self, text: &str, source: &str) -> Result<&mut Definition> {
        let schema = parse(text)?;
        let arguments = schema.arguments();
        let fault = if !schema.overload().is_empty() {
            "has an overload name"
        } else if arguments.iter().any(|own| own.is_written()) {
            "writes to an input"
        } else if schema.returns().is_empty() {
            "returns nothing"
        } else if arguments.iter().any(|own| !own.keyword_only && own.name == "self") {
            "has an argument called `self`"
        } else {
            return self.insert(schema, Order::RowMajor, source);
        };
        Err(format!("`{schema}` {fault}, which a prototype cannot; define it by its schema alone"))
    }

    fn insert(&mut self, schema: Schema, order: Order, source: &str) -> Result<&mut Definition> {
        let name = schema.full_name().to_owned();
        if let Some(first) = self.definitions.get(&name) {
            return Err(format!("{name} is defined at {}, and again at {source}", first.source));
        }
        Ok(self.definitions.entry(name).or_insert(Definition::new(schema.into(), order, source)))
    }

    pub fn find(&mut self, name: &str) -> Result<&mut Definition> {
        let missing = || format!("{name} is not defined in this registry");
        self.definitions.get_mut(canonical(name)).ok_or_else(missing)
    }

    /// As [`Library::find`], but a built-in schema will do.
    pub fn adopt(&mut self, name: &str, source: &str) -> Result<&mut Definition> {
        let name = canonical(name);
        if !self.definitions.contains_key(name) {
            let missing = || format!("{name} is not defined; load the library that defines it");
            let schema = self.base.schema(name).ok_or_else(missing)?;
            let is_built_in = rushlight_ops::is_supported(self.base, &schema);
            let definition = Definition::new(schema, Order::RowMajor, source);
            self.definitions.insert(name.into(), Definition { is_built_in, ..definition });
        }
        self.find(name)
    }

    pub fn unregister(&mut self, name: &str) -> Result<()> {
        self.find(name)?;
        self.definitions.remove(canonical(name));
        Ok(())
    }

    /// Registers nothing unless every device can have it.
    pub fn set_kernel(&mut self, name: &str, devices: &[&str], kernel: Function) -> Result<()> {
        let mut devices = devices.to_vec();
        devices.sort_unstable();
        devices.dedup();
        if devices.is_empty() {
            return Err(format!("a kernel of {name} needs a device"));
        }
        for device in &devices {
            self.check_device(name, device)?;
            self.find(name)?.check_vacant(device)?;
        }
        self.find(name)?.implementations.extend(devices.into_iter().map(|device| Implementation {
            device: device.into(),
            kernel: Some(kernel.clone()),
            backward: None,
            is_derived: false,
            source: kernel.source.clone(),
        }));
        Ok(())
    }

    fn check_device(&self, name: &str, device: &str) -> Result<()> {
        let known = BUILT_IN_DEVICES.into_iter().chain(self.devices.iter().map(|own| own.name()));
        let known = Vec::from_iter(known);
        match known.contains(&device) {
            true => Ok(()),
            false => Err(format!(
                "{name} cannot have a kernel for `{device}`: the devices are {}",
                known.join(", ")
            )),
        }
    }

    pub fn add_device(&mut self, device: Arc<dyn Device>) -> Result<()> {
        let name = device.name();
        if name.is_empty() || !name.chars().all(|own| own.is_ascii_alphanumeric() || own == '_') {
            return Err(format!("{name:?} cannot name a device: use letters, digits and `_`"));
        }
        if BUILT_IN_DEVICES.contains(&name) || name == "reference" || self.device(name).is_some() {
            return Err(format!("there is a device called `{name}` already"));
        }
        self.devices.push(device);
        Ok(())
    }

    /// Gives a plugin's backend an operator. Without a kernel, its calls go into subgraphs.
    pub fn implement(
        &mut self,
        name: &str,
        device: &str,
        [kernel, backward]: [Option<Function>; 2],
        source: &str,
    ) -> Result<()> {
        let takes_subgraphs = self.backend(name, device)?.takes_subgraphs();
        let definition = self.adopt(name, source)?;
        definition.check_vacant(device)?;
        let writes = definition.schema.arguments().iter().any(|own| own.is_written());
        if kernel.is_none() && (writes || !takes_subgraphs) {
            let cause = if writes { "it is not functional" } else { "the backend takes none" };
            return Err(format!("{name} has no kernel, and cannot go into a subgraph: {cause}"));
        }
        let (device, source) = (device.into(), source.into());
        let implementation = Implementation { device, kernel, backward, is_derived: false, source };
        definition.implementations.push(implementation);
        Ok(())
    }

    /// Has an in-place or out form run on the backend's kernel for the functional one.
    pub fn derive(&mut self, name: &str, device: &str, source: &str) -> Result<()> {
        self.backend(name, device)?;
        let definition = self.adopt(name, source)?;
        definition.check_vacant(device)?;
        if definition.schema.kind() == Kind::Functional {
            return Err(format!("{name} is functional, so it is derived from nothing"));
        }
        let (device, source) = (device.into(), source.into());
        let (kernel, backward) = (None, None);
        let implementation = Implementation { device, kernel, backward, is_derived: true, source };
        definition.implementations.push(implementation);
        Ok(())
    }

    fn backend(&self, name: &str, device: &str) -> Result<&Arc<dyn Device>> {
        self.device(device)
            .ok_or_else(|| format!("{name} is given to `{device}`, which is no backend"))
    }
}

fn parse(text: &str) -> Result<Schema> {
    let schema = Schema::parse_custom(text).map_err(|error| error.to_string())?;
    let (arguments, returns) = (schema.arguments(), schema.returns());
    let is_returnable = |ty: &Type| {
        use BaseType::*;
        match ty.without_optional() {
            Type::Base(base) => {
                matches!(base, Tensor | Int | SymInt | Float | Bool | SymBool | Scalar)
            }
            Type::List(item, _) => item.is_tensor(),
            Type::Optional(_) => false,
        }
    };
    let is_view = |own: &&rushlight_schema::Return| {
        let is_source = |argument: &rushlight_schema::Argument| {
            argument.is_written() && argument.ty.is_tensor() && argument.alias == own.alias
        };
        own.alias.is_some() && !(own.ty.is_tensor() && arguments.iter().any(is_source))
    };
    let repeats = |at: &usize| arguments[..*at].iter().any(|own| own.name == arguments[*at].name);
    let fault = if schema.namespace().is_empty() {
        "needs a name of the form `namespace::name`".into()
    } else if RESERVED_NAMESPACES.contains(&schema.namespace()) {
        format!("is in the namespace `{}`, which is PyTorch's", schema.namespace())
    } else if schema.overload() == "default" {
        "cannot have the overload name `default`".into()
    } else if let Some(at) = (0..arguments.len()).find(repeats) {
        format!("has two arguments called `{}`", arguments[at].name)
    } else if let Some(own) =
        arguments.iter().find(|own| own.default.is_some() && own.default_value().is_none())
    {
        format!("gives `{}` a default that is no literal", own.name)
    } else if returns.iter().any(|own| is_view(&own)) {
        "returns a view".into()
    } else if let Some(own) = returns.iter().find(|own| !is_returnable(&own.ty)) {
        format!("returns {}, which is no tensor, list of tensors or number", own.ty)
    } else {
        return Ok(schema);
    };
    Err(format!("`{schema}` {fault}"))
}

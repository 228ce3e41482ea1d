//! Puts a library's operators into a registry, for one device.

use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_ops::{IsOpaque, Lowering, Refusal};

use crate::lower::Target;
use crate::{Library, backward, composites, forward, lower, placement};

impl Library {
    /// All that is built in and all that is here, as it runs with `device` beside the CPU.
    pub fn install(&self, device: &str) -> Registry {
        let mut registry = self.base.clone();
        forward::register(&mut registry);
        backward::register(&mut registry);
        let target = (device != "cpu")
            .then(|| Target { name: device.into(), backend: self.device(device).cloned() });
        for definition in self.definitions().filter(|own| !own.is_built_in) {
            let name = definition.name().to_owned();
            registry.detach_all(&name);
            registry.catalog_mut().replace(definition.schema.clone());
            let runs = |device| definition.on(device).is_some_and(|own| !own.is_derived);
            if !runs("cpu") && !runs(device) && definition.factory.is_none() {
                registry.attach(name, Refusal(lower::lacks_kernel(definition, device)));
                continue;
            }
            let (definition, target) = (definition.clone(), target.clone());
            let lowering =
                Lowering(Arc::new(move |call| lower::lower(&definition, target.as_ref(), call)));
            registry.attach(name.clone(), lowering);
            registry.attach(name, IsOpaque);
        }
        if let Some(target) = &target {
            let placed = placement::install(self, target, &mut registry);
            composites::install(&placed, &mut registry);
        }
        registry
    }
}

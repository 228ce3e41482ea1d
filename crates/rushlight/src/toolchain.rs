//! The operators and backends that a model is compiled with.

use std::sync::Arc;

use rushlight_backend::{Backend, Registry};
use rushlight_compile::Folder;
use rushlight_ir::Module;
use rushlight_runtime::Program;

use crate::{Error, Limit, Options, Result, custom, gpu, load};

/// A model keeps this, so that its gradients use the same kernels.
#[derive(Clone)]
pub struct Toolchain {
    /// Absent when the user adds nothing.
    extended: Option<Arc<Registry>>,
    /// The host's is the last.
    backends: Vec<Arc<dyn Backend>>,
    most_folded: usize,
}

/// The registry of the options, with their plugins loaded.
pub fn extensions(options: &Options) -> Result<custom::Registry> {
    let mut registry = options.registry.clone().unwrap_or_default();
    options.plugins.iter().try_for_each(|path| registry.load_plugin(path))?;
    Ok(registry)
}

impl Toolchain {
    pub fn of(options: &Options) -> Result<Toolchain> {
        let (library, device) = (extensions(options)?.0, &*options.device);
        let most_folded = options.limits.get(Limit::FoldedBytes);
        let cpu = || -> Result<Arc<dyn Backend>> {
            let cpu =
                rushlight_cpu::CpuBackend::from_environment(options.threads, options.winograd);
            Ok(Arc::new(cpu.map_err(Error::input)?))
        };
        if let Some(gpu) = gpu::backend(options).transpose()? {
            let mut registry = library.install(gpu.name());
            rushlight_cuda::register(&mut registry);
            let (extended, backends) = (Some(registry.into()), vec![gpu, cpu()?]);
            return Ok(Toolchain { extended, backends, most_folded });
        }
        let backends = match (device, library.device(device)) {
            ("cpu", _) => vec![cpu()?],
            ("reference", _) => vec![Arc::new(rushlight_reference::Reference) as _],
            (_, Some(plugin)) => vec![plugin.clone() as _, cpu()?],
            (_, None) => {
                let added = library.devices().iter().map(|own| format!(", `{}`", own.name()));
                return Err(Error::input(format!(
                    "there is no device `{device}`; there are `cpu`, `cuda`{} and `reference`",
                    String::from_iter(added)
                )));
            }
        };
        let extended = (!library.is_empty()).then(|| {
            let mut registry = library.install(device);
            rushlight_plugin::register(&mut registry);
            registry.into()
        });
        Ok(Toolchain { extended, backends, most_folded })
    }

    pub fn registry(&self) -> &Registry {
        self.extended.as_deref().unwrap_or(load::built_in())
    }

    fn backends(&self) -> Vec<&dyn Backend> {
        self.backends.iter().map(|backend| &**backend).collect()
    }

    pub fn simplify(&self, module: &mut Module) -> Result<()> {
        let folder = &Folder::new(self.registry(), self.most_folded);
        rushlight_compile::simplify(module, folder).map_err(Error::unsupported)?;
        rushlight_compile::decompose(module, &self.backends(), folder).map_err(Error::unsupported)
    }

    pub fn plan(&self, module: &mut Module) -> Result<Arc<Program>> {
        self.simplify(module)?;
        Ok(Program::compile(module, &self.backends(), self.registry())
            .map_err(Error::unsupported)?
            .into())
    }
}

//! How a model is loaded.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rushlight_cuda::Precision;
use rushlight_ir as ir;

use crate::custom::Registry;
use crate::limits::Limits;
use crate::{Limit, Tensor};

/// Choices for [`Model::load_with`](crate::Model::load_with).
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) threads: usize,
    pub(crate) device: String,
    pub(crate) program: Option<String>,
    pub(crate) winograd: bool,
    pub(crate) precision: Precision,
    pub(crate) weights: Vec<(String, ir::Tensor)>,
    pub(crate) registry: Option<Registry>,
    pub(crate) plugins: Vec<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) timeout: Option<Duration>,
    pub(crate) verify: bool,
    /// Values of the saved graph that become further outputs.
    pub(crate) probes: Vec<String>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            threads: 0,
            device: "cpu".into(),
            program: None,
            winograd: true,
            precision: crate::testing::precision(),
            weights: Vec::new(),
            registry: None,
            plugins: Vec::new(),
            limits: Limits::default(),
            timeout: None,
            verify: true,
            probes: Vec::new(),
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// The most threads that one run uses, the caller's included. The default, 0, means one per core.
    pub fn threads(self, threads: usize) -> Options {
        Options { threads, ..self }
    }

    /// Where to run: `cpu`, the default; `reference`, the slow and plain evaluator; `cuda` or
    /// `cuda:N`; or a plugin's backend. The last two leave to the CPU what they do not take.
    pub fn device(self, name: &str) -> Options {
        Options { device: name.into(), ..self }
    }

    /// Which program of the archive to load. The default is `model`, or the only one.
    pub fn program(self, name: &str) -> Options {
        Options { program: Some(name.into()), ..self }
    }

    /// Whether convolutions and matrix products may use Winograd's algorithms, as they do by
    /// default. These are faster, and have a few times the rounding error.
    pub fn winograd(self, winograd: bool) -> Options {
        Options { winograd, ..self }
    }

    /// Whether a GPU's float32 matrix products may round their factors to TF32. As in PyTorch, by
    /// default they may not.
    pub fn tf32_matmul(mut self, allowed: bool) -> Options {
        self.precision.tf32_matmul = allowed;
        self
    }

    /// The same for convolutions, which by default may.
    pub fn tf32_convolution(mut self, allowed: bool) -> Options {
        self.precision.tf32_convolution = allowed;
        self
    }

    /// Raises or lowers a limit.
    pub fn limit(mut self, limit: Limit, most: usize) -> Options {
        self.limits.set(limit, most);
        self
    }

    /// Stops any run that takes longer than this, at the end of the step that it is in.
    pub fn timeout(self, timeout: Duration) -> Options {
        Options { timeout: Some(timeout), ..self }
    }

    /// Whether loading reads all weights to verify their checksums, as it does by default.
    pub fn verify(self, verify: bool) -> Options {
        Options { verify, ..self }
    }

    /// The custom operators and backends that the model may use, as the registry has them now.
    pub fn registry(self, registry: &Registry) -> Options {
        Options { registry: Some(registry.clone()), ..self }
    }

    /// Adds those of a shared library too, as [`Registry::load_plugin`] does, when the model loads.
    pub fn plugin(mut self, path: impl AsRef<Path>) -> Options {
        self.plugins.push(path.as_ref().into());
        self
    }

    /// Replaces the saved parameter, buffer or constant with this dotted name, and any tied to it.
    /// The dtype and shape must be the same.
    pub fn weight(mut self, name: &str, value: Tensor) -> Options {
        self.weights.push((name.into(), value.into_constant()));
        self
    }
}

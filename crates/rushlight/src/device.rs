//! The processors of this machine, and what each supports.

use std::fmt;
use std::sync::OnceLock;

use rushlight_cpu::Isa;
use rushlight_cuda::Found;
use rushlight_cuda::capabilities::Description;

use crate::{Error, Result, gpu};

const INSTRUCTION_SETS: [Isa; 3] = [Isa::Avx2, Isa::Avx512, Isa::Neon];

/// The CPU or a GPU. Asking about a GPU creates no context on it.
#[derive(Clone)]
pub struct Device {
    name: String,
    gpu: Option<Found>,
    /// Made for the first question, since it loads libraries.
    description: OnceLock<Description>,
}

impl Device {
    fn new(name: String, gpu: Option<Found>) -> Device {
        Device { name, gpu, description: OnceLock::new() }
    }

    /// The CPU, then NVIDIA's GPUs, then AMD's. No model runs on AMD's.
    pub fn all() -> Vec<Device> {
        let numbered = |kind: &'static str, gpus: Vec<Found>| {
            (0..)
                .zip(gpus)
                .map(move |(number, gpu)| Device::new(format!("{kind}:{number}"), Some(gpu)))
        };
        let nvidia = numbered("cuda", rushlight_cuda::nvidia_gpus().unwrap_or_default());
        let amd = numbered("rocm", rushlight_cuda::amd_gpus());
        [Device::new("cpu".into(), None)].into_iter().chain(nvidia).chain(amd).collect()
    }

    /// One of [`Device::all`], where `cuda` is `cuda:0`. An error says why it is not there.
    pub fn named(name: &str) -> Result<Device> {
        if name == "cpu" {
            return Ok(Device::new(name.into(), None));
        }
        if let Some(number) = gpu::number(name).transpose()? {
            let gpu = rushlight_cuda::nvidia_gpu(number).map_err(Error::input)?;
            return Ok(Device::new(format!("cuda:{number}"), Some(gpu)));
        }
        let all = Device::all();
        let found = all.iter().find(|own| own.name == name).cloned();
        found.ok_or_else(|| unknown("device", name, all.iter().map(Device::name)))
    }

    /// Such as `cpu` or `cuda:0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its maker calls a GPU, or the CPU's architecture.
    pub fn product(&self) -> &str {
        self.gpu.as_ref().map_or(std::env::consts::ARCH, |gpu| &gpu.product)
    }

    /// The size of an NVIDIA GPU's memory.
    pub fn memory_bytes(&self) -> Option<usize> {
        self.gpu.as_ref().map(|gpu| gpu.memory_bytes).filter(|&bytes| bytes > 0)
    }

    fn description(&self) -> &Description {
        self.description
            .get_or_init(|| self.gpu.as_ref().map(Found::description).unwrap_or_default())
    }

    /// Every capability that there is, and whether this device has it.
    pub fn capabilities(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let has = |isa: Isa| (isa.name(), self.gpu.is_none() && Isa::available().contains(&isa));
        INSTRUCTION_SETS.map(has).into_iter().chain(self.description().capabilities())
    }

    /// Whether it has one of [`Device::capabilities`], such as `bf16`.
    pub fn has(&self, capability: &str) -> Result<bool> {
        let found = self.capabilities().find(|(name, _)| *name == capability);
        let names = || self.capabilities().map(|(name, _)| name);
        found.map(|(_, holds)| holds).ok_or_else(|| unknown("capability", capability, names()))
    }

    /// The major and minor version of `sm`, `cuda`, `driver`, `cudnn` and `rocm`. What is absent
    /// has `(0, 0)`.
    pub fn versions(&self) -> impl Iterator<Item = (&'static str, (u32, u32))> {
        let Description { sm, cuda, driver, cudnn, rocm, .. } = *self.description();
        // From cuDNN 9 on, the minor version has two digits.
        let major = if cudnn >= 90000 { 10000 } else { 1000 };
        let cudnn = ((cudnn / major) as u32, (cudnn % major / 100) as u32);
        [("sm", sm), ("cuda", cuda), ("driver", driver), ("cudnn", cudnn), ("rocm", rocm)]
            .into_iter()
    }
}

fn unknown<'n>(what: &str, name: &str, known: impl Iterator<Item = &'n str>) -> Error {
    let known = Vec::from_iter(known.map(|own| format!("`{own}`")));
    Error::input(format!("there is no {what} `{name}`; there are {}", known.join(", ")))
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}, {})", self.name, self.product())
    }
}

//! Describes this machine's GPUs. Nothing here creates a context.

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use crate::api::cudnn_version;
use crate::api::driver::Driver;
use crate::api::nvrtc::Nvrtc;
use crate::capabilities::{Description, Vendor, Version, parse_version};

#[derive(Clone, Debug)]
pub struct Found {
    pub product: String,
    /// 0 if it is not known.
    pub memory_bytes: usize,
    /// Without the versions of libraries.
    pub(crate) hardware: Description,
    /// The releases of CUDA that both the driver and the GPU run, the newest first.
    pub(crate) majors: Vec<u32>,
}

impl Found {
    /// Loads libraries to learn their versions.
    pub fn description(&self) -> Description {
        static CUDNN: LazyLock<usize> = LazyLock::new(cudnn_version);
        if self.hardware.vendor != Some(Vendor::Nvidia) {
            return self.hardware.clone();
        }
        Description {
            cuda: Nvrtc::load(&self.majors).map_or((0, 0), |nvrtc| nvrtc.version),
            driver: version_in(Path::new("/sys/module/nvidia/version")),
            cudnn: *CUDNN,
            ..self.hardware.clone()
        }
    }
}

/// In the driver's order. An error says why there is none.
pub fn nvidia_gpus() -> Result<Vec<Found>, String> {
    (0..Driver::get()?.device_count.max(1)).map(nvidia_gpu).collect()
}

pub fn nvidia_gpu(number: usize) -> Result<Found, String> {
    let driver = Driver::get()?;
    if number >= driver.device_count {
        return Err(match driver.device_count {
            0 => "the NVIDIA driver finds no GPU".into(),
            1 => format!("there is no device `cuda:{number}`; the only GPU is `cuda:0`"),
            count => {
                let last = count - 1;
                format!(
                    "there is no device `cuda:{number}`; the GPUs are `cuda:0` to `cuda:{last}`"
                )
            }
        });
    }
    let properties = driver.properties(number)?;
    // CUDA 13 dropped the GPUs before SM 7.5.
    let runs = |&major: &u32| major <= driver.cuda.0 && (major < 13 || properties.sm >= (7, 5));
    Ok(Found {
        majors: [13, 12].into_iter().filter(runs).collect(),
        hardware: Description {
            vendor: Some(Vendor::Nvidia),
            sm: properties.sm,
            gpu_count: driver.device_count,
            is_windows: cfg!(windows),
            ..Description::default()
        },
        product: properties.product,
        memory_bytes: properties.memory_bytes,
    })
}

/// Those that Linux lists for ROCm. They can be described, but no backend runs on them.
pub fn amd_gpus() -> Vec<Found> {
    let node = |number| format!("/sys/class/kfd/kfd/topology/nodes/{number}/properties");
    let nodes = (0..).map_while(|number: u32| fs::read_to_string(node(number)).ok());
    let targets = Vec::from_iter(nodes.filter_map(|properties| gfx_target(&properties)));
    let rocm = env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
    let found = |(name, sm): &(String, Version)| Found {
        product: format!("AMD {name}"),
        memory_bytes: 0,
        majors: Vec::new(),
        hardware: Description {
            vendor: Some(Vendor::Amd(name.clone())),
            sm: *sm,
            gpu_count: targets.len(),
            rocm: version_in(&Path::new(&rocm).join(".info/version")),
            architecture_override: env::var("PYTORCH_DEBUG_FLASH_ATTENTION_GCN_ARCH_OVERRIDE").ok(),
            has_experimental_aotriton: env::var_os("TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL")
                .is_some_and(|value| value != "0"),
            ..Description::default()
        },
    };
    targets.iter().map(found).collect()
}

/// A node's architecture and its first two numbers. That of a CPU is 0.
fn gfx_target(properties: &str) -> Option<(String, Version)> {
    let number = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
    let number = number.trim().parse::<u32>().ok().filter(|&number| number > 0)?;
    let (major, minor, step) = (number / 10000, number / 100 % 100, number % 100);
    Some((format!("gfx{major}{minor:x}{step:x}"), (major, minor)))
}

fn version_in(file: &Path) -> Version {
    fs::read_to_string(file).map_or((0, 0), |text| parse_version(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_s_numbers_become_names() {
        let target = |number| gfx_target(&format!("simd_count 4\ngfx_target_version {number}\n"));
        assert_eq!(target(90010), Some(("gfx90a".into(), (9, 0))));
        assert_eq!(target(90402), Some(("gfx942".into(), (9, 4))));
        assert_eq!(target(110501), Some(("gfx1151".into(), (11, 5))));
        assert_eq!(target(0), None);
    }
}

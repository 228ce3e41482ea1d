//! What a GPU supports, as pure functions of its description. The rules are those of PyTorch's tests.

/// A major and a minor number, compared in that order. What is absent has `(0, 0)`.
pub type Version = (u32, u32);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    /// With the architecture's name, such as `gfx90a:sramecc+:xnack-`.
    Amd(String),
}

/// A GPU and the software around it. The default is a machine without one.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub vendor: Option<Vendor>,
    /// On ROCm, the first numbers of the architecture.
    pub sm: Version,
    pub gpu_count: usize,
    /// That of the toolkit.
    pub cuda: Version,
    pub rocm: Version,
    /// That of NVIDIA's kernel module, such as `(570, 86)`.
    pub driver: Version,
    /// As cuDNN numbers itself: 90100 is 9.1. It is 0 when absent.
    pub cudnn: usize,
    pub is_windows: bool,
    /// Takes the place of the architecture's name in the rules for CDNA and attention.
    pub architecture_override: Option<String>,
    pub has_experimental_aotriton: bool,
    pub has_composable_kernel: bool,
    pub has_fbgemm_genai: bool,
}

type Rule = fn(&Description) -> bool;

const RULES: &[(&str, Rule)] = &[
    ("sm53_or_later", |gpu| gpu.sm >= (5, 3)),
    ("sm60_or_later", |gpu| gpu.sm >= (6, 0)),
    ("sm70_or_later", |gpu| gpu.sm >= (7, 0)),
    ("sm75_or_later", |gpu| gpu.sm >= (7, 5)),
    ("sm80_or_later", |gpu| gpu.sm >= (8, 0)),
    ("sm89_or_later", |gpu| gpu.sm >= (8, 9)),
    ("sm90_or_later", |gpu| gpu.sm >= (9, 0)),
    ("sm100_or_later", |gpu| gpu.sm >= (10, 0)),
    ("sm120_or_later", |gpu| gpu.sm >= (12, 0)),
    ("sm89", |gpu| gpu.sm == (8, 9)),
    ("sm90", |gpu| gpu.sm == (9, 0)),
    ("sm100", |gpu| gpu.sm == (10, 0)),
    ("thor", Description::is_thor),
    ("jetson", |gpu| gpu.is_nvidia() && [(7, 2), (8, 7)].contains(&gpu.sm) || gpu.is_thor()),
    ("cdna2_or_later", |gpu| gpu.claims(&["gfx90a", "gfx942"])),
    ("cdna3_or_later", |gpu| gpu.claims(&["gfx940", "gfx941", "gfx942", "gfx950"])),
    ("multi_gpu", |gpu| gpu.gpu_count >= 2),
    ("cudnn", |gpu| gpu.is_amd() || gpu.is_nvidia() && gpu.cudnn > 0),
    ("flash_attention", Description::has_flash_attention),
    ("memory_efficient_attention", Description::has_efficient_attention),
    ("cudnn_attention", Description::has_cudnn_attention),
    ("fused_attention", |gpu| {
        gpu.has_flash_attention() || gpu.has_efficient_attention() || gpu.has_cudnn_attention()
    }),
    ("fused_sdpa", Description::is_nvidia),
    ("composable_kernel_sdpa", |gpu| gpu.is_amd() && gpu.has_composable_kernel),
    ("bf16", Description::has_bf16),
    ("fp8", |gpu| {
        gpu.is_nvidia() && (gpu.sm == (8, 9) || gpu.sm >= (9, 0))
            || gpu.is(&["gfx94"])
            || gpu.is(&["gfx120"]) && gpu.rocm >= (6, 3)
            || gpu.is(&["gfx95"]) && gpu.rocm >= (6, 5)
    }),
    ("fp8_grouped_gemm", |gpu| {
        gpu.is_nvidia() && gpu.sm.0 == 9 || gpu.is(&["gfx942"]) && gpu.has_fbgemm_genai
    }),
    ("mx_gemm", |gpu| {
        gpu.is_nvidia() && gpu.sm >= (10, 0) || gpu.is(&["gfx950"]) && gpu.rocm >= (7, 0)
    }),
    ("mxfp8_grouped_gemm", |gpu| gpu.is_nvidia() && gpu.sm == (10, 0) && gpu.has_fbgemm_genai),
    ("green_contexts", |gpu| {
        gpu.is_nvidia() && gpu.cuda >= (12, 8) && gpu.driver.0 >= 570 && !gpu.is_windows
    }),
    ("generic_sparse", |gpu| gpu.is_nvidia() || gpu.is_amd() && gpu.rocm >= (5, 1)),
    ("triton_toolkit", |gpu| gpu.is_amd() || gpu.is_nvidia() && gpu.cuda >= (12, 8)),
    ("tf32", Description::has_tf32),
];

impl Description {
    /// Every capability by name. Without a GPU, none holds.
    pub fn capabilities(&self) -> impl Iterator<Item = (&'static str, bool)> {
        RULES.iter().map(|&(name, rule)| (name, self.vendor.is_some() && rule(self)))
    }

    pub fn has_bf16(&self) -> bool {
        self.sm >= (8, 0)
    }

    pub fn has_tf32(&self) -> bool {
        self.is_nvidia() && self.has_bf16() || self.is(&["gfx94", "gfx95"])
    }

    fn is_nvidia(&self) -> bool {
        self.vendor == Some(Vendor::Nvidia)
    }

    fn is_amd(&self) -> bool {
        matches!(self.vendor, Some(Vendor::Amd(_)))
    }

    fn is(&self, architectures: &[&str]) -> bool {
        matches!(&self.vendor, Some(Vendor::Amd(name)) if names_any(name, architectures))
    }

    /// As [`Description::is`], under the override.
    fn claims(&self, architectures: &[&str]) -> bool {
        match &self.architecture_override {
            Some(name) => self.is_amd() && names_any(name, architectures),
            None => self.is(architectures),
        }
    }

    /// CUDA 13 gave it a new number.
    fn is_thor(&self) -> bool {
        self.is_nvidia() && self.sm == if self.cuda >= (13, 0) { (11, 0) } else { (10, 1) }
    }

    fn has_flash_attention(&self) -> bool {
        self.is_nvidia() && self.sm >= (8, 0) && !self.is_windows
            || self.claims(&["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
            || self.has_experimental_aotriton
                && self.claims(&["gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200"])
    }

    fn has_efficient_attention(&self) -> bool {
        self.is_nvidia() || self.has_flash_attention()
    }

    fn has_cudnn_attention(&self) -> bool {
        self.is_nvidia() && self.sm >= (8, 0) && self.cudnn >= 90000
    }
}

fn names_any(name: &str, architectures: &[&str]) -> bool {
    architectures.iter().any(|architecture| name.contains(architecture))
}

/// The first two numbers of text such as `6.4.1-120`, or `(0, 0)` if it is no version.
pub fn parse_version(text: &str) -> Version {
    let mut numbers = text.trim().split('-').next().unwrap_or_default().split('.').map(str::parse);
    match (numbers.next(), numbers.next().unwrap_or(Ok(0))) {
        (Some(Ok(major)), Ok(minor)) => (major, minor),
        _ => (0, 0),
    }
}

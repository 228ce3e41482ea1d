//! The instruction sets that kernels exist for, and their detection.

use std::fmt;
use std::str::FromStr;

/// An instruction set. Later variants are faster, or have wider vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// Plain Rust, which runs anywhere.
    Portable,
    /// The Advanced SIMD instructions of AArch64.
    Neon,
    /// AVX2 with FMA and F16C.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl Isa {
    const ALL: [Isa; 4] = [Isa::Portable, Isa::Neon, Isa::Avx2, Isa::Avx512];

    /// The fastest instruction set of this machine.
    pub fn best() -> Isa {
        Self::ALL.into_iter().rfind(|isa| isa.is_supported()).unwrap_or(Isa::Portable)
    }

    /// The fastest instruction set of this machine that is not above `cap`.
    ///
    /// A cap from another architecture limits the width: `Neon` gives `Portable` on x86-64, and `Avx2` gives `Neon`
    /// on AArch64.
    pub fn best_up_to(cap: Isa) -> Isa {
        Self::ALL
            .into_iter()
            .rfind(|&isa| isa <= cap && isa.is_supported())
            .unwrap_or(Isa::Portable)
    }

    /// Every instruction set of this machine, slowest first.
    pub fn available() -> Vec<Isa> {
        Self::ALL.into_iter().filter(|isa| isa.is_supported()).collect()
    }

    /// The name that [`FromStr`] accepts.
    pub fn name(self) -> &'static str {
        match self {
            Isa::Portable => "portable",
            Isa::Neon => "neon",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn is_supported(self) -> bool {
        use std::is_x86_feature_detected as has;
        match self {
            Isa::Portable => true,
            Isa::Neon => false,
            Isa::Avx2 => has!("avx2") && has!("fma") && has!("f16c"),
            Isa::Avx512 => {
                Isa::Avx2.is_supported()
                    && has!("avx512f")
                    && has!("avx512bw")
                    && has!("avx512dq")
                    && has!("avx512vl")
            }
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn is_supported(self) -> bool {
        match self {
            Isa::Portable => true,
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }
}

/// Whether vector additions have units of their own, and enough of them to speed up a product. That holds from
/// AMD's Zen 5 on. Zen 4 has the units, but was measured to gain nothing.
pub(crate) fn has_spare_adders() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid;
        // Asked once, since `cpuid` traps in a virtual machine.
        static ANSWER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            let signature = __cpuid(1).eax;
            let family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
            __cpuid(0).ebx.to_le_bytes() == *b"Auth" && family >= 0x1A
        });
        *ANSWER
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A name that belongs to no [`Isa`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownIsa(String);

impl fmt::Display for UnknownIsa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "unknown instruction set `{}`; expected portable, neon, avx2 or avx512",
            self.0
        )
    }
}

impl std::error::Error for UnknownIsa {}

impl FromStr for Isa {
    type Err = UnknownIsa;

    fn from_str(name: &str) -> Result<Isa, UnknownIsa> {
        Self::ALL
            .into_iter()
            .find(|isa| isa.name() == name)
            .ok_or_else(|| UnknownIsa(name.to_owned()))
    }
}

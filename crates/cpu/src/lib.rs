//! The tuned CPU backend. It fuses nodes, picks layouts and packs weights for the SIMD kernels,
//! and leaves to the reference kernels whatever those do not cover.

#![forbid(unsafe_code)]

mod calls;
mod packing;
mod select;

use rushlight_backend::{Backend, Schedule};
use rushlight_ir::{DType, Graph, Op, Type};
pub use rushlight_kernels::{Cpu, Isa};

pub use calls::register;
use packing::Packer;

/// Caps the instruction set, so that each can be tested on one machine.
const ISA_VARIABLE: &str = "RUSHLIGHT_ISA";

pub struct CpuBackend {
    packer: Packer,
}

impl CpuBackend {
    /// `winograd` allows algorithms that multiply less and round more.
    pub fn new(cpu: Cpu, winograd: bool) -> CpuBackend {
        CpuBackend { packer: Packer::new(cpu, winograd) }
    }

    /// Zero threads means one for each core.
    pub fn from_environment(threads: usize, winograd: bool) -> Result<CpuBackend, String> {
        let name = std::env::var_os(ISA_VARIABLE).filter(|name| !name.is_empty());
        let cap = name.map(|name| name.to_string_lossy().parse::<Isa>()).transpose();
        let cap = cap.map_err(|error| format!("{ISA_VARIABLE}: {error}"))?;
        Ok(CpuBackend::new(Cpu::new(cap, threads), winograd))
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        "cpu"
    }

    fn takes(&self, op: &Op, _: &[Type], results: &[Type]) -> bool {
        select::takes_flex(op).unwrap_or_else(|| {
            rushlight_reference::takes(op) || op.decomposes() && results[0].dtype == DType::F32
        })
    }

    fn schedule(&self, graph: &Graph) -> Result<Schedule, String> {
        select::schedule(graph, &self.packer)
    }
}

//! The backend for NVIDIA GPUs, and what each GPU supports.
//!
//! `plan` cuts a graph into fused tasks, `generate` writes each as source over the templates in
//! `kernels`, and `device` compiles and runs them through the libraries in `api`. Nothing is loaded
//! until a GPU is asked for.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod api;
mod backend;
mod calls;
pub mod capabilities;
mod detect;
#[allow(unsafe_code)]
mod device;
mod generate;
mod plan;

pub use api::search::add_package_folders;
pub use backend::{CudaBackend, Precision};
pub use calls::register;
pub use detect::{Found, amd_gpus, nvidia_gpu, nvidia_gpus};
pub use device::{DLPACK_CUDA, warm_up};

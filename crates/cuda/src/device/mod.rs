//! A GPU in use: its context, its memory, its compiled kernels and each session's queue.

mod cache;
mod compiler;
mod queue;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rushlight_backend::{Allocation, Location, Memory};

pub use queue::{Launch, Queue};

use crate::api::blas::{Blas, Product};
use crate::api::driver::{Context, Current, DEFAULT_STREAM, Driver};
use crate::capabilities::Description;
use crate::detect::{nvidia_gpu, nvidia_gpus};
use compiler::Compiler;

/// DLPack's `kDLCUDA`.
pub const DLPACK_CUDA: i32 = 2;

/// There is one for each GPU that is used, for the life of the process.
pub struct Gpu {
    pub number: usize,
    pub hardware: Description,
    pub compiler: Compiler,
    context: Context,
    majors: Vec<u32>,
    /// Loaded for the first product, since it is large.
    blas: OnceLock<Result<Blas, String>>,
}

impl Gpu {
    pub fn get(number: usize) -> Result<&'static Gpu, String> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = open.iter().find(|gpu| gpu.number == number) {
            return Ok(gpu);
        }
        let (found, driver) = (nvidia_gpu(number)?, Driver::get()?);
        if found.majors.is_empty() {
            let (major, minor) = driver.cuda;
            return Err(format!("the NVIDIA driver is for CUDA {major}.{minor}, but 12 is needed"));
        }
        let compiler = Compiler::new(&found.majors, found.hardware.sm)?;
        let (context, hardware, majors) = (driver.context(number)?, found.hardware, found.majors);
        let gpu = Gpu { number, hardware, compiler, context, majors, blas: OnceLock::new() };
        open.push(Box::leak(Box::new(gpu)));
        Ok(open[open.len() - 1])
    }

    pub fn enter(&self) -> Result<Current, String> {
        self.context.enter()
    }

    fn location(&self) -> Location {
        (DLPACK_CUDA, self.number as i32)
    }

    fn blas(&self, current: &Current) -> Result<&Blas, String> {
        self.blas.get_or_init(|| Blas::load(&self.majors, current)).as_ref().map_err(Clone::clone)
    }

    pub fn library_takes(&self, product: &Product) -> Result<bool, String> {
        let current = self.enter()?;
        Ok(self.blas(&current)?.supports(product, &current))
    }

    fn allocate(&self, bytes: usize) -> Result<usize, String> {
        let full = || format!("{bytes} bytes of memory are not available on cuda:{}", self.number);
        self.enter()?.allocate(bytes)?.ok_or_else(full)
    }
}

/// A GPU's memory outside any session. Its transfers are done when they return.
pub struct DeviceMemory(pub &'static Gpu);

impl Memory for DeviceMemory {
    fn allocate(&self, bytes: usize) -> Result<usize, String> {
        self.0.allocate(bytes)
    }

    unsafe fn release(&self, address: usize) {
        // SAFETY: the caller vouches for the address, and each run has waited for its work.
        _ = self.0.enter().map(|current| unsafe { current.release(address) });
    }

    unsafe fn upload(&self, to: usize, from: &[u8]) -> Result<(), String> {
        // SAFETY: the caller vouches for the address.
        unsafe { self.0.enter()?.upload(DEFAULT_STREAM, to, from) }
    }

    unsafe fn download(&self, to: &mut [u8], from: usize) -> Result<(), String> {
        // SAFETY: the caller vouches for the address.
        unsafe { self.0.enter()?.download(DEFAULT_STREAM, to, from) }
    }

    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<(), String> {
        let current = self.0.enter()?;
        // SAFETY: the caller vouches for the addresses.
        unsafe { current.copy(DEFAULT_STREAM, to, from, bytes).and(current.wait(DEFAULT_STREAM)) }
    }

    fn queue(&self) -> Option<Arc<dyn Memory>> {
        Some(Arc::new(Queue::new(self.0)))
    }

    fn location(&self) -> Option<Location> {
        Some(self.0.location())
    }
}

/// Creates the context of every NVIDIA GPU, and moves a word through its memory.
pub fn warm_up() -> Result<(), String> {
    for number in 0..nvidia_gpus()?.len() {
        Allocation::of(Arc::new(DeviceMemory(Gpu::get(number)?)), &[0; 8])?;
    }
    Ok(())
}

//! The driver: devices, memory, modules, streams and graphs.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::path::Path;
use std::ptr::{self, null_mut};
use std::sync::LazyLock;

use cudarc::driver::sys::{
    self, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUfunction, CUgraph, CUgraphExec,
    CUmodule, CUresult, CUstream, CUstream_flags, CUstreamCaptureMode,
};

use super::{functions, search, text};
use crate::capabilities::Version;

const TITLE: &str = "the NVIDIA driver";

functions! {
    Functions, sys,
    cuInit(c_uint) -> u32;
    cuDriverGetVersion(*mut c_int) -> u32;
    cuDeviceGetCount(*mut c_int) -> u32;
    cuDeviceGet(*mut CUdevice, c_int) -> u32;
    cuDeviceGetName(*mut c_char, c_int, CUdevice) -> u32;
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice) -> u32;
    cuDeviceTotalMem_v2(*mut usize, CUdevice) -> u32;
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice) -> u32;
    cuCtxPushCurrent_v2(CUcontext) -> u32;
    cuCtxPopCurrent_v2(*mut CUcontext) -> u32;
    cuMemAlloc_v2(*mut CUdeviceptr, usize) -> u32;
    cuMemFree_v2(CUdeviceptr) -> u32;
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream) -> u32;
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream) -> u32;
    cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream) -> u32;
    cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream) -> u32;
    cuModuleLoadData(*mut CUmodule, *const c_void) -> u32;
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> u32;
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
        *mut *mut c_void, *mut *mut c_void
    ) -> u32;
    cuStreamCreate(*mut CUstream, c_uint) -> u32;
    cuStreamDestroy_v2(CUstream) -> u32;
    cuStreamSynchronize(CUstream) -> u32;
    cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode) -> u32;
    cuStreamEndCapture(CUstream, *mut CUgraph) -> u32;
    cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64) -> u32;
    cuGraphLaunch(CUgraphExec, CUstream) -> u32;
    cuGraphDestroy(CUgraph) -> u32;
    cuGraphExecDestroy(CUgraphExec) -> u32;
}

/// Calls a function of the driver, and names it in an error.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        $driver.outcome(stringify!($name), ($driver.functions.$name)($($argument),*))
    };
}

pub struct Driver {
    functions: Functions,
    describe: unsafe extern "C" fn(u32, *mut *const c_char) -> u32,
    /// The newest CUDA that it runs.
    pub cuda: Version,
    pub device_count: usize,
}

pub struct Properties {
    pub product: String,
    pub sm: Version,
    pub memory_bytes: usize,
}

/// A handle of the driver's, which any thread may use.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle<T>(pub(super) T);

// SAFETY: handles belong to a context, not to a thread, and the driver locks what they lead to.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

pub type Function = Handle<CUfunction>;
pub type Module = Handle<CUmodule>;
pub type Stream = Handle<CUstream>;
pub type Replay = Handle<CUgraphExec>;

/// The stream of code that names none.
pub const DEFAULT_STREAM: Stream = Handle(null_mut());

/// A device's primary context, which other libraries in the process share. It is never released.
#[derive(Clone, Copy)]
pub struct Context {
    driver: &'static Driver,
    handle: Handle<CUcontext>,
}

/// Shows that a context is current on this thread. The caller's own comes back with its drop.
pub struct Current {
    driver: &'static Driver,
    not_send: PhantomData<*const ()>,
}

impl Driver {
    /// Creates no context.
    pub fn get() -> Result<&'static Driver, String> {
        static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(Driver::load);
        DRIVER.as_ref().map_err(Clone::clone)
    }

    fn load() -> Result<Driver, String> {
        let library = search::load(Path::new("libcuda.so.1"))
            .map_err(|cause| format!("no driver was found for CUDA ({cause})"))?;
        // SAFETY: that is its type, with the status as a number.
        let describe = unsafe { super::function(library, TITLE, "cuGetErrorString") }?;
        let functions = Functions::of(library, TITLE)?;
        let driver = Driver { functions, describe, cuda: (0, 0), device_count: 0 };
        let (mut version, mut count) = (0, 0);
        // SAFETY: the flags must be 0, and each pointer leads to an integer.
        unsafe {
            let status = (driver.functions.cuInit)(0);
            if status != CUresult::CUDA_ERROR_NO_DEVICE as u32 {
                driver.outcome("cuInit", status)?;
                call!(driver, cuDeviceGetCount(&mut count))?;
            }
            call!(driver, cuDriverGetVersion(&mut version))?;
        }
        let cuda = (version as u32 / 1000, version as u32 % 1000 / 10);
        Ok(Driver { cuda, device_count: count as usize, ..driver })
    }

    fn outcome(&self, function: &str, status: u32) -> Result<(), String> {
        if status == CUresult::CUDA_SUCCESS as u32 {
            return Ok(());
        }
        let mut message = ptr::null();
        // SAFETY: it gives static text, or null for a status that it does not know.
        let message = unsafe {
            (self.describe)(status, &mut message);
            text(message)
        };
        Err(format!("{TITLE} failed in {function}: {message} ({status})"))
    }

    fn device(&self, number: usize) -> Result<CUdevice, String> {
        let mut device = 0;
        // SAFETY: the driver checks the number.
        unsafe { call!(self, cuDeviceGet(&mut device, number as c_int)) }.map(|()| device)
    }

    pub fn properties(&self, number: usize) -> Result<Properties, String> {
        use CUdevice_attribute::{
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
        };
        let device = self.device(number)?;
        let (mut name, mut major, mut minor, mut memory_bytes) = ([0; 257], 0, 0, 0);
        // SAFETY: each pointer has room for its answer, and the name's last zero stays.
        let product = unsafe {
            call!(self, cuDeviceGetName(name.as_mut_ptr(), 256, device))?;
            call!(self, cuDeviceGetAttribute(&mut major, MAJOR, device))?;
            call!(self, cuDeviceGetAttribute(&mut minor, MINOR, device))?;
            call!(self, cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            text(name.as_ptr())
        };
        Ok(Properties { product, sm: (major as u32, minor as u32), memory_bytes })
    }

    pub fn context(&'static self, number: usize) -> Result<Context, String> {
        let (device, mut context) = (self.device(number)?, null_mut());
        // SAFETY: the pointer has room for a handle.
        unsafe { call!(self, cuDevicePrimaryCtxRetain(&mut context, device)) }?;
        Ok(Context { driver: self, handle: Handle(context) })
    }
}

impl Context {
    pub fn enter(&self) -> Result<Current, String> {
        // SAFETY: the context is never released.
        unsafe { call!(self.driver, cuCtxPushCurrent_v2(self.handle.0)) }?;
        Ok(Current { driver: self.driver, not_send: PhantomData })
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this value's context is on top of this thread's stack.
        _ = unsafe { call!(self.driver, cuCtxPopCurrent_v2(&mut null_mut())) };
    }
}

/// # Safety
///
/// Each `unsafe` method needs handles of this context that are alive, and addresses with room for
/// the bytes that it touches until its stream has been waited for.
impl Current {
    /// Gives `None` when the device is full.
    pub fn allocate(&self, bytes: usize) -> Result<Option<usize>, String> {
        let mut address = 0;
        // SAFETY: the pointer has room for an address.
        let status = unsafe { (self.driver.functions.cuMemAlloc_v2)(&mut address, bytes) };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 {
            return Ok(None);
        }
        self.driver.outcome("cuMemAlloc_v2", status).map(|()| Some(address as usize))
    }

    pub unsafe fn release(&self, address: usize) {
        // SAFETY: see above.
        _ = unsafe { call!(self.driver, cuMemFree_v2(address as u64)) };
    }

    /// Waits for the stream, since the driver may read pinned memory after it has returned.
    pub unsafe fn upload(&self, stream: Stream, to: usize, from: &[u8]) -> Result<(), String> {
        let (start, length) = (from.as_ptr().cast(), from.len());
        // SAFETY: see above.
        unsafe {
            call!(self.driver, cuMemcpyHtoDAsync_v2(to as u64, start, length, stream.0))?;
            self.wait(stream)
        }
    }

    pub unsafe fn download(
        &self,
        stream: Stream,
        to: &mut [u8],
        from: usize,
    ) -> Result<(), String> {
        let (start, length) = (to.as_mut_ptr().cast(), to.len());
        // SAFETY: see above.
        unsafe {
            call!(self.driver, cuMemcpyDtoHAsync_v2(start, from as u64, length, stream.0))?;
            self.wait(stream)
        }
    }

    pub unsafe fn copy(
        &self,
        stream: Stream,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<(), String> {
        // SAFETY: see above.
        unsafe { call!(self.driver, cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, stream.0)) }
    }

    pub unsafe fn clear(&self, stream: Stream, address: usize, bytes: usize) -> Result<(), String> {
        // SAFETY: see above.
        unsafe { call!(self.driver, cuMemsetD8Async(address as u64, 0, bytes, stream.0)) }
    }

    /// The image must be one that NVRTC made. The module is never unloaded.
    pub unsafe fn load_module(&self, image: &[u8]) -> Result<Module, String> {
        let mut module = null_mut();
        // SAFETY: a cubin holds its own length, and PTX ends in a zero.
        unsafe { call!(self.driver, cuModuleLoadData(&mut module, image.as_ptr().cast())) }?;
        Ok(Handle(module))
    }

    pub fn function(&self, module: Module, name: &str) -> Result<Function, String> {
        let (name, mut function) = (CString::new(name).unwrap_or_default(), null_mut());
        // SAFETY: modules are never unloaded, and the name ends in a zero.
        unsafe { call!(self.driver, cuModuleGetFunction(&mut function, module.0, name.as_ptr())) }?;
        Ok(Handle(function))
    }

    /// The function must have one parameter, of exactly these words. The driver copies them.
    pub unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        [blocks, threads]: [u32; 2],
        words: &[u64],
    ) -> Result<(), String> {
        let mut parameters = [words.as_ptr().cast_mut().cast::<c_void>()];
        let (own, list) = (function.0, parameters.as_mut_ptr());
        // SAFETY: see above.
        unsafe {
            call!(
                self.driver,
                cuLaunchKernel(own, blocks, 1, 1, threads, 1, 1, 0, stream.0, list, null_mut())
            )
        }
    }

    /// It does not wait for the default stream, so capturing it disturbs no other library.
    pub fn new_stream(&self) -> Result<Stream, String> {
        let (mut stream, flags) = (null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint);
        // SAFETY: the pointer has room for a handle.
        unsafe { call!(self.driver, cuStreamCreate(&mut stream, flags)) }.map(|()| Handle(stream))
    }

    pub unsafe fn destroy_stream(&self, stream: Stream) {
        // SAFETY: see above.
        _ = unsafe { call!(self.driver, cuStreamDestroy_v2(stream.0)) };
    }

    pub unsafe fn wait(&self, stream: Stream) -> Result<(), String> {
        // SAFETY: see above.
        unsafe { call!(self.driver, cuStreamSynchronize(stream.0)) }
    }

    /// Makes a graph of what `issue` puts on the stream, and runs none of it.
    pub unsafe fn record(
        &self,
        stream: Stream,
        issue: impl FnOnce() -> Result<(), String>,
    ) -> Result<Replay, String> {
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        let (mut graph, mut replay) = (null_mut(), null_mut());
        // SAFETY: see above. The capture ends even if it failed, and a replay outlives its graph.
        unsafe {
            call!(self.driver, cuStreamBeginCapture_v2(stream.0, mode))?;
            let outcome = issue().and(call!(self.driver, cuStreamEndCapture(stream.0, &mut graph)));
            let outcome = outcome.and_then(|()| {
                call!(self.driver, cuGraphInstantiateWithFlags(&mut replay, graph, 0))
            });
            if !graph.is_null() {
                _ = call!(self.driver, cuGraphDestroy(graph));
            }
            outcome.map(|()| Handle(replay))
        }
    }

    pub unsafe fn replay(&self, stream: Stream, replay: Replay) -> Result<(), String> {
        // SAFETY: see above.
        unsafe { call!(self.driver, cuGraphLaunch(replay.0, stream.0)) }
    }

    pub unsafe fn destroy_replay(&self, replay: Replay) {
        // SAFETY: see above.
        _ = unsafe { call!(self.driver, cuGraphExecDestroy(replay.0)) };
    }
}

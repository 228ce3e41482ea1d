//! NVRTC, which compiles source for the GPU.

use std::ffi::{CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::null_mut;

use cudarc::nvrtc::sys::{self, nvrtcProgram};

use super::{functions, search, text};
use crate::capabilities::Version;

functions! {
    Functions, sys,
    nvrtcVersion(*mut c_int, *mut c_int) -> u32;
    nvrtcGetNumSupportedArchs(*mut c_int) -> u32;
    nvrtcGetSupportedArchs(*mut c_int) -> u32;
    nvrtcCreateProgram(
        *mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char,
        *const *const c_char
    ) -> u32;
    nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char) -> u32;
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> u32;
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char) -> u32;
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> u32;
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char) -> u32;
    nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> u32;
    nvrtcGetPTX(nvrtcProgram, *mut c_char) -> u32;
    nvrtcDestroyProgram(*mut nvrtcProgram) -> u32;
}

type Length = unsafe extern "C" fn(nvrtcProgram, *mut usize) -> u32;
type Contents = unsafe extern "C" fn(nvrtcProgram, *mut c_char) -> u32;

pub struct Nvrtc {
    functions: Functions,
    describe: unsafe extern "C" fn(u32) -> *const c_char,
    pub path: PathBuf,
    pub version: Version,
    /// The SMs that it compiles for, such as 86.
    architectures: Vec<c_int>,
}

impl Nvrtc {
    /// `majors` are the releases of CUDA that will do, the best first.
    pub fn load(majors: &[u32]) -> Result<Nvrtc, String> {
        let names = Vec::from_iter(majors.iter().map(|major| format!("libnvrtc.so.{major}")));
        let (library, path) = search::open(&names, "cuda_nvrtc").map_err(|cause| {
            let package = if majors.contains(&13) { "" } else { "-cu12" };
            format!(
                "NVRTC was not found: install the CUDA toolkit, or \
                 `pip install nvidia-cuda-nvrtc{package}` ({cause})"
            )
        })?;
        // SAFETY: that is its type, with the status as a number.
        let describe = unsafe { super::function(library, "NVRTC", "nvrtcGetErrorString") }?;
        let functions = Functions::of(library, "NVRTC")?;
        let own = Nvrtc { functions, describe, path, version: (0, 0), architectures: Vec::new() };
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each pointer leads to an integer.
        unsafe {
            own.outcome((own.functions.nvrtcVersion)(&mut major, &mut minor))?;
            own.outcome((own.functions.nvrtcGetNumSupportedArchs)(&mut count))?;
        }
        let mut architectures = vec![0; count as usize];
        // SAFETY: the list has room for as many as were counted.
        own.outcome(unsafe { (own.functions.nvrtcGetSupportedArchs)(architectures.as_mut_ptr()) })?;
        Ok(Nvrtc { version: (major as u32, minor as u32), architectures, ..own })
    }

    fn outcome(&self, status: u32) -> Result<(), String> {
        match status {
            0 => Ok(()),
            // SAFETY: it gives static text for any status.
            _ => Err(format!("NVRTC failed: {}", unsafe { text((self.describe)(status)) })),
        }
    }

    /// Machine code if it knows the GPU, and else the newest PTX, which the driver finishes.
    pub fn target(&self, (major, minor): Version) -> Result<String, String> {
        let own = (10 * major + minor) as c_int;
        match self.architectures.iter().filter(|&&known| known <= own).max() {
            Some(&known) if known == own => Ok(format!("sm_{own}")),
            Some(known) => Ok(format!("compute_{known}")),
            None => {
                let (release, update) = self.version;
                Err(format!("NVRTC {release}.{update} cannot compile for SM {major}.{minor}"))
            }
        }
    }

    /// `headers` are names and their texts.
    pub fn compile(
        &self,
        source: &str,
        headers: &[(&str, &str)],
        options: &[&str],
        target: &str,
    ) -> Result<Vec<u8>, String> {
        let owned = |text: &str| CString::new(text).expect("generated source holds no zero");
        let pointers = |texts: &[CString]| Vec::from_iter(texts.iter().map(|text| text.as_ptr()));
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (owned(name), owned(text))).unzip();
        let architecture = format!("--gpu-architecture={target}");
        let options = Vec::from_iter(options.iter().copied().chain([&*architecture]).map(owned));
        let (own, mut program) = (&self.functions, null_mut());
        let image: (Length, Contents) = match target.starts_with("sm_") {
            true => (own.nvrtcGetCUBINSize, own.nvrtcGetCUBIN),
            false => (own.nvrtcGetPTXSize, own.nvrtcGetPTX),
        };
        // SAFETY: all text ends in a zero and outlives its call, each list has the length that is
        // given with it, and the program is destroyed last.
        unsafe {
            self.outcome((own.nvrtcCreateProgram)(
                &mut program,
                owned(source).as_ptr(),
                c"kernels.cu".as_ptr(),
                headers.len() as c_int,
                pointers(&texts).as_ptr(),
                pointers(&names).as_ptr(),
            ))?;
            let count = options.len() as c_int;
            let status = (own.nvrtcCompileProgram)(program, count, pointers(&options).as_ptr());
            let result = match self.outcome(status) {
                Ok(()) => self.fetch(program, image),
                Err(error) => {
                    let log =
                        self.fetch(program, (own.nvrtcGetProgramLogSize, own.nvrtcGetProgramLog));
                    let log = log.unwrap_or_default();
                    Err(format!(
                        "{error}\n{}",
                        String::from_utf8_lossy(&log).trim_end_matches('\0')
                    ))
                }
            };
            (own.nvrtcDestroyProgram)(&mut program);
            result
        }
    }

    /// # Safety
    ///
    /// The program must be alive, and the two functions must speak of the same thing.
    unsafe fn fetch(
        &self,
        program: nvrtcProgram,
        (length_of, contents_of): (Length, Contents),
    ) -> Result<Vec<u8>, String> {
        let mut length = 0;
        // SAFETY: the pointer leads to an integer.
        self.outcome(unsafe { length_of(program, &mut length) })?;
        let mut bytes = vec![0u8; length];
        // SAFETY: the length counts any zero at the end.
        self.outcome(unsafe { contents_of(program, bytes.as_mut_ptr().cast()) }).map(|()| bytes)
    }
}

//! Turns generated kernels into functions on the GPU, each once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use rustc_hash::FxHashMap;

use super::cache::Cache;
use crate::api::driver::{Current, Function};
use crate::api::nvrtc::Nvrtc;
use crate::capabilities::Version;
use crate::generate::{Generated, HEADERS, OPTIONS, program};

/// Kernels share a program, since each program costs a start of the compiler.
const KERNELS_IN_PROGRAM: usize = 16;

pub struct Compiler {
    nvrtc: Nvrtc,
    target: String,
    cache: Cache,
    /// By their text.
    loaded: Mutex<FxHashMap<String, Function>>,
}

impl Compiler {
    pub fn new(majors: &[u32], sm: Version) -> Result<Compiler, String> {
        let nvrtc = Nvrtc::load(majors)?;
        let target = nvrtc.target(sm)?;
        Ok(Compiler { nvrtc, target, cache: Cache::from_environment(), loaded: Mutex::default() })
    }

    pub fn functions(
        &self,
        kernels: &[&Generated],
        current: &Current,
    ) -> Result<Vec<Function>, String> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let mut new =
            Vec::from_iter(kernels.iter().copied().filter(|own| !loaded.contains_key(&own.text)));
        new.sort_by_key(|kernel| &kernel.text);
        new.dedup_by_key(|kernel| &kernel.text);
        let groups = Vec::from_iter(new.chunks(KERNELS_IN_PROGRAM));
        for (group, image) in self.images(&groups) {
            // SAFETY: NVRTC made the image, now or for the cache, which has checked it.
            let module = unsafe { current.load_module(&image?) }?;
            for kernel in groups[group] {
                loaded.insert(kernel.text.clone(), current.function(module, &kernel.name)?);
            }
        }
        Ok(kernels.iter().map(|kernel| loaded[&kernel.text]).collect())
    }

    /// Each group's position and image, compiled on all cores.
    fn images(&self, groups: &[&[&Generated]]) -> Vec<(usize, Result<Vec<u8>, String>)> {
        let next = AtomicUsize::new(0);
        let work = || {
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            Vec::from_iter(taken.map_while(|group| Some((group, self.image(groups.get(group)?)))))
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(groups.len());
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others = Vec::from_iter((1..threads).filter_map(start));
            let mut images = work();
            images.extend(
                others.into_iter().flat_map(|other| other.join().expect("it cannot panic")),
            );
            images
        })
    }

    fn image(&self, kernels: &[&Generated]) -> Result<Vec<u8>, String> {
        let source = program(kernels.iter().map(|kernel| &*kernel.text));
        let (Nvrtc { path, version, .. }, target) = (&self.nvrtc, &self.target);
        let headers = HEADERS.map(|(_, text)| text).concat();
        let key = format!("{path:?} {version:?} {target} {OPTIONS:?}\n{headers}{source}\0");
        if let Some(image) = self.cache.get(&key) {
            return Ok(image);
        }
        let image = self.nvrtc.compile(&source, &HEADERS, &OPTIONS, target)?;
        self.cache.put(&key, &image);
        Ok(image)
    }
}

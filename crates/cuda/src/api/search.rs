//! Finds a library: by the system's search, in a toolkit, or among NVIDIA's pip packages.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use libloading::Library;

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the folders from which a Python interpreter in this process imports packages.
pub fn add_package_folders(folders: Vec<PathBuf>) {
    *PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner) = folders;
}

/// Loads the first of `names` that can be found, for good, and says from where. `package` is its
/// folder in pip's packages for CUDA 12. An error has what the loader said.
pub fn open(names: &[String], package: &str) -> Result<(&'static Library, PathBuf), String> {
    let mut causes = Vec::new();
    let in_folders = std::iter::once_with(|| folders(package)).flatten();
    let in_folders = in_folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    for path in names.iter().map(PathBuf::from).chain(in_folders.filter(|path| path.exists())) {
        if path.is_absolute() && package == "cuda_nvrtc" {
            preload_builtins(&path);
        }
        match load(&path) {
            Ok(library) => return Ok((library, path)),
            Err(cause) => causes.push(cause),
        }
    }
    Err(causes.join("; "))
}

pub fn load(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: NVIDIA's libraries may be loaded at any time, and on any thread.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
    })?;
    Ok(Box::leak(Box::new(library)))
}

/// NVRTC loads its other half by name, which works outside the system's folders only if that is
/// loaded already.
fn preload_builtins(nvrtc: &Path) {
    let siblings = nvrtc.parent().into_iter().flat_map(entries);
    siblings
        .filter(|path| is_named(path, "libnvrtc-builtins.so."))
        .for_each(|path| _ = load(&path));
}

fn folders(package: &str) -> Vec<PathBuf> {
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable);
    let toolkits = toolkits.chain([PathBuf::from("/usr/local/cuda")]);
    let mut folders = Vec::from_iter(toolkits.map(|toolkit| toolkit.join("lib64")));
    folders.extend(variable("CONDA_PREFIX").map(|prefix| prefix.join("lib")));
    for packages in package_folders() {
        folders.extend(["cu13", package].map(|own| packages.join("nvidia").join(own).join("lib")));
    }
    // A relative folder would load code from wherever the program was started.
    folders.retain(|folder| folder.is_absolute());
    folders
}

fn package_folders() -> Vec<PathBuf> {
    let listed = |name| Vec::from_iter(env::var_os(name).iter().flat_map(env::split_paths));
    let mut folders = PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    folders.extend(listed("PYTHONPATH"));

    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let python = listed("PATH").into_iter().find(|folder| folder.join("python3").exists());
    let programs = own.into_iter().chain(python);
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let prefixes = prefixes
        .chain(programs.filter_map(|folder| Some(folder.parent()?.to_owned())))
        .chain(variable("HOME").map(|home| home.join(".local")))
        .chain([PathBuf::from("/usr/local")]);
    let libraries = prefixes.flat_map(|prefix| entries(&prefix.join("lib")));
    for python in libraries.filter(|path| is_named(path, "python3")) {
        folders.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
    }
    folders
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from)
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

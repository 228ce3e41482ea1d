//! Plugins, generated and compiled as their authors would.

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::Folder;

/// The example in `examples/backend_rust`.
pub static LOOM: LazyLock<PathBuf> = LazyLock::new(|| {
    let (folder, example) = (Folder::new(), source("../../examples/backend_rust"));
    copy_files(&example, &folder);
    copy_files(&example.join("src"), &folder);
    folder.succeeds("gen-backend -s manifest.yaml -o generated --lang rust --impl-path kernels.rs");
    compile(&folder.path("lib.rs"), "loom")
});

/// A scaffold whose kernels go wrong in the way that the variable `FAULT` names.
pub static FAULTY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Folder::new();
    copy_files(&source("tests/backends/faulty"), &folder);
    folder.succeeds("gen-backend -s manifest.yaml -o . --lang rust --scaffold");
    compile(&folder.path("lib.rs"), "faulty")
});

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn copy_files(from: &Path, to: &Folder) {
    for entry in from.read_dir().unwrap().map(Result::unwrap).filter(|own| own.path().is_file()) {
        fs::copy(entry.path(), to.path(entry.file_name())).unwrap();
    }
}

/// The library is renamed into place, since another process may have its predecessor loaded.
pub fn compile(root: &Path, name: &str) -> PathBuf {
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let draft = tempfile::tempdir_in(kept).unwrap();
    let [built, library] =
        [draft.path(), kept].map(|at| at.join(name).with_extension(DLL_EXTENSION));
    let compiled = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=cdylib", "--deny=warnings", "--crate-name", name])
        .args([root, "-o".as_ref(), &built])
        .output()
        .unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    fs::rename(built, &library).unwrap();
    library
}

/// A scratch folder with `programs.pt2`, and a library as `plugin.so`.
pub fn folder_with(library: &Path) -> Folder {
    let folder = Folder::new();
    fs::copy(source("tests/backends/programs.pt2"), folder.path("programs.pt2")).unwrap();
    fs::copy(library, folder.path("plugin.so")).unwrap();
    folder
}

/// The exit status, and what went to standard output and standard error.
pub fn with_fault(fault: &str, arguments: &str) -> (Option<i32>, String, String) {
    let folder = folder_with(&FAULTY);
    let mut command = folder.command(&format!("{arguments} --plugin plugin.so --device faulty"));
    let output = command.env("FAULT", fault).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code(), out, error)
}

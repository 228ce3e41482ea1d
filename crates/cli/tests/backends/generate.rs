//! `rushlight gen-backend`. The rules of manifests are tested in their own crate.

use serde_json::json;

use crate::plugins::{compile, folder_with};
use crate::support::{Folder, assert_mentions};

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("manifest.yaml", b"{backend: XLA, cpp_namespace: demo, supported: [relu]}");
    folder
}

#[test]
fn it_says_what_it_wrote() {
    let (folder, arguments) = (folder(), "gen-backend -s manifest.yaml -o out");
    assert_mentions(&folder.succeeds(&format!("{arguments} --dry-run")), &["would write out"]);
    assert!(!folder.path("out").exists());
    assert_mentions(&folder.succeeds(arguments), &["wrote out", "RegisterXLA.cpp", "device: xla"]);
    let expected = json!({
        "device": "xla",
        "generated": ["RegisterXLA.cpp", "XLANativeFunctions.h"],
        "written": [],
        "removed": [],
        "kernels": ["relu"],
        "registered": ["relu", "relu.out", "relu_"],
    });
    assert_eq!(folder.json(arguments), expected);
}

#[test]
fn long_options_may_have_underscores() {
    let folder = folder();
    let arguments = "gen-backend --source_yaml manifest.yaml --output_dir out --dry_run";
    folder.write("kernels.cpp", b"void XLANativeFunctions::relu() {}");
    folder.succeeds(&format!("{arguments} --impl_path kernels.cpp"));
    assert!(!folder.path("out").exists());
    folder.fails(&format!("{arguments} --impl_path x.npy"), 1, &["x.npy", "expected 1, found 0"]);
}

#[test]
fn faults_have_their_status() {
    let folder = folder();
    folder.fails("gen-backend -s absent.yaml -o out", 1, &["cannot read absent.yaml"]);
    folder.fails("gen-backend -s affine.pt2 -o out", 1, &["affine.pt2"]);
    folder.fails("gen-backend -s manifest.yaml", 2, &["--output-dir"]);
    folder.fails("gen-backend -s manifest.yaml -o out --lang go", 2, &["cpp, rust"]);
}

#[test]
fn a_scaffold_loads_and_its_kernels_say_that_they_are_unwritten() {
    let folder = folder();
    folder.succeeds("gen-backend -s manifest.yaml -o out --lang rust --scaffold");
    let folder = folder_with(&compile(&folder.path("out/lib.rs"), "scaffold"));
    let arguments = "programs.pt2 --plugin plugin.so --device xla";
    folder.refuses_to_run(arguments, &["aten::relu", "the kernel `relu` is not written yet"]);
    let on_cpu = folder.succeeds("run programs.pt2 --program mixed");
    assert_eq!(folder.succeeds(&format!("run {arguments} --program mixed")), on_cpu);
}

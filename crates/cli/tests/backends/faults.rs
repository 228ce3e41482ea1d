//! A backend that goes wrong gives an error that names the cause.

use crate::plugins::{LOOM, compile, folder_with, with_fault};
use crate::support::{Folder, assert_mentions};

const RUN: &str = "run programs.pt2";
const GRAD: &str = "grad programs.pt2 --program gated --wrt x";

#[track_caller]
fn refused(fault: &str, arguments: &str, words: &[&str]) {
    let (status, out, error) = with_fault(fault, arguments);
    assert_eq!((status, &*out), (Some(1), ""), "{fault}: {error}");
    assert_mentions(&error[error.rfind("error:").unwrap()..], words);
}

#[test]
fn without_a_fault_it_runs() {
    for arguments in [RUN, GRAD] {
        let (status, out, error) = with_fault("", arguments);
        assert_eq!(status, Some(0), "{error}");
        assert_mentions(&out, &["float32[3, 4]"]);
    }
}

#[test]
fn a_kernel_is_named_with_its_place() {
    let place = ["aten::relu", "RegisterFaulty.rs:"];
    for (fault, cause) in [
        ("kernel", "kernel is out of order"),
        ("panic", "it panicked: panic is out of order"),
        ("guard", "guard is out of order"),
        ("shape", "float32[7]"),
        ("dtype", "int32[3, 6]"),
        ("nothing", "result"),
    ] {
        refused(fault, RUN, &[place[0], place[1], cause]);
    }
}

#[test]
fn so_is_a_backward_kernel() {
    let place = ["aten::silu", "RegisterAutogradFaulty.rs:"];
    refused("backward", GRAD, &[place[0], place[1], "backward is out of order"]);
    refused("no gradient", GRAD, &[place[0], place[1], "`self`"]);
}

#[test]
fn memory_and_transfers_name_the_device() {
    for fault in ["allocate", "upload", "download"] {
        let words = [format!("`faulty` could not {fault}"), format!("{fault} is out of order")];
        refused(fault, RUN, &[&words[0], &words[1]]);
    }
}

#[test]
fn so_do_subgraphs() {
    refused("compile", RUN, &["`faulty` failed to compile", "compile is out of order"]);
    refused("run", RUN, &["`faulty` failed to run", "run is out of order"]);
    refused("idle", RUN, &["`faulty` failed to run", "result"]);
}

#[test]
fn loading_can_fail() {
    refused("load", RUN, &["plugin.so", "load is out of order"]);
    refused("twice", RUN, &["aten::relu", "registered already", "RegisterFaulty.rs:"]);
    refused("takes", RUN, &["`faulty`", "takes is out of order"]);
}

#[test]
fn a_device_needs_its_plugin() {
    let folder = folder_with(&LOOM);
    folder.refuses_to_run("programs.pt2 --device loom", &["no device `loom`"]);
    folder.refuses_to_run("programs.pt2 --plugin plugin.so --device lume", &["`lume`", "`loom`"]);
}

#[test]
fn a_library_that_is_no_plugin_is_refused() {
    let folder = Folder::new();
    folder.write("lib.rs", b"#[unsafe(no_mangle)] extern \"C\" fn other() {}");
    let folder = folder_with(&compile(&folder.path("lib.rs"), "other"));
    folder.refuses_to_run("programs.pt2 --plugin plugin.so", &["plugin.so", "no plugin"]);
    folder.refuses_to_run("programs.pt2 --plugin x.npy", &["x.npy", "shared library"]);
}

#[test]
fn another_version_of_the_abi_is_refused() {
    let folder = Folder::new();
    folder.write("manifest.yaml", b"{backend: Later, cpp_namespace: later, supported: [abs]}");
    folder.succeeds("gen-backend -s manifest.yaml -o . --lang rust --scaffold");
    let abi = String::from_utf8(folder.read("abi.rs")).unwrap();
    folder.write("abi.rs", abi.replace("VERSION: u32 = ", "VERSION: u32 = 99").as_bytes());
    let folder = folder_with(&compile(&folder.path("lib.rs"), "later"));
    folder.refuses_to_run("programs.pt2 --plugin plugin.so", &["plugin.so", "version 99"]);
}

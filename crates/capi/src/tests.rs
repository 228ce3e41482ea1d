//! Keeps the header current, and holds panics back. `tests/interface.c` tests the functions from C.

use std::ffi::CStr;
use std::fs;
use std::path::Path;

use crate::status::{RushlightStatus, rushlight_message, status};

#[test]
fn the_header_is_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let bindings = cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap())
        .with_src(folder.join("../plugin/src/abi.rs"))
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap();
    let (path, mut current) = (folder.join("include/rushlight.h"), Vec::new());
    bindings.write(&mut current);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read(&path).unwrap() == current,
        "rushlight.h is stale: run `UPDATE_DOCS=1 cargo test -p rushlight-capi`"
    );
}

#[test]
fn a_panic_becomes_a_status_and_a_message() {
    assert_eq!(status(|| panic!("out of {}", "tallow\0")), RushlightStatus::Internal);
    // SAFETY: the message lasts until another call fails on this thread.
    let message = unsafe { CStr::from_ptr(rushlight_message()) };
    assert!(message.to_str().unwrap().ends_with("out of tallow\\0"));
}

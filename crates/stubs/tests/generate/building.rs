//! Generated Rust builds without a warning. `.ci/checks/backends` tries every operator, and C++.

use std::process::Command;

use rushlight_stubs::Language;

use crate::support::Project;

/// Between them, these have each type of argument and result, and the most awkward names.
const AWKWARD: &str = "__and__.Tensor, _foreach_add.ScalarList, _foreach_add_.List, \
    _fused_adam, _local_scalar_dense, _nnpack_available, add.Scalar, add.Tensor, add.out, \
    bernoulli_.float, cat, convolution_backward, empty.memory_format, index.Tensor, lu_solve, \
    native_batch_norm, qscheme, record_stream, scatter.reduce, scatter.src, scatter_reduce.two, \
    set_.source_Storage, split_with_sizes_copy, std.dim, to.device, upsample_nearest2d.vec, \
    where.self";

#[test]
fn a_scaffold_builds_for_every_kind_of_signature() {
    for keys in [
        format!("supported: [{AWKWARD}]\nsymint: [{AWKWARD}]"),
        format!("supported: [abs]\nautograd: [{AWKWARD}]\ndevice_guard: true"),
    ] {
        let mut project = Project::new(Language::Rust);
        project.scaffold = true;
        project.accepts(&keys);
        let compiler = std::env::var_os("RUSTC").unwrap_or("rustc".into());
        let built = Command::new(compiler)
            .args(["--edition=2024", "--crate-type=cdylib", "--emit=metadata", "--deny=warnings"])
            .arg(project.path("out/lib.rs"))
            .arg("--out-dir")
            .arg(project.path("built"))
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    }
}

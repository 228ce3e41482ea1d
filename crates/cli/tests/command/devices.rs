//! `rushlight devices`, and `--device cuda` where there is no GPU.

use crate::support::{Folder, assert_mentions, items, text};

#[test]
fn the_cpu_comes_first_and_has_no_capability_of_a_gpu() {
    let report = Folder::new().json("devices");
    let cpu = &items(&report["devices"])[0];
    assert_eq!((text(&cpu["name"]), text(&cpu["product"])), ("cpu", std::env::consts::ARCH));
    assert_eq!(cpu["capabilities"]["neon"], cfg!(target_arch = "aarch64"));
    assert_eq!(cpu["capabilities"]["tf32"], false);
    assert_eq!(cpu["versions"]["cuda"], serde_json::json!([0, 0]));
}

#[test]
fn a_gpu_that_is_not_there_is_refused() {
    let folder = Folder::new();
    let report = folder.json("devices");
    match report["without_cuda"].as_str() {
        Some(cause) => {
            assert_mentions(&folder.succeeds("devices"), &[cause]);
            folder.fails("run affine.pt2 --device cuda", 1, &[cause]);
        }
        None => folder.fails("run affine.pt2 --device cuda:999", 1, &["no device `cuda:999`"]),
    }
    for name in ["cuda:", "cuda:-1", "cuda:+0", "cuda:one", "cuda:99999999999999999999"] {
        folder.fails(&format!("run affine.pt2 --device {name}"), 1, &[name, "cuda:N"]);
    }
}

//! `rushlight bench`.

use crate::support::{Folder, assert_mentions, items};

#[test]
fn json_gives_times_in_order() {
    let report = Folder::new().json("bench affine.pt2 --inputs x.npz --warmup 0 --runs 30");
    let number = |name: &str| report[name].as_f64().expect(name);
    assert!(number("load_ms") > 0.0 && number("first_run_ms") > 0.0);
    assert!([0.0, number("min_ms"), number("median_ms"), number("p95_ms")].is_sorted());
    assert!(report["arena_bytes"].is_u64());
    assert!(!cfg!(unix) || (1.0..1000.0).contains(&number("peak_rss_mb")));
}

#[test]
fn one_run_is_its_own_median() {
    let report = Folder::new().json("bench affine.pt2 --runs 1");
    assert!(report["median_ms"].is_f64());
    assert_eq!([&report["min_ms"], &report["p95_ms"]], [&report["median_ms"]; 2]);
}

#[test]
fn the_profile_ranks_steps_and_modules() {
    let report = Folder::new().json("bench affine.pt2 --profile");
    for title in ["steps", "modules"] {
        let rows = items(&report["profile"][title]);
        assert!(rows.iter().rev().map(|row| row["ms"].as_f64().unwrap()).is_sorted(), "{title}");
    }
    let modules = items(&report["profile"]["modules"]);
    let layer = modules.iter().find(|row| row["name"] == "layer").expect("the linear layer");
    assert!(layer["gflops"].as_f64() > Some(0.0) && layer["gb_per_s"].as_f64() > Some(0.0));
}

#[test]
fn text_gives_the_profile_only_on_request() {
    let folder = Folder::new();
    let plain = folder.succeeds("bench affine.pt2 --runs 5");
    assert_mentions(&plain, &["load", "first run", "median", "5 runs"]);
    assert!(!plain.contains("GFLOP/s"));
    assert_mentions(&folder.succeeds("bench affine.pt2 --profile"), &["GFLOP/s", "GB/s", "layer"]);
}

#[test]
fn a_run_that_fails_is_not_timed() {
    Folder::new().fails("bench lookup.pt2 --input index=5 --input scale=1", 1, &["index 5"]);
}

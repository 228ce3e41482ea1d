//! `rushlight run`, and the flags that every command on a model shares.

use serde_json::json;

use crate::support::{AFFINE_OF_X, Folder, Stored, assert_mentions, items};

#[test]
fn the_saved_sample_is_the_default_input() {
    let printed = Folder::new().succeeds("run affine.pt2");
    assert_mentions(&printed, &["float32[3, 2] = [1.5, -1.0, 10.5, 0.0, 100.5, 2.0]", "= [3]"]);
}

#[test]
fn a_long_output_is_cut_short() {
    let printed = Folder::new().succeeds("run several.pt2 --program noise");
    assert_mentions(&printed, &["float32[20]", "... 12 more]"]);
}

#[test]
fn json_leaves_out_none_and_gives_a_scalar_as_a_tensor() {
    let report = Folder::new().json("run affine.pt2 --inputs x.npz");
    let outputs = items(&report["outputs"]).iter().map(|x| json!([x["dtype"], x["shape"]]));
    assert_eq!(outputs.collect::<Vec<_>>(), [json!(["float32", [2, 2]]), json!(["int64", []])]);
}

#[test]
fn devices_and_thread_counts_agree() {
    let folder = Folder::new();
    for flags in ["--device cpu", "--device reference", "--threads 1", "--threads 3"] {
        let printed = folder.succeeds(&format!("run affine.pt2 --inputs x.npz {flags}"));
        assert_mentions(&printed, &[AFFINE_OF_X]);
    }
    folder.refuses_to_run("affine.pt2 --device abacus", &["`abacus`", "`cpu`"]);
}

#[test]
fn a_seed_repeats_random_numbers() {
    let folder = Folder::new();
    let draw = |seed| folder.succeeds(&format!("run several.pt2 --program noise --seed {seed}"));
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
}

#[test]
fn a_missing_program_is_refused_with_those_there_are() {
    let folder = Folder::new();
    folder.refuses_to_run("several.pt2", &["`model`", "`echo`", "`noise`"]);
    folder.refuses_to_run("affine.pt2 --program decoder", &["`decoder`", "`model`"]);
}

#[test]
fn weights_are_replaced_by_name() {
    let folder = Folder::new();
    folder.write_tensor("bias.safetensors", "layer.bias", Stored::floats(&[2], &[-321.0, 1.0]));
    let printed = folder.succeeds("run affine.pt2 --inputs x.npz --weights bias.safetensors");
    assert_mentions(&printed, &["[0.0, 6.0, 333.0, 9.0]"]);
}

#[test]
fn weights_that_do_not_fit_are_refused() {
    let folder = Folder::new();
    folder.write_tensor("long.safetensors", "layer.bias", Stored::floats(&[3], &[0.0; 3]));
    folder.refuses_to_run("affine.pt2 --weights long.safetensors", &["layer.bias", "[3]", "[2]"]);
    folder.refuses_to_run("affine.pt2 --weights x.safetensors", &["`x`", "layer.weight"]);
}

#[test]
fn a_failure_while_running_gives_the_source_line() {
    let words = ["index 5", "command_fixtures.py:", "self.table.index_select(0, index)"];
    Folder::new().refuses_to_run("lookup.pt2 --input index=5 --input scale=2", &words);
}

#[test]
fn unsupported_operators_are_all_named() {
    Folder::new().refuses_to_run("custom.pt2", &["studio::blur", "studio::sharpen"]);
}

#[test]
fn every_command_names_a_file_that_is_no_model() {
    let folder = Folder::new();
    let model = folder.read("affine.pt2");
    folder.write("cut.pt2", &model[..model.len() / 2]);
    folder.write("empty.pt2", b"");
    std::fs::create_dir(folder.path("folder.pt2")).unwrap();
    for command in ["run --output out.npz", "bench", "check", "inspect", "inspect --stage saved"] {
        for file in ["absent.pt2", "cut.pt2", "empty.pt2", "folder.pt2", "x.npz", "x.safetensors"] {
            folder.fails(&format!("{command} {file}"), 1, &[file]);
        }
        folder.fails(&format!("{command} x.pt"), 1, &["torch.save", "torch.export.save"]);
    }
}

#[test]
fn limits_and_a_timeout_reach_the_model() {
    let folder = Folder::new();
    folder.refuses_to_run("affine.pt2 --limit nodes=0", &["`nodes` is 0"]);
    folder.refuses_to_run("affine.pt2 --timeout 0", &["timeout"]);
    folder.succeeds("run affine.pt2 --limit nodes=9 --limit nesting=0 --timeout 3600 --no-verify");
}

#[test]
fn wrong_usage_exits_with_two() {
    let folder = Folder::new();
    for (arguments, word) in [
        ("", "Usage"),
        ("walk affine.pt2", "walk"),
        ("run", "MODEL"),
        ("run affine.pt2 --fast", "--fast"),
        ("run affine.pt2 --threads 0", "--threads"),
        ("run affine.pt2 --input x.npy", "NAME=FILE.npy"),
        ("run affine.pt2 --limit size=1", "arena_bytes"),
        ("run affine.pt2 --timeout soon", "--timeout"),
        ("bench affine.pt2 --runs 0", "--runs"),
        ("inspect affine.pt2 --stage baked", "planned"),
    ] {
        folder.fails(arguments, 2, &[word]);
    }
}

#[test]
fn help_lists_the_commands() {
    let folder = Folder::new();
    assert_mentions(&folder.succeeds("--help"), &["run", "bench", "check", "inspect", "ops"]);
    assert_mentions(&folder.succeeds("--version"), &[env!("CARGO_PKG_VERSION")]);
}

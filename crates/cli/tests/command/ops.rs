//! `rushlight ops`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Folder, assert_mentions, items, text};

fn names(arguments: &str) -> BTreeSet<String> {
    let report = Folder::new().json(arguments);
    items(&report["operators"]).iter().map(|entry| text(&entry["name"]).to_owned()).collect()
}

#[test]
fn json_gives_the_schema_and_the_variants() {
    let add = json!({
        "name": "aten::add.Tensor",
        "schema": "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
        "kind": "functional",
        "out": "aten::add.out",
        "scratch": null,
    });
    assert!(items(&Folder::new().json("ops")["operators"]).contains(&add));
}

#[test]
fn a_pattern_is_part_of_a_name_or_has_wildcards() {
    let part = names("ops relu");
    assert!(part.contains("aten::relu_") && part.iter().all(|name| name.contains("relu")));
    assert_eq!(names("ops aten::r?lu"), BTreeSet::from(["aten::relu".to_owned()]));
    assert_eq!(names("ops aten.add.*"), names("ops aten::add.*"));
    assert!(names("ops no_such_operator").is_empty());
}

#[test]
fn text_gives_the_kind_and_the_schema() {
    let printed = Folder::new().succeeds("ops aten::relu_");
    assert_mentions(&printed, &["inplace", "aten::relu_(Tensor(a!) self) -> Tensor(a!)"]);
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let output = folder.command("ops").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

//! `rushlight check`.

use serde_json::{Value, json};

use crate::support::{Folder, assert_mentions, items, text};

#[test]
fn a_model_that_can_run_passes_without_inputs() {
    let folder = Folder::new();
    assert_mentions(&folder.succeeds("check lookup.pt2"), &["every operator is supported"]);
    assert_eq!(folder.json("check lookup.pt2"), json!({"unsupported": []}));
}

#[test]
fn text_gives_every_operator_with_its_source_lines() {
    let finished = Folder::new().finish("check custom.pt2");
    assert_eq!(finished.status, Some(1));
    assert_mentions(&finished.error, &["studio::blur", "studio::sharpen"]);
    let lines = ["x = torch.ops.studio.blur(x)", "return torch.ops.studio.blur(x)", "x.relu()"];
    assert_mentions(&finished.out, &lines);
}

#[test]
fn json_gives_counts_and_remedies() {
    let finished = Folder::new().finish("check custom.pt2 --json");
    assert_eq!(finished.status, Some(1));
    let report: Value = serde_json::from_str(&finished.out).unwrap();
    let entries = items(&report["unsupported"]);
    let counts = entries.iter().map(|x| json!([x["operator"], x["count"]])).collect::<Value>();
    assert_eq!(counts, json!([["studio::blur", 2], ["studio::sharpen", 1]]));
    for entry in entries {
        assert_mentions(text(&entry["remedy"]), &["custom operator"]);
        assert_mentions(text(&entry["sources"][0]), &["command_fixtures.py:"]);
    }
}

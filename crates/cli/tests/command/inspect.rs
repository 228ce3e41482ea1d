//! `rushlight inspect`.

use serde_json::json;

use crate::support::{Folder, assert_mentions, items, text};

#[test]
fn json_gives_ports_ranges_and_weights() {
    let report = Folder::new().json("inspect affine.pt2");
    let batch = &report["ranges"][0];
    assert_eq!(batch["max"], 8);
    assert_eq!(report["inputs"][0]["name"], "x");
    assert_eq!(report["inputs"][0]["shape"], json!([batch["name"], 3]));
    assert_eq!(report["outputs"][0]["shape"], json!([batch["name"], 2]));
    let weight = json!({"name": "layer.weight", "dtype": "float32", "shape": [2, 3], "bytes": 24});
    assert!(items(&report["weights"]).contains(&weight));
}

#[test]
fn text_marks_fixed_inputs_and_state() {
    let lines = ["index: int64[]", "offset: fixed to 7", "table: float32[3]\n", "int64[], state"];
    assert_mentions(&Folder::new().succeeds("inspect lookup.pt2"), &lines);
}

#[test]
fn each_stage_prints_its_own_graph() {
    let folder = Folder::new();
    let graphs = ["saved", "functional", "lowered", "planned"].map(|stage| {
        let arguments = format!("inspect lookup.pt2 --stage {stage}");
        let graph = folder.succeeds(&arguments);
        assert_eq!(text(&folder.json(&arguments)["graph"]).trim_end(), graph.trim_end());
        assert_mentions(&graph, &["index_select"]);
        graph
    });
    assert!(graphs.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn the_page_holds_the_profile_and_keeps_names_as_text() {
    let folder = Folder::new();
    folder.write("<i>.pt2", &folder.read("affine.pt2"));
    assert_eq!(folder.succeeds("inspect <i>.pt2 --html page.html --input x=x.npy"), "");
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    let data: serde_json::Value = serde_json::from_str(data.split('<').next().unwrap()).unwrap();
    assert_eq!(data["name"], "<i>.pt2");
    let product = items(&data["steps"]).iter().find(|step| step["origin"]["module"] == "layer");
    assert_eq!(product.unwrap()["flops"], 24.0);
    folder.fails("inspect lookup.pt2 --html page.html", 1, &["no sample", "--inputs"]);
}

#[test]
fn the_saved_graph_prints_even_if_it_cannot_run() {
    let folder = Folder::new();
    assert_mentions(&folder.succeeds("inspect custom.pt2 --stage saved"), &["studio::blur"]);
    folder.fails("inspect custom.pt2 --stage lowered", 1, &["studio::blur"]);
}

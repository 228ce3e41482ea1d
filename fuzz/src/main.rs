//! One fuzzer for each parser. `TARGET` names it.

#![no_main]

#[path = "../../crates/pt2/tests/common/mod.rs"]
mod common;

use std::sync::LazyLock;

use common::{Entries, PROGRAM};
use rushlight_pt2::{Archive, Limits};
use rushlight_schema::{Catalog, Schema};
use rushlight_stubs::{Language, Request};
use serde_json::json;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("TARGET").as_deref() {
    Ok("archive") => archive,
    Ok("program") => program,
    Ok("sizes") => sizes,
    Ok("pickle") => pickle,
    Ok("schema") => schema,
    Ok("manifest") => manifest,
    _ => panic!("TARGET must be archive, program, sizes, pickle, schema or manifest"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

macro_rules! fixture {
    ($name:literal) => {{
        static ENTRIES: LazyLock<Entries> = LazyLock::new(|| {
            Entries::unzip(include_bytes!(concat!(
                "../../crates/pt2/tests/fixtures/",
                $name,
                ".pt2"
            )))
        });
        ENTRIES.clone()
    }};
}

fn archive(bytes: &[u8]) {
    let Ok(archive) = Archive::from_bytes(bytes, Limits::NONE) else { return };
    for name in archive.program_names() {
        _ = archive
            .program(name)
            .map(|program| program.graph.to_string())
            .map_err(|error| error.to_string());
        _ = archive.sample_inputs(name);
    }
}

fn program(bytes: &[u8]) {
    archive(&fixture!("tied").with(PROGRAM, bytes).stored());
}

/// The text is read as a size if it starts with a capital, as SymPy's do, and else as a guard.
fn sizes(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let edited = fixture!("strict").with_json(PROGRAM, |program| {
        let result = &mut program["graph_module"]["graph"]["tensor_values"]["sin"];
        match text.starts_with(char::is_uppercase) && !text.starts_with("L[") {
            true => result["sizes"][0]["as_expr"]["expr_str"] = json!(text),
            false => program["guards_code"] = json!([text]),
        }
    });
    archive(&edited.stored());
}

/// The bytes are read as a weight, and as the sample inputs.
fn pickle(bytes: &[u8]) {
    let mut entries = fixture!("quantized");
    for path in ["archive/data/weights/weight_0", "archive/data/sample_inputs/model.pt"] {
        let inner = Entries::unzip(&entries.0[path]).with("archive/data.pkl", bytes);
        entries = entries.with(path, inner.stored());
    }
    archive(&entries.stored());
}

fn schema(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(schema) = Schema::parse_custom(&text) {
        assert_eq!(schema.to_string(), text);
        _ = (schema.kind(), schema.signature());
        schema.arguments().iter().for_each(|argument| _ = argument.default_value());
    }
    let mut catalog = Catalog::new();
    if let Ok(schema) = catalog.define(&text) {
        _ = (
            catalog.out_variant(&schema),
            catalog.functional_variant(&schema),
            catalog.scratch_variant(&schema),
        );
    }
}

fn manifest(bytes: &[u8]) {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let (manifest, folder) = (&FOLDER.path().join("manifest.yaml"), &FOLDER.path().join("out"));
    std::fs::write(manifest, bytes).unwrap();
    let language = if bytes.len().is_multiple_of(2) { Language::Cpp } else { Language::Rust };
    let request =
        Request { manifest, folder, definitions: None, language, scaffold: true, dry_run: true };
    if let Ok(report) = rushlight_stubs::generate(&request) {
        assert!(report.written.iter().all(|name| !name.contains("..") && !name.starts_with('/')));
    }
}

//! torchgen's verdicts, where the folder that holds them is beside the repository.

use std::fs;
use std::path::Path;

use rushlight_stubs::Language;

use crate::support::Project;

/// torchgen refuses these only because of its dispatch keys, its C++ helpers or its parser.
const BEYOND_TORCH: [(&str, &str); 4] = [
    ("bad_backend_name.yaml", "abs"),
    ("bad_no_autograd_key.yaml", "abs,max_pool2d"),
    ("bad_deep_namespace.yaml", "abs"),
    ("bad_autograd_null.yaml", "abs"),
];

fn cell(names: &[String]) -> String {
    if names.is_empty() { "-".into() } else { names.join(",") }
}

#[test]
fn every_verdict_holds() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/golden/backend_yaml");
    let Ok(table) = fs::read_to_string(root.join("verdicts.tsv")) else {
        return eprintln!("skipped: there is no {}", root.display());
    };
    let rows = Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))));
    assert!(rows.len() > BEYOND_TORCH.len());
    for row in rows {
        let [file, source, verdict, _, generated, kernels, registered] = row[..] else {
            panic!("{row:?}");
        };
        let manifest = fs::read_to_string(root.join(file)).unwrap();
        let mut project = Project::new(Language::Cpp);
        project.definitions = (source != "-").then(|| root.join(source));
        project.dry_run = true;
        let rehearsed = project.generate(&manifest).ok();
        assert!(!project.path("out").exists(), "{file}");
        project.dry_run = false;
        let outcome = project.generate(&manifest);
        assert_eq!(outcome.as_ref().ok(), rehearsed.as_ref(), "{file}");

        if let Some((_, kernels)) = BEYOND_TORCH.iter().find(|(name, _)| *name == file) {
            assert_eq!(cell(&outcome.unwrap().kernels), *kernels, "{file}");
            continue;
        }
        assert_eq!(outcome.is_ok(), verdict == "accepted", "{file}: {outcome:?}");
        let report = outcome.unwrap_or_default();
        let reported = [&report.generated, &report.kernels, &report.registered].map(|x| cell(x));
        assert_eq!(reported, [generated, kernels, registered], "{file}");
        assert_eq!(project.path("out").exists(), generated != "-", "{file}");

        let text = String::from_iter(report.generated.iter().map(|name| project.read(name)));
        assert_eq!(cell(&between(&text, "  static void ", '(')), kernels, "{file}");
        assert_eq!(cell(&between(&text, "(\"aten::", '"')), registered, "{file}");
    }
}

fn between(text: &str, start: &str, end: char) -> Vec<String> {
    let pieces = text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap().to_owned());
    let mut pieces = Vec::from_iter(pieces);
    pieces.sort();
    pieces
}

//! The recorded programs, each as an archive of its own.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::Path;

use fastrand::Rng;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::edits::{Donors, edit};

type Entries = BTreeMap<String, Vec<u8>>;

pub struct Corpus {
    /// Each with a label, and with its entries but for the graph.
    programs: Vec<(String, Entries, Value)>,
    donors: Donors,
}

fn unzip(bytes: &[u8]) -> Entries {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).unwrap();
    let entry = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.name().unwrap().to_string(), bytes)
    };
    (0..ZipArchive::new(Cursor::new(bytes)).unwrap().len()).map(entry).collect()
}

/// The entries that one program of an archive needs, as if it were called `model`.
fn entries_of(all: &Entries, root: &str, name: &str) -> Entries {
    let mut own = Entries::from([("archive_format".into(), b"pt2".to_vec())]);
    for kind in ["weights", "constants"] {
        let Some(config) = all.get(&format!("{root}data/{kind}/{name}_{kind}_config.json")) else {
            continue;
        };
        own.insert(format!("data/{kind}/model_{kind}_config.json"), config.clone());
        let config: Value = serde_json::from_slice(config).unwrap();
        for payload in config["config"].as_object().unwrap().values() {
            let path = format!("data/{kind}/{}", payload["path_name"].as_str().unwrap());
            own.extend(all.get(&format!("{root}{path}")).map(|bytes| (path, bytes.clone())));
        }
    }
    let extra = all
        .iter()
        .filter_map(|(path, bytes)| Some((path.strip_prefix(root)?.to_owned(), bytes.clone())));
    own.extend(extra.filter(|(path, _)| path.starts_with("extra/")));
    own
}

impl Corpus {
    pub fn recorded() -> Corpus {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
        let mut paths =
            Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        paths.sort();
        let (mut programs, mut donors) = (Vec::new(), Donors::default());
        for path in paths {
            let all = unzip(&unzip(&std::fs::read(&path).unwrap())["programs.pt2"]);
            for (entry, text) in &all {
                let Some((root, name)) =
                    entry.strip_suffix(".json").and_then(|own| own.split_once("models/"))
                else {
                    continue;
                };
                let Ok(graph) = serde_json::from_slice(text) else { continue };
                donors.add(&graph);
                let label = format!("{}/{name}", path.file_stem().unwrap().display());
                programs.push((label, entries_of(&all, root, name), graph));
            }
        }
        Corpus { programs, donors }
    }

    /// A label that says what was changed, and the archive.
    pub fn edited(&self, rng: &mut Rng) -> (String, Vec<u8>) {
        let (label, entries, graph) = &self.programs[rng.usize(..self.programs.len())];
        let mut graph = graph.clone();
        let label = format!("{label}: {}", edit(&mut graph, &self.donors, rng));
        let (mut zip, graph) =
            (ZipWriter::new(Cursor::new(Vec::new())), graph.to_string().into_bytes());
        for (path, bytes) in entries.iter().chain([(&"models/model.json".to_owned(), &graph)]) {
            zip.start_file(
                path,
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
            )
            .unwrap();
            zip.write_all(bytes).unwrap();
        }
        (label, zip.finish().unwrap().into_inner())
    }
}

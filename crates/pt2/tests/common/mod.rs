//! Fixtures, which `scripts/reader_fixtures.py` writes, and ways to alter them.

#![allow(dead_code, reason = "each test file uses some of these")]

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};
use rushlight_ir::Tensor;
use rushlight_pt2::{Archive, InputKind, Limits, Program, ReadError, Weight, WeightValue};
use serde_json::Value;

pub const PROGRAM: &str = "archive/models/model.json";

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.pt2"))
}

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

pub fn program(name: &str) -> Program {
    Archive::open(&path(name), Limits::NONE).unwrap().program("model").unwrap()
}

pub fn read(bytes: &[u8]) -> Result<Program, ReadError> {
    Archive::from_bytes(bytes, Limits::NONE)?.program("model")
}

#[track_caller]
pub fn assert_refused(bytes: &[u8], words: &str) {
    let message = read(bytes).map(drop).unwrap_err().to_string();
    assert!(message.contains(words), "no {words:?} in: {message}");
}

pub fn weight<'a>(program: &'a Program, name: &str) -> &'a Weight {
    let named = |input: &'a InputKind| match input {
        InputKind::Weight(weight) if weight.name == name => Some(weight),
        _ => None,
    };
    program.inputs.iter().find_map(named).unwrap()
}

pub fn tensor<'a>(program: &'a Program, name: &str) -> &'a Tensor {
    match &weight(program, name).value {
        WeightValue::Plain(tensor) => tensor,
        other => panic!("{name} is {other:?}"),
    }
}

pub fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.to_contiguous().unwrap().elements().to_vec()
}

/// A zip's entries by path.
#[derive(Clone, Default)]
pub struct Entries(pub BTreeMap<String, Vec<u8>>);

impl Entries {
    pub fn of(fixture: &str) -> Self {
        Self::unzip(&bytes(fixture))
    }

    /// Takes apart a zip whose entries are stored.
    pub fn unzip(bytes: &[u8]) -> Self {
        let zip = ZipArchive::from_slice(bytes).unwrap();
        let entries = zip.entries().map(Result::unwrap).map(|record| {
            let path = String::from_utf8(record.file_path().as_bytes().into()).unwrap();
            (path, zip.get_entry(record.wayfinder()).unwrap().data().to_vec())
        });
        Self(entries.collect())
    }

    pub fn with(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.0.insert(path.into(), content.into());
        self
    }

    pub fn with_json(self, path: &str, edit: impl FnOnce(&mut Value)) -> Self {
        let mut document = serde_json::from_slice(&self.0[path]).unwrap();
        edit(&mut document);
        self.with(path, document.to_string())
    }

    pub fn stored(&self) -> Vec<u8> {
        self.zip(CompressionMethod::STORE)
    }

    pub fn zip(&self, method: CompressionMethod) -> Vec<u8> {
        let mut zip = ZipArchiveWriter::new(Vec::new());
        for (path, content) in &self.0 {
            let (mut entry, config) =
                zip.new_file(path.as_str()).compression_method(method).start().unwrap();
            let descriptor = if method == CompressionMethod::DEFLATE {
                let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::fast()));
                writer.write_all(content).unwrap();
                let (encoder, descriptor) = writer.finish().unwrap();
                encoder.finish().unwrap();
                descriptor
            } else {
                let mut writer = config.wrap(&mut entry);
                writer.write_all(content).unwrap();
                writer.finish().unwrap().1
            };
            entry.finish(descriptor).unwrap();
        }
        zip.finish().unwrap()
    }
}

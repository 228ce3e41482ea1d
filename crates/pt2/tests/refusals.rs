//! Files that cannot be read are refused with their cause.

mod common;

use common::*;
use rawzip::CompressionMethod;
use rushlight_pt2::{Archive, Limits, ReadError};
use serde_json::json;

const WEIGHT: &str = "archive/data/weights/weight_0";
const CONFIG: &str = "archive/data/weights/model_weights_config.json";

#[test]
fn other_formats_are_named() {
    let files: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE HTML>", "HTML"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", "torch.save"),
        (b"\x08\x0a\x12\x07pytorch", "ONNX"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b"\x1c\0\0\0ET12", "ExecuTorch"),
        (b"hello", "not a .pt2"),
    ];
    for (bytes, words) in files {
        assert_refused(bytes, words);
    }
    let zips: [(&[&str], &str); 5] = [
        (&["m/data.pkl"], "torch.save"),
        (&["m/data.pkl", "m/constants.pkl"], "TorchScript"),
        (&["m/archive_format", "m/data/aotinductor/model/a.so"], "AOTInductor"),
        (&["model.pt2"], "Unpack"),
        (&["a/archive_format", "b/archive_format"], "several archives"),
    ];
    for (paths, words) in zips {
        let entries = paths.iter().fold(Entries::default(), |zip, path| zip.with(path, "pt2"));
        assert_refused(&entries.stored(), words);
    }
}

#[test]
fn paths_that_are_not_files() {
    assert!(matches!(Archive::open(&path("absent"), Limits::NONE), Err(ReadError::Io(_))));
    let error = Archive::open(path("tied").parent().unwrap(), Limits::NONE).unwrap_err();
    assert!(error.to_string().contains("folder"), "{error}");
}

#[test]
fn every_truncation_is_recognised() {
    let bytes = bytes("strict");
    for length in 2..bytes.len() {
        assert!(matches!(read(&bytes[..length]), Err(ReadError::Truncated)), "{length}");
    }
}

#[test]
fn weights_must_have_all_their_values() {
    assert_refused(&bytes("meta"), "meta device");
    assert_refused(&Entries::of("tied").with(WEIGHT, []).stored(), "fake tensor");
    assert_refused(&Entries::of("tied").with(WEIGHT, [0; 15]).stored(), "needs 16 bytes");
    let mut lacking = Entries::of("tied");
    lacking.0.remove(WEIGHT);
    assert_refused(&lacking.stored(), "`first.weight` is missing");

    for (field, value, words) in [
        ("strides", json!([{"as_int": i64::MAX}, {"as_int": 1}]), "needs"),
        ("storage_offset", json!({"as_int": -1}), "bad size"),
        ("sizes", json!([{"as_int": 1}, {"as_int": 2}]), "but the graph takes"),
        ("dtype", json!(4), "but the graph takes"),
        ("layout", json!(1), "sparse"),
    ] {
        let edited = Entries::of("tied").with_json(CONFIG, |config| {
            config["config"]["first.weight"]["tensor_meta"][field] = value;
        });
        assert_refused(&edited.stored(), words);
    }
}

#[test]
fn a_flipped_bit_fails_the_checksum() {
    let mut bytes = bytes("tied");
    let weight = &Entries::of("tied").0[WEIGHT];
    let start = bytes.windows(weight.len()).position(|window| window == weight).unwrap();
    bytes[start + 5] ^= 1;
    assert_refused(&bytes, "checksum");
}

#[test]
fn a_flipped_bit_is_found_in_any_piece_of_a_large_weight() {
    let weight = Vec::from_iter((0..9u32 << 20).map(|at| (at % 251) as u8));
    let whole = Entries::of("tied").with(WEIGHT, weight.clone()).stored();
    let start = whole.windows(64).position(|window| window == &weight[..64]).unwrap();
    let verified = |bytes: &[u8], threads| {
        let archive = Archive::from_bytes(bytes, Limits::NONE).unwrap();
        archive.verify_during(threads, || archive.program("model")).map(|own| _ = own.unwrap())
    };
    for (threads, at) in [(1, 0), (2, 4 << 20), (3, weight.len() - 1)] {
        verified(&whole, threads).unwrap();
        let mut bytes = whole.clone();
        bytes[start + at] ^= 1;
        assert!(verified(&bytes, threads).unwrap_err().to_string().contains("checksum"));
    }
}

#[test]
fn a_claimed_size_is_checked_before_it_is_allocated() {
    let mut bytes = Entries::of("tied").zip(CompressionMethod::DEFLATE);
    let name = bytes.windows(WEIGHT.len()).rposition(|window| window == WEIGHT.as_bytes()).unwrap();
    // A directory record's uncompressed size starts 22 bytes before its name.
    bytes[name - 22..][..4].copy_from_slice(&0xf000_0000u32.to_le_bytes());
    assert_refused(&bytes, "impossible size");
}

#[test]
fn other_versions_and_encodings_are_named() {
    assert_refused(&Entries::of("tied").with("archive/byteorder", "big").stored(), "`big`");
    assert_refused(&Entries::of("tied").zip(CompressionMethod::new(12)), "compressed with");
    let future = json!({"schema_version": {"major": 9, "minor": 0}}).to_string();
    assert_refused(&Entries::of("tied").with(PROGRAM, future).stored(), "version 9.0");
    let novel = Entries::of("tied").with_json(PROGRAM, |document| {
        document["graph_module"]["graph"]["outputs"][0] = json!({"as_novelty": 1});
    });
    assert_refused(&novel.stored(), "`as_novelty`");
}

#[test]
fn deep_json_is_refused() {
    let nested = r#"{"as_sym_int":"#.repeat(100_000);
    let text = format!(r#"{{"graph_module":{{"graph":{{"inputs":[{nested}"#);
    assert_refused(&Entries::of("tied").with(PROGRAM, text).stored(), "nested too deeply");
}

#[test]
fn a_guard_is_never_skipped() {
    for (guard, words) in [
        ("L['absent'].size()[0] > 1", "names no input"),
        ("L['flat_args'][2].size()[0] > 1", "names no input"),
        ("L['a'].size()[1] > 1", "other than an input's size"),
        ("L['a'].is_cuda", "other than an input's size"),
        ("check(L['a'].size()[0])", "unknown function `check`"),
        ("L['a'].size()[0] is 2", "unexpected `is 2`"),
    ] {
        let edited = Entries::of("strict")
            .with_json(PROGRAM, |document| document["guards_code"] = json!([guard]));
        assert_refused(&edited.stored(), words);
    }
}

/// The quantized fixture, with another pickle for its weight.
fn with_pickle(pickle: &[u8]) -> Vec<u8> {
    let inner = Entries::default().with("archive/data.pkl", pickle).stored();
    Entries::of("quantized").with(WEIGHT, inner).stored()
}

#[test]
fn a_pickle_is_only_data() {
    assert_refused(&with_pickle(b"\x80\x02cbuiltins\nprint\n)R."), "`builtins.print`");
    // A parameter whose data is the parameter itself.
    let cycle = b"\x80\x02ctorch._utils\n_rebuild_parameter\n]q\x00Rq\x01h\x00h\x01a0.";
    assert_refused(&with_pickle(cycle), "repeats itself");
    let deep = [&b"N"[..], &[0x85; 200_000], b"."].concat();
    assert_refused(&with_pickle(&deep), "not a tensor");
    assert_refused(&with_pickle(b"X\xff\xff\xff\xffa"), "ends too soon");
}

#[test]
fn a_pickle_cannot_multiply_one_long_string() {
    let start =
        b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_wrapper_subclass\n\
                  Ncm\nC\n\x85}(X\x00\x00\x01\x00";
    let (name, repeats) = (vec![b'a'; 1 << 16], b"h\x00N".repeat(10_000));
    let pickle = [&start[..], &name, b"q\x00N", &repeats, b"utR."].concat();
    assert_refused(&with_pickle(&pickle), "repeats itself");
}

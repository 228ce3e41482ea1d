//! The file that `--output` writes.

use std::io::{Cursor, Read};

use safetensors::Dtype;
use zip::ZipArchive;

use crate::support::{Folder, Stored, items, text};

/// The description and the bytes of each array, in the archive's order.
fn arrays(npz: Vec<u8>) -> Vec<(String, Vec<u64>, Vec<u8>)> {
    let mut archive = ZipArchive::new(Cursor::new(npz)).unwrap();
    let count = archive.len();
    let array = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        let header = npyz::NpyHeader::from_reader(&mut entry).unwrap();
        entry.read_to_end(&mut bytes).unwrap();
        (header.dtype().descr(), header.shape().to_vec(), bytes)
    };
    (0..count).map(array).collect()
}

#[test]
fn the_names_in_json_are_the_keys_of_the_file() {
    let folder = Folder::new();
    let report = folder.json("run affine.pt2 --inputs x.npz --output answer.safetensors");
    let stored = folder.read_tensors("answer.safetensors");
    let listed: Vec<_> =
        items(&report["outputs"]).iter().map(|x| &stored[text(&x["name"])]).collect();
    let batch = Stored { dtype: Dtype::I64, shape: Vec::new(), bytes: 2i64.to_le_bytes().into() };
    assert_eq!(listed, [&Stored::floats(&[2, 2], &[321.5, 5.0, 654.5, 8.0]), &batch]);
    assert_eq!(Vec::from_iter(stored.keys()), ["0", "1"]);
}

#[test]
fn any_suffix_but_npz_gives_safetensors() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds("run several.pt2 --program echo --output answer.bin"), "");
    let [written, saved] = ["answer.bin", "dtypes.safetensors"].map(|x| folder.read_tensors(x));
    assert_eq!(written.len(), saved.len());
    for (name, tensor) in &saved {
        assert!(written.values().any(|other| other == tensor), "{name}");
    }
}

#[test]
fn npz_holds_what_numpy_would_write() {
    let folder = Folder::new();
    folder.succeeds("run several.pt2 --program echo --output answer.npz");
    assert_eq!(arrays(folder.read("answer.npz")), arrays(folder.read("dtypes.npz")));
}

#[test]
fn a_dtype_that_one_format_lacks_points_to_the_other() {
    let folder = Folder::new();
    for (dtype, lacking, holding) in
        [("bfloat16", ".npz", ".safetensors"), ("complex128", ".safetensors", ".npz")]
    {
        let run = format!("run several.pt2 --program {dtype} --output answer");
        folder.fails(&format!("{run}{lacking}"), 1, &[dtype, &format!("try a {holding}")]);
        folder.succeeds(&format!("{run}{holding}"));
    }
}

#[test]
fn an_older_file_is_replaced_only_on_success() {
    let folder = Folder::new();
    folder.write("answer", b"older");
    folder.fails("run lookup.pt2 --input index=9 --input scale=1 --output answer", 1, &["index 9"]);
    folder.succeeds("run lookup.pt2 --input index=0 --input scale=1 --output answer");
    let stored: Vec<_> = folder.read_tensors("answer").into_values().collect();
    assert_eq!(stored, [Stored::floats(&[1], &[17.0])]);
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("folder")).unwrap();
    for path in ["absent/answer.npz", "folder"] {
        folder.fails(&format!("run affine.pt2 --json --output {path}"), 1, &["write", path]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named_and_leaves_the_older_file() {
    let folder = Folder::new();
    folder.write("answer", b"older");
    let files = || folder.path("").read_dir().unwrap().count();
    let before = files();
    for (ending, cause) in [("--output answer", "too large"), (">/dev/full", "No space left")] {
        let script = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" run affine.pt2 {ending}");
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_rushlight")]).current_dir(folder.path(""));
        let output = shell.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        crate::support::assert_mentions(&String::from_utf8(output.stderr).unwrap(), &[cause]);
        assert_eq!((files(), folder.read("answer")), (before, b"older".to_vec()));
    }
}

//! A scratch folder that holds a copy of the fixtures, and commands run inside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use tempfile::TempDir;

/// What `affine.pt2` gives for `[[1, 2, 3], [4, 5, 6]]`, which every `x*` fixture holds.
pub const AFFINE_OF_X: &str = "float32[2, 2] = [321.5, 5.0, 654.5, 8.0]";

pub struct Folder(TempDir);

pub struct Finished {
    pub status: Option<i32>,
    pub out: String,
    pub error: String,
}

#[derive(Debug, PartialEq)]
pub struct Stored {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Stored {
    pub fn floats(shape: &[usize], values: &[f32]) -> Stored {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Stored { dtype: Dtype::F32, shape: shape.to_vec(), bytes }
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in: {text}");
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

pub fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

impl Folder {
    pub fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/command/fixtures");
        for entry in fixtures.read_dir().unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), folder.path(entry.file_name())).unwrap();
        }
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read_tensors(&self, name: &str) -> BTreeMap<String, Stored> {
        let stored = |view: TensorView| Stored {
            dtype: view.dtype(),
            shape: view.shape().to_vec(),
            bytes: view.data().to_vec(),
        };
        let bytes = self.read(name);
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
        tensors.into_iter().map(|(name, view)| (name, stored(view))).collect()
    }

    pub fn write_tensor(&self, file: &str, name: &str, tensor: Stored) {
        let view = TensorView::new(tensor.dtype, tensor.shape, &tensor.bytes).unwrap();
        self.write(file, &safetensors::serialize([(name, view)], None).unwrap());
    }

    fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// The arguments are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rushlight"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn finish(&self, arguments: &str) -> Finished {
        let output = self.command(arguments).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|x| String::from_utf8(x).unwrap());
        Finished { status: output.status.code(), out, error }
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> String {
        let finished = self.finish(arguments);
        assert_eq!((finished.status, &*finished.error), (Some(0), ""), "{arguments}");
        finished.out
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{arguments} --json"))).unwrap()
    }

    /// Requires the status, the words on standard error, no other output and no change to any file.
    #[track_caller]
    pub fn fails(&self, arguments: &str, status: i32, words: &[&str]) {
        let before = self.contents();
        let finished = self.finish(arguments);
        assert_eq!(finished.status, Some(status), "{arguments}: {}", finished.error);
        assert_mentions(&finished.error, words);
        assert_eq!(finished.out, "", "{arguments}");
        assert!(self.contents() == before, "`{arguments}` changed the folder");
    }

    /// Asks for an output file, so that `fails` would see one.
    #[track_caller]
    pub fn refuses_to_run(&self, arguments: &str, words: &[&str]) {
        self.fails(&format!("run {arguments} --output refused.safetensors"), 1, words);
    }
}

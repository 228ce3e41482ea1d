use std::fmt::Debug;
use std::path::{Path, PathBuf};

use rushlight::{ErrorKind, Model, Options, Outputs, Result, Session, Tensor};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// One of the programs of `small.pt2`.
pub fn model(name: &str) -> Model {
    Model::load_with(fixture("small.pt2"), Options::new().program(name)).unwrap()
}

pub fn session(name: &str) -> Session {
    model(name).session().unwrap()
}

pub fn vector(values: &[f32]) -> Tensor {
    Tensor::new(values, [values.len()]).unwrap()
}

pub fn ones(shape: &[usize]) -> Tensor {
    Tensor::new(&vec![1f32; shape.iter().product()], shape).unwrap()
}

pub fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.as_slice().unwrap().to_vec()
}

pub fn first(outputs: Result<Outputs>) -> Vec<f32> {
    floats(outputs.unwrap().get(0).unwrap())
}

#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
}

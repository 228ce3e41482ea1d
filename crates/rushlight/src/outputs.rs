//! The results of a run.

use std::sync::Arc;

use crate::{Error, Port, Result, Tensor};

/// A model's results in flattened order. `None` is left out, and a scalar is a 0-d tensor.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pub(crate) ports: Arc<[Port]>,
    pub(crate) tensors: Vec<Tensor>,
}

impl Outputs {
    /// No results yet, to be filled by [`Session::run_into`](crate::Session::run_into).
    pub fn new() -> Outputs {
        Outputs::default()
    }

    /// The number of results.
    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    /// Whether there are no results.
    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// The result at a position.
    pub fn get(&self, position: usize) -> Result<&Tensor> {
        let missing = || {
            Error::input(format!("there is no output {position}; the model gave {}", self.len()))
        };
        self.tensors.get(position).ok_or_else(missing)
    }

    /// The result with a name from [`Model::outputs`](crate::Model::outputs).
    pub fn named(&self, name: &str) -> Result<&Tensor> {
        let found = self.iter().find(|(own, _)| *own == name).map(|(_, tensor)| tensor);
        found.ok_or_else(|| Error::unknown("output", name, self.iter().map(|(own, _)| own)))
    }

    /// Each result with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.ports.iter().map(Port::name).zip(&self.tensors)
    }

    /// Takes the tensors.
    pub fn into_tensors(self) -> Vec<Tensor> {
        self.tensors
    }
}

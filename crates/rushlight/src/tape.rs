//! A forward pass now, and its gradients later.

use std::fmt;

use crate::gradient::Derived;
use crate::{Error, Gradient, Input, Model, Outputs, Result, Session};

/// Runs a model and keeps what its gradients need, so that the cotangents can depend on the outputs.
pub struct Tape {
    forward: Session,
    backward: Session,
    /// The names of the outputs that take cotangents.
    cotangents: Vec<String>,
    output_count: usize,
    /// The last forward pass's outputs, and then what it saved. Absent before one has succeeded.
    recorded: Option<Outputs>,
}

impl Model {
    /// As [`Model::differentiate`], in two calls.
    pub fn tape(&self, gradient: &Gradient) -> Result<Tape> {
        let mut derived = Derived::of(&self.0, &gradient.wrt)?;
        derived.differentiate(&Gradient { keeps_outputs: true, ..gradient.clone() })?;
        derived.graph.bind_weights();
        let cotangents = gradient.cotangents.clone().unwrap_or_default();
        let halves = derived.graph.finish_in_halves(cotangents.len(), gradient.wrt.len());
        let (outputs, gradients) = derived.outputs.split_at(self.outputs().len());
        let session = |module, names| Model(self.0.sibling(module, names)?.into()).session();
        Ok(Tape {
            forward: session(halves.forward, outputs)?,
            backward: session(halves.backward, gradients)?,
            cotangents,
            output_count: outputs.len(),
            recorded: None,
        })
    }
}

impl Tape {
    /// As [`Session::run`]. What an earlier call saved is forgotten.
    pub fn forward<'a, N: AsRef<str>, I: Into<Input<'a>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Outputs> {
        let mut all = self.recorded.take().unwrap_or_default();
        self.forward.run_named(inputs, &mut all)?;
        let (ports, tensors) = (&all.ports[..self.output_count], &all.tensors[..self.output_count]);
        let outputs = Outputs { ports: ports.into(), tensors: tensors.to_vec() };
        self.recorded = Some(all);
        Ok(outputs)
    }

    /// The gradients at the last forward pass, from a cotangent for each output that takes one, by
    /// that output's name. It may be called again with other cotangents.
    pub fn backward<'a, N: AsRef<str>, I: Into<Input<'a>>>(
        &mut self,
        cotangents: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Outputs> {
        let recorded = self.recorded.as_ref();
        let recorded = recorded.ok_or_else(|| Error::input("no forward pass has succeeded"))?;
        let model = self.backward.model().clone();
        let (saved, given) = model.inputs().split_at(model.inputs().len() - self.cotangents.len());
        let saved = saved.iter().zip(&recorded.tensors[self.output_count..]);
        let mut inputs = Vec::from_iter(saved.map(|(port, tensor)| (port.name(), tensor.into())));
        for (name, cotangent) in cotangents {
            let (name, known) = (name.as_ref(), || self.cotangents.iter().map(String::as_str));
            let position = known().position(|own| own == name);
            let position = position.ok_or_else(|| Error::unknown("cotangent", name, known()))?;
            inputs.push((given[position].name(), cotangent.into()));
        }
        self.backward.run::<_, Input<'_>>(inputs)
    }

    /// As [`Session::seed`].
    pub fn seed(&mut self, seed: u64) {
        self.forward.seed(seed);
    }
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tape").field("model", self.forward.model()).finish_non_exhaustive()
    }
}

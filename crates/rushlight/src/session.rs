//! One caller's memory and state.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rushlight_runtime::Machine;

use crate::state::Store;
use crate::{Cancel, Error, Input, Limit, Model, Outputs, Port, Result, Tensor, TensorView};

/// Runs a [`Model`], in memory of its own. It stays usable after a run is refused.
pub struct Session {
    model: Model,
    pub(crate) machine: Machine,
    store: Arc<Mutex<Store>>,
    /// For each storage in the store, the graph input that it is, if this model has it.
    state_inputs: Vec<Option<usize>>,
}

/// State is plain bytes, which a panic in another session cannot make invalid.
fn lock(store: &Mutex<Store>) -> MutexGuard<'_, Store> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    pub(crate) fn new(model: &Model, store: Arc<Mutex<Store>>) -> Result<Session> {
        let first_input = model.inputs().iter().filter(|input| input.shape().is_some()).count();
        lock(&store).admit(&model.0.state, &model.0.constants)?;
        let mut state_inputs = Vec::new();
        for (input, state) in (first_input..).zip(&model.0.state) {
            let position = lock(&store).join(state)?;
            state_inputs.resize(state_inputs.len().max(position + 1), None);
            if state_inputs[position].replace(input).is_some() {
                return Err(Error::input(
                    "state cannot be shared: what is one storage in one model is two in the other",
                ));
            }
        }
        let mut machine = Machine::new(model.0.program.clone());
        machine.seed(RandomState::new().hash_one(0));
        machine.set_limit(model.0.options.limits.get(Limit::ArenaBytes));
        machine.stops.timeout = model.0.options.timeout;
        Ok(Session { model: model.clone(), machine, store, state_inputs })
    }

    pub(crate) fn store(&self) -> Arc<Mutex<Store>> {
        self.store.clone()
    }

    /// Runs the model on inputs given by name. One that was fixed at export may be left out.
    pub fn run<'a, N: AsRef<str>, I: Into<Input<'a>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Outputs> {
        let mut outputs = Outputs::new();
        self.run_named(inputs, &mut outputs)?;
        Ok(outputs)
    }

    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    pub(crate) fn run_named<'a, N: AsRef<str>, I: Into<Input<'a>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (N, I)>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let model = self.model.clone();
        let names = || model.inputs().iter().map(Port::name);
        let mut inputs = inputs.into_iter().map(|(name, input)| {
            let name = name.as_ref();
            let position = names()
                .position(|own| own == name)
                .ok_or_else(|| Error::unknown("input", name, names()))?;
            Ok((position, input.into()))
        });
        self.call(&mut inputs, outputs)
    }

    /// Runs the model on inputs in the order of [`Model::inputs`], and reuses the memory of
    /// `outputs`. Once sizes stop growing, this allocates nothing. After a refusal, `outputs` holds
    /// nothing of use.
    #[inline]
    pub fn run_into<'a, I: Into<Input<'a>>>(
        &mut self,
        inputs: impl IntoIterator<Item = I>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        self.call(&mut inputs.into_iter().map(Into::into).enumerate().map(Ok), outputs)
    }

    fn call(
        &mut self,
        inputs: &mut dyn Iterator<Item = Result<(usize, Input<'_>)>>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        if !Arc::ptr_eq(&outputs.ports, &self.model.0.outputs) {
            outputs.ports = self.model.0.outputs.clone();
            outputs.tensors.resize_with(outputs.ports.len(), Tensor::empty);
        }
        let mut store = (!self.state_inputs.is_empty()).then(|| lock(&self.store));
        let mut run = self.machine.start();
        if let Some(store) = &mut store {
            store.lend(&self.state_inputs, &mut run)?;
        }
        for input in inputs {
            let (position, input) = input?;
            input.give(&mut run, position).map_err(Error::of)?;
        }
        run.finish(&mut outputs.tensors, |tensor| &mut tensor.0).map_err(Error::of)
    }

    /// Starts random operators on a repeatable sequence, which is not PyTorch's.
    pub fn seed(&mut self, seed: u64) {
        self.machine.seed(seed);
    }

    /// Has runs stop once this request is made, at the end of the step that they are in. It takes
    /// the place of any earlier one.
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.machine.stops.cancel = Some(cancel.0.clone());
    }

    /// A copy of the state with a name from [`Model::state_names`].
    pub fn state(&self, name: &str) -> Result<Tensor> {
        lock(&self.store).get(name)
    }

    /// Replaces the state with this name. The dtype and shape must be the same.
    pub fn set_state(&mut self, name: &str, value: TensorView<'_>) -> Result<()> {
        lock(&self.store).set(name, value)
    }

    /// Returns the state with this name to its saved value.
    pub fn reset_state(&mut self, name: &str) -> Result<()> {
        lock(&self.store).reset_one(name)
    }

    /// Returns all state to its saved values.
    pub fn reset(&mut self) {
        lock(&self.store).reset();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("model", &self.model).finish_non_exhaustive()
    }
}

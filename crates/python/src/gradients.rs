//! Tapes and trainers, on flat arguments.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use rushlight::{Gradient, Input, Loss, Outputs, Port, Tensor, Training};

use crate::errors::{InputError, detached};
use crate::model::Model;
use crate::session::wrapped;
use crate::{arrays, values};

/// Something that takes a model's inputs. Its callers take turns.
struct Shared<T> {
    ports: Vec<Port>,
    inner: Mutex<T>,
}

impl<T: Send> Shared<T> {
    fn in_turn<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> rushlight::Result<R> + Send,
    ) -> PyResult<R> {
        detached(py, || work(&mut self.inner.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn call<R: Send>(
        &self,
        py: Python<'_>,
        inputs: &[Bound<'_, PyAny>],
        work: impl FnOnce(&mut T, Vec<(&str, Input<'_>)>) -> rushlight::Result<R> + Send,
    ) -> PyResult<R> {
        // SAFETY: `inputs` outlives the arguments.
        let mut arguments = unsafe { values::arguments(inputs, &self.ports) }?;
        self.in_turn(py, |inner| {
            let inputs = rushlight_foreign::inputs(&mut arguments, &self.ports)?;
            work(inner, self.ports.iter().map(Port::name).zip(inputs).collect())
        })
    }
}

fn handed(py: Python<'_>, outputs: Outputs, as_capsules: bool) -> PyResult<Vec<Bound<'_, PyAny>>> {
    outputs.into_tensors().into_iter().map(|own| wrapped(py, own.into(), as_capsules)).collect()
}

#[pyclass(frozen, module = "rushlight._native")]
pub struct Tape(Shared<rushlight::Tape>);

#[pymethods]
impl Tape {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        wrt: Vec<String>,
        cotangents: Vec<String>,
        seed: Option<u64>,
    ) -> PyResult<Tape> {
        let mut tape = detached(py, || model.0.tape(&Gradient::new(wrt).cotangents(cotangents)))?;
        seed.inspect(|&seed| tape.seed(seed));
        Ok(Tape(Shared { ports: model.0.inputs().to_vec(), inner: tape.into() }))
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<Bound<'py, PyAny>>,
        as_capsules: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        handed(py, self.0.call(py, &inputs, |tape, inputs| tape.forward(inputs))?, as_capsules)
    }

    fn backward<'py>(
        &self,
        py: Python<'py>,
        cotangents: Vec<(String, Bound<'py, PyAny>)>,
        as_capsules: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let copies =
            cotangents.iter().map(|(name, value)| Ok((name, values::copied(name, value)?)));
        let copies: Vec<(&String, Tensor)> = copies.collect::<PyResult<_>>()?;
        let named = copies.iter().map(|(name, value)| (name, value));
        handed(py, self.0.in_turn(py, |tape| tape.backward(named))?, as_capsules)
    }
}

/// The keywords of `Model.trainer`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    optimizer: String,
    learning_rate: f64,
    parameters: Option<Vec<String>>,
    loss: Option<String>,
    weight_decay: Option<f64>,
    momentum: Option<f64>,
    betas: Option<[f64; 2]>,
    epsilon: Option<f64>,
    loss_scale: Option<f64>,
    growth_interval: u32,
    seed: Option<u64>,
}

impl Settings {
    fn training(&self) -> PyResult<Training> {
        let unknown = |what: &str, name: &str, known: &str| {
            Err(InputError::new_err(format!("there is no {what} `{name}`; there are {known}")))
        };
        let mut own = match &*self.optimizer {
            "sgd" => Training::sgd(self.learning_rate),
            "adamw" => Training::adamw(self.learning_rate),
            other => return unknown("optimizer", other, "`sgd` and `adamw`"),
        };
        own = match self.loss.as_deref() {
            None => own,
            Some("cross_entropy") => own.loss(Loss::CrossEntropy),
            Some("mse") => own.loss(Loss::MeanSquaredError),
            Some(other) => return unknown("loss", other, "`cross_entropy` and `mse`"),
        };
        own = self.parameters.iter().fold(own, Training::parameters);
        own = self.weight_decay.into_iter().fold(own, Training::weight_decay);
        own = self.momentum.into_iter().fold(own, Training::momentum);
        own = self.epsilon.into_iter().fold(own, Training::epsilon);
        own = self.betas.into_iter().fold(own, |own, [first, second]| own.betas(first, second));
        let scaled = |own: Training, scale| own.loss_scaling(scale, self.growth_interval);
        Ok(self.loss_scale.into_iter().fold(own, scaled))
    }
}

#[pyclass(frozen, module = "rushlight._native")]
pub struct Trainer(Shared<rushlight::Trainer>);

#[pymethods]
impl Trainer {
    #[new]
    fn new(py: Python<'_>, model: &Model, settings: Settings) -> PyResult<Trainer> {
        let training = settings.training()?;
        let mut trainer = detached(py, || model.0.trainer(&training))?;
        settings.seed.inspect(|&seed| trainer.seed(seed));
        Ok(Trainer(Shared { ports: trainer.inputs().to_vec(), inner: trainer.into() }))
    }

    fn step(&self, py: Python<'_>, inputs: Vec<Bound<'_, PyAny>>) -> PyResult<f64> {
        self.0.call(py, &inputs, |trainer, inputs| trainer.step(inputs))
    }

    fn set_learning_rate(&self, py: Python<'_>, learning_rate: f64) -> PyResult<()> {
        self.0.in_turn(py, |trainer| trainer.set_learning_rate(learning_rate))
    }

    fn loss_scale(&self, py: Python<'_>) -> PyResult<f64> {
        self.0.in_turn(py, |trainer| Ok(trainer.loss_scale()))
    }

    fn updates(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.in_turn(py, |trainer| Ok(trainer.updates()))
    }

    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let weights = self.0.in_turn(py, |trainer| trainer.weights())?.into_iter();
        weights.map(|(name, value)| Ok((name, arrays::owning(py, value.into())?))).collect()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.0.in_turn(py, |trainer| trainer.save(path))
    }
}

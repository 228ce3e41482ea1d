//! Weights that are being trained.

use std::fmt;
use std::path::Path;

use rushlight_gradients::all_finite;
use rushlight_ir::{self as ir, Module, Type};
use rushlight_pt2::{WeightRole, WeightValue};

use super::{Loss, Scaling, Training, require_below};
use crate::gradient::Derived;
use crate::model::Compiled;
use crate::weights::weights_of;
use crate::{
    DType, Error, Gradient, Input, Model, Outputs, Port, Result, Session, Tensor, load, tensor_file,
};

/// Trains a copy of a model's weights. The model itself does not change.
///
/// ```no_run
/// use rushlight::{Loss, Model, Tensor, Training};
///
/// let model = Model::load("classifier.pt2")?;
/// let mut trainer = model.trainer(&Training::adamw(1e-3).loss(Loss::CrossEntropy))?;
/// let (x, classes) = (Tensor::new(&[0.5f32; 8], [2, 4])?, Tensor::new(&[1i64, 0], [2])?);
/// let loss = trainer.step([("x", &x), ("target", &classes)])?;
/// trainer.save("tuned.safetensors")?;
/// # Ok::<(), rushlight::Error>(())
/// ```
pub struct Trainer {
    /// Takes the weights and the loss's scale as inputs.
    gradients: Session,
    update: Session,
    scaling: Option<(Scaling, Session)>,
    inputs: Vec<Port>,
    weights: Vec<Weight>,
    outputs: Outputs,
    learning_rate: f64,
    updates: u64,
}

/// A weight that is an input of the gradients' model.
struct Weight {
    /// Those that are tied to it too.
    names: Vec<String>,
    value: Tensor,
    is_written: bool,
    /// The position of its gradient among the outputs, if it is trained.
    gradient: Option<usize>,
}

impl Model {
    /// Starts fine-tuning from this model's weights.
    pub fn trainer(&self, training: &Training) -> Result<Trainer> {
        training.check()?;
        let chosen = training.parameters.clone().map_or_else(|| float_parameters(&self.0), Ok)?;
        let mut derived = Derived::of(&self.0, &chosen)?;
        if let Some(loss) = training.loss {
            add_loss(&mut derived, loss)?;
        }
        let loss = Port::outputs(derived.graph.module()).into_iter().next();
        if !loss.is_some_and(|loss| is_one_float(&loss)) {
            return Err(Error::input(
                "the first output must be the loss, one float; export the model with its loss, or choose a built-in one",
            ));
        }
        let mut weights = weights_among(&derived, &chosen)?;
        let is_weight = |port: &Port| weights.iter().any(|own| own.has_name(port.name()));
        let mut inputs = Port::inputs(derived.graph.module());
        inputs.retain(|port| !is_weight(port));

        let mut trained = Vec::from_iter(
            weights.iter_mut().filter(|own| chosen.iter().any(|name| own.has_name(name))),
        );
        let gradient = Gradient::new(trained.iter().map(|weight| &weight.names[0]));
        let first_gradient = derived.outputs.len();
        let flows = derived.differentiate(&gradient.cotangents(derived.outputs[..1].to_vec()))?;
        // As in PyTorch, a weight that the loss does not depend on does not even decay.
        for (position, weight) in trained.iter_mut().enumerate() {
            weight.gradient = flows[position].then_some(first_gradient + position);
        }
        let types =
            Vec::from_iter(trained.iter().filter(|own| own.gradient.is_some()).map(|own| own.ty()));
        if types.is_empty() {
            return Err(Error::input("the loss depends on none of the weights to be trained"));
        }

        let session = |module: Module| Model(self.0.sibling(module, &[])?.into()).session();
        let with_check = |scaling| Ok((scaling, session(all_finite(&types))?));
        let mut update = session(training.optimizer.update(training.weight_decay, &types))?;
        // Stopping it midway would leave some weights a step ahead of the others.
        update.machine.stops.timeout = None;
        Ok(Trainer {
            gradients: session(derived.graph.finish())?,
            update,
            scaling: training.scaling.map(with_check).transpose()?,
            inputs,
            weights,
            outputs: Outputs::new(),
            learning_rate: training.learning_rate,
            updates: 0,
        })
    }
}

fn float_parameters(model: &Compiled) -> Result<Vec<String>> {
    let mut program = load::read(&model.archive, &model.options)?;
    let floats = weights_of(&mut program).filter(|weight| {
        weight.role == WeightRole::Parameter
            && matches!(&weight.value, WeightValue::Plain(value) if value.dtype().is_float())
    });
    Ok(floats.map(|weight| weight.name.clone()).collect())
}

fn add_loss(derived: &mut Derived, loss: Loss) -> Result<()> {
    let classes = |scores: &Type| {
        let sizes = scores.shape.iter().enumerate();
        let others = sizes.filter(|&(axis, _)| axis != usize::from(scores.rank() > 1));
        Type::new(ir::DType::I64, others.map(|(_, size)| size))
    };
    derived.outputs.insert(0, "loss".into());
    match loss {
        Loss::CrossEntropy => derived.graph.add_loss("cross_entropy_loss", "target", classes),
        Loss::MeanSquaredError => derived.graph.add_loss("mse_loss", "target", Type::clone),
    }
    .map_err(|fault| Error::input(format!("the loss does not fit the model: {fault}")))
}

fn is_one_float(port: &Port) -> bool {
    port.dtype().is_some_and(|dtype| dtype.inner().is_float())
        && port.shape().is_some_and(|shape| shape.iter().all(|size| size.fixed() == Some(1)))
}

/// The weights that are inputs of a derived graph, which must include the chosen ones.
fn weights_among(derived: &Derived, chosen: &[String]) -> Result<Vec<Weight>> {
    let ports = Port::inputs(derived.graph.module());
    let copy = |(names, value): (&[String], &ir::Tensor)| {
        let is_written = ports.iter().any(|port| port.name() == names[0] && port.is_written());
        Ok(Weight {
            names: names.to_vec(),
            value: Tensor::of_constant(value)?,
            is_written,
            gradient: None,
        })
    };
    let weights = derived.graph.weights().map(copy).collect::<Result<Vec<_>>>()?;
    for name in chosen {
        let weight = weights.iter().find(|weight| weight.has_name(name));
        let dtype = weight.ok_or_else(|| derived.unknown("weight", name))?.value.dtype();
        if !dtype.inner().is_float() {
            return Err(Error::input(format!(
                "`{name}` is {dtype}, and only real floats are trained"
            )));
        }
    }
    Ok(weights)
}

impl Weight {
    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    fn ty(&self) -> Type {
        Type::new(self.value.dtype().inner(), self.value.shape().iter().copied())
    }
}

impl Trainer {
    /// The model's inputs, and then `target` if there is a built-in loss.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// Takes one step on a batch given by name, and gives the loss before it.
    pub fn step<'a, N: AsRef<str>, I: Into<Input<'a>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<f64> {
        let model = self.gradients.model().clone();
        let seed = model.inputs().last().expect("the loss has a cotangent");
        let (scale, ones) = (self.loss_scale(), vec![1; seed.shape().unwrap_or_default().len()]);
        let cotangent = Tensor::new(&[scale], ones)?.cast(seed.dtype().unwrap_or(DType::F64))?;
        let mut given = vec![(seed.name(), Input::from(&cotangent))];
        for (name, input) in inputs {
            let (name, known) = (name.as_ref(), || self.inputs.iter().map(Port::name));
            let name = known()
                .find(|own| *own == name)
                .ok_or_else(|| Error::unknown("input", name, known()))?;
            given.push((name, input.into()));
        }
        for Weight { names, value, is_written, .. } in &mut self.weights {
            match is_written {
                true => given.push((&names[0], value.into())),
                false => {
                    let value = &*value;
                    given.extend(names.iter().map(|name| (&**name, value.into())));
                }
            }
        }
        self.gradients.run_named(given, &mut self.outputs)?;
        self.apply_gradients(scale)?;
        Ok(self.outputs.get(0)?.cast(DType::F64)?.as_slice()?[0])
    }

    fn apply_gradients(&mut self, scale: f64) -> Result<()> {
        let gradients = self.weights.iter().filter_map(|weight| weight.gradient);
        let gradients = Vec::from_iter(gradients.map(|position| &self.outputs.tensors[position]));
        let mut verdict = Outputs::new();
        if let Some((scaling, check)) = &mut self.scaling {
            check.run_into(gradients.iter().copied(), &mut verdict)?;
            let is_finite = verdict.get(0)?.as_slice()?[0];
            scaling.observe(is_finite);
            if !is_finite {
                return Ok(());
            }
        }
        self.updates += 1;
        let settings = [self.learning_rate, scale, self.updates as f64];
        let settings = settings
            .map(|value| Tensor::new(&[value], []))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let trained = self.weights.iter_mut().filter(|weight| weight.gradient.is_some());
        let read = settings.iter().chain(gradients).map(Input::from);
        self.update.run_into(read.chain(trained.map(|own| (&mut own.value).into())), &mut verdict)
    }

    /// Applies from the next step on.
    pub fn set_learning_rate(&mut self, learning_rate: f64) -> Result<()> {
        require_below("the learning rate", learning_rate, f64::INFINITY)?;
        self.learning_rate = learning_rate;
        Ok(())
    }

    /// What the next step multiplies the loss by. It is 1 without loss scaling.
    pub fn loss_scale(&self) -> f64 {
        self.scaling.as_ref().map_or(1.0, |(scaling, _)| scaling.scale.into())
    }

    /// The number of steps so far, without those that loss scaling skipped.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// As [`Session::seed`].
    pub fn seed(&mut self, seed: u64) {
        self.gradients.seed(seed);
    }

    /// A copy of every parameter and persistent buffer as it is now: PyTorch's `state_dict()`.
    pub fn weights(&self) -> Result<Vec<(String, Tensor)>> {
        let model = self.gradients.model();
        let mut program = load::read(&model.0.archive, &model.0.options)?;
        let current = |weight: &mut rushlight_pt2::Weight| {
            let name = weight.name.clone();
            let value = match (self.weights.iter().find(|own| own.has_name(&name)), &weight.value) {
                (Some(own), _) => own.value.clone(),
                _ if model.state_names().any(|own| own == name) => self.gradients.state(&name)?,
                (_, WeightValue::Plain(saved)) => Tensor::of_constant(saved)?,
                (_, WeightValue::Subclass { class, .. }) => {
                    return Err(Error::unsupported(format!(
                        "`{name}` is a {class}, not a plain tensor"
                    )));
                }
            };
            Ok((name, value))
        };
        weights_of(&mut program)
            .filter(|own| own.role != WeightRole::Constant)
            .map(current)
            .collect()
    }

    /// Writes [`Trainer::weights`] as a safetensors file, whole or not at all. The command line's
    /// `--weights` and PyTorch's `load_state_dict` both take it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let weights = self.weights()?;
        let named = Vec::from_iter(weights.iter().map(|(name, value)| (&**name, value)));
        tensor_file::replace(path.as_ref(), &tensor_file::encode(&named)?)
    }

    /// Compiles the saved program with [`Trainer::weights`].
    pub fn model(&self) -> Result<Model> {
        let Compiled { archive, options, .. } = &*self.gradients.model().0;
        let (mut options, weights) = (options.clone(), self.weights()?);
        options.weights.retain(|(name, _)| weights.iter().all(|(own, _)| own != name));
        let options =
            weights.into_iter().fold(options, |all, (name, value)| all.weight(&name, value));
        Model::compile(archive.clone(), options)
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}

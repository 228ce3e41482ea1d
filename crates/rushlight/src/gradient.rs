//! Gradients, as models of their own.

use rushlight_gradients::{Differentiable, Seed};
use rushlight_pt2::WeightValue;

use crate::model::Compiled;
use crate::weights::weights_of;
use crate::{Error, Model, Port, Result, load};

/// Which gradients [`Model::differentiate`] computes.
#[derive(Clone, Debug)]
pub struct Gradient {
    pub(crate) wrt: Vec<String>,
    pub(crate) cotangents: Option<Vec<String>>,
    pub(crate) keeps_outputs: bool,
}

pub(crate) fn owned(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().into()).collect()
}

impl Gradient {
    /// The gradient of the sum of the first output, for each of these inputs, parameters or buffers.
    pub fn new(wrt: impl IntoIterator<Item = impl AsRef<str>>) -> Gradient {
        Gradient { wrt: owned(wrt), cotangents: None, keeps_outputs: true }
    }

    /// A vector-Jacobian product instead: each of these outputs gets a cotangent, and the others
    /// count as zero.
    pub fn cotangents(self, outputs: impl IntoIterator<Item = impl AsRef<str>>) -> Gradient {
        Gradient { cotangents: Some(owned(outputs)), ..self }
    }

    /// Leaves out the model's own outputs, and the work that only they need.
    pub fn without_outputs(self) -> Gradient {
        Gradient { keeps_outputs: false, ..self }
    }
}

/// A model's graph after some differentiations, and the names of its outputs.
pub(crate) struct Derived {
    pub graph: Differentiable,
    pub outputs: Vec<String>,
    /// How often it has been differentiated.
    order: usize,
    /// The names of the model's inputs and weights.
    names: Vec<String>,
}

impl Derived {
    /// Repeats what made `model`, with the weights among `wrt` ready to have gradients too.
    pub fn of(model: &Compiled, wrt: &[String]) -> Result<Derived> {
        let mut program = load::read(&model.archive, &model.options)?;
        let mut names = Vec::from_iter(model.inputs.iter().map(|input| input.name().into()));
        let state_names = Vec::from_iter(model.state.iter().flat_map(|state| &state.names));
        for weight in weights_of(&mut program) {
            weight.is_state = state_names.iter().any(|(name, _)| *name == weight.name);
            names
                .extend(matches!(weight.value, WeightValue::Plain(_)).then(|| weight.name.clone()));
        }
        let earlier = model.gradients.iter().flat_map(|gradient| &gradient.wrt);
        let is_weight = |name: &&String| model.inputs.iter().all(|input| input.name() != *name);
        let weights = Vec::from_iter(earlier.chain(wrt).filter(is_weight).map(String::as_str));
        let graph = Differentiable::lower(&program, model.toolchain.registry(), &weights);
        let graph = graph.map_err(Error::unsupported)?;
        let outputs = (0..graph.module().result_count).map(|at| at.to_string()).collect();
        let mut derived = Derived { graph, outputs, order: 0, names };
        model
            .gradients
            .iter()
            .try_for_each(|gradient| derived.differentiate(gradient).map(drop))?;
        Ok(derived)
    }

    pub fn unknown(&self, what: &str, name: &str) -> Error {
        Error::unknown(what, name, self.names.iter().map(String::as_str))
    }

    /// Says, for each gradient, whether anything flows to it.
    pub fn differentiate(&mut self, gradient: &Gradient) -> Result<Vec<bool>> {
        self.order += 1;
        let order = if self.order == 1 { String::new() } else { self.order.to_string() };
        for names in [&gradient.wrt].into_iter().chain(&gradient.cotangents) {
            if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) {
                return Err(Error::input(format!("`{}` is named twice", names[at])));
            }
        }
        let inputs = Port::inputs(self.graph.module());
        for name in &gradient.wrt {
            let port = inputs.iter().find(|input| input.name() == name);
            require_floats(name, port.ok_or_else(|| self.unknown("input or weight", name))?)?;
        }
        let seed = |name: &String, input| {
            let known = self.outputs.iter().map(String::as_str);
            let result = self.outputs.iter().position(|own| own == name);
            let result = result.ok_or_else(|| Error::unknown("output", name, known))?;
            require_floats(name, &Port::outputs(self.graph.module())[result])?;
            Ok(Seed { result, input })
        };
        let seeds = match &gradient.cotangents {
            None => vec![seed(self.outputs.first().unwrap_or(&"0".into()), None)?],
            Some(names) => {
                let given = |name| seed(name, Some(format!("cotangent{order}.{name}")));
                names.iter().map(given).collect::<Result<_>>()?
            }
        };
        let wrt = Vec::from_iter(gradient.wrt.iter().map(String::as_str));
        let flows = self.graph.differentiate(&wrt, &seeds, gradient.keeps_outputs);
        self.outputs.retain(|_| gradient.keeps_outputs);
        self.outputs.extend(wrt.iter().map(|name| format!("grad{order}.{name}")));
        flows.map_err(Error::unsupported)
    }
}

fn require_floats(name: &str, port: &Port) -> Result<()> {
    match port.dtype().filter(|dtype| port.shape().is_some() && !dtype.inner().is_integral()) {
        Some(_) => Ok(()),
        None => Err(Error::input(format!(
            "`{name}` is {port}, and only a tensor of real or complex floats has a gradient"
        ))),
    }
}

impl Model {
    /// A model that also computes gradients.
    ///
    /// It takes this model's inputs, and then `cotangent.NAME` for each output that has a cotangent.
    /// It gives this model's outputs, and then `grad.NAME` for each input or weight that was asked
    /// for. It can be differentiated again, and the new names then start with `cotangent2` and `grad2`.
    ///
    /// ```no_run
    /// use rushlight::{Gradient, Model, TensorView};
    ///
    /// let energy = Model::load("energy.pt2")?;
    /// let mut session = energy.differentiate(&Gradient::new(["positions"]))?.session()?;
    /// let positions = [0.0, 0.0, 0.0, 1.1, 0.0, 0.0];
    /// let outputs = session.run([("positions", TensorView::new(&positions, [2, 3])?)])?;
    /// let slopes: &[f64] = outputs.named("grad.positions")?.as_slice()?;
    /// # Ok::<(), rushlight::Error>(())
    /// ```
    pub fn differentiate(&self, gradient: &Gradient) -> Result<Model> {
        let mut derived = Derived::of(&self.0, &gradient.wrt)?;
        derived.differentiate(gradient)?;
        derived.graph.bind_weights();
        let gradients = [&self.0.gradients[..], std::slice::from_ref(gradient)].concat();
        let compiled = self.0.sibling(derived.graph.finish(), &derived.outputs)?;
        Ok(Model(Compiled { gradients, ..compiled }.into()))
    }
}

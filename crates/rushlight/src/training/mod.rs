//! Fine-tuning.

mod scaling;
mod trainer;

use rushlight_gradients::Optimizer;

pub use trainer::Trainer;

use crate::gradient::owned;
use crate::{Error, Result};
use scaling::Scaling;

/// How [`Model::trainer`](crate::Model::trainer) changes the weights.
#[derive(Clone, Debug)]
pub struct Training {
    optimizer: Optimizer,
    learning_rate: f64,
    weight_decay: f64,
    parameters: Option<Vec<String>>,
    loss: Option<Loss>,
    scaling: Option<Scaling>,
    /// A setting that the optimiser does not have.
    stray: Option<&'static str>,
}

/// A loss for a model that was exported without one. It compares the first output with one more
/// input, `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// `torch.nn.functional.cross_entropy`: the output holds scores along axis 1, and the target
    /// holds int64 classes.
    CrossEntropy,
    /// `torch.nn.functional.mse_loss`: the target has the output's dtype and shape.
    MeanSquaredError,
}

impl Training {
    fn new(optimizer: Optimizer, learning_rate: f64, weight_decay: f64) -> Training {
        let (parameters, loss, scaling, stray) = (None, None, None, None);
        Training { optimizer, learning_rate, weight_decay, parameters, loss, scaling, stray }
    }

    /// As `torch.optim.SGD`, with its defaults.
    pub fn sgd(learning_rate: f64) -> Training {
        Training::new(Optimizer::Sgd { momentum: 0.0 }, learning_rate, 0.0)
    }

    /// As `torch.optim.AdamW`, with its defaults.
    pub fn adamw(learning_rate: f64) -> Training {
        Training::new(Optimizer::AdamW { betas: [0.9, 0.999], epsilon: 1e-8 }, learning_rate, 0.01)
    }

    /// The dotted names of the weights to train. The default is every parameter of real floats.
    pub fn parameters(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Training {
        Training { parameters: Some(owned(names)), ..self }
    }

    /// Without this, the model's first output is the loss.
    pub fn loss(self, loss: Loss) -> Training {
        Training { loss: Some(loss), ..self }
    }

    /// As the optimiser's argument of this name in PyTorch.
    pub fn weight_decay(self, weight_decay: f64) -> Training {
        Training { weight_decay, ..self }
    }

    /// For SGD.
    pub fn momentum(mut self, value: f64) -> Training {
        match &mut self.optimizer {
            Optimizer::Sgd { momentum } => *momentum = value,
            Optimizer::AdamW { .. } => self.stray = Some("momentum"),
        }
        self
    }

    /// For AdamW.
    pub fn betas(mut self, first: f64, second: f64) -> Training {
        match &mut self.optimizer {
            Optimizer::AdamW { betas, .. } => *betas = [first, second],
            Optimizer::Sgd { .. } => self.stray = Some("betas"),
        }
        self
    }

    /// For AdamW.
    pub fn epsilon(mut self, value: f64) -> Training {
        match &mut self.optimizer {
            Optimizer::AdamW { epsilon, .. } => *epsilon = value,
            Optimizer::Sgd { .. } => self.stray = Some("epsilon"),
        }
        self
    }

    /// Multiplies the loss by a scale and divides the gradients by it, so that small ones survive
    /// in 16 bits. A step with a gradient that is not finite is skipped and halves the scale, and
    /// `growth_interval` clean steps in a row double it. PyTorch's defaults are 65,536 and 2,000.
    pub fn loss_scaling(self, initial_scale: f64, growth_interval: u32) -> Training {
        Training { scaling: Some(Scaling::new(initial_scale, growth_interval)), ..self }
    }

    fn check(&self) -> Result<()> {
        if let Some(setting) = self.stray {
            return Err(Error::input(format!("this optimiser has no setting `{setting}`")));
        }
        require_below("the learning rate", self.learning_rate, f64::INFINITY)?;
        require_below("the weight decay", self.weight_decay, f64::INFINITY)?;
        match self.optimizer {
            Optimizer::Sgd { momentum } => require_below("the momentum", momentum, f64::INFINITY)?,
            Optimizer::AdamW { betas, epsilon } => {
                betas.iter().try_for_each(|&beta| require_below("a beta", beta, 1.0))?;
                require_below("epsilon", epsilon, f64::INFINITY)?;
            }
        }
        self.scaling.iter().try_for_each(Scaling::check)
    }
}

fn require_below(what: &str, value: f64, limit: f64) -> Result<()> {
    match (0.0..limit).contains(&value) {
        true => Ok(()),
        false => Err(Error::input(format!(
            "{what} is {value}, but it must be at least 0 and below {limit}"
        ))),
    }
}

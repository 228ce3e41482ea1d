//! One step of an optimiser, as a module.

use rushlight_ir::{
    Builder, DType, Module, Parameter, ParameterKind, Reduction, State, Tensor, Type, Var,
};

/// With the formulas of PyTorch's optimiser of the same name.
#[derive(Clone, Copy, Debug)]
pub enum Optimizer {
    Sgd { momentum: f64 },
    AdamW { betas: [f64; 2], epsilon: f64 },
}

impl Optimizer {
    /// How many running averages it keeps for each weight.
    fn moments(self) -> usize {
        match self {
            Optimizer::Sgd { momentum } => usize::from(momentum != 0.0),
            Optimizer::AdamW { .. } => 2,
        }
    }

    /// Takes the learning rate, the loss's scale and the step's number from 1, all float64, then
    /// the gradients, and then the weights, which it writes to. The moments are its state.
    pub fn update(self, decay: f64, weights: &[Type]) -> Module {
        let builder = &Builder::new(0);
        let settings =
            [(); 3].map(|()| builder.input(Type { dtype: DType::F64, shape: Vec::new() }));
        let [gradients, old] = [(); 2].map(|()| inputs(builder, weights));
        let (mut state, mut new_weights, mut new_moments) = (Vec::new(), Vec::new(), Vec::new());
        for (weight, gradient) in old.into_iter().zip(gradients) {
            let wide = Type { dtype: weight.dtype().compute(), shape: weight.shape() };
            let mut moments = inputs(builder, &vec![wide.clone(); self.moments()]);
            state
                .extend(moments.iter().map(|_| State { initial: zeros(&wide), names: Vec::new() }));
            let new =
                self.step(decay, settings, [weight, gradient].map(Var::widened), &mut moments);
            new_weights.push(new.cast(weight.dtype()));
            new_moments.extend(moments);
        }
        let arguments = settings.len() + 2 * weights.len();
        Module {
            graph: builder.finish(&[new_weights, new_moments].concat()),
            parameters: by_position(arguments),
            written: (arguments - weights.len()..arguments + state.len()).collect(),
            state,
            ..Module::default()
        }
    }

    fn step<'b>(
        self,
        decay: f64,
        [rate, scale, count]: [Var<'b>; 3],
        [weight, gradient]: [Var<'b>; 2],
        moments: &mut [Var<'b>],
    ) -> Var<'b> {
        let narrow = |factor: Var<'b>| factor.cast(weight.dtype());
        let gradient = gradient * narrow(scale.reciprocal());
        match self {
            Optimizer::Sgd { momentum } => {
                let mut direction = if decay == 0.0 { gradient } else { gradient + weight * decay };
                if let [velocity] = moments {
                    direction = *velocity * momentum + direction;
                    *velocity = direction;
                }
                weight - direction * narrow(rate)
            }
            Optimizer::AdamW { betas, epsilon } => {
                for (at, sample) in [gradient, gradient.square()].into_iter().enumerate() {
                    moments[at] = moments[at] * betas[at] + sample * (1.0 - betas[at]);
                }
                // The averages start from zero, and so fall short by these factors.
                let [first, second] = betas.map(|beta| -count.scalar(beta).pow(count) + 1);
                let spread = moments[1].sqrt() * narrow(second.rsqrt()) + epsilon;
                weight * narrow(-rate * decay + 1) - moments[0] / spread * narrow(rate / first)
            }
        }
    }
}

/// Takes tensors of these types, and says whether all their elements are finite.
pub fn all_finite(types: &[Type]) -> Module {
    let builder = &Builder::new(0);
    let mut total = builder.scalar(DType::F64, 0);
    for tensor in inputs(builder, types) {
        let largest = tensor.widened().abs().reduce_all(Reduction::Max);
        total = total.maximum(largest.cast(DType::F64));
    }
    let graph = builder.finish(&[total.lt(f64::INFINITY)]);
    Module { graph, parameters: by_position(types.len()), result_count: 1, ..Module::default() }
}

fn inputs<'b>(builder: &'b Builder, types: &[Type]) -> Vec<Var<'b>> {
    types.iter().map(|ty| builder.input(ty.clone())).collect()
}

fn by_position(count: usize) -> Vec<Parameter> {
    let parameter = |at: usize| Parameter { name: at.to_string(), kind: ParameterKind::Tensor(at) };
    (0..count).map(parameter).collect()
}

fn zeros(ty: &Type) -> Tensor {
    let zero = Tensor::from_values(ty.dtype, &[], &vec![0u8; ty.dtype.size()]);
    let layout = zero.layout().reshaped(&vec![1.into(); ty.rank()]);
    let zeros = layout.and_then(|layout| zero.with_layout(&layout.expanded(&ty.shape)));
    zeros.expect("a weight's sizes are known")
}

use rushlight_kernels::{Activation, Cpu, Epilogue, Isa, Rows};

/// Every instruction set on two threads, and the best one also on one and on three.
pub fn cpus() -> Vec<Cpu> {
    let each = Isa::available().into_iter().map(|isa| Cpu::new(Some(isa), 2));
    each.chain([Cpu::new(None, 1), Cpu::new(None, 3)]).collect()
}

/// A seeded linear congruential generator.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as u32
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.bits() as usize % limit
    }

    pub fn coin(&mut self) -> bool {
        self.below(2) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Values between -1 and 1.
    pub fn values(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.bits() as i32 as f32 / i32::MAX as f32).collect()
    }
}

pub fn garbage(len: usize) -> Vec<f32> {
    vec![f32::NAN; len]
}

/// The fewest elements that hold a strided array.
pub fn extent(sizes: &[usize], strides: &[usize]) -> usize {
    if sizes.contains(&0) {
        return 0;
    }
    1 + sizes.iter().zip(strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>()
}

/// The tolerance is absolute for small values and relative for large ones. NaN and infinities must match.
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64, case: impl std::fmt::Debug) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let actual = f64::from(actual);
        let same = actual == expected || actual.is_nan() && expected.is_nan();
        let close = expected.is_finite()
            && (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(same || close, "element {index} is {actual}, not {expected}, in {case:?}");
    }
}

pub const RELU: Activation = Activation::Clamp { min: 0.0, max: f32::INFINITY };

pub const ACTIVATIONS: [Activation; 10] = [
    Activation::None,
    RELU,
    Activation::Clamp { min: -0.5, max: 0.25 },
    Activation::HardSwish,
    Activation::HardSigmoid,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Silu,
    Activation::Sigmoid,
    Activation::Tanh,
];

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::None => x,
        Activation::Clamp { min, max } => x.clamp(min.into(), max.into()),
        Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Activation::HardSigmoid => (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Activation::Gelu => 0.5 * x * (1.0 + libm::erf(x / 2f64.sqrt())),
        Activation::GeluTanh => {
            0.5 * x
                * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Silu => x * sigmoid(x),
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => x.tanh(),
    }
}

/// A random epilogue, which owns its operands.
pub struct OwnedEpilogue {
    bias: Option<Vec<f32>>,
    residual: Option<Vec<f32>>,
    stride: usize,
    activation: Activation,
}

impl OwnedEpilogue {
    pub fn random(random: &mut Random, rows: usize, columns: usize) -> Self {
        let stride = random.pick(&[0, columns, columns + 3]);
        OwnedEpilogue {
            bias: random.coin().then(|| random.values(columns)),
            residual: random.coin().then(|| random.values(extent(&[rows, columns], &[stride, 1]))),
            stride,
            activation: if random.coin() { random.pick(&ACTIVATIONS) } else { Activation::None },
        }
    }

    pub fn borrow(&self) -> Epilogue<'_> {
        let residual = self.residual.as_deref().map(|data| Rows { data, stride: self.stride });
        Epilogue { bias: self.bias.as_deref(), residual, activation: self.activation }
    }

    pub fn apply(&self, product: f64, row: usize, column: usize) -> f64 {
        let bias = self.bias.as_ref().map_or(0.0, |bias| bias[column]);
        let residual = self.residual.as_ref().map_or(0.0, |data| data[row * self.stride + column]);
        activate(self.activation, product + f64::from(bias) + f64::from(residual))
    }
}

/// Every index of an array of `sizes`, in row-major order.
pub fn indices<const N: usize>(sizes: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..sizes.iter().product()).map(move |mut flat: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], flat) = (flat % sizes[axis], flat / sizes[axis]);
        }
        index
    })
}

/// The dot product of `len` elements of each slice, taken with its stride.
pub fn dot(
    len: usize,
    (a, a_start, a_stride): (&[f32], usize, usize),
    (b, b_start, b_stride): (&[f32], usize, usize),
) -> f64 {
    let (mut sum, mut index) = (0.0, 0);
    while index < len {
        sum += a[a_start + index * a_stride] as f64 * b[b_start + index * b_stride] as f64;
        index += 1;
    }
    sum
}

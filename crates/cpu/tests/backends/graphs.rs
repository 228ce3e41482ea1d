//! Random graphs of float32 values near 1, shaped like the layers of real models.

use std::cell::Cell;

use rushlight_ir::{
    self as ir, Builder, DType, Function, Module, Parameter, ParameterKind, Reduction, Size,
    Symbol, Tensor, Type, Var, Window,
};

pub const MOST_ELEMENTS: i64 = 12_000;
const SIZES: [usize; 10] = [1, 2, 3, 4, 6, 7, 8, 16, 17, 40];

pub struct Sample {
    pub module: Module,
    /// The inputs of several calls, whose sizes differ.
    pub calls: Vec<Vec<Tensor>>,
}

impl Sample {
    pub fn new(seed: u64, steps: usize) -> Sample {
        Sample::grown(seed, steps, |grower, x, earlier| grower.step(x, earlier))
    }

    /// `step` makes a value from a recent one and all the earlier ones, of which the first is an input.
    pub fn grown(
        seed: u64,
        steps: usize,
        step: impl for<'b> Fn(&Grower<'b>, Var<'b>, &[Var<'b>]) -> Option<Var<'b>>,
    ) -> Sample {
        let builder = Builder::new(1);
        let grower = Grower::new(&builder, seed);
        let mut shape = vec![usize::MAX];
        while shape.iter().product::<usize>() > 2000 {
            shape = Vec::from_iter((0..2 + grower.below(3)).map(|_| grower.pick(&SIZES)));
        }
        let mut ty = Type::new(DType::F32, shape.clone());
        let varying = grower.below(2 * shape.len());
        if varying < shape.len() {
            ty.shape[varying] = Symbol::integer(0, "n", 1..=64, shape[varying] as i64).into();
        }
        let mut values = vec![builder.input(ty.clone()), builder.input(ty)];
        while values.len() < 2 + steps {
            let x = values[values.len() - 1 - grower.pick(&[0, 0, 0, 1])];
            values.extend(step(&grower, x, &values).filter(|y| y.count().hint() <= MOST_ELEMENTS));
        }
        let outputs = [values[values.len() - 1], grower.pick(&values)];
        let outputs = &outputs[..1 + grower.below(2)];
        assert_eq!(builder.take_fault(), None);

        let mut call = |size: Option<usize>| {
            shape.get_mut(varying).into_iter().zip(size).for_each(|(own, size)| *own = size);
            vec![grower.tensor(&shape, 1.0), grower.tensor(&shape, 1.0)]
        };
        let calls = vec![call(None), call(Some(1 + grower.below(5)))];
        let parameter = |at| Parameter { name: format!("x{at}"), kind: ParameterKind::Tensor(at) };
        let module = Module {
            graph: builder.finish(outputs),
            parameters: (0..2).map(parameter).collect(),
            result_count: outputs.len(),
            symbol_count: builder.symbol_count(),
            ..Module::default()
        };
        Sample { module, calls }
    }
}

pub struct Grower<'b> {
    pub builder: &'b Builder,
    state: Cell<u64>,
}

impl<'b> Grower<'b> {
    pub fn new(builder: &'b Builder, seed: u64) -> Grower<'b> {
        Grower { builder, state: Cell::new(seed) }
    }

    pub fn below(&self, limit: usize) -> usize {
        self.state
            .update(|s| s.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
        (self.state.get() >> 33) as usize % limit
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn flip(&self) -> bool {
        self.below(2) == 0
    }

    pub fn tensor(&self, shape: &[usize], scale: f32) -> Tensor {
        let values = (0..shape.iter().product()).map(|_| self.below(2001) as f32 / 1e3 - 1.0);
        Tensor::from_values(DType::F32, shape, &Vec::from_iter(values.map(|value| value * scale)))
    }

    fn constant(&self, shape: &[usize], scale: f32) -> Var<'b> {
        self.builder.constant(self.tensor(shape, scale))
    }

    /// Weights that are mostly constant, and sometimes depend on `x`.
    fn weights(&self, shape: &[usize], depth: usize, x: Var<'b>) -> Var<'b> {
        let weights = self.constant(shape, (depth as f32).sqrt().recip());
        match self.below(5) {
            0 => weights * x.reduce_all(Reduction::Max).unary(Function::Sigmoid),
            _ => weights,
        }
    }

    /// Something that broadcasts against `x`.
    fn partner(&self, x: Var<'b>, earlier: &[Var<'b>]) -> Var<'b> {
        let axis = self.below(x.rank());
        match (self.below(4), x.size(axis).known_usize()) {
            (0, _) => self.constant(&[], 1.0),
            (1, Some(size)) => self.constant(&[size], 1.0).along(axis, x.rank()),
            (2, _) => x.mean_keeping(&[axis]),
            _ => self.like(x, earlier),
        }
    }

    pub fn like(&self, x: Var<'b>, earlier: &[Var<'b>]) -> Var<'b> {
        self.pick(&Vec::from_iter(earlier.iter().copied().filter(|y| y.shape() == x.shape())))
    }

    pub fn step(&self, x: Var<'b>, earlier: &[Var<'b>]) -> Option<Var<'b>> {
        match self.below(8) {
            0..3 => Some(self.elementwise(x, earlier)),
            3..5 => self.movement(x, earlier),
            5 => self.windowed(x),
            _ => self.layer(x, earlier),
        }
    }

    fn elementwise(&self, x: Var<'b>, earlier: &[Var<'b>]) -> Var<'b> {
        use Function::*;
        let other = self.partner(x, earlier);
        match self.below(8) {
            0 | 1 => x.unary(self.pick(&[
                Neg,
                Abs,
                Tanh,
                Sigmoid,
                Gelu,
                GeluTanh,
                Silu,
                HardSwish,
                HardSigmoid,
                Erf,
                Sin,
            ])),
            2 => x / (other.unary(Abs) + 0.5),
            3 => x.where_(earlier[0].reduce_all(Reduction::Max).gt(0.9), other),
            4 => other.binary(self.pick(&[Add, Sub, Mul]), x),
            _ => x.binary(self.pick(&[Add, Add, Sub, Mul, Max, Min]), other),
        }
    }

    fn movement(&self, x: Var<'b>, earlier: &[Var<'b>]) -> Option<Var<'b>> {
        let axis = self.below(x.rank());
        let size: Size = x.size(axis);
        Some(match self.below(9) {
            0 | 1 => x.transpose(axis, self.below(x.rank())),
            2 if axis + 1 < x.rank() => x.merge(axis..axis + 2),
            3 if x.rank() < 5 => {
                let size = size.known_usize()?;
                let inner = (1..=1 + self.below(size)).rfind(|inner| size % inner == 0)?;
                x.split_axis(axis, &[(size / inner).into(), inner.into()])
            }
            4 => x.narrow(axis, &size - 1, 1),
            5 => {
                let (start, step) = (self.below(size.known_usize()?), 1 + self.below(2));
                x.slice(axis, start, (size - start).ceil_div(step), step)
            }
            6 => self.builder.concat(&[self.like(x, earlier), x], axis),
            7 => x.update_slice(axis, 0, 1, self.like(x, earlier).narrow(axis, &size - 1, 1)),
            8 => x.flip(axis),
            _ => return None,
        })
    }

    fn windowed(&self, x: Var<'b>) -> Option<Var<'b>> {
        let axes = x.rank().checked_sub(2).filter(|&axes| axes > 0)?;
        let each = |choices: &[usize]| Vec::from_iter((0..axes).map(|_| self.pick(choices)));
        let (size, stride, dilation) = match self.below(3) {
            0 => (each(&[1]), each(&[1]), each(&[1])),
            1 => (each(&[3]), each(&[1]), each(&[1])),
            _ => (each(&[1, 2, 3, 5]), each(&[1, 2]), each(&[1, 1, 2])),
        };
        let padding = Vec::from_iter(size.iter().zip(&dilation).map(|(n, by)| (n - 1) * by / 2));
        let spatial = Vec::from_iter((0..axes).map(|at| x.size(2 + at).ceil_div(stride[at])));
        let window = Window { size, stride, dilation, padding };
        if self.below(4) == 0 {
            let is_never_empty = window.dilation.iter().all(|&dilation| dilation == 1);
            let largest = if is_never_empty { Reduction::Max } else { Reduction::Sum };
            return Some(x.pool(self.pick(&[largest, Reduction::Sum]), window, &spatial));
        }
        let channels = x.size(1).known_usize().filter(|&channels| channels <= 40)?;
        let groups = self.pick(&[1, 1, channels, 2 - channels % 2]);
        let outputs = groups * if groups > 2 { self.pick(&[1, 1, 2]) } else { self.pick(&SIZES) };
        let shape = [&[outputs, channels / groups], &window.size[..]].concat();
        let weights = self.weights(&shape, shape[1..].iter().product(), x);
        Some(x.convolution(weights, window, groups, &spatial))
    }

    fn layer(&self, x: Var<'b>, earlier: &[Var<'b>]) -> Option<Var<'b>> {
        let (axis, other) = (self.below(x.rank()), self.like(x, earlier));
        let columns = x.size(x.last_axis()).known_usize().filter(|&columns| columns <= 200);
        let project = |width: usize| Some(x.matmul(self.weights(&[columns?, width], columns?, x)));
        Some(match self.below(11) {
            0 | 1 if x.rank() > 1 => project(self.pick(&[columns?, self.pick(&SIZES)]))?,
            2 if x.rank() > 1 => {
                let width = self.pick(&SIZES);
                let [gate, value] = [project(width)?, project(width)?];
                (gate + self.constant(&[width], 1.0)).unary(Function::Silu) * value
            }
            3 if x.rank() > 1 => x.matmul(other.transposed()) / x.size(x.last_axis()),
            4 => x.softmax(self.flip(), axis),
            5 => {
                let [weight, bias] =
                    [self.constant(&[columns?], 1.0), self.constant(&[columns?], 1.0)];
                let (weight, bias) = (self.flip().then_some(weight), self.flip().then_some(bias));
                x.normalize(self.flip(), 0.1.into(), weight, bias)
            }
            6 => x.reduce_keeping(self.pick(&[Reduction::Max, Reduction::Min]), &[axis]),
            7 if x.rank() > 2 && axis > 0 => x.mean_keeping(&[axis - 1, axis]).squeeze(axis),
            8 | 9 if (2..5).contains(&x.rank()) => {
                self.attention(x.with_rank(4), other.with_rank(4))
            }
            10 if x.rank() == 3 => {
                let (cell, size) = (self.pick(&[ir::Cell::Lstm, ir::Cell::Gru]), self.pick(&SIZES));
                let gates = cell.gates() * size;
                let state = self.builder.full(DType::F32, &[x.size(1), size.into()], 0.25);
                let states = &[state; 2][..cell.gates() - 2];
                let (weight, bias) =
                    (self.weights(&[gates, size], size, x), self.constant(&[gates], 1.0));
                project(gates)?.recurrent(cell, self.flip(), weight, bias, states)[0]
            }
            _ => return None,
        })
    }

    fn attention(&self, query: Var<'b>, key: Var<'b>) -> Var<'b> {
        let [rows, columns] = [2, 3].map(|axis| self.builder.positions(key.size(2), axis, 4));
        let (keeps, offsets) = (rows.ge(columns - 2), (rows - columns).cast(DType::F32) / -8.0);
        let (value, scale) = (key.unary(Function::Tanh), 0.125);
        if self.flip() {
            let mask = self.pick(&[None, Some(keeps), Some(offsets)]);
            return query.attention(key, value, mask, mask.is_none() && self.flip(), scale.into());
        }
        let scores = query.matmul(key.transposed());
        let scores = match self.below(4) {
            0 => scores,
            1 => scores / 8.0 + offsets,
            2 => (scores * scale).where_(keeps, f64::NEG_INFINITY),
            _ => (scores * scale + offsets).where_(keeps, -1e4),
        };
        scores.softmax(false, 3).matmul(value)
    }
}

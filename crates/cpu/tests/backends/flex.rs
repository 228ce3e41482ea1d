//! FlexAttention and block counts with random functions, and the same work on all pairs.

use std::sync::Arc;

use rushlight_ir::{
    Attended, Builder, DType, FlexAttention, Function, Indexing, Module, Op, Size, Tensor, Type,
    Var,
};

use crate::graphs::Grower;

/// Grows values that broadcast to `[batch, heads, queries, keys]`.
struct Pairs<'b> {
    random: Grower<'b>,
    shape: [usize; 4],
}

fn sizes(shape: &[usize]) -> Vec<Size> {
    shape.iter().map(|&size| size.into()).collect()
}

impl<'b> Pairs<'b> {
    /// `least` is the shortest length.
    fn new(builder: &'b Builder, seed: u64, least: usize) -> Pairs<'b> {
        let random = Grower::new(builder, seed);
        let (queries, keys) = (
            random.pick(&[least, 1, 3, 5, 16, 37, 70, 70, 300]),
            random.pick(&[least, 1, 9, 9, 64, 64, 150, 150]),
        );
        Pairs { shape: [random.pick(&[1, 2]), random.pick(&[1, 2, 4]), queries, keys], random }
    }

    fn floats(&self, shape: &[usize]) -> Var<'b> {
        self.random.builder.constant(self.random.tensor(shape, 1.0))
    }

    fn below(&self, limit: usize, shape: &[usize]) -> Var<'b> {
        let values = (0..shape.iter().product()).map(|_: usize| self.random.below(limit) as i64);
        self.random.builder.constant(Tensor::from_values(
            DType::I64,
            shape,
            &Vec::from_iter(values),
        ))
    }

    fn block(&self) -> [usize; 2] {
        [(); 2].map(|()| self.random.pick(&[1, 5, 16, 64, 128]))
    }

    fn position(&self, axis: usize) -> Var<'b> {
        self.random.builder.positions(self.shape[axis], axis, 4)
    }

    fn integer(&self, depth: usize) -> Var<'b> {
        use Function::*;
        let (random, next) = (&self.random, || self.integer(depth - 1));
        match if depth == 0 { random.below(4) } else { 3 + random.below(9) } {
            0 => self.position(random.below(4)),
            1 => self.below(9, &self.shape.map(|size| random.pick(&[1, size]))) - 4,
            2 => random.builder.scalar(DType::I64, random.pick(&[-7, 0, 2, 30, 1_i64 << 55])),
            3 => self.position(2) - self.position(3),
            4 | 5 => next().binary(random.pick(&[Add, Sub, Mul, Max, Min, And, Or, Xor]), next()),
            6 => next().unary(random.pick(&[Neg, Abs, Sign, Not])),
            7 => {
                let divisor = next().remainder(5) * 2 + random.pick(&[-5, 1, 21]);
                next().binary(random.pick(&[Div, FloorDiv, Fmod, Remainder]), divisor)
            }
            8 => next().binary(random.pick(&[ShiftLeft, ShiftRight, Pow]), next().remainder(5) - 1),
            9 => next().where_(self.truth(depth - 1), next()),
            10 => next().cast(random.pick(&[DType::U8, DType::I8, DType::I32])).cast(DType::I64),
            _ => (next().cast(DType::F32) * 0.75)
                .cast(random.pick(&[DType::I32, DType::I64]))
                .cast(DType::I64),
        }
    }

    fn truth(&self, depth: usize) -> Var<'b> {
        use Function::*;
        let random = &self.random;
        match if depth == 0 { 0 } else { random.below(6) } {
            0..=2 => {
                self.integer(depth).binary(random.pick(&[Lt, Le, Eq, Ne]), self.integer(depth / 2))
            }
            3 => self
                .truth(depth - 1)
                .binary(random.pick(&[And, Or, Xor, Eq]), self.truth(depth - 1)),
            4 => !self.truth(depth - 1),
            _ => self.look_up(self.below(2, &[3, 11]).cast(DType::Bool), depth - 1),
        }
    }

    /// Some of the indices count from the end.
    fn look_up(&self, table: Var<'b>, depth: usize) -> Var<'b> {
        let indices =
            [0, 1].map(|axis| self.integer(depth).binary(Function::Fmod, table.size(axis)));
        table.index(Indexing { axis: 0, wraps: true }, &indices)
    }

    fn score(&self, x: Var<'b>, depth: usize) -> Var<'b> {
        let x = if depth == 0 { return x } else { self.score(x, depth - 1) };
        match self.random.below(6) {
            0 => x.tanh() * 2,
            1 => x + self.look_up(self.floats(&[3, 11]), depth),
            2 => x + self.integer(depth).remainder(7).cast(DType::F32) * 0.25,
            3 => x.where_(self.truth(depth), x.sin()),
            4 => x.where_(self.truth(depth), f64::NEG_INFINITY).maximum(-3),
            _ => {
                x * self
                    .floats(&self.shape.map(|size| self.random.pick(&[1, size])))
                    .cast(DType::BF16)
                    .cast(DType::F32)
            }
        }
    }

    fn finish(&self, results: &[Var<'b>]) -> Module {
        let builder = self.random.builder;
        let results = Vec::from_iter(results.iter().map(|x| x.cast(DType::F32).maximum(-99)));
        assert_eq!(builder.take_fault(), None);
        let (result_count, symbol_count) = (results.len(), builder.symbol_count());
        Module { graph: builder.finish(&results), result_count, symbol_count, ..Module::default() }
    }
}

pub fn attention(seed: u64, is_written_out: bool) -> Module {
    let builder = &Builder::new(0);
    let pairs = Pairs::new(builder, seed, 0);
    let ([batch, heads, queries, keys], random, block) =
        (pairs.shape, &pairs.random, pairs.block());
    let (key_heads, features) = (random.pick(&[1, heads]), random.pick(&[0, 1, 4, 4, 19, 19]));
    let blocks = [random.pick(&[1, batch]), random.pick(&[1, heads])];
    let blocks = [blocks, [queries.div_ceil(block[0]), keys.div_ceil(block[1])]].concat();
    let tensors = [
        pairs.floats(&[batch, heads, queries, features]),
        pairs.floats(&[batch, key_heads, keys, features]),
        pairs.floats(&[batch, key_heads, keys, random.pick(&[0, 1, 8, 8, 21, 21])]),
        pairs.below(3, &blocks).cast(DType::U8),
    ];
    let attended = Attended { tensors, scale: &0.5.into(), block };
    let products = attended.products(&attended.whole());
    let scores = pairs.score(products, random.below(3));
    let keeps = pairs.truth(random.below(3)).expand(&products.shape());
    let written_out = attended.results(&attended.whole(), scores, keeps);
    if is_written_out {
        return pairs.finish(&written_out);
    }
    let (score, of_score) = scores.as_pairwise(Some(products)).unwrap();
    let (mask, of_mask) = keeps.as_pairwise(None).unwrap();
    let op = Op::FlexAttention(Arc::new(FlexAttention { scale: 0.5.into(), block, score, mask }));
    let types: [Type; 3] = written_out.map(Var::ty);
    pairs.finish(&builder.node(op, &[&tensors[..], &of_score, &of_mask].concat(), types.into()))
}

/// As `create_block_mask` is traced.
pub fn block_counts(seed: u64) -> Module {
    let builder = &Builder::new(0);
    let pairs = Pairs::new(builder, seed, 1);
    let ([batch, heads, queries, keys], block) =
        (pairs.shape, pairs.block().map(|size| size.max(2)));
    let (down, across) = (queries.div_ceil(block[0]), keys.div_ceil(block[1]));
    let mask = pairs.truth(pairs.random.below(4)).expand(&sizes(&pairs.shape));
    let padded =
        mask.pad(3, 0, across * block[1] - keys, 0).pad(2, 0, down * block[0] - queries, 0);
    let cut = padded.reshape(&sizes(&[batch, heads, down, block[0], across, block[1]]));
    pairs.finish(&[cut.permute(&[0, 1, 2, 4, 3, 5]).cast(DType::I64).sum(&[4, 5])])
}

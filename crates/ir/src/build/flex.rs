//! FlexAttention and its gradient in plain primitives. Scores are held for a strip of queries at a
//! time, so memory grows only linearly with the length.

use super::{Builder, Var};
use crate::{BlockCounts, BlockState, DType, Expr, FlexAttention, Pairwise, Reduction, Size};

/// Up to this many queries are one strip, and need no loop.
const MOST_AT_ONCE: usize = 256;
const STRIP: usize = 128;

/// Some consecutive queries and keys.
pub struct Strip {
    /// The first query and the first key.
    pub starts: [Size; 2],
    pub lengths: [Size; 2],
}

impl Strip {
    /// The positions of its queries, for side 0, or of its keys.
    pub fn positions<'b>(&self, builder: &'b Builder, side: usize) -> Var<'b> {
        builder.iota(&self.lengths[side]) + &self.starts[side]
    }

    /// The rows of its queries or keys, in a tensor whose third axis runs along those.
    fn rows<'b>(&self, x: Var<'b>, side: usize) -> Var<'b> {
        x.slice(2, &self.starts[side], &self.lengths[side], 1)
    }

    fn with_rows<'b>(&self, x: Var<'b>, side: usize, rows: Var<'b>) -> Var<'b> {
        x.update_slice(2, &self.starts[side], 1, rows)
    }

    /// The operands of a function, cut down to this strip.
    pub fn operands<'b>(&self, function: &Pairwise, operands: &[Var<'b>]) -> Vec<Var<'b>> {
        let cut = |x: Var<'b>, side: usize| match x.size(2 + side).is(1) {
            true => x,
            false => x.slice(2 + side, &self.starts[side], &self.lengths[side], 1),
        };
        let own = |(at, &x): (usize, &Var<'b>)| match function.is_table(at) {
            true => x,
            false => cut(cut(x, 0), 1),
        };
        operands.iter().enumerate().map(own).collect()
    }
}

/// The operands of FlexAttention that its functions do not read.
#[derive(Clone, Copy)]
pub struct Attended<'a, 'b> {
    /// The query, key, value and block states, as [`FlexAttention`] takes them.
    pub tensors: [Var<'b>; 4],
    pub scale: &'a Expr,
    pub block: [usize; 2],
}

/// The functions whose attention is differentiated. `captured` are the tensors that they read.
pub trait ScoreFunctions {
    /// The new scores of a strip and the mask function's value, both of which may broadcast.
    fn apply<'b>(&self, strip: &Strip, captured: &[Var<'b>], products: Var<'b>) -> [Var<'b>; 2];

    /// The gradient of the products from that of the new scores. Adds the others to `totals`.
    fn pull_back<'b>(
        &self,
        strip: &Strip,
        captured: &[Var<'b>],
        products: Var<'b>,
        gradient: Var<'b>,
        totals: &mut [Var<'b>],
    ) -> Var<'b>;
}

impl FlexAttention {
    /// As [`ScoreFunctions::apply`], given the operands of both functions.
    pub fn apply<'b>(
        &self,
        strip: &Strip,
        operands: &[Var<'b>],
        products: Var<'b>,
    ) -> [Var<'b>; 2] {
        let (of_score, of_mask) = self.split(operands);
        let of_score = [strip.operands(&self.score, of_score), vec![products]].concat();
        let of_mask = strip.operands(&self.mask, of_mask);
        [self.score.apply(products.builder, &of_score), self.mask.apply(products.builder, &of_mask)]
    }

    pub fn attended<'a, 'b>(&'a self, inputs: &[Var<'b>]) -> Attended<'a, 'b> {
        Attended {
            tensors: [0, 1, 2, 3].map(|at| inputs[at]),
            scale: &self.scale,
            block: self.block,
        }
    }

    pub(super) fn decomposed<'b>(&self, inputs: &[Var<'b>]) -> Vec<Var<'b>> {
        let (score, mask) = (self.score.unmarked(), self.mask.unmarked());
        let plain = FlexAttention { score, mask, ..self.clone() };
        let (query, value) = (inputs[0], inputs[2]);
        let zeros = |shape: &[Size]| query.scalar(0).expand(shape);
        let rows = zeros(&query.shape()[..3]);
        let results = [zeros(&query.shape_with(3, value.size(3))), rows, rows];
        self.attended(inputs).in_strips(&results, &inputs[4..], |own, strip, results, operands| {
            let [scores, mask] = plain.apply(strip, operands, own.products(strip));
            let parts = results.iter().zip(own.results(strip, scores, mask));
            parts.map(|(&all, part)| strip.with_rows(all, 0, part)).collect()
        })
    }
}

impl<'b> Attended<'_, 'b> {
    /// All queries and keys.
    pub fn whole(&self) -> Strip {
        Strip { starts: [Size::ZERO; 2], lengths: [0, 1].map(|at| self.tensors[at].size(2)) }
    }

    /// Carries values through all strips. A strip leaves out the empty blocks at both of its ends.
    fn in_strips(
        &self,
        carried: &[Var<'b>],
        others: &[Var<'b>],
        body: impl for<'n> Fn(Attended<'_, 'n>, &Strip, &[Var<'n>], &[Var<'n>]) -> Vec<Var<'n>>,
    ) -> Vec<Var<'b>> {
        let [queries, keys] = self.whole().lengths;
        if queries.surely_at_most(&MOST_AT_ONCE.into()) {
            return body(*self, &self.whole(), carried, others);
        }
        let (builder, others) = (self.tensors[0].builder, [&self.tensors, others].concat());
        builder.repeat(
            &queries.ceil_div(STRIP),
            carried,
            &others,
            |nested, trip, carried, others| {
                let tensors = [0, 1, 2, 3].map(|at| others[at]);
                let own = Attended { tensors, scale: self.scale, block: self.block };
                let start = trip * STRIP;
                let length = (&queries - &start).minimum(STRIP);
                let mut strip =
                    Strip { starts: [start, Size::ZERO], lengths: [length, keys.clone()] };

                let is_used =
                    own.states(&strip, 0, tensors[3]).reduce(Reduction::Max, &[0, 1, 2]).gt(0);
                let firsts = nested.iota(is_used.size(0)) * self.block[1];
                let first = firsts.where_(is_used, &keys).reduce_all(Reduction::Min).minimum(&keys);
                let end = (firsts + self.block[1]).where_(is_used, 0).reduce_all(Reduction::Max);
                strip.starts[1] = first.item_up_to(&keys);
                strip.lengths[1] = (end.minimum(&keys).maximum(first) - first).item_up_to(&keys);
                body(own, &strip, carried, &others[4..])
            },
        )
    }

    /// The states with an entry for each of the strip's queries or keys, in place of each block.
    fn states(&self, strip: &Strip, side: usize, states: Var<'b>) -> Var<'b> {
        states.take(2 + side, strip.positions(states.builder, side).floor_div(self.block[side]))
    }

    /// Whether each query sees each key, given the mask function's value.
    fn seen(&self, strip: &Strip, mask: Var<'b>) -> Var<'b> {
        let states = self.states(strip, 1, self.states(strip, 0, self.tensors[3])).cast(DType::F32);
        (states + mask.cast(DType::F32)).gt(BlockState::Partial as i64)
    }

    /// A tensor by query head, with the heads that share keys as more rows of one.
    fn grouped(&self, x: Var<'b>) -> Var<'b> {
        let (heads, key_heads) = (x.size(1), self.tensors[1].size(1));
        let rows =
            if heads == key_heads { x.size(2) } else { heads.floor_div(&key_heads) * x.size(2) };
        x.reshape(&[x.size(0), key_heads, rows, x.size(3)])
    }

    /// The product of a tensor by query head and one by key head.
    fn times(&self, left: Var<'b>, right: Var<'b>) -> Var<'b> {
        self.grouped(left).matmul(right).reshape(&left.shape_with(3, right.size(3)))
    }

    /// The scaled products of a strip's queries and keys.
    pub fn products(&self, strip: &Strip) -> Var<'b> {
        let [query, key] = [0, 1].map(|side| strip.rows(self.tensors[side], side));
        self.times(query, key.transposed()) * self.scale
    }

    /// The results of [`FlexAttention`] for a strip's queries, given the values of its functions.
    pub fn results(&self, strip: &Strip, scores: Var<'b>, mask: Var<'b>) -> [Var<'b>; 3] {
        let shape = [&self.tensors[0].shape()[..2], &strip.lengths].concat();
        let scores = scores.expand(&shape).where_(self.seen(strip, mask), f64::NEG_INFINITY);
        let maximum = scores.reduce_keeping(Reduction::Max, &[3]);
        let sees_nothing = maximum.equals(f64::NEG_INFINITY);
        let shift = maximum.replace(sees_nothing, 0);
        let weights = (scores - shift).exp();
        let total = weights.reduce_keeping(Reduction::Sum, &[3]).replace(sees_nothing, 1);
        let attended = self.times(weights, strip.rows(self.tensors[2], 1)) / total;
        let log_sum = (total.log() + shift).replace(sees_nothing, f64::NEG_INFINITY);
        [attended, log_sum.squeeze(3), maximum.squeeze(3)]
    }

    /// The gradients of the query, key and value, and then `totals` with what the functions add.
    /// `results` are the first two of [`FlexAttention`], and `cotangents` are theirs.
    pub fn gradients(
        &self,
        functions: &dyn ScoreFunctions,
        captured: &[Var<'b>],
        results: [Var<'b>; 2],
        cotangents: [Var<'b>; 2],
        totals: &[Var<'b>],
    ) -> Vec<Var<'b>> {
        let mean = ((cotangents[0] * results[0]).sum(&[3]) - cotangents[1]).unsqueeze(3);
        let log_sum = results[1].replace(results[1].equals(f64::NEG_INFINITY), 0).unsqueeze(3);
        let carried = [&[0, 1, 2].map(|at| self.tensors[at].filled(0)), totals].concat();
        let others = [&[cotangents[0], mean, log_sum], captured].concat();
        self.in_strips(&carried, &others, |own, strip, carried, others| {
            let [g, mean, log_sum] = [0, 1, 2].map(|at| strip.rows(others[at], 0));
            let [query, key, value] = [0, 1, 2].map(|at| strip.rows(own.tensors[at], at.min(1)));
            let (captured, products) = (&others[3..], own.products(strip));
            let [scores, mask] = functions.apply(strip, captured, products);
            let seen = own.seen(strip, mask);
            let scores = scores.expand(&products.shape()).where_(seen, f64::NEG_INFINITY);
            let weights = (scores - log_sum).exp();
            let of_scores = weights * (own.times(g, value.transposed()) - mean).where_(seen, 0);

            let mut next = carried.to_vec();
            let of_products =
                functions.pull_back(strip, captured, products, of_scores, &mut next[3..]);
            let of_products = (of_products * own.scale).where_(seen, 0);
            next[0] = strip.with_rows(next[0], 0, own.times(of_products, key));
            for (at, by_pair, by_query) in [(1, of_products, query), (2, weights, g)] {
                let share = own.grouped(by_pair).transposed().matmul(own.grouped(by_query));
                next[at] = strip.with_rows(next[at], 1, strip.rows(next[at], 1) + share);
            }
            next
        })
    }
}

impl BlockCounts {
    /// Takes one row of blocks at a time.
    pub(super) fn decomposed<'b>(&self, operands: &[Var<'b>]) -> Var<'b> {
        let (builder, [.., queries, keys]) = (operands[0].builder, &self.shape);
        let shape = &self.result().shape;
        let counts = builder.full(DType::I64, shape, 0);
        builder.repeat(&shape[2], &[counts], operands, |nested, row, counts, operands| {
            let start = row * self.block[0];
            let lengths = [(queries - &start).minimum(self.block[0]), keys.clone()];
            let strip = Strip { starts: [start, Size::ZERO], lengths };
            let mask = self.mask.apply(nested, &strip.operands(&self.mask, operands));
            let mask = mask.expand(&[&shape[..2], &strip.lengths].concat());
            let by_key = mask.cast(DType::I64).reduce_keeping(Reduction::Sum, &[2]);
            let padded = by_key.pad(3, 0, &shape[3] * self.block[1] - keys, 0);
            let by_block =
                padded.split_axis(3, &[shape[3].clone(), self.block[1].into()]).sum(&[4]);
            vec![counts[0].update_slice(2, row, 1, by_block)]
        })[0]
    }
}

//! Random programs with branches, loops, writes, and sizes that depend on data.
//!
//! Each decision is made from an input's largest element, which no backend rounds.

use rushlight_ir::{Builder, DType, Function, Layout, Reduction, Size, Var};

use crate::graphs::{Grower, MOST_ELEMENTS, Sample};

const DEEPEST: usize = 2;

pub fn sample(seed: u64, steps: usize) -> Sample {
    let mut sample = Sample::grown(seed, steps, |grower, x, earlier| step(grower, x, earlier, 0));
    let (builder, module) = (Builder::new(0), &mut sample.module);
    let (random, graph) = (Grower::new(&builder, !seed), &mut module.graph);
    let all = graph.nodes.iter().flat_map(|node| &node.outputs).chain(&graph.inputs).copied();
    let alike = Vec::from_iter(all.filter(|&value| graph.ty(value) == graph.ty(graph.inputs[0])));
    module.written = (0..2).filter(|_| random.below(2) == 0).collect();
    graph.outputs.extend(module.written.iter().map(|_| random.pick(&alike)));
    sample
}

/// An integer from 0 to 3.
fn chance<'b>(random: &Grower<'b>, input: Var<'b>) -> Var<'b> {
    let scaled = input.reduce_all(Reduction::Max).unary(Function::Abs) * 4096.0;
    (scaled.cast(DType::I64) + random.below(4) as i64).binary(Function::And, 3)
}

fn step<'b>(random: &Grower<'b>, x: Var<'b>, earlier: &[Var<'b>], depth: usize) -> Option<Var<'b>> {
    let (builder, input, other) = (random.builder, earlier[0], random.like(x, earlier));
    let (axis, seed) = (random.below(x.rank()), random.below(1 << 30) as u64);
    let some_positions = || {
        let positions = builder.iota(x.size(axis));
        (positions * chance(random, input)).binary(Function::And, 3).lt(2).nonzero().squeeze(1)
    };
    Some(match random.below(16) {
        0 | 1 if depth < DEEPEST => {
            let (operands, keeps_shape) = ([input, other, x], random.below(3) > 0);
            let branch = |side| {
                builder.subgraph(&operands, |nested, inputs| {
                    let values = grow(nested, seed + side, inputs, depth);
                    let fits =
                        |y: &Var| y.rank() == x.rank() && (!keeps_shape || y.shape() == x.shape());
                    Vec::from_iter(values.into_iter().rfind(fits))
                })
            };
            builder.cond(chance(random, input).lt(2), [branch(0), branch(1)], &operands)[0]
        }
        2 | 3 if depth < DEEPEST => {
            let trips = match random.below(2) {
                0 => Size::from(random.below(4)),
                _ => chance(random, input).item_up_to(&3.into()),
            };
            let last =
                builder.repeat(&trips, &[other, x], &[input], |nested, trip, carried, fixed| {
                    let values = grow(nested, seed, &[fixed, carried].concat(), depth);
                    let random = Grower::new(nested, !seed);
                    let next = (random.like(carried[0], &values) + trip).unary(Function::Tanh);
                    let mut both = vec![next, random.pick(carried)];
                    both.rotate_left(random.below(2));
                    both
                });
            random.pick(&last)
        }
        4 => x.take(axis, some_positions()),
        5 => {
            let (positions, combine) =
                (some_positions(), random.pick(&[None, Some(Reduction::Sum)]));
            x.put(axis, positions, other.take(axis, positions), combine)
        }
        6 => {
            let mut layout = Layout::contiguous(&x.shape());
            layout.offset = &layout.strides[axis] * (x.size(axis) - 1);
            layout.shape[axis] = 1.into();
            x.update_strided(&layout, other.flip(axis).strided(layout.clone()), None)
        }
        _ => return random.step(x, earlier),
    })
}

/// The inputs, and a few values made from them.
fn grow<'n>(nested: &'n Builder, seed: u64, inputs: &[Var<'n>], depth: usize) -> Vec<Var<'n>> {
    let (random, mut values) = (Grower::new(nested, seed), inputs.to_vec());
    for _ in 0..random.below(5) {
        let next = step(&random, values[values.len() - 1], &values, depth + 1);
        values.extend(next.filter(|y| y.count().hint() <= MOST_ELEMENTS));
    }
    values
}

//! Turns a graph for one row into a graph for all rows at once.

use super::{Builder, Var};
use crate::{Graph, Indexing, Op, Size, Slice, Type};

/// A value that is the same for all rows, or that has an added first axis with one entry for each.
#[derive(Clone, Copy)]
struct Rows<'b> {
    value: Var<'b>,
    differ: bool,
}

impl<'b> Rows<'b> {
    /// The value with the added axis in either case.
    fn stacked(self, count: &Size) -> Var<'b> {
        if self.differ {
            self.value
        } else {
            self.value.expand(&with_rows(count, &self.value.shape()))
        }
    }
}

fn with_rows(count: &Size, shape: &[Size]) -> Vec<Size> {
    [std::slice::from_ref(count), shape].concat()
}

impl Builder {
    /// A graph whose outputs, and whose inputs marked in `differ`, have a first axis of `count`
    /// rows, with each row computed as by `graph`. `None` if some node can only run row by row.
    pub fn vectorized(&self, graph: &Graph, differ: &[bool], count: &Size) -> Option<Graph> {
        let nested = self.nested();
        let inputs = graph.types(&graph.inputs).into_iter().zip(differ).map(|(ty, &differ)| {
            let shape = if differ { with_rows(count, &ty.shape) } else { ty.shape };
            Rows { value: nested.input(Type { shape, ..ty }), differ }
        });
        let outputs = nested.replay(graph, &Vec::from_iter(inputs), |node, inputs| {
            let results = graph.types(&node.outputs);
            if inputs.iter().any(|input| input.differ) {
                let [result] = &results[..] else { return None };
                let value = for_all_rows(&node.op, inputs, result, count)?;
                return Some(vec![Rows { value, differ: true }]);
            }
            let inputs = Vec::from_iter(inputs.iter().map(|input| input.value));
            let values = nested.node(node.op.clone(), &inputs, results);
            Some(values.into_iter().map(|value| Rows { value, differ: false }).collect())
        })?;
        Some(nested.finish(&Vec::from_iter(outputs.iter().map(|output| output.stacked(count)))))
    }
}

fn for_all_rows<'b>(op: &Op, inputs: &[Rows<'b>], row: &Type, count: &Size) -> Option<Var<'b>> {
    let (first, builder) = (inputs[0].value, inputs[0].value.builder);
    let result = Type::new(row.dtype, with_rows(count, &row.shape));
    let differ_from = |start: usize| inputs[start..].iter().any(|input| input.differ);
    let values = || Vec::from_iter(inputs.iter().map(|input| input.value));
    let stacked =
        |start: usize| Vec::from_iter(inputs[start..].iter().map(|input| input.stacked(count)));
    // Rows join the batch axis that the primitive already has.
    let in_batch = |joined: usize| {
        let mut operands = values();
        for (operand, input) in operands.iter_mut().zip(inputs).take(joined) {
            *operand = input.stacked(count).merge(0..2);
        }
        let merged = Type::new(row.dtype, with_rows(&(count * &row.shape[0]), &row.shape[1..]));
        builder.op(op.clone(), &operands, merged).reshape(&result.shape)
    };
    // The indices, after one that picks each row's own data.
    let own_indices = |start: usize| {
        let indices = stacked(start);
        [&[builder.positions(count, 0, indices[0].rank())], &indices[..]].concat()
    };
    Some(match *op {
        Op::Index(indexing) if !inputs[0].differ => {
            first.index(indexing, &stacked(1)).move_axis(indexing.axis, 0)
        }
        Op::Index(indexing) if !differ_from(1) => first.index(after_rows(indexing), &values()[1..]),
        Op::Index(indexing @ Indexing { axis, .. }) => {
            first.move_axis(0, axis).index(indexing, &own_indices(1)).move_axis(axis, 0)
        }
        Op::Scatter { indexing: indexing @ Indexing { axis, .. }, combine } => {
            let [data, updates] =
                [0, 1].map(|position| inputs[position].stacked(count).move_axis(0, axis));
            data.scatter(indexing, &own_indices(2), updates, combine).move_axis(axis, 0)
        }
        Op::MatMul if !differ_from(1) && inputs[1].value.rank() == 2 => {
            builder.op(Op::MatMul, &values(), result)
        }
        Op::MatMul => {
            let [a, b] = [0, 1].map(|position| inputs[position].stacked(count));
            let matrix = &b.shape()[b.rank() - 2..];
            let b = b.reshape(
                &[&b.shape()[..1], &vec![Size::ONE; a.rank() - b.rank()], &b.shape()[1..]].concat(),
            );
            let b = b.expand(&[&a.shape()[..a.rank() - 2], matrix].concat());
            builder.op(Op::MatMul, &[a, b], result)
        }
        Op::Normalize { .. } if !differ_from(1) => builder.op(op.clone(), &values(), result),
        Op::Convolution { .. } | Op::Pool { .. } if !differ_from(1) => in_batch(1),
        Op::Attention { .. } => in_batch(inputs.len()),
        Op::Kernel(_) if op.is_elementwise() => {
            let each = inputs.iter().map(|input| {
                let (rows, rank) = (input.stacked(count), row.rank() + 1);
                let ones = vec![Size::ONE; rank.checked_sub(rows.rank())?];
                let shape = with_rows(count, &[&ones, &rows.shape()[1..]].concat());
                Some(rows.reshape(&shape).expand(&result.shape))
            });
            builder.op(op.clone(), &each.collect::<Option<Vec<_>>>()?, result)
        }
        _ => builder.op(one_axis_later(op, first)?, &stacked(0), result),
    })
}

fn after_rows(indexing: Indexing) -> Indexing {
    Indexing { axis: indexing.axis + 1, ..indexing }
}

/// The same primitive for operands that all have rows, of which `first` is the first.
fn one_axis_later(op: &Op, first: Var<'_>) -> Option<Op> {
    let later = |axes: &[usize]| Vec::from_iter(axes.iter().map(|axis| axis + 1));
    let mut op = op.clone();
    match &mut op {
        Op::Elementwise(_) | Op::Cast | Op::Reshape | Op::Expand | Op::Softmax { .. } => {}
        Op::Permute(axes) => *axes = [vec![0], later(axes)].concat(),
        Op::Reduce { axes, .. } => *axes = later(axes),
        Op::Strided { strides, .. } => strides.insert(0, first.shape()[1..].iter().product()),
        Op::Slice(Slice { axis, .. })
        | Op::UpdateSlice(Slice { axis, .. })
        | Op::Concat { axis }
        | Op::ArgReduce { axis, .. }
        | Op::Scan { axis, .. }
        | Op::ArgSort { axis, .. } => *axis += 1,
        _ => return None,
    }
    Some(op)
}

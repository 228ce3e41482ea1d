//! Finds a mask that is padded, cut into blocks and summed, as `create_block_mask` does. The sums
//! then come from the mask's formula, and the mask is never stored.

use std::sync::Arc;

use rushlight_ir::{BlockCounts, Builder, DType, Expr, Graph, Op, Reduction, Size, Slice, Var};
use rustc_hash::FxHashSet;

use crate::patterns::input_of;
use crate::rebuild::rebuild;

/// From `[batch, heads, query blocks, queries, key blocks, keys]`, the order that is summed.
const BLOCKS_FIRST: [usize; 6] = [0, 1, 2, 4, 3, 5];

/// The conditions that a run has checked when it reaches a node.
type Checked = FxHashSet<Expr>;

pub fn count_from_formulas(builder: &Builder, graph: Graph) -> Graph {
    if !graph.nodes.iter().any(|node| sums_blocks(&node.op)) {
        return graph;
    }
    let mut checked = Checked::default();
    rebuild(builder, graph, |node| {
        if let Op::Check { condition, .. } = &node.op {
            checked.insert(condition.clone());
        }
        let counts = sums_blocks(&node.op).then(|| counts(node.inputs[0], &checked)).flatten();
        node.replace(counts)
    })
}

fn sums_blocks(op: &Op) -> bool {
    matches!(op, Op::Reduce { reduction: Reduction::Sum, axes } if axes == &[4, 5])
}

fn counts<'b>(summed: Var<'b>, checked: &Checked) -> Option<Var<'b>> {
    let truths = input_of(summed, Op::Cast).filter(|_| summed.dtype() == DType::I64)?;
    let blocks = input_of(conformed_from(truths, checked), Op::Permute(BLOCKS_FIRST.into()))?;
    let padded = input_of(conformed_from(blocks, checked), Op::Reshape)?;
    let [batch, heads, down, queries, across, keys] =
        &<[Size; 6]>::try_from(blocks.shape()).ok()?;
    let whole = [batch.clone(), heads.clone(), down * queries, across * keys];
    (are_equal(&padded.shape(), &whole, checked) && padded.dtype() == DType::Bool).then_some(())?;
    let block = [queries.known_usize()?, keys.known_usize()?];
    (!block.contains(&0)).then_some(())?;

    let (dense, lengths) = unpadded(padded, checked);
    let (mask, mut operands) = dense.as_pairwise(None)?;
    for (position, operand) in operands.iter_mut().enumerate() {
        for axis in (2..4).filter(|_| !mask.is_table(position)) {
            if !operand.size(axis).is(1) {
                *operand = operand.slice(axis, 0, &lengths[axis - 2], 1);
            }
        }
    }
    let [queries, keys] = lengths;
    let counts = BlockCounts { shape: [dense.size(0), dense.size(1), queries, keys], block, mask };
    let result = counts.result();
    let mut counts = summed.builder.op(Op::BlockCounts(Arc::new(counts)), &operands, result);
    for (axis, size) in [(2, down), (3, across)] {
        counts = counts.pad(axis, 0, size - counts.size(axis), 0);
    }
    Some(counts.conform(&summed.shape()[..4]))
}

fn are_equal(a: &[Size], b: &[Size], checked: &Checked) -> bool {
    let is_equal = |(a, b): (&Size, &Size)| {
        a == b || checked.contains(&Expr::equal(a, b)) || checked.contains(&Expr::equal(b, a))
    };
    a.len() == b.len() && a.iter().zip(b).all(is_equal)
}

/// The value before any reshapes that only change the form of its sizes.
fn conformed_from<'b>(x: Var<'b>, checked: &Checked) -> Var<'b> {
    match input_of(x, Op::Reshape) {
        Some(source) if are_equal(&source.shape(), &x.shape(), checked) => {
            conformed_from(source, checked)
        }
        _ => x,
    }
}

/// A mask, and the queries and keys at its start, which `padded` follows with nothing but false.
fn unpadded<'b>(padded: Var<'b>, checked: &Checked) -> (Var<'b>, [Size; 2]) {
    let (mut mask, mut lengths) = (padded, [padded.size(2), padded.size(3)]);
    loop {
        let source = conformed_from(mask, checked);
        for (length, axis) in lengths.iter_mut().zip(2..) {
            if *length == mask.size(axis) {
                *length = source.size(axis);
            }
        }
        mask = match source.producer() {
            Some((Op::Slice(Slice { axis: 2 | 3, start, step: 1 }), whole)) if start.is(0) => {
                whole[0]
            }
            Some((Op::Concat { axis: axis @ (2 | 3) }, parts))
                if parts[1..].iter().copied().all(is_false) =>
            {
                lengths[axis - 2] = lengths[axis - 2].minimum(parts[0].size(axis));
                parts[0]
            }
            _ => return (source, lengths),
        };
    }
}

fn is_false(x: Var<'_>) -> bool {
    match x.producer() {
        Some((Op::Scalar(value), _)) => value.known().is_some_and(|value| !value.is_true()),
        Some((op, inputs)) if op.is_view() || op == Op::Cast => is_false(inputs[0]),
        _ => false,
    }
}

//! The attributes of FlexAttention's primitives.

use crate::{DType, Expr, Graph, Op, Size, Type};

/// A function of one query and one key, as a graph of elementwise nodes, casts and look-ups.
///
/// An input with no axes stands for one element of an operand that broadcasts to `[batch, heads,
/// queries, keys]`. Any other input is a whole operand, of which the function indexes every axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pairwise(pub Graph);

/// `(query, key, value, states, score operands…, mask operands…)` gives the attended values, and
/// the log-sum-exp and the maximum of each query's scores. The first three are as for
/// [`Op::Attention`], in float32 or float64.
///
/// The states are uint8, one for each block, and broadcast over batches and heads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FlexAttention {
    pub scale: Expr,
    /// The queries and the keys in a block.
    pub block: [usize; 2],
    /// Its last input is the scaled product of the query and the key.
    pub score: Pairwise,
    /// Says whether the query sees the key, in a partial block.
    pub mask: Pairwise,
}

/// What a mask does to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockState {
    Empty = 0,
    Partial = 1,
    Full = 2,
}

/// Takes a mask's operands, and gives as int64 how many pairs it keeps in each block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BlockCounts {
    /// The numbers of batches, heads, queries and keys. The last blocks need not be filled.
    pub shape: [Size; 4],
    pub block: [usize; 2],
    pub mask: Pairwise,
}

impl Pairwise {
    pub fn is_table(&self, input: usize) -> bool {
        self.0.ty(self.0.inputs[input]).rank() > 0
    }

    /// Whether the value is the last input.
    pub fn is_identity(&self) -> bool {
        self.0.inputs.last() == self.0.outputs.first()
    }

    /// The function without the calls that steer its gradient, which have no kernel.
    pub(crate) fn unmarked(&self) -> Pairwise {
        let mut graph = self.0.clone();
        for node in &mut graph.nodes {
            if let Some(given) = node.op.marked_input(node.inputs.len()) {
                (node.op, node.inputs) = (Op::Cast, node.inputs[given..=given].into());
            }
        }
        Pairwise(graph)
    }

    fn fits(&self, operands: &[&Type], shape: [&Size; 4], result: DType) -> bool {
        let Pairwise(graph) = self;
        let takes = |(&input, operand): (&crate::Value, &&Type)| match graph.ty(input) {
            table if table.rank() > 0 => table == *operand,
            element => element.dtype == operand.dtype && broadcasts(operand, shape),
        };
        graph.inputs.len() == operands.len()
            && graph.inputs.iter().zip(operands).all(takes)
            && graph.types(&graph.outputs) == [Type { dtype: result, shape: Vec::new() }]
    }
}

fn broadcasts(ty: &Type, shape: [&Size; 4]) -> bool {
    ty.rank() == 4 && ty.shape.iter().zip(shape).all(|(own, size)| own == size || own.is(1))
}

impl FlexAttention {
    /// Of all operands after the states, those of the score function and those of the mask.
    pub fn split<'a, T>(&self, operands: &'a [T]) -> (&'a [T], &'a [T]) {
        operands.split_at(self.score.0.inputs.len().saturating_sub(1).min(operands.len()))
    }

    pub(crate) fn fits(&self, inputs: &[&Type], outputs: &[&Type]) -> Option<bool> {
        let [query, key, value, states, operands @ ..] = inputs else { return None };
        let [batch, heads, queries, features] = &query.shape[..] else { return None };
        let [_, key_heads, keys, value_features] = &value.shape[..] else { return None };
        let shaped = |sizes: &[&Size]| Type::new(query.dtype, sizes.iter().copied());
        let (pairs, rows) = ([batch, heads, queries, keys], &shaped(&[batch, heads, queries]));
        let blocks = [queries.ceil_div(self.block[0]), keys.ceil_div(self.block[1])];
        let (of_score, of_mask) = self.split(operands);
        Some(
            matches!(query.dtype, DType::F32 | DType::F64)
                && (heads == key_heads || heads.modulo(key_heads).is(0))
                && **key == shaped(&[batch, key_heads, keys, features])
                && **value == shaped(&[batch, key_heads, keys, value_features])
                && outputs == [&shaped(&[batch, heads, queries, value_features]), rows, rows]
                && !self.block.contains(&0)
                && states.dtype == DType::U8
                && broadcasts(states, [batch, heads, &blocks[0], &blocks[1]])
                && states.shape[2..] == blocks
                && self.score.fits(&[of_score, &[&shaped(&pairs)]].concat(), pairs, query.dtype)
                && self.mask.fits(of_mask, pairs, DType::Bool),
        )
    }
}

impl BlockCounts {
    pub fn result(&self) -> Type {
        let [down, across] = [0, 1].map(|side| self.shape[2 + side].ceil_div(self.block[side]));
        Type::new(DType::I64, [&self.shape[0], &self.shape[1], &down, &across])
    }

    pub(crate) fn fits(&self, inputs: &[&Type], result: &Type) -> bool {
        !self.block.contains(&0)
            && *result == self.result()
            && self.mask.fits(inputs, self.shape.each_ref(), DType::Bool)
    }
}

//! FlexAttention, and the counts from which its block masks are built.

use rushlight_backend::{Call, Operand};
use rushlight_ir::{self as ir, DType, Node, Op, Size, Type};
use rushlight_kernels::PairFunction;

use super::Selector;
use super::pairwise::translated;
use crate::calls::{BlockCounts, FlexAttention, Operator};

/// For one of FlexAttention's primitives, whether the kernels can run its functions.
pub fn takes_flex(op: &Op) -> Option<bool> {
    match op {
        Op::FlexAttention(flex) => Some(functions(flex).is_some()),
        Op::BlockCounts(counts) => Some(translated(&counts.mask, 0, false).is_some()),
        _ => None,
    }
}

/// The score function and the mask function.
fn functions(flex: &ir::FlexAttention) -> Option<[PairFunction; 2]> {
    let score_operands = flex.score.0.inputs.len() - 1;
    Some([translated(&flex.score, 0, true)?, translated(&flex.mask, score_operands, false)?])
}

impl Selector<'_> {
    pub(super) fn flex(&mut self, node: &Node) -> Option<Vec<Operand>> {
        let call = match &node.op {
            Op::FlexAttention(flex) => self.flex_attention(node, flex)?,
            Op::BlockCounts(counts) => {
                let (cpu, mask) = (self.packer.cpu.clone(), translated(&counts.mask, 0, false)?);
                let inputs = node.inputs.iter().map(|&input| self.stored(input)).collect();
                let result = self.schedule.temporary(self.graph.ty(node.outputs[0]));
                let kernel = BlockCounts { cpu, mask, block: counts.block };
                let scalars = counts.shape[2..].iter().map(Into::into).collect();
                Call { scalars, ..kernel.call(inputs, vec![result], &node.origin) }
            }
            _ => return None,
        };
        let results = call.results.clone();
        self.push(call);
        Some(results)
    }

    fn flex_attention(&mut self, node: &Node, flex: &ir::FlexAttention) -> Option<Call> {
        let [score, mask] = functions(flex)?;
        let mut inputs = self.attended(&node.inputs);
        let blocks = [&inputs[0].shape()[..2], &inputs[3].shape()[2..]].concat();
        inputs[3].layout = inputs[3].layout.expanded(&blocks);

        let has_statistics = node.outputs[1..].iter().any(|&value| self.uses.is_used(value));
        let statistic = match has_statistics {
            true => self.graph.ty(node.outputs[1]).clone(),
            false => Type::new(DType::F32, [Size::ZERO]),
        };
        let results = vec![
            self.schedule.temporary_in_order(self.graph.ty(node.outputs[0]), &[0, 2, 1, 3]),
            self.schedule.temporary(&statistic),
            self.schedule.temporary(&statistic),
        ];
        let (cpu, score) = (self.packer.cpu.clone(), (!flex.score.is_identity()).then_some(score));
        let kernel = FlexAttention { cpu, score, mask, block: flex.block, has_statistics };
        Some(Call {
            scalars: vec![flex.scale.clone()],
            ..kernel.call(inputs, results, &node.origin)
        })
    }
}

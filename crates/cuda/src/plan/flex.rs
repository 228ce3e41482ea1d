//! The operands and results of FlexAttention's primitives.

use std::sync::Arc;

use rushlight_ir::{BlockCounts, FlexAttention, Op, Pairwise, Size, Type};

use super::{Formula, Planner, Work};

impl Planner<'_> {
    pub(super) fn flex_attention(
        &mut self,
        flex: &Arc<FlexAttention>,
        inputs: &[Formula],
        types: &[Type],
    ) -> Vec<Formula> {
        let (query, value, states) = (&inputs[0].shape, &inputs[2].shape, &inputs[3]);
        let pairs = [&query[..3], &value[2..3]].concat();
        let mut operands = Vec::from_iter(inputs[..3].iter().map(|input| self.plain(input)));
        operands.push(self.view(&Op::Expand, states, &[&query[..2], &states.shape[2..]].concat()));
        let (of_score, of_mask) = flex.split(&inputs[4..]);
        operands.extend(self.for_all_pairs(&flex.score, of_score, &pairs));
        operands.extend(self.for_all_pairs(&flex.mask, of_mask, &pairs));
        let results = [
            // Joining the heads again is then a view.
            self.schedule.temporary_in_order(&types[0], &[0, 2, 1, 3]),
            self.schedule.temporary(&types[1]),
            self.schedule.temporary(&types[2]),
        ];
        // How much is skipped depends on the mask.
        self.task(Work::Primitive(Op::FlexAttention(flex.clone())), operands, &results, Size::ZERO);
        results.iter().map(Formula::load).collect()
    }

    pub(super) fn block_counts(
        &mut self,
        counts: &Arc<BlockCounts>,
        inputs: &[Formula],
    ) -> Formula {
        let operands = self.for_all_pairs(&counts.mask, inputs, &counts.shape);
        let results = [self.schedule.temporary(&counts.result())];
        self.task(Work::Primitive(Op::BlockCounts(counts.clone())), operands, &results, Size::ZERO);
        Formula::load(&results[0])
    }

    fn for_all_pairs(
        &mut self,
        function: &Pairwise,
        operands: &[Formula],
        pairs: &[Size],
    ) -> Vec<Formula> {
        let readable = |(position, operand)| match function.is_table(position) {
            true => self.plain(operand),
            false => self.view(&Op::Expand, operand, pairs),
        };
        operands.iter().enumerate().map(readable).collect()
    }
}

//! FlexAttention. As in PyTorch, the maximum of the scores has no gradient.

use rushlight_backend::Registry;
use rushlight_ir::{FlexAttention, ScoreFunctions, Strip, Var};

use crate::sweep::Sweep;
use crate::{Shares, Step};

/// The query, key, value and block states come before the operands of the functions.
const FIRST_OPERAND: usize = 4;

pub fn shares<'b>(s: &Step<'_, 'b>, flex: &FlexAttention) -> Shares<'b> {
    let operands = &s.inputs[FIRST_OPERAND..];
    let needed = flex.split(&s.needed[FIRST_OPERAND..]).0;
    let varied = Vec::from_iter((0..needed.len()).filter(|&position| needed[position]));
    let totals =
        Vec::from_iter(varied.iter().map(|&position| operands[position].widened().filled(0)));
    let functions = Functions { flex, registry: s.registry, varied };
    let (results, cotangents) = ([0, 1].map(|at| s.results[at]), [0, 1].map(|at| s.cotangent(at)));
    let found =
        flex.attended(&s.inputs).gradients(&functions, operands, results, cotangents, &totals);
    let mut shares = vec![None; s.inputs.len()];
    let positions = (0..3).chain(functions.varied.iter().map(|position| FIRST_OPERAND + position));
    positions.zip(found).for_each(|(position, share)| shares[position] = Some(share));
    shares
}

struct Functions<'a> {
    flex: &'a FlexAttention,
    registry: &'a Registry,
    /// The positions of the score function's operands that need a gradient.
    varied: Vec<usize>,
}

impl ScoreFunctions for Functions<'_> {
    fn apply<'b>(&self, strip: &Strip, captured: &[Var<'b>], products: Var<'b>) -> [Var<'b>; 2] {
        self.flex.apply(strip, captured, products)
    }

    fn pull_back<'b>(
        &self,
        strip: &Strip,
        captured: &[Var<'b>],
        products: Var<'b>,
        gradient: Var<'b>,
        totals: &mut [Var<'b>],
    ) -> Var<'b> {
        let (builder, score) = (products.builder, &self.flex.score);
        let operands = self.flex.split(captured).0;
        let (mut inputs, last) = ([operands, &[products]].concat(), operands.len());
        // Narrow operands enter wide, so that their totals are not rounded after each strip.
        self.varied.iter().for_each(|&position| inputs[position] = inputs[position].widened());
        let forward = builder.subgraph(&inputs, |nested, inputs| {
            let own = inputs.iter().zip(operands).map(|(input, given)| input.cast(given.dtype()));
            let own = [strip.operands(score, &Vec::from_iter(own)), vec![inputs[last]]].concat();
            vec![score.apply(nested, &own).expand(&products.shape())]
        });

        let (nested, given) = (&builder.nested(), [&inputs[..], &[gradient], totals].concat());
        let own = Vec::from_iter(given.iter().map(|value| nested.input(value.ty())));
        let (mut is_varied, mut earlier) = (vec![false; last + 1], vec![None; last + 1]);
        is_varied[last] = true;
        for (&position, &total) in self.varied.iter().zip(&own[last + 2..]) {
            (is_varied[position], earlier[position]) = (true, Some(total));
        }
        let sweep = Sweep::forward(nested, self.registry, &forward, &own[..=last], &is_varied);
        let shares = sweep.backward(&[Some(own[last + 1])], &earlier).unwrap_or_else(|fault| {
            builder.fail(fault);
            earlier
        });
        let share = |&at: &usize| shares[at].unwrap_or_else(|| own[at].filled(0));
        let backward = nested.finish(&Vec::from_iter(self.varied.iter().chain([&last]).map(share)));
        let results = builder.inline(&backward, &given);
        totals.copy_from_slice(&results[..totals.len()]);
        results[totals.len()]
    }
}

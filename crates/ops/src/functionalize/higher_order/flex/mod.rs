//! FlexAttention.

mod backward;
mod block_mask;
mod function;

use std::sync::Arc;

use rushlight_ir::{Attended, DType, Expr, FlexAttention, Op, Type, Var};

pub use backward::flex_attention_backward;

use super::subgraph::as_tensor;
use super::{MALFORMED, Result, Site};
use crate::functionalize::alias::Alias;
use crate::functionalize::scope::Named;
use block_mask::BlockMask;
use function::Function;

/// What the forward and the backward operator both take.
struct Operands<'b> {
    /// The query, key, value and block states.
    tensors: [Var<'b>; 4],
    scale: Expr,
    block: [usize; 2],
    score: Function<'b>,
    mask: Function<'b>,
}

impl<'b> Site<'_, 'b> {
    fn tensor(&self, position: usize) -> Result<Option<Var<'b>>> {
        as_tensor(self.scope.builder, &self.scope.named(self.at(position)?)?)
    }

    /// The result at one position, which has a gradient unless `is_detached`.
    fn result(&self, position: usize, value: Var<'b>, is_detached: bool) -> Named<'b> {
        let output = self.outputs.get(position);
        let recorded = output.and_then(|output| self.scope.recorded(output));
        let value = value.cast(recorded.map_or(value.dtype(), |meta| meta.dtype));
        let alias = Alias::new(value, self.scope.layout_of(output, value));
        self.scope.context.history.of_result(if is_detached { "detach" } else { "" }, alias, false)
    }
}

impl<'b> Operands<'b> {
    /// The block mask is at `rest`, and the scale, options and captures follow it.
    fn read(site: &Site<'_, 'b>, score_graph: usize, rest: usize) -> Result<Operands<'b>> {
        let result = site.outputs.first().and_then(|output| site.scope.recorded(output));
        let dtype = result.map(|meta| meta.dtype).filter(|dtype| dtype.is_float());
        let dtype = dtype.ok_or("FlexAttention needs floating-point tensors")?;
        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        let tensor = |position| -> Result<_> {
            let x = site.tensor(position)?.filter(|x| x.rank() == 4).ok_or(MALFORMED)?;
            Ok(if site.scope.context.autocasts { x.cast(dtype) } else { x }.cast(wide))
        };
        let (query, key, value) = (tensor(0)?, tensor(1)?, tensor(2)?);
        let key = key.expand(&[query.size(0), key.size(1), key.size(2), query.size(3)]);
        let value = value.expand(&key.shape_with(3, value.size(3)));
        let mask = BlockMask::read(site, site.at(rest)?)?;
        let scale =
            site.scope.evaluate(site.at(rest + 1)?)?.as_scalar().cloned().ok_or(MALFORMED)?;
        let operands = Operands {
            tensors: [query, key, value, mask.states(&query.shape_with(3, key.size(2)))?],
            scale,
            block: mask.block,
            score: Function::of_scores(site, site.graph(score_graph)?, wide, rest + 3)?,
            mask: Function::of_mask(site, mask.function, rest + 4)?,
        };
        site.scope.check_builder()?;
        Ok(operands)
    }

    fn attended(&self) -> Attended<'_, 'b> {
        Attended { tensors: self.tensors, scale: &self.scale, block: self.block }
    }

    /// The results of the primitive. The work on all pairs that this adds is dropped once it is unused.
    fn results(&self) -> Vec<Var<'b>> {
        let (attended, [query, _, value, _]) = (self.attended(), self.tensors);
        let (builder, all) = (query.builder, &attended.whole());
        let products = attended.products(all);
        let scores =
            self.score.on(all, products, None, &self.score.captured)[0].cast(query.dtype());
        let keeps = self.mask.on(all, products, None, &self.mask.captured)[0];
        let functions = scores.as_pairwise(Some(products)).zip(keeps.as_pairwise(None));
        let Some(((score, of_score), (mask, of_mask))) = functions else {
            return attended.results(all, scores, keeps).into();
        };
        let flex = FlexAttention { scale: self.scale.clone(), block: self.block, score, mask };
        let rows = Type::new(query.dtype(), &query.shape()[..3]);
        let values = Type::new(query.dtype(), query.shape_with(3, value.size(3)));
        let inputs = [&self.tensors[..], &of_score, &of_mask].concat();
        builder.node(Op::FlexAttention(Arc::new(flex)), &inputs, vec![values, rows.clone(), rows])
    }
}

/// PyTorch gives the log-sum-exp and the maximum in base 2.
pub fn flex_attention<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let results = Operands::read(site, 3, 4)?.results();
    Ok(vec![
        site.result(0, results[0], false),
        site.result(1, results[1] * std::f64::consts::LOG2_E, false),
        site.result(2, results[2] * std::f64::consts::LOG2_E, true),
    ])
}

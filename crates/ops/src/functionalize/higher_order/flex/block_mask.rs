//! PyTorch's `BlockMask`, as the tuple that FlexAttention takes.

use rushlight_ir::{BlockState, DType, Expr, Size, Type, Var};
use rushlight_pt2::{Argument, Graph};

use super::{MALFORMED, Result, Site};

/// PyTorch says "no mask" with lengths of 1 and blocks of this size.
const BOUNDLESS_BLOCK: usize = 1 << 30;

pub struct BlockMask<'b> {
    lengths: [Size; 2],
    /// The counts and the indices of each row's partial blocks, and maybe of its full ones.
    lists: Vec<Var<'b>>,
    pub block: [usize; 2],
    pub function: &'b Graph,
}

impl<'b> BlockMask<'b> {
    /// The lists by key that follow those by query say the same, and are not read.
    pub fn read(site: &Site<'_, 'b>, argument: &'b Argument) -> Result<BlockMask<'b>> {
        let Argument::List(items) = argument else { return Err(MALFORMED.into()) };
        let [queries, keys, lists @ .., down, across, Argument::Graph(function)] = &items[..]
        else {
            return Err(MALFORMED.into());
        };
        let size = |argument| -> Result<Size> {
            let size = site.scope.evaluate(argument)?.as_scalar().and_then(|own| own.as_size());
            Ok(size.ok_or(MALFORMED)?)
        };
        let block = |argument| -> Result<usize> {
            let size = size(argument)?.known_usize().filter(|own| (1..=1 << 32).contains(own));
            Ok(size.ok_or("the block mask's block size must be a fixed, positive number")?)
        };
        let mut tensors = Vec::new();
        for list in lists.iter().take(4) {
            tensors.extend(site.scope.evaluate(list)?.as_tensor());
        }
        if ![2, 4].contains(&tensors.len()) || !tensors.iter().all(|x| x.dtype().is_integral()) {
            return Err(
                "the block mask's counts and indices must be pairs of integer tensors".into()
            );
        }
        Ok(BlockMask {
            lengths: [size(queries)?, size(keys)?],
            lists: tensors,
            block: [block(down)?, block(across)?],
            function,
        })
    }

    /// The state of each block, for scores of this shape.
    pub fn states(&self, scores: &[Size]) -> Result<Var<'b>> {
        let builder = self.lists[0].builder;
        let [down, across] = [0, 1].map(|side| scores[2 + side].ceil_div(self.block[side]));
        if self.block == [BOUNDLESS_BLOCK; 2] && self.lengths.iter().all(|length| length.is(1)) {
            let shape = [Size::ONE, Size::ONE, down, across];
            return Ok(builder.full(DType::U8, &shape, BlockState::Partial as i64));
        }
        let require = |own: &Size, needed: &Size, template| {
            builder.require(Expr::equal(own, needed), template, &[own.into(), needed.into()]);
        };
        require(&self.lengths[0], &scores[2], "the block mask is for {} queries, but there are {}");
        require(&self.lengths[1], &scores[3], "the block mask is for {} keys, but there are {}");
        let mut shape = vec![Size::ONE, Size::ONE, down.clone()];
        let mut lists = Vec::new();
        for (position, list) in self.lists.iter().enumerate() {
            let rank = 3 + position % 2;
            let list = list.cast(DType::I64).with_rank(rank);
            if list.rank() != rank {
                return Err("the block mask has axes beyond the batch and the heads".into());
            }
            for (axis, template) in [
                (0, "the block mask is for {} batches, but there are {}"),
                (1, "the block mask is for {} heads, but there are {}"),
            ] {
                if !list.size(axis).is(1) {
                    require(&list.size(axis), &scores[axis], template);
                    shape[axis] = scores[axis].clone();
                }
            }
            let template = "the block mask has {} rows of blocks, but the queries fill {}";
            require(&list.size(2), &down, template);
            lists.push(list);
        }
        let lists = lists.iter().map(|list| list.expand(&[&shape, &list.shape()[3..]].concat()));
        let states = Type::new(DType::U8, shape.iter().chain([&across]));
        Ok(builder.kernel("reference::block_states", &Vec::from_iter(lists), &[], vec![states])[0])
    }
}

//! FlexAttention: a function changes each score, and another masks the blocks that are partly hidden.

use std::ops::Range;

use super::{Attention, AttentionShape, Heads, Mask, one_query, tiled};
use crate::memory::Shared;
use crate::pairwise::{Faults, Interpreter, Patch, pieces};
use crate::simd::{Vector, vectorized, with_vector};
use crate::view::{assert_holds, volume};
use crate::{Cpu, Lanes, PairFault, PairFunction, Source};

/// What a mask does to each block of queries and keys.
#[derive(Clone, Copy, Debug)]
pub struct Blocks<'a> {
    /// [`Blocks::EMPTY`], [`Blocks::PARTIAL`] or [`Blocks::FULL`].
    pub states: &'a [u8],
    /// Of the batch, the head, the query block and the key block. Any of them may be 0.
    pub strides: [usize; 4],
    /// The queries and the keys in a block.
    pub size: [usize; 2],
}

impl Blocks<'_> {
    /// No query sees any key.
    pub const EMPTY: u8 = 0;
    /// The mask function decides.
    pub const PARTIAL: u8 = 1;
    /// Every query sees every key.
    pub const FULL: u8 = 2;

    /// The queries and keys that a patch has in each block, and that block's state.
    fn under(&self, patch: &Patch) -> impl Iterator<Item = (Range<usize>, Range<usize>, u8)> {
        let head = patch.batch * self.strides[0] + patch.head * self.strides[1];
        pieces(patch.queries.clone(), self.size[0]).flat_map(move |queries| {
            let row = head + queries.start / self.size[0] * self.strides[2];
            pieces(patch.keys.clone(), self.size[1]).map(move |keys| {
                let state = self.states[row + keys.start / self.size[1] * self.strides[3]];
                (queries.clone(), keys, state)
            })
        })
    }

    pub(super) fn hide(&self, patch: &Patch) -> bool {
        self.under(patch).all(|(_, _, state)| state == Blocks::EMPTY)
    }
}

/// The functions of one call.
#[derive(Clone, Copy, Debug)]
pub struct PairFunctions<'a> {
    /// Gives the new score. Without it, scores stay as they are.
    pub score: Option<&'a PairFunction>,
    /// Says whether the query sees the key.
    pub mask: &'a PairFunction,
}

impl PairFunctions<'_> {
    fn scratch(&self) -> usize {
        Interpreter::scratch(self.mask) + self.score.map_or(0, Interpreter::scratch)
    }
}

/// What FlexAttention takes and gives beside the operands of plain attention.
pub struct Flex<'a> {
    pub functions: PairFunctions<'a>,
    /// What both functions read.
    pub sources: &'a [Source<'a>],
    pub blocks: Blocks<'a>,
    /// Dense `[batch, head, query]` arrays for the log-sum-exp and the maximum of each row of scores.
    pub statistics: Option<[&'a mut [f32]; 2]>,
}

/// What the threads of one call share.
pub(super) struct Plan<'a> {
    functions: PairFunctions<'a>,
    sources: &'a [Source<'a>],
    blocks: Blocks<'a>,
    pub statistics: Option<[Shared<'a, f32>; 2]>,
    pub faults: Faults,
}

impl<'a> Plan<'a> {
    /// The floats that a [`Modifier`] takes.
    pub(super) fn scratch(&self) -> usize {
        self.functions.scratch()
    }

    pub(super) fn modifier(&'a self, cpu: &'a Cpu, scratch: &'a mut [f32]) -> Modifier<'a> {
        let PairFunctions { score, mask } = self.functions;
        let (of_mask, of_score) = scratch.split_at_mut(Interpreter::scratch(mask));
        Modifier {
            blocks: self.blocks,
            score: score.map(|score| Interpreter::new(cpu, score, self.sources, of_score)),
            mask: Interpreter::new(cpu, mask, self.sources, of_mask),
        }
    }
}

/// How much of a patch its queries see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seen {
    Nothing,
    Some,
    All,
}

/// One thread's means to turn scaled products into scores.
pub(super) struct Modifier<'a> {
    pub blocks: Blocks<'a>,
    score: Option<Interpreter<'a>>,
    mask: Interpreter<'a>,
}

impl Modifier<'_> {
    pub(super) fn seen<V: Vector>(&mut self, patch: &Patch) -> Seen {
        let (mut shows, mut hides, mut verdict) = (false, false, None);
        for (_, _, state) in self.blocks.under(patch) {
            let keeps = match state {
                Blocks::PARTIAL => *verdict.get_or_insert_with(|| self.mask.verdict::<V>(patch)),
                _ => Some(state != Blocks::EMPTY),
            };
            shows |= keeps != Some(false);
            hides |= keeps != Some(true);
        }
        match (shows, hides) {
            (false, _) => Seen::Nothing,
            (true, true) => Seen::Some,
            (true, false) => Seen::All,
        }
    }

    /// Applies the score function to a patch, and makes the scores of hidden keys `-inf`.
    pub(super) fn apply<V: Vector>(
        &mut self,
        patch: &Patch,
        seen: Seen,
        scores: &mut [f32],
    ) -> Result<(), PairFault> {
        if self.score.is_none() && seen == Seen::All {
            return Ok(());
        }
        for part in patch.parts() {
            let start = (part.keys.start - patch.keys.start) * patch.width;
            let scores = &mut scores[start..][..part.len()];
            let seen = if seen == Seen::Some { self.seen::<V>(&part) } else { seen };
            if let Some(score) = self.score.as_mut().filter(|_| seen != Seen::Nothing) {
                match score.run::<V>(&part, scores)? {
                    Lanes::All(value) => scores.fill(value),
                    Lanes::Each(values) => scores.copy_from_slice(values),
                }
            }
            match seen {
                Seen::Nothing => scores.fill(f32::NEG_INFINITY),
                Seen::Some => self.hide::<V>(&part, scores)?,
                Seen::All => {}
            }
        }
        Ok(())
    }

    fn hide<V: Vector>(&mut self, patch: &Patch, scores: &mut [f32]) -> Result<(), PairFault> {
        let truths = match self.blocks.under(patch).any(|(_, _, state)| state == Blocks::PARTIAL) {
            true => self.mask.run::<V>(patch, &[])?,
            false => Lanes::All(0.0),
        };
        for (queries, keys, state) in self.blocks.under(patch) {
            let truths = match state {
                Blocks::EMPTY => Lanes::All(0.0),
                Blocks::PARTIAL => truths,
                _ => continue,
            };
            let start = (keys.start - patch.keys.start) * patch.width;
            let end = start + keys.len() * patch.width;
            if queries == patch.queries {
                vectorized!(V, hide_unless(truths, scores, start..end));
                continue;
            }
            for first in (start + queries.start - patch.queries.start..end).step_by(patch.width) {
                hide_unless(truths, scores, first..first + queries.len());
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn hide_unless(truths: Lanes, scores: &mut [f32], at: Range<usize>) {
    match truths {
        Lanes::All(0.0) => scores[at].fill(f32::NEG_INFINITY),
        Lanes::All(_) => {}
        Lanes::Each(truths) => {
            for (score, &truth) in scores[at.clone()].iter_mut().zip(&truths[at]) {
                *score = if truth == 0.0 { f32::NEG_INFINITY } else { *score };
            }
        }
    }
}

/// The scratch, in floats, that [`attend_flexibly`] needs.
pub fn attend_flexibly_scratch(
    cpu: &Cpu,
    shape: AttentionShape,
    functions: PairFunctions,
) -> usize {
    let own = if shape.is_tiled() { tiled::thread_scratch(&shape) } else { one_query::RUN_KEYS };
    shape.threads(cpu).scratch_len(functions.scratch() + own)
}

/// As [`attend`](crate::attend), with scores that are changed and masked by functions.
///
/// Empty blocks are not read, and the functions may not be evaluated there.
pub fn attend_flexibly(
    cpu: &Cpu,
    shape: AttentionShape,
    [q, k, v]: [Heads; 3],
    scale: f32,
    flex: Flex,
    out: &mut [f32],
    scratch: &mut [f32],
) -> Result<(), PairFault> {
    let AttentionShape { batch, heads, queries, keys, value_features, .. } = shape;
    let Flex { functions, sources, blocks, statistics } = flex;
    let rows = volume([batch, heads, queries]);
    let out = &mut out[..volume([rows, value_features])];
    let statistics = statistics.map(|both| {
        both.map(|values| {
            values[..rows].fill(f32::NEG_INFINITY);
            Shared::new(values)
        })
    });
    if rows == 0 || keys == 0 {
        out.fill(0.0);
        return Ok(());
    }
    shape.assert_held_by([&q, &k, &v]);
    let block_counts = [queries.div_ceil(blocks.size[0]), keys.div_ceil(blocks.size[1])];
    let sizes = [batch, heads, block_counts[0], block_counts[1]];
    assert_holds("the blocks", blocks.states.len(), sizes, blocks.strides);
    let plan = Plan { functions, sources, blocks, statistics, faults: Faults::default() };
    let (mask, causal, out) = (Mask::None, false, Shared::new(out));
    let attention = &Attention { shape, q, k, v, mask, causal, scale, flex: Some(&plan), out };
    let cpu = &shape.threads(cpu);
    with_vector!(cpu, V => match shape.is_tiled() {
        true => tiled::run::<V>(cpu, attention, scratch),
        false => one_query::run_flexibly::<V>(cpu, attention, &plan, scratch),
    });
    plan.faults.outcome()
}

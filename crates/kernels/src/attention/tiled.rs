//! Attention for many queries. A task takes a group of panels through the keys, one block at a time, so that the
//! panels share the cost of fetching each block and of transposing its values.

use std::ops::Range;

use super::flex::{Modifier, Plan, Seen};
use super::mask::Effect;
use super::panel::{Block, Panel, state_per_query};
use super::{Attention, AttentionShape};
use crate::cpu::even_part;
use crate::matmul::prefetch::Upcoming;
use crate::matmul::tile::max_vectors;
use crate::pairwise::Patch;
use crate::simd::{MAX_LANES, Vector, vectorized};
use crate::transpose::copy_matrix;
use crate::{Cpu, Matrix, PairFault};

const MAX_PANEL_QUERIES: usize = 4 * MAX_LANES;
const MAX_GROUP_QUERIES: usize = 256;
/// The floats that a group's queries may keep, so that they stay in the second-level cache.
const GROUP_STATE: usize = 40 << 10;
/// The keys in a block. A panel's scores for them stay in the first-level cache.
const BLOCK_KEYS: usize = 72;
/// FlexAttention takes a few less, which divide the usual blocks of its masks.
const FLEX_BLOCK_KEYS: usize = 64;

/// The most queries in a group, in whole panels.
fn group_queries(shape: &AttentionShape) -> usize {
    let fitting = (GROUP_STATE / state_per_query(shape)).min(MAX_GROUP_QUERIES);
    let panels = (fitting / MAX_PANEL_QUERIES).min(shape.queries.div_ceil(MAX_PANEL_QUERIES));
    panels.max(1) * MAX_PANEL_QUERIES
}

pub(super) fn thread_scratch(shape: &AttentionShape) -> usize {
    group_queries(shape) * state_per_query(shape)
        + (shape.value_features + 2 * MAX_PANEL_QUERIES) * BLOCK_KEYS
}

pub(super) fn run<V: Vector>(cpu: &Cpu, attention: &Attention, scratch: &mut [f32]) {
    let AttentionShape { batch, heads, queries, .. } = attention.shape;
    let width = max_vectors::<V>() * V::LANES;
    let panels = queries.div_ceil(width);
    let groups = (panels.div_ceil(group_queries(&attention.shape) / width))
        .max(cpu.preferred_tasks().div_ceil(batch * heads))
        .min(panels);
    let tasks = batch * heads * groups;
    let group = |task: usize| Group {
        attention,
        batch: task / (heads * groups),
        head: task / groups % heads,
        panels: even_part(panels, groups, task % groups),
    };
    let of_modifier = attention.flex.map_or(0, Plan::scratch);
    let per_thread = of_modifier + thread_scratch(&attention.shape);
    cpu.run_with_scratch(tasks, scratch, per_thread, |claimed, scratch| {
        let (registers, scratch) = scratch.split_at_mut(of_modifier);
        let mut modifier = attention.flex.map(|plan| plan.modifier(cpu, registers));
        for task in claimed {
            let next = &group((task + 1) % tasks);
            // SAFETY: each task has queries of its own.
            let outcome = unsafe { group(task).attend::<V>(next, modifier.as_mut(), scratch) };
            attention.flex.inspect(|plan| plan.faults.note(outcome));
        }
    });
}

/// Calls a method of a panel for the number of vectors that its queries fill.
macro_rules! at_its_width {
    ($panel:ident.$method:ident($($argument:expr),*)) => {
        match $panel.queries.len().div_ceil(V::LANES) {
            1 => $panel.$method::<V, 1>($($argument),*),
            3 if const { max_vectors::<V>() >= 3 } => $panel.$method::<V, 3>($($argument),*),
            4 if const { max_vectors::<V>() >= 4 } => $panel.$method::<V, 4>($($argument),*),
            _ => $panel.$method::<V, 2>($($argument),*),
        }
    };
}

/// Some panels of one head.
struct Group<'a> {
    attention: &'a Attention<'a>,
    batch: usize,
    head: usize,
    panels: Range<usize>,
}

impl<'a> Group<'a> {
    /// Panels of nearly equal width avoid a narrow last one, but would straddle a mask's blocks.
    fn panel<V: Vector>(&self, index: usize) -> Panel<'a> {
        let Group { attention, batch, head, .. } = *self;
        let vectors = attention.shape.queries.div_ceil(V::LANES);
        let own = match attention.flex {
            Some(_) => index * max_vectors::<V>()..(index + 1) * max_vectors::<V>(),
            None => even_part(vectors, vectors.div_ceil(max_vectors::<V>()), index),
        };
        let queries = own.start * V::LANES..attention.shape.queries.min(own.end * V::LANES);
        Panel { attention, batch, head, queries }
    }

    fn block_keys(&self) -> usize {
        if self.attention.flex.is_some() { FLEX_BLOCK_KEYS } else { BLOCK_KEYS }
    }

    /// The keys and values of the block that starts at `first`.
    fn block(&self, first: usize) -> [Matrix<'a>; 2] {
        let Attention { k, v, shape, .. } = self.attention;
        let keys = first..shape.keys.min(first + self.block_keys());
        [(k, shape.features), (v, shape.value_features)].map(|(heads, features)| {
            heads.rows(self.batch, self.attention.key_head(self.head), keys.clone(), features)
        })
    }

    /// `next` is the group that this thread will most likely take next.
    ///
    /// # Safety
    /// No other thread may work on these queries.
    unsafe fn attend<V: Vector>(
        &self,
        next: &Group,
        mut modifier: Option<&mut Modifier>,
        scratch: &mut [f32],
    ) -> Result<(), PairFault> {
        let Group { attention, batch, head, .. } = *self;
        let value_features = attention.shape.value_features;
        let state_len = max_vectors::<V>() * V::LANES * state_per_query(&attention.shape);
        let (states, scratch) = scratch.split_at_mut(self.panels.len() * state_len);
        let (values, scratch) = scratch.split_at_mut(value_features * BLOCK_KEYS);
        let panels = || self.panels.clone().map(|index| self.panel::<V>(index));
        // No tile is narrower than eight lanes.
        let mut has_sums = [false; MAX_GROUP_QUERIES / 8];

        for (panel, state) in panels().zip(states.chunks_exact_mut(state_len)) {
            at_its_width!(panel.begin(state));
        }
        let queries = self.panel::<V>(self.panels.start).queries.start
            ..self.panel::<V>(self.panels.end - 1).queries.end;
        let (visible, block_keys) = (attention.visible_keys(queries.end), self.block_keys());
        for first in (0..visible).step_by(block_keys) {
            let keys = first..visible.min(first + block_keys);
            let whole = Patch { batch, head, queries: queries.clone(), keys, width: 0 };
            if modifier.as_ref().is_some_and(|modifier| modifier.blocks.hide(&whole)) {
                continue;
            }
            let [k, v] = self.block(first);
            let is_last = first + block_keys >= visible;
            let following = if is_last { next.block(0) } else { self.block(first + block_keys) };
            let mut is_transposed = false;
            for (at, (panel, state)) in panels().zip(states.chunks_exact_mut(state_len)).enumerate()
            {
                let keys = first..attention.visible_keys(panel.queries.end).min(first + k.rows);
                if keys.is_empty() {
                    continue;
                }
                let queries = panel.queries.clone();
                let effect =
                    vectorized!(V, attention.mask.effect(batch, head, queries, keys.clone()));
                let patch = &panel.patch::<V>(keys.clone());
                let seen = modifier.as_mut().map(|modifier| modifier.seen::<V>(patch));
                if effect == Effect::HidesAll || seen == Some(Seen::Nothing) {
                    continue;
                }
                if !std::mem::replace(&mut is_transposed, true) {
                    copy_matrix::<V>(v.transposed(), values, BLOCK_KEYS);
                }
                let [next_k, next_v] = following.map(|rows| {
                    Upcoming::matrix(rows).of_rows(even_part(rows.rows, self.panels.len(), at))
                });
                let (mut out, mut next_q) = (Upcoming::NOTHING, Upcoming::NOTHING);
                if is_last {
                    let (start, stride) = panel.out();
                    out = Upcoming::rows(start, [panel.queries.len(), value_features], stride);
                    if at < next.panels.len() {
                        next_q = Upcoming::matrix(next.panel::<V>(next.panels.start + at).q());
                    }
                }
                let v = Matrix::dense(values, value_features, BLOCK_KEYS);
                let block =
                    &Block { keys, k, v, effect, upcoming: [&[next_k, out], &[next_v, next_q]] };
                let modifier = modifier.as_deref_mut().zip(seen);
                // SAFETY: the keys were checked on entry, `values` has room for a whole block, and the caller
                // vouches for the queries.
                unsafe {
                    at_its_width!(panel.take_in(block, modifier, has_sums[at], state, scratch))
                }?;
                has_sums[at] = true;
            }
        }
        for (at, (panel, state)) in panels().zip(states.chunks_exact_mut(state_len)).enumerate() {
            // SAFETY: passed on from the caller.
            unsafe { at_its_width!(panel.finish(has_sums[at], state)) };
        }
        Ok(())
    }
}

//! Scaled dot-product attention.

mod flex;
mod mask;
mod one_query;
mod panel;
mod tiled;

pub use flex::{Blocks, Flex, PairFunctions, attend_flexibly, attend_flexibly_scratch};
pub use mask::Mask;

use crate::cpu::ELEMENT_WORK;
use crate::memory::Shared;
use crate::pairwise::Patch;
use crate::simd::with_vector;
use crate::view::{assert_holds, volume};
use crate::{Cpu, Matrix};

/// Queries, keys or values, whose features are contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    pub data: &'a [f32],
    /// Of the batch, the head and the position.
    pub strides: [usize; 3],
}

impl<'a> Heads<'a> {
    #[track_caller]
    fn assert_holds(&self, name: &str, sizes: [usize; 4]) {
        assert_holds(
            name,
            self.data.len(),
            sizes,
            [self.strides[0], self.strides[1], self.strides[2], 1],
        );
    }

    /// One head, with a row for each of `positions`.
    fn rows(
        &self,
        batch: usize,
        head: usize,
        positions: std::ops::Range<usize>,
        features: usize,
    ) -> Matrix<'a> {
        let offset =
            batch * self.strides[0] + head * self.strides[1] + positions.start * self.strides[2];
        // Heads without features need no data, whatever their strides.
        let data = self.data.get(offset..).unwrap_or_default();
        Matrix {
            data,
            rows: positions.len(),
            columns: features,
            row_stride: self.strides[2],
            column_stride: 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionShape {
    pub batch: usize,
    pub heads: usize,
    /// Divides `heads`. Query head `h` uses key head `h / (heads / key_heads)`.
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub features: usize,
    pub value_features: usize,
}

impl AttentionShape {
    /// Queries too few to fill the lanes of a tile are taken one at a time.
    fn is_tiled(&self) -> bool {
        self.queries > 3
    }

    #[track_caller]
    fn assert_held_by(&self, [q, k, v]: [&Heads; 3]) {
        let AttentionShape { batch, heads, key_heads, queries, keys, .. } = *self;
        assert!(heads.is_multiple_of(key_heads), "the key heads must divide the heads");
        q.assert_holds("the queries", [batch, heads, queries, self.features]);
        k.assert_holds("the keys", [batch, key_heads, keys, self.features]);
        v.assert_holds("the values", [batch, key_heads, keys, self.value_features]);
    }

    fn threads(&self, cpu: &Cpu) -> Cpu {
        let per_pair = self.features + self.value_features + 2 * ELEMENT_WORK;
        cpu.for_work(volume([
            self.batch,
            self.heads,
            self.queries + ELEMENT_WORK / 2,
            self.keys,
            per_pair,
        ]))
    }
}

/// The operands of one call, checked against its shape. It has at least one key and one query.
struct Attention<'a> {
    shape: AttentionShape,
    q: Heads<'a>,
    k: Heads<'a>,
    v: Heads<'a>,
    mask: Mask<'a>,
    causal: bool,
    scale: f32,
    flex: Option<&'a flex::Plan<'a>>,
    out: Shared<'a, f32>,
}

impl<'a> Attention<'a> {
    fn key_head(&self, head: usize) -> usize {
        head / (self.shape.heads / self.shape.key_heads)
    }

    /// How many keys the first `queries` queries can see.
    fn visible_keys(&self, queries: usize) -> usize {
        if self.causal { self.shape.keys.min(queries) } else { self.shape.keys }
    }

    /// The log-sum-exp and the maximum of some queries, if the caller wants those.
    ///
    /// # Safety
    /// No other thread may work on these queries, and no earlier result for them may be alive.
    unsafe fn statistics(&self, patch: &Patch) -> Option<[&'a mut [f32]; 2]> {
        let head = patch.batch * self.shape.heads + patch.head;
        let start = head * self.shape.queries + patch.queries.start;
        let both = self.flex?.statistics.as_ref()?.each_ref();
        // SAFETY: passed on from the caller.
        Some(both.map(|values| unsafe { values.slice(start, patch.queries.len()) }))
    }

    fn out_offset(&self, batch: usize, head: usize, query: usize) -> usize {
        ((batch * self.shape.queries + query) * self.shape.heads + head) * self.shape.value_features
    }
}

/// The scratch, in floats, that [`attend`] needs.
pub fn attend_scratch(cpu: &Cpu, shape: AttentionShape) -> usize {
    let per_thread = if shape.is_tiled() {
        tiled::thread_scratch(&shape)
    } else {
        one_query::thread_scratch(&shape)
    };
    shape.threads(cpu).scratch_len(per_thread)
}

/// Computes `softmax(scale * q * kᵀ + mask) * v` into a dense `[batch, query, head, value_feature]` array.
///
/// With `causal`, query `i` sees only keys up to `i`. A query that sees no key gives zeros. Keys and values that are
/// hidden from a whole tile of queries are not read, so a NaN among them may not reach the output.
#[allow(clippy::too_many_arguments)]
pub fn attend(
    cpu: &Cpu,
    shape: AttentionShape,
    q: Heads,
    k: Heads,
    v: Heads,
    mask: Mask,
    causal: bool,
    scale: f32,
    out: &mut [f32],
    scratch: &mut [f32],
) {
    let AttentionShape { batch, heads, queries, keys, value_features, .. } = shape;
    let out = &mut out[..volume([batch, queries, heads, value_features])];
    if out.is_empty() || keys == 0 {
        return out.fill(0.0);
    }
    shape.assert_held_by([&q, &k, &v]);
    mask.assert_holds([batch, heads, queries, keys]);
    let attention =
        &Attention { shape, q, k, v, mask, causal, scale, flex: None, out: Shared::new(out) };
    let cpu = &shape.threads(cpu);
    with_vector!(cpu, V => match shape.is_tiled() {
        true => tiled::run::<V>(cpu, attention, scratch),
        false => one_query::run::<V>(cpu, attention, scratch),
    })
}

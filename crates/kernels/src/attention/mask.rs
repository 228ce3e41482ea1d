//! Attention masks, read as terms to add to the scores.

use std::ops::Range;

use crate::view::assert_holds;

/// Which keys each query sees. Strides are of the batch, the head, the query and the key; any of them may be 0.
#[derive(Clone, Copy, Debug)]
pub enum Mask<'a> {
    None,
    /// Zero hides a key.
    Keep {
        data: &'a [u8],
        strides: [usize; 4],
    },
    /// Added to the scaled scores; `-inf` hides a key.
    Add {
        data: &'a [f32],
        strides: [usize; 4],
    },
}

/// What a mask does to a tile of scores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Nothing,
    HidesAll,
    Varies,
}

fn offset(strides: [usize; 4], [batch, head, query]: [usize; 3], key: usize) -> usize {
    batch * strides[0] + head * strides[1] + query * strides[2] + key * strides[3]
}

/// Calls `visit` on `count` elements of `data`, `stride` apart, in a way that vectorises when they are adjacent.
#[inline(always)]
fn visit_each<T: Copy>(data: &[T], stride: usize, count: usize, mut visit: impl FnMut(usize, T)) {
    if stride == 1 {
        for (index, &element) in data[..count].iter().enumerate() {
            visit(index, element);
        }
    } else {
        for index in 0..count {
            visit(index, data[index * stride]);
        }
    }
}

impl Mask<'_> {
    #[track_caller]
    pub(super) fn assert_holds(&self, sizes: [usize; 4]) {
        match *self {
            Mask::None => {}
            Mask::Keep { data, strides } => assert_holds("the mask", data.len(), sizes, strides),
            Mask::Add { data, strides } => assert_holds("the mask", data.len(), sizes, strides),
        }
    }

    pub(super) fn differs_between_queries(&self) -> bool {
        matches!(self, Mask::Keep { strides, .. } | Mask::Add { strides, .. } if strides[2] != 0)
    }

    /// Writes the terms of one batch, head and query, for the keys from `first_key` on.
    #[inline(always)]
    pub(super) fn write_terms(&self, row: [usize; 3], first_key: usize, terms: &mut [f32]) {
        match *self {
            Mask::None => terms.fill(0.0),
            Mask::Keep { data, strides } => {
                visit_each(
                    &data[offset(strides, row, first_key)..],
                    strides[3],
                    terms.len(),
                    |key, keep| {
                        terms[key] = if keep == 0 { f32::NEG_INFINITY } else { 0.0 };
                    },
                );
            }
            Mask::Add { data, strides } => {
                visit_each(
                    &data[offset(strides, row, first_key)..],
                    strides[3],
                    terms.len(),
                    |key, term| terms[key] = term,
                );
            }
        }
    }

    #[inline(always)]
    pub(super) fn effect(
        &self,
        batch: usize,
        head: usize,
        queries: Range<usize>,
        keys: Range<usize>,
    ) -> Effect {
        let (mut changes, mut shows) = (false, false);
        let count = |strides: [usize; 4]| if strides[3] == 0 { 1 } else { keys.len() };
        for query in queries.take(if self.differs_between_queries() { usize::MAX } else { 1 }) {
            let row = [batch, head, query];
            match *self {
                Mask::None => return Effect::Nothing,
                Mask::Keep { data, strides } => {
                    visit_each(
                        &data[offset(strides, row, keys.start)..],
                        strides[3],
                        count(strides),
                        |_, keep| {
                            changes |= keep == 0;
                            shows |= keep != 0;
                        },
                    );
                }
                Mask::Add { data, strides } => {
                    visit_each(
                        &data[offset(strides, row, keys.start)..],
                        strides[3],
                        count(strides),
                        |_, term| {
                            changes |= term != 0.0;
                            shows |= term != f32::NEG_INFINITY;
                        },
                    );
                }
            }
            if changes && shows {
                return Effect::Varies;
            }
        }
        if changes { Effect::HidesAll } else { Effect::Nothing }
    }
}

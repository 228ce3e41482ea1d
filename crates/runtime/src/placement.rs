//! Packs buffers into one region, the largest first, each in the smallest gap that takes it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rushlight_backend::Place;
use rushlight_ir::AlignedBytes;

/// Buffers between two records of which ones are alive.
const CHECKPOINT_SPACING: usize = 64;
/// Packing by size looks at each pair of lives that overlap. A pool with more pairs than this, and
/// this many for each life, is packed in order of time.
const MOST_PAIRS: (usize, usize) = (1 << 21, 64);

/// The steps, both included, during which a buffer's memory is its own.
#[derive(Clone, Copy)]
pub struct Life {
    pub buffer: usize,
    pub first: usize,
    pub last: usize,
}

/// The buffers that share a region.
pub struct Pool {
    pub region: usize,
    /// In the order of their first steps.
    pub lives: Vec<Life>,
    /// For every few lives, the earlier ones that have not ended when it starts. `None` if
    /// they are too many.
    checkpoints: Option<Vec<Vec<usize>>>,
}

impl Pool {
    pub fn new(region: usize, mut lives: Vec<Life>) -> Pool {
        lives.sort_by_key(|life| life.first);
        let (mut checkpoints, mut alive) = (Vec::new(), Vec::<usize>::new());
        let mut pairs = 0;
        for start in (0..lives.len()).step_by(CHECKPOINT_SPACING) {
            alive.retain(|&earlier| lives[earlier].last >= lives[start].first);
            pairs += alive.len() * CHECKPOINT_SPACING;
            if pairs > MOST_PAIRS.0.max(MOST_PAIRS.1 * lives.len()) {
                return Pool { region, lives, checkpoints: None };
            }
            checkpoints.push(alive.clone());
            alive.extend(start..lives.len().min(start + CHECKPOINT_SPACING));
        }
        Pool { region, lives, checkpoints: Some(checkpoints) }
    }

    /// The lives that overlap one, itself included.
    fn overlapping(
        &self,
        position: usize,
        checkpoints: &[Vec<usize>],
    ) -> impl Iterator<Item = usize> {
        let (own, checkpoint) = (self.lives[position], position / CHECKPOINT_SPACING);
        let later = (checkpoint * CHECKPOINT_SPACING..self.lives.len())
            .take_while(move |&other| self.lives[other].first <= own.last);
        checkpoints[checkpoint]
            .iter()
            .copied()
            .chain(later)
            .filter(move |&other| self.lives[other].last >= own.first)
    }

    /// Gives each buffer room for its capacity, and returns the region's length. Sums saturate, to
    /// a length that cannot be allocated.
    pub fn place(&self, capacities: &[usize], places: &mut [Place]) -> usize {
        let room = |position: usize| {
            let bytes = capacities[self.lives[position].buffer];
            bytes.checked_next_multiple_of(AlignedBytes::ALIGNMENT).unwrap_or(usize::MAX)
        };
        let mut put = |position: usize, start: usize| {
            places[self.lives[position].buffer] = Place { region: self.region, start, end: start };
        };
        match &self.checkpoints {
            Some(checkpoints) => self.place_by_size(checkpoints, room, &mut put),
            None => self.place_by_time(room, &mut put),
        }
    }

    fn place_by_time(
        &self,
        room: impl Fn(usize) -> usize,
        mut put: impl FnMut(usize, usize),
    ) -> usize {
        let (mut gaps, mut alive, mut length) = (Gaps::default(), BinaryHeap::new(), 0);
        gaps.give_back(0, usize::MAX);
        for (position, life) in self.lives.iter().enumerate() {
            while let Some(&Reverse((last, start, end))) = alive.peek()
                && last < life.first
            {
                gaps.give_back(start, end);
                alive.pop();
            }
            let Some(start) = gaps.take(room(position)) else { return usize::MAX };
            let end = start + room(position);
            put(position, start);
            alive.push(Reverse((life.last, start, end)));
            length = length.max(end);
        }
        length
    }

    fn place_by_size(
        &self,
        checkpoints: &[Vec<usize>],
        room: impl Fn(usize) -> usize,
        mut put: impl FnMut(usize, usize),
    ) -> usize {
        let mut order = Vec::from_iter(0..self.lives.len());
        order.sort_by_key(|&position| Reverse(room(position)));
        let mut extents: Vec<Option<(usize, usize)>> = vec![None; order.len()];
        let (mut taken, mut length) = (Vec::new(), 0);
        for position in order {
            taken.clear();
            taken
                .extend(self.overlapping(position, checkpoints).filter_map(|other| extents[other]));
            taken.sort_unstable();
            let (mut top, mut best) = (0, None::<(usize, usize)>);
            for &(start, end) in &taken {
                let gap = start.saturating_sub(top);
                if gap >= room(position) && best.is_none_or(|(smallest, _)| gap < smallest) {
                    best = Some((gap, top));
                }
                top = top.max(end);
            }
            let start = best.map_or(top, |(_, start)| start);
            let end = start.saturating_add(room(position));
            extents[position] = Some((start, end));
            put(position, start);
            length = length.max(end);
        }
        length
    }
}

/// Free stretches of a region, none of which touch.
#[derive(Default)]
struct Gaps {
    ends: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

impl Gaps {
    fn take(&mut self, length: usize) -> Option<usize> {
        let &(_, start) = self.by_length.range((length, 0)..).next()?;
        let end = self.remove(start)?;
        self.give_back(start + length, end);
        Some(start)
    }

    /// Gives the end of the gap that starts there.
    fn remove(&mut self, start: usize) -> Option<usize> {
        let end = self.ends.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
    }

    fn give_back(&mut self, mut start: usize, end: usize) {
        if start == end {
            return;
        }
        if let Some((&before, _)) =
            self.ends.range(..start).next_back().filter(|gap| *gap.1 == start)
        {
            self.remove(before);
            start = before;
        }
        let end = self.remove(end).unwrap_or(end);
        self.ends.insert(start, end);
        self.by_length.insert((end - start, start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn buffers_that_live_together_share_no_byte(buffers in prop::collection::vec((0..100usize, 0..40usize, 0..1000usize), 0..300), by_time: bool) {
            let lives = Vec::from_iter(buffers.iter().enumerate().map(|(buffer, &(first, span, _))| Life { buffer, first, last: first + span }));
            let bytes = Vec::from_iter(buffers.iter().map(|buffer| buffer.2));
            let mut places = vec![Place::default(); lives.len()];
            let mut pool = Pool::new(0, lives.clone());
            pool.checkpoints.take_if(|_| by_time);
            let length = pool.place(&bytes, &mut places);
            let end = |life: &Life| places[life.buffer].start + bytes[life.buffer];
            for (position, a) in lives.iter().enumerate() {
                prop_assert!(end(a) <= length);
                for b in lives[..position].iter().filter(|b| a.first <= b.last && b.first <= a.last) {
                    prop_assert!(places[a.buffer].start.max(places[b.buffer].start) >= end(a).min(end(b)));
                }
            }
        }
    }
}

//! How control reaches each step of a flattened module.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::flatten::{Flat, Step};

pub struct Flow {
    jumps_to: FxHashMap<usize, Vec<usize>>,
    /// The first step of each run that is entered only from its top, in order.
    starts: Vec<usize>,
    /// The block that each of [`Flat::joints`] belongs to.
    blocks: FxHashMap<usize, usize>,
    /// Each segment and those below it, as a range of their depth-first order.
    subtrees: Vec<Range<usize>>,
}

impl Flow {
    pub fn of(flat: &Flat) -> Flow {
        let (mut jumps_to, mut starts) = (FxHashMap::<_, Vec<_>>::default(), vec![0]);
        for (index, (step, _)) in flat.steps.iter().enumerate() {
            if let Step::Jump(target) | Step::JumpUnless { target, .. } = *step {
                jumps_to.entry(target).or_default().push(index);
                starts.extend([target, index + 1]);
            }
        }
        starts.sort_unstable();
        let blocks = flat.joints.iter().enumerate();
        let blocks = blocks.flat_map(|(block, joints)| joints.iter().map(move |&at| (at, block)));
        Flow { jumps_to, starts, blocks: blocks.collect(), subtrees: subtrees(flat) }
    }

    /// The steps that can run just before this one.
    pub fn before(&self, flat: &Flat, index: usize) -> impl Iterator<Item = usize> {
        let previous =
            index.checked_sub(1).filter(|&own| !matches!(flat.steps[own].0, Step::Jump(_)));
        previous.into_iter().chain(self.jumps_to.get(&index).into_iter().flatten().copied())
    }

    pub fn start_of_run(&self, index: usize) -> usize {
        last_up_to(&self.starts, index).unwrap_or(0)
    }

    /// For a joint, the first one of its block from `least` on, if that is an earlier one.
    pub fn earlier_joint(&self, flat: &Flat, index: usize, least: usize) -> Option<usize> {
        let joints = &flat.joints[*self.blocks.get(&index)?];
        joints.get(joints.partition_point(|&at| at < least)).copied().filter(|&at| at < index)
    }

    /// Whether the segment `outer` is bound whenever `inner` is.
    pub fn encloses(&self, outer: usize, inner: usize) -> bool {
        self.subtrees[outer].contains(&self.subtrees[inner].start)
    }
}

fn subtrees(flat: &Flat) -> Vec<Range<usize>> {
    // A parent comes before its children.
    let mut sizes = vec![1; flat.segments.len()];
    for (index, segment) in flat.segments.iter().enumerate().rev() {
        segment.parent.inspect(|&parent| sizes[parent] += sizes[index]);
    }
    let mut subtrees = Vec::<Range<usize>>::new();
    for (segment, size) in flat.segments.iter().zip(sizes) {
        let start = segment.parent.map_or(0, |parent| {
            subtrees[parent].end += size;
            subtrees[parent].end - size
        });
        subtrees.push(start..start + 1);
    }
    subtrees
}

pub fn last_up_to(sorted: &[usize], limit: usize) -> Option<usize> {
    sorted[..sorted.partition_point(|&own| own <= limit)].last().copied()
}

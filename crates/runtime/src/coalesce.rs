//! Drops copies by giving both sides one buffer, wherever neither is written while the other's
//! contents are still needed. This is what updates caches and loop carries in place.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flatten::{Flat, Home, Step};

/// What is known of some buffers that have become one.
#[derive(Default)]
struct Group {
    reads: Vec<usize>,
    writes: Vec<usize>,
    /// The steps during or after which its contents are needed.
    needed: FxHashSet<usize>,
}

pub fn coalesce(flat: &mut Flat) {
    let mut copies = Vec::from_iter(flat.steps.iter().enumerate().filter_map(
        |(index, (step, _))| match *step {
            Step::Copy { from, to } => Some((index, from, to)),
            _ => None,
        },
    ));
    let mut groups: FxHashMap<usize, Group> = copies
        .iter()
        .flat_map(|&(_, from, to)| [(from, Group::default()), (to, Group::default())])
        .collect();
    let mut jumps_to = FxHashMap::<usize, Vec<usize>>::default();
    for (index, (step, _)) in flat.steps.iter_mut().enumerate() {
        step.for_each_buffer(|buffer, is_write| {
            if let Some(group) = groups.get_mut(buffer) {
                if is_write { &mut group.writes } else { &mut group.reads }.push(index);
            }
        });
        if let Step::Jump(target) | Step::JumpUnless { target, .. } = step {
            jumps_to.entry(*target).or_default().push(index);
        }
    }
    groups.iter_mut().for_each(|(&buffer, group)| group.find_needed(flat, buffer, &jumps_to));

    let loops = flat.loops();
    copies.sort_by_cached_key(|&(index, ..)| {
        std::cmp::Reverse(
            loops.iter().filter(|&&(start, end)| (start..=end).contains(&index)).count(),
        )
    });
    let mut leaders = Vec::from_iter(0..flat.buffers.len());
    for (_, from, to) in copies {
        let (a, b) = (leader(&mut leaders, from), leader(&mut leaders, to));
        let Some((kept, merged, segment)) = union_of(flat, a, b) else { continue };
        let mut clashes = |writer: usize, other: usize| {
            groups[&writer].writes.iter().any(|index| {
                let is_between = matches!(flat.steps[*index].0, Step::Copy { from, .. } if [a, b].contains(&leader(&mut leaders, from)));
                !is_between && groups[&other].needed.contains(index)
            })
        };
        if !clashes(a, b) && !clashes(b, a) {
            leaders[merged] = kept;
            flat.buffers[kept].segment = segment;
            let merged = groups.remove(&merged).unwrap_or_default();
            groups.entry(kept).or_default().absorb(merged);
        }
    }
    for (step, _) in &mut flat.steps {
        step.for_each_buffer(|buffer, _| *buffer = leader(&mut leaders, *buffer));
        if matches!(step, Step::Copy { from, to } if from == to) {
            *step = Step::Nothing;
        }
    }
}

fn leader(leaders: &mut [usize], mut buffer: usize) -> usize {
    while leaders[buffer] != buffer {
        leaders[buffer] = leaders[leaders[buffer]];
        buffer = leaders[buffer];
    }
    buffer
}

/// If one buffer could stand for both: that one, the other, and the segment that would size it.
fn union_of(flat: &Flat, a: usize, b: usize) -> Option<(usize, usize, usize)> {
    let (kept, merged) = if flat.buffers[a].home == Home::Arena { (b, a) } else { (a, b) };
    let (first, second) = (&flat.buffers[kept], &flat.buffers[merged]);
    let (earlier, later) = (first.segment.min(second.segment), first.segment.max(second.segment));
    let mut ancestors =
        std::iter::successors(Some(later), |&segment| flat.segments[segment].parent);
    let fits = a != b
        && second.home == Home::Arena
        && first.memory == second.memory
        && first.bytes == second.bytes
        && ancestors.find(|&segment| segment <= earlier) == Some(earlier);
    fits.then_some((kept, merged, earlier))
}

impl Group {
    /// Walks back from each read to the steps that give the buffer new contents.
    fn find_needed(&mut self, flat: &Flat, buffer: usize, jumps_to: &FxHashMap<usize, Vec<usize>>) {
        let own = &flat.buffers[buffer];
        let renews = |index: usize| match flat.steps[index].0 {
            Step::Copy { to, .. } if to == buffer => true,
            _ => index == own.birth && own.home == Home::Arena,
        };
        let mut pending = self.reads.clone();
        // A step that writes a part keeps the rest.
        pending.extend(self.writes.iter().filter(|&&index| !renews(index)));
        if own.home != Home::Arena {
            pending.push(flat.steps.len());
        }
        while let Some(index) = pending.pop() {
            let falls_through = index
                .checked_sub(1)
                .filter(|&before| !matches!(flat.steps[before].0, Step::Jump(_)));
            for before in
                falls_through.into_iter().chain(jumps_to.get(&index).into_iter().flatten().copied())
            {
                if self.needed.insert(before) && !renews(before) {
                    pending.push(before);
                }
            }
        }
        // A kernel's results share no memory with its other operands.
        self.needed.extend(self.reads.iter().chain(&self.writes));
    }

    fn absorb(&mut self, mut other: Group) {
        if other.needed.len() > self.needed.len() {
            std::mem::swap(self, &mut other);
        }
        self.writes.extend(other.writes);
        self.needed.extend(other.needed);
    }
}

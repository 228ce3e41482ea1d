//! Drops copies by giving both sides one buffer, wherever neither is written while the other's
//! contents are still needed. This is what updates caches and loop carries in place.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rangemap::RangeSet;
use rushlight_ir::OrderedMap;

use crate::flatten::{Flat, Home, Step};
use crate::flow::{Flow, last_up_to};

/// What is known of some buffers that have become one.
#[derive(Default)]
struct Group {
    reads: Vec<usize>,
    writes: BTreeSet<usize>,
    /// The steps during or after which its contents are needed.
    needed: RangeSet<usize>,
}

pub fn coalesce(flat: &mut Flat) {
    let mut copies = Vec::from_iter(flat.steps.iter().enumerate().filter_map(
        |(index, (step, _))| match *step {
            Step::Copy { from, to } => Some((index, from, to)),
            _ => None,
        },
    ));
    let mut groups: OrderedMap<usize, Group> = copies
        .iter()
        .flat_map(|&(_, from, to)| [(from, Group::default()), (to, Group::default())])
        .collect();
    for (index, (step, _)) in flat.steps.iter_mut().enumerate() {
        step.for_each_buffer(|buffer, is_write| match groups.get_mut(buffer) {
            Some(group) if is_write => _ = group.writes.insert(index),
            Some(group) => group.reads.push(index),
            None => {}
        });
    }
    let flow = Flow::of(flat);
    groups.iter_mut().for_each(|(&buffer, group)| group.find_needed(flat, buffer, &flow));

    let mut depths = vec![0; flat.steps.len()];
    for (start, end) in flat.loops() {
        depths[start..=end].iter_mut().for_each(|depth| *depth += 1);
    }
    copies.sort_by_key(|&(index, ..)| Reverse(depths[index]));
    let mut leaders = Vec::from_iter(0..flat.buffers.len());
    for (_, from, to) in copies {
        let (a, b) = (leader(&mut leaders, from), leader(&mut leaders, to));
        let Some((kept, merged, segment)) = union_of(flat, &flow, a, b) else { continue };
        let mut clashes = |writer: usize, other: usize| {
            groups[&writer].writes_over(&groups[&other], |&index| match flat.steps[index].0 {
                Step::Copy { from, .. } => ![a, b].contains(&leader(&mut leaders, from)),
                _ => true,
            })
        };
        if !clashes(a, b) && !clashes(b, a) {
            leaders[merged] = kept;
            flat.buffers[kept].segment = segment;
            let merged = std::mem::take(&mut groups[&merged]);
            groups[&kept].absorb(merged);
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
fn union_of(flat: &Flat, flow: &Flow, a: usize, b: usize) -> Option<(usize, usize, usize)> {
    let (kept, merged) = if flat.buffers[a].home == Home::Arena { (b, a) } else { (a, b) };
    let (first, second) = (&flat.buffers[kept], &flat.buffers[merged]);
    let (earlier, later) = (first.segment.min(second.segment), first.segment.max(second.segment));
    let fits = a != b
        && second.home == Home::Arena
        && first.memory == second.memory
        && first.bytes == second.bytes
        && flow.encloses(earlier, later);
    fits.then_some((kept, merged, earlier))
}

impl Group {
    /// Walks back from each read to the steps that give the buffer new contents.
    fn find_needed(&mut self, flat: &Flat, buffer: usize, flow: &Flow) {
        let own = &flat.buffers[buffer];
        let is_copied_to =
            |&index: &usize| matches!(flat.steps[index].0, Step::Copy { to, .. } if to == buffer);
        let mut renewals = Vec::from_iter(self.writes.iter().copied().filter(is_copied_to));
        renewals.extend((own.home == Home::Arena).then_some(own.birth));
        renewals.sort_unstable();
        let mut pending = self.reads.clone();
        // A step that writes a part keeps the rest.
        pending.extend(self.writes.iter().filter(|index| renewals.binary_search(index).is_err()));
        if own.home != Home::Arena {
            pending.push(flat.steps.len());
        }
        while let Some(index) = pending.pop() {
            // Branches and loops with no renewal are crossed together, or each long-lived buffer
            // would visit all of them.
            let least = last_up_to(&renewals, index.saturating_sub(1)).map_or(0, |at| at + 1);
            if let Some(joint) = flow.earlier_joint(flat, index, least) {
                self.needed.insert(joint..index);
                pending.push(joint);
            }
            for last in flow.before(flat, index) {
                if self.needed.contains(&last) {
                    continue;
                }
                let start = flow.start_of_run(last);
                let renewal = last_up_to(&renewals, last).filter(|&renewal| renewal >= start);
                self.needed.insert(renewal.unwrap_or(start)..last + 1);
                pending.extend(renewal.is_none().then_some(start));
            }
        }
        // A kernel's results share no memory with its other operands.
        self.needed.extend(self.reads.iter().chain(&self.writes).map(|&index| index..index + 1));
    }

    /// Whether `counts` holds for one of its writes at which the other is needed.
    fn writes_over(&self, other: &Group, mut counts: impl FnMut(&usize) -> bool) -> bool {
        match self.writes.len() <= other.needed.len() {
            true => self.writes.iter().any(|index| other.needed.contains(index) && counts(index)),
            false => {
                other.needed.iter().flat_map(|steps| self.writes.range(steps.clone())).any(counts)
            }
        }
    }

    fn absorb(&mut self, mut other: Group) {
        if other.needed.len() + other.writes.len() > self.needed.len() + self.writes.len() {
            std::mem::swap(self, &mut other);
        }
        self.writes.extend(other.writes);
        self.needed.extend(other.needed);
    }
}

//! Interval arithmetic, which settles a mask for a whole patch without looking at each pair.

use super::integers::range_of;
use super::{Comparison, Integer, PairFunction, PairStep, Patch, Source};
use crate::{Binary, Element, Instruction};

/// The least and the greatest value of a step, if they are known. Of floats, only truths have any.
pub(super) type Bounds = Option<[i64; 2]>;

const EITHER: Bounds = Some([0, 1]);

#[inline(always)]
pub(super) fn verdict(
    function: &PairFunction,
    sources: &[Source],
    patch: &Patch,
    known: &mut [Bounds],
) -> Option<bool> {
    for (position, (step, _)) in function.steps.iter().enumerate() {
        known[position] = match *step {
            PairStep::Load(source, element) => {
                sources[source].range(element, patch).or(truth_of(element))
            }
            _ => of_step(step, known),
        };
    }
    let [least, greatest] = known[function.steps.len() - 1]?;
    (least == greatest).then_some(least != 0)
}

fn truth_of(element: Element) -> Bounds {
    EITHER.filter(|_| element == Element::Bool)
}

fn of_step(step: &PairStep, known: &[Bounds]) -> Bounds {
    match *step {
        PairStep::Gather { element, .. } | PairStep::Float(Instruction::Round(element, _)) => {
            truth_of(element)
        }
        PairStep::Float(Instruction::Constant(value)) => {
            (value == 0.0 || value == 1.0).then_some([value as i64; 2])
        }
        PairStep::Float(Instruction::Binary(op, [a, b])) => of_truths(op, known[a], known[b]),
        PairStep::Float(Instruction::Select([condition, a, b]))
        | PairStep::SelectInteger([condition, a, b]) => match known[condition] {
            Some([0, 0]) => known[b],
            Some([1, 1]) => known[a],
            _ => Some(hull([known[a]?, known[b]?].as_flattened())),
        },
        PairStep::Integer(op, [a, b]) => of_integers(op, known[a]?, known[b]?),
        PairStep::Compare(op, [a, b]) => compared(op, known[a], known[b]),
        PairStep::ToInteger(_, x) => known[x],
        PairStep::Wrap(element, x) => {
            let [least, greatest] = range_of(element);
            known[x].filter(|own| least <= own[0] && own[1] <= greatest)
        }
        _ => None,
    }
}

fn hull(values: &[i64]) -> [i64; 2] {
    values.iter().fold([i64::MAX, i64::MIN], |[low, high], &x| [low.min(x), high.max(x)])
}

fn of_truths(op: Binary, a: Bounds, b: Bounds) -> Bounds {
    match op {
        Binary::Mul | Binary::Min => of_integers(Integer::Min, a?, b?),
        Binary::Max => of_integers(Integer::Max, a?, b?),
        Binary::Equal => compared(Comparison::Equal, a, b),
        Binary::NotEqual => compared(Comparison::NotEqual, a, b),
        Binary::Less => compared(Comparison::Less, a, b),
        Binary::AtMost => compared(Comparison::AtMost, a, b),
        Binary::Add | Binary::Sub | Binary::Div => None,
    }
}

fn compared(op: Comparison, a: Bounds, b: Bounds) -> Bounds {
    let (Some(a), Some(b)) = (a, b) else { return EITHER };
    let (are_same, may_meet) = (a == b && a[0] == a[1], a[0] <= b[1] && b[0] <= a[1]);
    let [always, ever] = match op {
        Comparison::Equal => [are_same, may_meet],
        Comparison::NotEqual => [!may_meet, !are_same],
        Comparison::Less => [a[1] < b[0], a[0] < b[1]],
        Comparison::AtMost => [a[1] <= b[0], a[0] <= b[1]],
    };
    Some([always.into(), ever.into()])
}

/// What might wrap has no bounds.
fn of_integers(op: Integer, a: [i64; 2], b: [i64; 2]) -> Bounds {
    // These are monotonic in each operand, so their extremes lie at the corners.
    let corners = |function: fn(i64, i64) -> Option<i64>| {
        let at = |first: usize, second: usize| function(a[first], b[second]);
        Some(hull(&[at(0, 0)?, at(0, 1)?, at(1, 0)?, at(1, 1)?]))
    };
    match op {
        Integer::Neg => corners(|x, _| x.checked_neg()),
        Integer::Abs => {
            let [least, greatest] = corners(|x, _| x.checked_abs())?;
            Some([if a[0] < 0 && 0 < a[1] { 0 } else { least }, greatest])
        }
        Integer::Add => corners(i64::checked_add),
        Integer::Sub => corners(i64::checked_sub),
        Integer::Mul => corners(i64::checked_mul),
        Integer::Max => Some([a[0].max(b[0]), a[1].max(b[1])]),
        Integer::Min => Some([a[0].min(b[0]), a[1].min(b[1])]),
        Integer::Div if b[0] > 0 => corners(i64::checked_div),
        Integer::FloorDiv if b[0] > 0 => corners(i64::checked_div_euclid),
        Integer::Remainder if b[0] > 0 => Some([0, b[1] - 1]),
        _ => None,
    }
}

//! Single-threaded arithmetic on one block, for an interpreter of elementwise expressions.

use std::ops::Range;

use crate::epilogue::with_activation;
use crate::simd::{Vector, for_each_vector, inlined, map, math, vectorized, with_vector};
use crate::{Activation, Cpu};

/// An operand: one value for each element, or one for all of them.
#[derive(Clone, Copy, Debug)]
pub enum Lanes<'a> {
    Each(&'a [f32]),
    All(f32),
}

impl Lanes<'_> {
    #[inline(always)]
    pub(crate) fn at(self, index: usize) -> f32 {
        match self {
            Lanes::Each(values) => values[index],
            Lanes::All(value) => value,
        }
    }

    #[inline(always)]
    pub(crate) fn vector<V: Vector>(self, at: Range<usize>) -> V {
        match self {
            Lanes::Each(values) => V::read(&values[at]),
            Lanes::All(value) => V::splat(value),
        }
    }
}

/// A function of one element, within a few units in the last place.
///
/// As in PyTorch, the two GELUs have a small absolute, not relative, error where they vanish below zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Neg,
    Abs,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Exp,
    Log,
    Erf,
    Activation(Activation),
}

/// A function of two elements. `Max` and `Min` give NaN if either is. Comparisons give 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    Equal,
    NotEqual,
    Less,
    AtMost,
}

/// Fills `out` with `op` of the start of `input`.
pub fn unary(cpu: &Cpu, op: Unary, input: &[f32], out: &mut [f32]) {
    with_vector!(cpu, V => vectorized!(V, unary_with::<<V as Vector>::Bundle>(op, input, out)))
}

/// Fills `out` with `op` of the starts of `a` and `b`.
pub fn binary(cpu: &Cpu, op: Binary, a: Lanes, b: Lanes, out: &mut [f32]) {
    with_vector!(cpu, V => vectorized!(V, binary_with::<V>(op, a, b, out)))
}

/// Fills `out` from `then` where the condition is not zero, and from `otherwise` elsewhere.
pub(crate) fn select<V: Vector>([condition, then, otherwise]: [Lanes; 3], out: &mut [f32]) {
    vectorized!(
        V,
        for_each_vector::<V>(
            out.len(),
            inlined!(|at: Range<usize>| {
                let is_false = condition.vector::<V>(at.clone()).equals(V::zero());
                V::select(is_false, otherwise.vector(at.clone()), then.vector(at.clone()))
                    .write(&mut out[at]);
            })
        )
    );
}

#[inline(always)]
fn unary_with<V: Vector>(op: Unary, input: &[f32], out: &mut [f32]) {
    match op {
        Unary::Neg => map(input, out, inlined!(|x: V| V::splat(-0.0) - x)),
        Unary::Abs => map(input, out, inlined!(|x: V| x.abs())),
        Unary::Sqrt => map(input, out, inlined!(|x: V| x.sqrt())),
        Unary::Rsqrt => map(input, out, inlined!(|x: V| V::splat(1.0) / x.sqrt())),
        Unary::Reciprocal => map(input, out, inlined!(|x: V| V::splat(1.0) / x)),
        Unary::Exp => map(input, out, inlined!(|x: V| math::exp(x))),
        Unary::Log => map(input, out, inlined!(|x: V| math::log(x))),
        Unary::Erf => map(input, out, inlined!(|x: V| math::erf(x))),
        Unary::Activation(activation) => {
            with_activation!(V, activation, function => map(input, out, function))
        }
    }
}

#[inline(always)]
fn binary_with<V: Vector>(op: Binary, a: Lanes, b: Lanes, out: &mut [f32]) {
    let (zero, one) = (V::zero(), V::splat(1.0));
    match op {
        Binary::Add => zip(a, b, out, inlined!(|x: V, y| x + y)),
        Binary::Sub => zip(a, b, out, inlined!(|x: V, y| x - y)),
        Binary::Mul => zip(a, b, out, inlined!(|x: V, y| x * y)),
        Binary::Div => zip(a, b, out, inlined!(|x: V, y| x / y)),
        Binary::Max => zip(a, b, out, inlined!(|x: V, y| x.maximum(y))),
        Binary::Min => zip(a, b, out, inlined!(|x: V, y| x.minimum(y))),
        Binary::Equal => zip(a, b, out, inlined!(|x: V, y| V::select(x.equals(y), one, zero))),
        Binary::NotEqual => zip(a, b, out, inlined!(|x: V, y| V::select(x.equals(y), zero, one))),
        Binary::Less => zip(a, b, out, inlined!(|x: V, y| V::select(x.less_than(y), one, zero))),
        Binary::AtMost => {
            let is_equal = inlined!(|x: V, y| V::select(x.equals(y), one, zero));
            zip(a, b, out, inlined!(|x: V, y| V::select(x.less_than(y), one, is_equal(x, y))));
        }
    }
}

#[inline(always)]
fn zip<V: Vector>(a: Lanes, b: Lanes, out: &mut [f32], function: impl Fn(V, V) -> V) {
    let len = out.len();
    match (a, b) {
        (Lanes::Each(a), Lanes::Each(b)) => {
            let (a, b) = (&a[..len], &b[..len]);
            for_each_vector::<V>(
                len,
                inlined!(|at: Range<usize>| {
                    function(V::read(&a[at.clone()]), V::read(&b[at.clone()])).write(&mut out[at]);
                }),
            );
        }
        (Lanes::Each(a), Lanes::All(b)) => map(a, out, inlined!(|x| function(x, V::splat(b)))),
        (Lanes::All(a), Lanes::Each(b)) => map(b, out, inlined!(|y| function(V::splat(a), y))),
        (Lanes::All(a), Lanes::All(b)) => {
            let result = function(V::splat(a), V::splat(b));
            for_each_vector::<V>(len, inlined!(|at| result.write(&mut out[at])));
        }
    }
}

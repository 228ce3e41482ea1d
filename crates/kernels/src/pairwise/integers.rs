//! Arithmetic on blocks of `i64`, in plain loops that the compiler vectorises.
//!
//! An operand is as long as the result, or has one element that stands for all.

use super::PairFault;
use crate::Element;

/// A function of two integers, or of the first alone. All wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    Neg,
    Abs,
    Sign,
    Not,
    Add,
    Sub,
    Mul,
    Max,
    Min,
    And,
    Or,
    Xor,
    /// A shift outside `0..64` gives 0.
    ShiftLeft,
    /// A shift outside `0..64` leaves only the sign.
    ShiftRight,
    /// Rounds toward zero.
    Div,
    FloorDiv,
    /// Takes the dividend's sign.
    Fmod,
    /// Takes the divisor's sign.
    Remainder,
    /// A negative power is 0, unless the base is 1 or -1.
    Pow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
}

/// Adding this to a small whole `f64` leaves its value in the low bits. Below AVX-512, that is the
/// only way to convert vectors of `i64`.
const SHIFTER: f64 = (3u64 << 51) as f64;
const SMALL: i64 = 1 << 50;

#[inline(always)]
fn are_small(values: &[i64]) -> bool {
    values.iter().fold(0, |bits, &x| bits | x.wrapping_add(SMALL) as u64) < 2 * SMALL as u64
}

#[inline(always)]
fn small_to_float(x: i64) -> f64 {
    f64::from_bits(SHIFTER.to_bits().wrapping_add(x as u64)) - SHIFTER
}

#[inline(always)]
fn small_to_integer(whole: f64) -> i64 {
    (whole + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits()) as i64
}

#[inline(always)]
fn each<A: Copy, T>(a: &[A], out: &mut [T], function: impl Fn(A) -> T) {
    for (out, &x) in out.iter_mut().zip(a) {
        *out = function(x);
    }
}

#[inline(always)]
fn zip<T>(a: &[i64], b: &[i64], out: &mut [T], function: impl Fn(i64, i64) -> T) {
    match (a, b) {
        (_, &[y]) => each(a, out, |x| function(x, y)),
        (&[x], _) => each(b, out, |y| function(x, y)),
        _ => {
            for ((out, &x), &y) in out.iter_mut().zip(a).zip(b) {
                *out = function(x, y);
            }
        }
    }
}

#[inline(always)]
pub(super) fn apply(op: Integer, a: &[i64], b: &[i64], out: &mut [i64]) -> Result<(), PairFault> {
    match op {
        Integer::Neg => each(a, out, i64::wrapping_neg),
        Integer::Abs => each(a, out, i64::wrapping_abs),
        Integer::Sign => each(a, out, i64::signum),
        Integer::Not => each(a, out, |x| !x),
        Integer::Add => zip(a, b, out, i64::wrapping_add),
        Integer::Sub => zip(a, b, out, i64::wrapping_sub),
        Integer::Mul => zip(a, b, out, i64::wrapping_mul),
        Integer::Max => zip(a, b, out, i64::max),
        Integer::Min => zip(a, b, out, i64::min),
        Integer::And => zip(a, b, out, |x, y| x & y),
        Integer::Or => zip(a, b, out, |x, y| x | y),
        Integer::Xor => zip(a, b, out, |x, y| x ^ y),
        Integer::ShiftLeft => zip(a, b, out, |x, y| if (y as u64) < 64 { x << y } else { 0 }),
        Integer::ShiftRight => zip(a, b, out, |x, y| x >> (y as u64).min(63)),
        Integer::Pow if b == [2] => each(a, out, |x| x.wrapping_mul(x)),
        Integer::Pow => zip(a, b, out, power),
        Integer::Div | Integer::FloorDiv | Integer::Fmod | Integer::Remainder => {
            return divide(op, a, b, out);
        }
    }
    Ok(())
}

fn power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let exponent = exponent.unsigned_abs();
    (0..u64::BITS - exponent.leading_zeros()).rev().fold(1i64, |power, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

#[inline(always)]
fn divide(op: Integer, a: &[i64], b: &[i64], out: &mut [i64]) -> Result<(), PairFault> {
    if b.contains(&0) {
        return Err(PairFault::DivisionByZero);
    }
    let rounds_down = matches!(op, Integer::FloorDiv | Integer::Remainder);
    // A quotient of small numbers is never rounded as far as the next whole one.
    let quotient = |x, y| small_to_float(x) / small_to_float(y);
    match are_small(a) && are_small(b) {
        true if rounds_down => zip(a, b, out, |x, y| small_to_integer(quotient(x, y).floor())),
        true => zip(a, b, out, |x, y| small_to_integer(quotient(x, y).trunc())),
        false => zip(a, b, out, |x, y| {
            let is_above = x.wrapping_rem(y) != 0 && (x < 0) != (y < 0);
            x.wrapping_div(y) - i64::from(rounds_down && is_above)
        }),
    }
    if matches!(op, Integer::Fmod | Integer::Remainder) {
        update(out, b, i64::wrapping_mul);
        update(out, a, |product, x| x.wrapping_sub(product));
    }
    Ok(())
}

/// Replaces each of `values` by a function of it and its partner.
#[inline(always)]
pub(super) fn update(values: &mut [i64], partners: &[i64], function: impl Fn(i64, i64) -> i64) {
    match *partners {
        [partner] => {
            for value in values {
                *value = function(*value, partner);
            }
        }
        _ => {
            for (value, &partner) in values.iter_mut().zip(partners) {
                *value = function(*value, partner);
            }
        }
    }
}

#[inline(always)]
pub(super) fn compare(op: Comparison, a: &[i64], b: &[i64], out: &mut [f32]) {
    let truth = |holds: bool| if holds { 1.0 } else { 0.0 };
    match op {
        Comparison::Equal => zip(a, b, out, |x, y| truth(x == y)),
        Comparison::NotEqual => zip(a, b, out, |x, y| truth(x != y)),
        Comparison::Less => zip(a, b, out, |x, y| truth(x < y)),
        Comparison::AtMost => zip(a, b, out, |x, y| truth(x <= y)),
    }
}

#[inline(always)]
pub(super) fn select(condition: &[f32], then: &[i64], otherwise: &[i64], out: &mut [i64]) {
    match *condition {
        [holds] => update(out, if holds != 0.0 { then } else { otherwise }, |_, chosen| chosen),
        _ => {
            each(condition, out, |holds| -i64::from(holds != 0.0));
            match (then, otherwise) {
                (&[x], _) => update(out, otherwise, |holds, y| x & holds | y & !holds),
                (_, &[y]) => update(out, then, |holds, x| x & holds | y & !holds),
                _ => {
                    for ((holds, &x), &y) in out.iter_mut().zip(then).zip(otherwise) {
                        *holds = x & *holds | y & !*holds;
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn to_floats(values: &[i64], out: &mut [f32]) {
    match are_small(values) {
        true => each(values, out, |x| small_to_float(x) as f32),
        false => each(values, out, |x| x as f32),
    }
}

#[inline(always)]
pub(super) fn from_floats(bits: u32, values: &[f32], out: &mut [i64]) {
    let smallest = -1i64 << (bits - 1);
    let limit = -(smallest as f32);
    match values.iter().fold(true, |all, x| all & (x.abs() < limit.min(SMALL as f32))) {
        true => each(values, out, |x| small_to_integer(x.trunc().into())),
        false => each(values, out, |x| if x.abs() < limit { x as i64 } else { smallest }),
    }
}

/// The least and the greatest value of an integer element.
pub(super) fn range_of(element: Element) -> [i64; 2] {
    match element {
        Element::U8 => [0, u8::MAX.into()],
        Element::I8 => [i8::MIN.into(), i8::MAX.into()],
        Element::I32 => [i32::MIN.into(), i32::MAX.into()],
        _ => [i64::MIN, i64::MAX],
    }
}

#[inline(always)]
pub(super) fn wrap(element: Element, values: &[i64], out: &mut [i64]) {
    let [least, greatest] = range_of(element);
    let bits = greatest.wrapping_sub(least);
    each(values, out, |x| (x.wrapping_sub(least) & bits).wrapping_add(least));
}

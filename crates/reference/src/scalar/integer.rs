//! Functions of integers and booleans, a block at a time.

use rushlight_backend::KernelError;
use rushlight_ir::{DType, Function};

/// Replaces each of `xs` by the function of it and its partner in `ys`. A uint64 is held as its
/// bits. Results are right in the dtype's width, to which storing them cuts them.
pub fn apply(
    function: Function,
    dtype: DType,
    xs: &mut [i64],
    ys: &[i64],
) -> Result<(), KernelError> {
    use Function::*;
    if matches!(function, Div | FloorDiv | Remainder | Fmod) && ys.contains(&0) {
        return Err("integer division by zero".into());
    }
    let bits = 8 * dtype.size() as u64;
    let unsigned = dtype == DType::U64;
    match function {
        Abs if unsigned => {}
        Sign if unsigned => each_unsigned(xs, ys, |x, _| x.min(1)),
        Div | FloorDiv if unsigned => each_unsigned(xs, ys, |x, y| x / y),
        Remainder | Fmod if unsigned => each_unsigned(xs, ys, |x, y| x % y),
        Pow if unsigned => each_unsigned(xs, ys, wrapping_power),
        Gcd if unsigned => each_unsigned(xs, ys, gcd),
        Max if unsigned => each_unsigned(xs, ys, u64::max),
        Min if unsigned => each_unsigned(xs, ys, u64::min),
        Lt if unsigned => each_unsigned(xs, ys, |x, y| (x < y).into()),
        Le if unsigned => each_unsigned(xs, ys, |x, y| (x <= y).into()),
        ShiftRight if unsigned => each_unsigned(xs, ys, |x, y| if y < bits { x >> y } else { 0 }),
        Not if dtype == DType::Bool => each(xs, ys, |x, _| x ^ 1),

        Neg => each(xs, ys, |x, _| x.wrapping_neg()),
        Abs => each(xs, ys, |x, _| x.wrapping_abs()),
        Sign => each(xs, ys, |x, _| x.signum()),
        Not => each(xs, ys, |x, _| !x),
        Add => each(xs, ys, i64::wrapping_add),
        Sub => each(xs, ys, i64::wrapping_sub),
        Mul => each(xs, ys, i64::wrapping_mul),
        Div => each(xs, ys, i64::wrapping_div),
        FloorDiv => each(xs, ys, |x, y| x.wrapping_div(y) - i64::from(rounds_up(x, y))),
        Remainder => each(xs, ys, |x, y| x.wrapping_rem(y) + if rounds_up(x, y) { y } else { 0 }),
        Fmod => each(xs, ys, i64::wrapping_rem),
        Pow => each(xs, ys, signed_power),
        Max => each(xs, ys, i64::max),
        Min => each(xs, ys, i64::min),
        Gcd => each(xs, ys, |x, y| gcd(x.unsigned_abs(), y.unsigned_abs()) as i64),
        And => each(xs, ys, |x, y| x & y),
        Or => each(xs, ys, |x, y| x | y),
        Xor => each(xs, ys, |x, y| x ^ y),
        ShiftLeft => each_unsigned(xs, ys, |x, y| if y < bits { x << y } else { 0 }),
        ShiftRight => each(xs, ys, |x, y| x >> (y as u64).min(63)),
        Eq => each(xs, ys, |x, y| (x == y).into()),
        Ne => each(xs, ys, |x, y| (x != y).into()),
        Lt => each(xs, ys, |x, y| (x < y).into()),
        Le => each(xs, ys, |x, y| (x <= y).into()),
        _ => return Err(format!("{function:?} does not take {dtype}").into()),
    }
    Ok(())
}

#[inline]
fn each(xs: &mut [i64], ys: &[i64], function: impl Fn(i64, i64) -> i64) {
    xs.iter_mut().zip(ys).for_each(|(x, &y)| *x = function(*x, y));
}

#[inline]
fn each_unsigned(xs: &mut [i64], ys: &[i64], function: impl Fn(u64, u64) -> u64) {
    each(xs, ys, |x, y| function(x as u64, y as u64) as i64);
}

/// Whether truncating the quotient makes it larger.
fn rounds_up(x: i64, y: i64) -> bool {
    x.wrapping_rem(y) != 0 && (x < 0) != (y < 0)
}

fn gcd(mut x: u64, mut y: u64) -> u64 {
    while y != 0 {
        (x, y) = (y, x % y);
    }
    x
}

fn signed_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    wrapping_power(base as u64, exponent.unsigned_abs()) as i64
}

fn wrapping_power(mut base: u64, mut exponent: u64) -> u64 {
    let mut power = 1u64;
    while exponent > 0 {
        if exponent % 2 == 1 {
            power = power.wrapping_mul(base);
        }
        (base, exponent) = (base.wrapping_mul(base), exponent / 2);
    }
    power
}

//! Two vectors used as one.
//!
//! A polynomial is one long chain of dependent steps, longer than a core looks ahead. Evaluating it on a pair puts
//! independent steps next to each other.

use super::Vector;

#[derive(Clone, Copy)]
pub(crate) struct Pair<V>(pub V, pub V);

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<V: Vector> std::ops::$operator for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Pair(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! on_both {
    ($($method:ident($($operand:ident),*);)*) => {$(
        #[inline(always)]
        fn $method(self $(, $operand: Self)*) -> Self {
            Pair(self.0.$method($($operand.0),*), self.1.$method($($operand.1),*))
        }
    )*};
}

impl<V: Vector> Vector for Pair<V> {
    const LANES: usize = 2 * V::LANES;
    const REGISTERS: usize = V::REGISTERS / 2;
    type Mask = (V::Mask, V::Mask);
    type Bundle = Self;

    #[inline(always)]
    fn enter<R>(code: impl FnOnce() -> R) -> R {
        V::enter(code)
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(V::load(from), V::load(from.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        let first = count.min(V::LANES);
        // SAFETY: the halves load `count` lanes together.
        unsafe { Pair(V::load_first(from, first), V::load_first(from.add(first), count - first)) }
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(V::load_bf16(from), V::load_bf16(from.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(V::load_f16(from), V::load_f16(from.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.store(to);
            self.1.store(to.add(V::LANES));
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        let first = count.min(V::LANES);
        // SAFETY: the halves store `count` lanes together.
        unsafe {
            self.0.store_first(to, first);
            self.1.store_first(to.add(first), count - first);
        }
    }

    on_both! {
        mul_add(factor, term);
        at_least(floor);
        at_most(ceiling);
        sqrt();
        abs();
        with_sign_of(other);
        round();
        scale(exponent);
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Pair(V::splat(value), V::splat(value))
    }

    #[inline(always)]
    fn lane_numbers() -> Self {
        Pair(V::lane_numbers(), V::lane_numbers() + V::splat(V::LANES as f32))
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let (first, second) = (self.0.split(), self.1.split());
        (Pair(first.0, second.0), Pair(first.1, second.1))
    }

    #[inline(always)]
    fn less_than(self, other: Self) -> Self::Mask {
        (self.0.less_than(other.0), self.1.less_than(other.1))
    }

    #[inline(always)]
    fn equals(self, other: Self) -> Self::Mask {
        (self.0.equals(other.0), self.1.equals(other.1))
    }

    #[inline(always)]
    fn select(mask: Self::Mask, if_set: Self, if_clear: Self) -> Self {
        Pair(V::select(mask.0, if_set.0, if_clear.0), V::select(mask.1, if_set.1, if_clear.1))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let (first, second) = (self.0.interleave(other.0), self.1.interleave(other.1));
        (Pair(first.0, first.1), Pair(second.0, second.1))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0 + self.1).sum()
    }
}

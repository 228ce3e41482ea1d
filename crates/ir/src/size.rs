//! Symbolic integers, kept as canonical polynomials so that equal sizes compare equal.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::expr::{floor_div, floor_mod};
use crate::{Bindings, Expr, Hints, Symbol};

/// A product of two sums is left unexpanded beyond this many terms.
const MOST_TERMS: usize = 256;

/// An integer that may depend on symbols: a size, a stride, an offset or a Python `int`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size {
    /// Sorted by factors, with no zero coefficient. A known size has none.
    sum: Option<Arc<Vec<Term>>>,
    /// A known size's value, or the coefficient of a lone term, whose own is then 1. So strides and
    /// byte counts share the terms of their sizes. With several terms it is 1.
    scale: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Term {
    factors: Vec<Atom>,
    coefficient: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Atom {
    Symbol(Symbol),
    Binary(Binary, Size, Size),
    /// An integer that comes from floats or booleans.
    Opaque(Expr),
    /// The result of arithmetic that left 64 bits. It has no value.
    Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Binary {
    Product,
    FloorDiv,
    Mod,
    Min,
    Max,
}

type Bounds = (i128, i128);
const ANY_INTEGER: Bounds = (i64::MIN as i128, i64::MAX as i128);

impl Size {
    pub const ZERO: Size = Size { sum: None, scale: 0 };
    pub const ONE: Size = Size { sum: None, scale: 1 };

    pub(crate) fn opaque(expr: Expr) -> Size {
        Atom::Opaque(expr).into()
    }

    pub fn known(&self) -> Option<i64> {
        self.sum.is_none().then_some(self.scale)
    }

    /// The value, if it is known and not negative.
    pub fn known_usize(&self) -> Option<usize> {
        self.known()?.try_into().ok()
    }

    /// Whether this is known to be exactly `value`.
    pub fn is(&self, value: i64) -> bool {
        self.known() == Some(value)
    }

    pub fn as_symbol(&self) -> Option<&Symbol> {
        self.as_linear()
            .and_then(|(scale, symbol, shift)| (scale == 1 && shift == 0).then_some(symbol))
    }

    /// Reads this as `scale * symbol + shift`.
    pub fn as_linear(&self) -> Option<(i64, &Symbol, i64)> {
        let (shift, term) = match &self.sum.as_ref()?[..] {
            [term] => (0, term),
            [constant, term] if constant.factors.is_empty() => (constant.coefficient, term),
            _ => return None,
        };
        match &term.factors[..] {
            [Atom::Symbol(symbol)] => Some((term.coefficient * self.scale, symbol, shift)),
            _ => None,
        }
    }

    /// Division rounded down, as Python's `//`.
    pub fn floor_div(&self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        if let Some(value) = self.known().zip(divisor.known()).and_then(|(a, b)| floor_div(a, b)) {
            return value.into();
        }
        let (quotient, rest) = self.divide_out(&divisor);
        if rest.is_remainder_of(&divisor) {
            return quotient;
        }
        quotient + Size::from(Atom::Binary(Binary::FloorDiv, rest, divisor))
    }

    /// Division by a positive number, rounded up.
    pub fn ceil_div(&self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        (self + &divisor - 1).floor_div(divisor)
    }

    /// The remainder with the divisor's sign, as Python's `%`.
    pub fn modulo(&self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        if let Some(value) = self.known().zip(divisor.known()).and_then(|(a, b)| floor_mod(a, b)) {
            return value.into();
        }
        let (_, rest) = self.divide_out(&divisor);
        if rest.is_remainder_of(&divisor) {
            return rest;
        }
        Atom::Binary(Binary::Mod, rest, divisor).into()
    }

    pub fn minimum(&self, other: impl Into<Size>) -> Size {
        self.extreme(Binary::Min, other.into())
    }

    pub fn maximum(&self, other: impl Into<Size>) -> Size {
        self.extreme(Binary::Max, other.into())
    }

    /// Whether the symbols' ranges prove that this is at most `other`.
    pub fn surely_at_most(&self, other: &Size) -> bool {
        self.bounds().1 <= other.bounds().0 || (other - self).bounds().0 >= 0
    }

    /// Bounds on the value, from the symbols' ranges.
    pub fn bounds(&self) -> (i128, i128) {
        let Some(terms) = &self.sum else { return (self.scale.into(), self.scale.into()) };
        terms.iter().fold((0, 0), |(low, high): Bounds, term| {
            let start = i128::from(term.coefficient * self.scale);
            let own = term.factors.iter().map(Atom::bounds).fold((start, start), product_bounds);
            (low.saturating_add(own.0), high.saturating_add(own.1))
        })
    }

    /// The value, or `None` on an unbound symbol, an overflow or a division by zero.
    pub fn evaluate(&self, bindings: &(impl Bindings + ?Sized)) -> Option<i64> {
        let Some(terms) = &self.sum else { return Some(self.scale) };
        terms.iter().try_fold(0i64, |sum, term| {
            let multiply =
                |product: i64, atom: &Atom| product.checked_mul(atom.evaluate(bindings)?);
            sum.checked_add(term.factors.iter().try_fold(term.coefficient * self.scale, multiply)?)
        })
    }

    /// A typical value.
    pub fn hint(&self) -> i64 {
        self.evaluate(&Hints).unwrap_or(1)
    }

    pub fn for_each_symbol(&self, visit: &mut dyn FnMut(&Symbol)) {
        let Some(terms) = &self.sum else { return };
        for atom in terms.iter().flat_map(|term| &term.factors) {
            match atom {
                Atom::Symbol(symbol) => visit(symbol),
                Atom::Binary(_, a, b) => [a, b].iter().for_each(|side| side.for_each_symbol(visit)),
                Atom::Opaque(expr) => expr.for_each_symbol(visit),
                Atom::Overflow => {}
            }
        }
    }

    /// Replaces every symbol, or gives `None` if `replace` does or gives no integer.
    pub fn substitute(&self, replace: &dyn Fn(&Symbol) -> Option<Expr>) -> Option<Size> {
        let Some(terms) = &self.sum else { return Some(self.clone()) };
        let atom = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => replace(symbol)?.as_size(),
            Atom::Opaque(expr) => expr.substitute(replace)?.as_size(),
            Atom::Overflow => Some(Atom::Overflow.into()),
            Atom::Binary(operator, a, b) => {
                let (a, b) = (a.substitute(replace)?, b.substitute(replace)?);
                Some(match operator {
                    Binary::Product => a * b,
                    Binary::FloorDiv => a.floor_div(b),
                    Binary::Mod => a.modulo(b),
                    Binary::Min | Binary::Max => a.extreme(*operator, b),
                })
            }
        };
        terms.iter().try_fold(Size::ZERO, |sum, term| {
            let product: Option<Size> = term.factors.iter().map(atom).product();
            Some(sum + product? * (term.coefficient * self.scale))
        })
    }

    fn terms(&self) -> Cow<'_, [Term]> {
        let lone = |factors| Cow::Owned(vec![Term { factors, coefficient: self.scale }]);
        match (&self.sum, self.scale) {
            (None, 0) => Cow::Borrowed(&[]),
            (None, _) => lone(Vec::new()),
            (Some(terms), 1) => Cow::Borrowed(terms),
            (Some(terms), _) => lone(terms[0].factors.clone()),
        }
    }

    fn is_lone_term(&self) -> bool {
        self.sum.as_ref().is_none_or(|terms| terms.len() == 1)
    }

    /// The factors of a lone term, with another coefficient.
    fn with_scale(&self, scale: i128) -> Size {
        match i64::try_from(scale) {
            Ok(0) => Size::ZERO,
            Ok(scale) => Size { sum: self.sum.clone(), scale },
            Err(_) => Atom::Overflow.into(),
        }
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<Atom>, i128)>) -> Size {
        let mut merged = BTreeMap::<Vec<Atom>, i128>::new();
        for (factors, coefficient) in terms {
            let total = merged.entry(factors).or_default();
            *total = total.saturating_add(coefficient);
        }
        let terms: Option<Vec<Term>> = (merged.into_iter().filter(|(_, total)| *total != 0))
            .map(|(factors, total)| Some(Term { factors, coefficient: total.try_into().ok()? }))
            .collect();
        let Some(mut terms) = terms else { return Atom::Overflow.into() };
        let scale = match &mut terms[..] {
            [] => return Size::ZERO,
            [term] if term.factors.is_empty() => return term.coefficient.into(),
            [term] => std::mem::replace(&mut term.coefficient, 1),
            _ => 1,
        };
        terms.shrink_to_fit();
        Size { sum: Some(terms.into()), scale }
    }

    fn add_scaled(&self, other: &Size, scale: i128) -> Size {
        if self.is_lone_term() && self.sum == other.sum {
            return self.with_scale(i128::from(self.scale) + scale * i128::from(other.scale));
        }
        if other.is(0) {
            return self.clone();
        }
        if self.is(0) && scale == 1 {
            return other.clone();
        }
        let scaled = |term: &Term, by| (term.factors.clone(), by * i128::from(term.coefficient));
        let (left, right) = (self.terms(), other.terms());
        Size::from_terms(
            left.iter().map(|t| scaled(t, 1)).chain(right.iter().map(|t| scaled(t, scale))),
        )
    }

    fn multiply(&self, other: &Size) -> Size {
        let scale = i128::from(self.scale) * i128::from(other.scale);
        match (self.known(), other.known()) {
            (Some(_), _) if other.is_lone_term() => return other.with_scale(scale),
            (_, Some(_)) if self.is_lone_term() => return self.with_scale(scale),
            (Some(1), _) => return other.clone(),
            (_, Some(1)) => return self.clone(),
            _ => {}
        }
        let (left, right) = (self.terms(), other.terms());
        if left.len() * right.len() > MOST_TERMS {
            return Atom::Binary(Binary::Product, self.clone(), other.clone()).into();
        }
        Size::from_terms(left.iter().flat_map(|a| {
            right.iter().map(|b| {
                let mut factors = [&a.factors[..], &b.factors[..]].concat();
                factors.sort();
                (factors, i128::from(a.coefficient) * i128::from(b.coefficient))
            })
        }))
    }

    /// Splits this into `quotient * divisor + rest`, taking out what plainly divides.
    fn divide_out(&self, divisor: &Size) -> (Size, Size) {
        let divisor_terms = divisor.terms();
        let Some(leading) = divisor_terms.iter().max_by_key(|term| term.factors.len()) else {
            return (Size::ZERO, self.clone());
        };
        let quotient = Size::from_terms(self.terms().iter().filter_map(|term| {
            let mut factors = term.factors.clone();
            for factor in &leading.factors {
                factors.remove(factors.iter().position(|own| own == factor)?);
            }
            let (own, by) = (i128::from(term.coefficient), i128::from(leading.coefficient));
            (own % by == 0 || term.factors.is_empty()).then_some((factors, own.div_euclid(by)))
        }));
        let rest = self - &quotient * divisor;
        if divisor_terms.len() > 1 && !rest.is(0) {
            return (Size::ZERO, self.clone());
        }
        (quotient, rest)
    }

    fn is_remainder_of(&self, divisor: &Size) -> bool {
        !divisor.is(0) && (self.is(0) || self.bounds().0 >= 0 && (self + 1).surely_at_most(divisor))
    }

    fn extreme(&self, which: Binary, other: Size) -> Size {
        let (low, high) = if self.surely_at_most(&other) {
            (self, &other)
        } else if other.surely_at_most(self) {
            (&other, self)
        } else {
            return Atom::Binary(which, self.min(&other).clone(), self.max(&other).clone()).into();
        };
        if which == Binary::Min { low.clone() } else { high.clone() }
    }
}

fn product_bounds(a: Bounds, b: Bounds) -> Bounds {
    let corners =
        [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| x.saturating_mul(y));
    corners.iter().fold((i128::MAX, i128::MIN), |(low, high), &x| (low.min(x), high.max(x)))
}

impl Atom {
    fn bounds(&self) -> Bounds {
        match self {
            Atom::Symbol(symbol) => {
                ((*symbol.range().start()).into(), (*symbol.range().end()).into())
            }
            Atom::Opaque(_) | Atom::Overflow => ANY_INTEGER,
            Atom::Binary(operator, a, b) => {
                let (a, b) = (a.bounds(), b.bounds());
                match operator {
                    Binary::Product => product_bounds(a, b),
                    Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
                    Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
                    Binary::FloorDiv | Binary::Mod if b.0 < 0 || b.1 < 1 => ANY_INTEGER,
                    Binary::Mod => (0, b.1 - 1),
                    Binary::FloorDiv => {
                        let least = b.0.max(1);
                        let low = a.0.div_euclid(least).min(a.0.div_euclid(b.1));
                        (low, a.1.div_euclid(least).max(a.1.div_euclid(b.1)))
                    }
                }
            }
        }
    }

    fn evaluate(&self, bindings: &(impl Bindings + ?Sized)) -> Option<i64> {
        match self {
            Atom::Symbol(symbol) => bindings.value(symbol)?.as_int(),
            Atom::Opaque(expr) => expr.evaluate(bindings)?.as_int(),
            Atom::Overflow => None,
            Atom::Binary(operator, a, b) => {
                let (a, b) = (a.evaluate(bindings)?, b.evaluate(bindings)?);
                match operator {
                    Binary::Product => a.checked_mul(b),
                    Binary::FloorDiv => floor_div(a, b),
                    Binary::Mod => floor_mod(a, b),
                    Binary::Min => Some(a.min(b)),
                    Binary::Max => Some(a.max(b)),
                }
            }
        }
    }
}

impl From<Atom> for Size {
    fn from(atom: Atom) -> Size {
        Size { sum: Some(vec![Term { factors: vec![atom], coefficient: 1 }].into()), scale: 1 }
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Size {
        Atom::Symbol(symbol).into()
    }
}

impl From<i64> for Size {
    fn from(value: i64) -> Size {
        Size { sum: None, scale: value }
    }
}

impl From<i32> for Size {
    fn from(value: i32) -> Size {
        i64::from(value).into()
    }
}

impl From<usize> for Size {
    fn from(value: usize) -> Size {
        Size::ONE.with_scale(value as i128)
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Size {
        size.clone()
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<T: Into<Size>> std::ops::$trait<T> for &Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                let ($a, $b) = (self, &other.into());
                $body
            }
        }

        impl<T: Into<Size>> std::ops::$trait<T> for Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                std::ops::$trait::$method(&self, other)
            }
        }
    )*};
}

arithmetic! {
    Add add |a, b| a.add_scaled(b, 1);
    Sub sub |a, b| a.add_scaled(b, -1);
    Mul mul |a, b| a.multiply(b);
}

impl<T: Into<Size>> std::iter::Product<T> for Size {
    fn product<I: Iterator<Item = T>>(sizes: I) -> Size {
        sizes.fold(Size::ONE, |product, size| product * size)
    }
}

impl<T: Into<Size>> std::iter::Sum<T> for Size {
    fn sum<I: Iterator<Item = T>>(sizes: I) -> Size {
        sizes.fold(Size::ZERO, |sum, size| sum + size)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(value) = self.known() {
            return write!(f, "{value}");
        }
        for (position, term) in self.terms().iter().rev().enumerate() {
            f.write_str(match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let magnitude = term.coefficient.unsigned_abs();
            let number = (magnitude != 1 || term.factors.is_empty()).then(|| magnitude.to_string());
            let parts: Vec<String> =
                number.into_iter().chain(term.factors.iter().map(Atom::text)).collect();
            f.write_str(&parts.join("*"))?;
        }
        Ok(())
    }
}

impl Atom {
    fn text(&self) -> String {
        let grouped = |size: &Size| match size.terms().len() {
            0 | 1 => size.to_string(),
            _ => format!("({size})"),
        };
        match self {
            Atom::Symbol(symbol) => symbol.to_string(),
            Atom::Opaque(expr) => expr.to_string(),
            Atom::Overflow => "overflow".into(),
            Atom::Binary(Binary::Product, a, b) => format!("({a})*({b})"),
            Atom::Binary(Binary::FloorDiv, a, b) => format!("({} // {})", grouped(a), grouped(b)),
            Atom::Binary(Binary::Mod, a, b) => format!("({} % {})", grouped(a), grouped(b)),
            Atom::Binary(Binary::Min, a, b) => format!("min({a}, {b})"),
            Atom::Binary(Binary::Max, a, b) => format!("max({a}, {b})"),
        }
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

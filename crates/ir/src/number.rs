//! Python's scalars.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use crate::Category;

/// A Python `bool`, `int`, `float` or `complex`. Equality is structural, so NaN equals itself.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(f64, f64),
}

impl Number {
    pub fn category(self) -> Category {
        match self {
            Number::Bool(_) => Category::Bool,
            Number::Int(_) => Category::Integer,
            Number::Float(_) => Category::Float,
            Number::Complex(..) => Category::Complex,
        }
    }

    /// The first element of `bytes`, which hold the category's widest dtype.
    pub fn read(category: Category, bytes: &[u8]) -> Number {
        let word = |index: usize| bytes.as_chunks::<8>().0[index];
        match category {
            Category::Bool => Number::Bool(bytes[0] != 0),
            Category::Integer => Number::Int(i64::from_ne_bytes(word(0))),
            Category::Float => Number::Float(f64::from_ne_bytes(word(0))),
            Category::Complex => {
                Number::Complex(f64::from_ne_bytes(word(0)), f64::from_ne_bytes(word(1)))
            }
        }
    }

    /// The value of an integer or a boolean.
    pub fn as_int(self) -> Option<i64> {
        match self {
            Number::Bool(value) => Some(value.into()),
            Number::Int(value) => Some(value),
            _ => None,
        }
    }

    /// The real part, as a float.
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Bool(value) => u8::from(value).into(),
            Number::Int(value) => value as f64,
            Number::Float(value) | Number::Complex(value, _) => value,
        }
    }

    pub fn is_true(self) -> bool {
        self.to_f64() != 0.0 || matches!(self, Number::Complex(_, imaginary) if imaginary != 0.0)
    }

    fn key(self) -> (Category, u64, u64) {
        let (first, second) = match self {
            Number::Bool(value) => (value.into(), 0),
            Number::Int(value) => (value as u64, 0),
            Number::Float(value) => (value.to_bits(), 0),
            Number::Complex(real, imaginary) => (real.to_bits(), imaginary.to_bits()),
        };
        (self.category(), first, second)
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Number {}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// An arbitrary total order, for canonical forms. It is not the numeric one.
impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl From<bool> for Number {
    fn from(value: bool) -> Self {
        Number::Bool(value)
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Number::Int(value)
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Number::Float(value)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Number::Int(value) => write!(f, "{value}"),
            Number::Float(value) => write!(f, "{value:?}"),
            Number::Complex(real, imaginary) => write!(f, "({real:?}{imaginary:+?}j)"),
        }
    }
}

//! Scalars whose value is known only at run time.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::{Category, Number};

/// A run-time scalar, identified by its index: its place in a table of bound values.
#[derive(Clone)]
pub struct Symbol(Arc<Definition>);

struct Definition {
    index: usize,
    name: String,
    category: Category,
    range: RangeInclusive<i64>,
    hint: i64,
}

impl Symbol {
    /// An integer symbol. Expressions are simplified on the promise that `range` is enforced.
    /// `hint` is a typical value, which may guide choices that do not change results.
    pub fn integer(index: usize, name: &str, range: RangeInclusive<i64>, hint: i64) -> Symbol {
        let category = Category::Integer;
        Symbol(Arc::new(Definition { index, name: name.into(), category, range, hint }))
    }

    /// A symbol that may take any value of its category.
    pub fn unbounded(index: usize, name: &str, category: Category) -> Symbol {
        let range = i64::MIN..=i64::MAX;
        Symbol(Arc::new(Definition { index, name: name.into(), category, range, hint: 2 }))
    }

    pub fn index(&self) -> usize {
        self.0.index
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn category(&self) -> Category {
        self.0.category
    }

    pub fn range(&self) -> RangeInclusive<i64> {
        self.0.range.clone()
    }

    pub fn hint(&self) -> i64 {
        self.0.hint
    }
}

/// Gives symbols their values.
pub trait Bindings {
    fn value(&self, symbol: &Symbol) -> Option<Number>;
}

/// Values by symbol index.
impl Bindings for [Option<Number>] {
    fn value(&self, symbol: &Symbol) -> Option<Number> {
        *self.get(symbol.index())?
    }
}

/// Binds every symbol to its hint.
pub struct Hints;

impl Bindings for Hints {
    fn value(&self, symbol: &Symbol) -> Option<Number> {
        Some(Number::Int(symbol.hint()))
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Self) -> bool {
        self.index() == other.index()
    }
}

impl Eq for Symbol {}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Symbol {
    fn cmp(&self, other: &Self) -> Ordering {
        self.index().cmp(&other.index())
    }
}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index().hash(state);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

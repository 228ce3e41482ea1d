//! Scalar expressions with Python's semantics.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use crate::{Bindings, Category, Number, Size, Symbol};

/// A run-time scalar. Integer arithmetic is always held as a [`Size`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr(Form);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    Number(Number),
    Size(Size),
    Symbol(Symbol),
    Unary(UnaryOperator, Arc<Expr>),
    Binary(BinaryOperator, Arc<[Expr; 2]>),
    Select(Arc<[Expr; 3]>),
}

/// `Trunc`, `Floor`, `Ceil` and `Round` give integers; `Round` takes ties to even.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UnaryOperator {
    Neg,
    Abs,
    Not,
    ToFloat,
    Trunc,
    Floor,
    Ceil,
    Round,
    Sqrt,
    Log2,
}

/// `And`, `Or` and `Xor` are Python's `&`, `|` and `^`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BinaryOperator {
    Add,
    Sub,
    Mul,
    TrueDiv,
    FloorDiv,
    Mod,
    Pow,
    Min,
    Max,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Expr {
    pub fn unary(operator: UnaryOperator, operand: impl Into<Expr>) -> Expr {
        use UnaryOperator::*;
        let operand = operand.into();
        if let Some(value) = operand.known().and_then(|value| operator.evaluate(value)) {
            return value.into();
        }
        match (operator, &operand.0) {
            (Neg, Form::Size(size)) => (size * -1).into(),
            (Abs, Form::Size(size)) => size.maximum(size * -1).into(),
            (Trunc | Floor | Ceil | Round, Form::Size(_)) => operand,
            _ => Expr(Form::Unary(operator, operand.into())).canonical(),
        }
    }

    pub fn binary(operator: BinaryOperator, a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
        let (a, b) = (a.into(), b.into());
        if let Some(value) = a.known().zip(b.known()).and_then(|(a, b)| operator.evaluate(a, b)) {
            return value.into();
        }
        if let Some(result) =
            a.as_size().zip(b.as_size()).and_then(|(a, b)| operator.on_sizes(&a, &b))
        {
            return result;
        }
        Expr(Form::Binary(operator, Arc::new([a, b]))).canonical()
    }

    /// Python's `then if condition else otherwise`.
    pub fn select(condition: Expr, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        match condition.known() {
            Some(value) if value.is_true() => then.into(),
            Some(_) => otherwise.into(),
            None => {
                Expr(Form::Select(Arc::new([condition, then.into(), otherwise.into()]))).canonical()
            }
        }
    }

    pub fn equal(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
        Expr::binary(BinaryOperator::Eq, a, b)
    }

    pub fn less(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
        Expr::binary(BinaryOperator::Lt, a, b)
    }

    pub fn at_most(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
        Expr::binary(BinaryOperator::Le, a, b)
    }

    fn canonical(self) -> Expr {
        if self.category() == Category::Integer { Size::opaque(self).into() } else { self }
    }

    pub fn known(&self) -> Option<Number> {
        match self.0 {
            Form::Number(value) => Some(value),
            _ => None,
        }
    }

    /// This as a [`Size`], if it is an integer.
    pub fn as_size(&self) -> Option<Size> {
        match &self.0 {
            Form::Number(Number::Int(value)) => Some((*value).into()),
            Form::Size(size) => Some(size.clone()),
            _ => None,
        }
    }

    pub fn as_symbol(&self) -> Option<&Symbol> {
        match &self.0 {
            Form::Symbol(symbol) => Some(symbol),
            Form::Size(size) => size.as_symbol(),
            _ => None,
        }
    }

    pub fn category(&self) -> Category {
        use {BinaryOperator as B, UnaryOperator as U};
        match &self.0 {
            Form::Number(value) => value.category(),
            Form::Size(_) => Category::Integer,
            Form::Symbol(symbol) => symbol.category(),
            Form::Select(parts) => parts[1].category().max(parts[2].category()),
            Form::Unary(U::Not, _) => Category::Bool,
            Form::Unary(U::ToFloat | U::Sqrt | U::Log2, _) => Category::Float,
            Form::Unary(U::Trunc | U::Floor | U::Ceil | U::Round, _) => Category::Integer,
            Form::Unary(U::Neg | U::Abs, operand) => operand.category().max(Category::Integer),
            Form::Binary(B::Eq | B::Ne | B::Lt | B::Le | B::Gt | B::Ge, _) => Category::Bool,
            Form::Binary(B::TrueDiv, _) => Category::Float,
            Form::Binary(B::Pow, sides) if sides[1].known().is_some_and(|n| n.to_f64() < 0.0) => {
                Category::Float
            }
            Form::Binary(operator, sides) => {
                let logical = matches!(operator, B::And | B::Or | B::Xor);
                let least = if logical { Category::Bool } else { Category::Integer };
                sides[0].category().max(sides[1].category()).max(least)
            }
        }
    }

    /// The value, or `None` where Python would raise or leave 64 bits, or a symbol is unbound.
    pub fn evaluate(&self, bindings: &(impl Bindings + ?Sized)) -> Option<Number> {
        match &self.0 {
            Form::Number(value) => Some(*value),
            Form::Size(size) => size.evaluate(bindings).map(Number::Int),
            Form::Symbol(symbol) => bindings.value(symbol),
            Form::Unary(operator, operand) => operator.evaluate(operand.evaluate(bindings)?),
            Form::Binary(operator, sides) => {
                operator.evaluate(sides[0].evaluate(bindings)?, sides[1].evaluate(bindings)?)
            }
            Form::Select(parts) => {
                parts[if parts[0].evaluate(bindings)?.is_true() { 1 } else { 2 }].evaluate(bindings)
            }
        }
    }

    pub fn for_each_symbol(&self, visit: &mut dyn FnMut(&Symbol)) {
        match &self.0 {
            Form::Number(_) => {}
            Form::Size(size) => size.for_each_symbol(visit),
            Form::Symbol(symbol) => visit(symbol),
            Form::Unary(_, operand) => operand.for_each_symbol(visit),
            Form::Binary(_, sides) => sides.iter().for_each(|side| side.for_each_symbol(visit)),
            Form::Select(parts) => parts.iter().for_each(|part| part.for_each_symbol(visit)),
        }
    }

    /// Replaces every symbol, or gives `None` if `replace` does.
    pub fn substitute(&self, replace: &dyn Fn(&Symbol) -> Option<Expr>) -> Option<Expr> {
        let inner = |expr: &Expr| expr.substitute(replace);
        Some(match &self.0 {
            Form::Number(_) => self.clone(),
            Form::Size(size) => size.substitute(replace)?.into(),
            Form::Symbol(symbol) => replace(symbol)?,
            Form::Unary(operator, operand) => Expr::unary(*operator, inner(operand)?),
            Form::Binary(operator, sides) => {
                Expr::binary(*operator, inner(&sides[0])?, inner(&sides[1])?)
            }
            Form::Select(parts) => {
                Expr::select(inner(&parts[0])?, inner(&parts[1])?, inner(&parts[2])?)
            }
        })
    }
}

pub(crate) fn floor_div(a: i64, b: i64) -> Option<i64> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

pub(crate) fn floor_mod(a: i64, b: i64) -> Option<i64> {
    let rest = a.checked_rem(b)?;
    Some(if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

impl UnaryOperator {
    fn evaluate(self, operand: Number) -> Option<Number> {
        use UnaryOperator::*;
        if operand.category() == Category::Complex {
            return None;
        }
        let x = operand.to_f64();
        let integer = |x: f64| {
            (-(2f64.powi(63))..2f64.powi(63)).contains(&x).then_some(Number::Int(x as i64))
        };
        match (self, operand.as_int()) {
            (Not, _) => Some((!operand.is_true()).into()),
            (Neg, Some(n)) => n.checked_neg().map(Number::Int),
            (Abs, Some(n)) => n.checked_abs().map(Number::Int),
            (Trunc | Floor | Ceil | Round, Some(n)) => Some(n.into()),
            (Neg, None) => Some((-x).into()),
            (Abs, None) => Some(x.abs().into()),
            (Trunc, None) => integer(x.trunc()),
            (Floor, None) => integer(x.floor()),
            (Ceil, None) => integer(x.ceil()),
            (Round, None) => integer(x.round_ties_even()),
            (ToFloat, _) => Some(x.into()),
            (Sqrt, _) => (x >= 0.0 || x.is_nan()).then(|| x.sqrt().into()),
            (Log2, _) => (x > 0.0 || x.is_nan()).then(|| x.log2().into()),
        }
    }
}

impl BinaryOperator {
    fn on_sizes(self, a: &Size, b: &Size) -> Option<Expr> {
        use BinaryOperator::*;
        let below = |a: &Size, b: &Size| (a + 1).surely_at_most(b);
        let decided = |yes: bool, no: bool| (yes || no).then(|| yes.into());
        match self {
            Add => Some((a + b).into()),
            Sub => Some((a - b).into()),
            Mul => Some((a * b).into()),
            FloorDiv => Some(a.floor_div(b).into()),
            Mod => Some(a.modulo(b).into()),
            Min => Some(a.minimum(b).into()),
            Max => Some(a.maximum(b).into()),
            Pow => {
                let exponent = b.known_usize().filter(|&exponent| exponent <= 8)?;
                Some(std::iter::repeat_n(a, exponent).product::<Size>().into())
            }
            Eq => decided(a == b, below(a, b) || below(b, a)),
            Ne => decided(below(a, b) || below(b, a), a == b),
            Lt => decided(below(a, b), b.surely_at_most(a)),
            Le => decided(a.surely_at_most(b), below(b, a)),
            Gt => Lt.on_sizes(b, a),
            Ge => Le.on_sizes(b, a),
            TrueDiv | And | Or | Xor | ShiftLeft | ShiftRight => None,
        }
    }

    fn evaluate(self, a: Number, b: Number) -> Option<Number> {
        use BinaryOperator::*;
        match (self, a, b) {
            (_, Number::Complex(..), _) | (_, _, Number::Complex(..)) => return None,
            (And, Number::Bool(a), Number::Bool(b)) => return Some((a & b).into()),
            (Or, Number::Bool(a), Number::Bool(b)) => return Some((a | b).into()),
            (Xor, Number::Bool(a), Number::Bool(b)) => return Some((a ^ b).into()),
            _ => {}
        }
        let (x, y) = (a.to_f64(), b.to_f64());
        let integers = a.as_int().zip(b.as_int());
        let order = integers.map_or(x.partial_cmp(&y), |(a, b)| Some(a.cmp(&b)));
        let compare = |test: fn(Ordering) -> bool| Some(order.is_some_and(test).into());
        let float_mod =
            || if x % y != 0.0 && (x % y < 0.0) != (y < 0.0) { x % y + y } else { x % y };
        let shift = |by: i64| u32::try_from(by).ok();
        let integer = match (self, integers) {
            (Eq, _) => return compare(Ordering::is_eq),
            (Ne, _) => return Some((order != Some(Ordering::Equal)).into()),
            (Lt, _) => return compare(Ordering::is_lt),
            (Le, _) => return compare(Ordering::is_le),
            (Gt, _) => return compare(Ordering::is_gt),
            (Ge, _) => return compare(Ordering::is_ge),
            (TrueDiv | FloorDiv | Mod, _) if y == 0.0 => None,
            (TrueDiv, _) => return Some((x / y).into()),
            (Pow, Some((a, b))) if b >= 0 => a.checked_pow(b.try_into().ok()?),
            (Pow, _) => return Some(x.powf(y).into()),
            (Add, None) => return Some((x + y).into()),
            (Sub, None) => return Some((x - y).into()),
            (Mul, None) => return Some((x * y).into()),
            (FloorDiv, None) => return Some(((x - float_mod()) / y).round().into()),
            (Mod, None) => return Some(float_mod().into()),
            (Min, None) => return Some(if y < x { y } else { x }.into()),
            (Max, None) => return Some(if y > x { y } else { x }.into()),
            (And | Or | Xor | ShiftLeft | ShiftRight, None) => None,
            (Add, Some((a, b))) => a.checked_add(b),
            (Sub, Some((a, b))) => a.checked_sub(b),
            (Mul, Some((a, b))) => a.checked_mul(b),
            (FloorDiv, Some((a, b))) => floor_div(a, b),
            (Mod, Some((a, b))) => floor_mod(a, b),
            (Min, Some((a, b))) => Some(a.min(b)),
            (Max, Some((a, b))) => Some(a.max(b)),
            (And, Some((a, b))) => Some(a & b),
            (Or, Some((a, b))) => Some(a | b),
            (Xor, Some((a, b))) => Some(a ^ b),
            (ShiftLeft, Some((a, b))) => a.checked_mul(2i64.checked_pow(shift(b)?)?),
            (ShiftRight, Some((a, b))) => Some(a >> shift(b)?.min(63)),
        };
        integer.map(Number::Int)
    }

    fn spelling(self) -> &'static str {
        use BinaryOperator::*;
        match self {
            Add => "+",
            Sub => "-",
            Mul => "*",
            TrueDiv => "/",
            FloorDiv => "//",
            Mod => "%",
            Pow => "**",
            Min => "min",
            Max => "max",
            And => "&",
            Or => "|",
            Xor => "^",
            ShiftLeft => "<<",
            ShiftRight => ">>",
            Eq => "==",
            Ne => "!=",
            Lt => "<",
            Le => "<=",
            Gt => ">",
            Ge => ">=",
        }
    }
}

impl From<Size> for Expr {
    fn from(size: Size) -> Expr {
        Expr(size.known().map_or(Form::Size(size), |value| Form::Number(value.into())))
    }
}

impl From<Symbol> for Expr {
    fn from(symbol: Symbol) -> Expr {
        match symbol.category() {
            Category::Integer => Size::from(symbol).into(),
            _ => Expr(Form::Symbol(symbol)),
        }
    }
}

macro_rules! conversions {
    ($($value:ident: $from:ty => $expr:expr;)*) => {$(
        impl From<$from> for Expr {
            fn from($value: $from) -> Expr {
                $expr
            }
        }
    )*};
}

conversions! {
    value: Number => Expr(Form::Number(value));
    value: bool => Number::Bool(value).into();
    value: i32 => Number::Int(value.into()).into();
    value: i64 => Number::Int(value).into();
    value: usize => Size::from(value).into();
    value: f64 => Number::Float(value).into();
    value: &Size => value.clone().into();
    value: &Expr => value.clone();
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Number(value) => write!(f, "{value}"),
            Form::Size(size) => write!(f, "{size}"),
            Form::Symbol(symbol) => write!(f, "{symbol}"),
            Form::Select(parts) => write!(f, "({} if {} else {})", parts[1], parts[0], parts[2]),
            Form::Unary(operator, operand) => {
                write!(f, "{}({operand})", format!("{operator:?}").to_lowercase())
            }
            Form::Binary(operator @ (BinaryOperator::Min | BinaryOperator::Max), sides) => {
                write!(f, "{}({}, {})", operator.spelling(), sides[0], sides[1])
            }
            Form::Binary(operator, sides) => {
                let compares = *operator >= BinaryOperator::Eq;
                let side = |expr: &Expr| match &expr.0 {
                    Form::Binary(..) => format!("({expr})"),
                    Form::Size(size) if !compares && size.as_symbol().is_none() => {
                        format!("({expr})")
                    }
                    _ => expr.to_string(),
                };
                write!(f, "{} {} {}", side(&sides[0]), operator.spelling(), side(&sides[1]))
            }
        }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

//! Gives meaning to Python's operators and to the functions that sympy and torch print.

use rushlight_ir::{BinaryOperator as B, Category, Expr, UnaryOperator as U};

use super::syntax::{self, COMPARISONS, Step, Syntax};
use crate::ReadError;

/// Nested powers and products grow exponentially, so a result's size is bounded as it is built.
const MAX_SYMBOL_USES: usize = 1024;
/// Each operation other than an integer sum can deepen a result, which is walked recursively.
const MAX_OPERATIONS: usize = 256;

pub(crate) type Built<T = Expr> = Result<T, String>;

/// Gives the value of a name and its steps, or `None` if it is not a variable.
pub(crate) type Variables<'v> = dyn FnMut(&str, &[Step]) -> Built<Option<Expr>> + 'v;

/// Reads `text`, which messages call a `role`.
pub(crate) fn expression(
    text: &str,
    role: &'static str,
    variables: &mut Variables,
) -> Result<Expr, ReadError> {
    syntax::parse(text)
        .and_then(|syntax| Builder { variables, operations: 0 }.build(&syntax))
        .map_err(|reason| ReadError::Expression { role, text: text.to_owned(), reason })
}

struct Builder<'b, 'v> {
    variables: &'b mut Variables<'v>,
    operations: usize,
}

impl Builder<'_, '_> {
    fn build(&mut self, syntax: &Syntax) -> Built {
        match syntax {
            Syntax::Int(value) => {
                i64::try_from(*value).map(Expr::from).map_err(|_| format!("{value} is too large"))
            }
            Syntax::Float(value) => Ok((*value).into()),
            Syntax::Str(_) | Syntax::Tuple(_) => Err("a string or tuple is not a number".into()),
            Syntax::Path(root, steps) => match (self.variables)(root, steps)? {
                Some(value) => Ok(value),
                None => self.named(root, steps),
            },
            Syntax::Prefix(operator, operand) => {
                let operand = self.build(operand)?;
                match *operator {
                    "-" => self.unary(U::Neg, operand),
                    "not" => self.unary(U::Not, operand),
                    _ => Ok(operand),
                }
            }
            Syntax::Chain(first, links) => self.chain(first, links),
            Syntax::Conditional(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| self.build(part));
                self.select(condition?, then?, otherwise?)
            }
        }
    }

    fn chain(&mut self, first: &Syntax, links: &[(&str, Syntax)]) -> Built {
        let mut result = self.build(first)?;
        // `a < b < c` means `a < b and b < c`.
        let mut compared = None;
        for (operator, operand) in links {
            let operand = self.build(operand)?;
            result = match compared {
                None => self.infix(operator, result, operand.clone())?,
                Some(left) => {
                    let holds = self.infix(operator, left, operand.clone())?;
                    self.infix("and", result, holds)?
                }
            };
            compared = COMPARISONS.contains(operator).then_some(operand);
        }
        Ok(result)
    }

    fn infix(&mut self, operator: &str, left: Expr, right: Expr) -> Built {
        // `and` and `or` must not evaluate a right side that the left guards against.
        let decided = |truth: bool| match left.category() {
            Category::Bool => truth.into(),
            _ => left.clone(),
        };
        match operator {
            "and" => self.select(left.clone(), right, decided(false)),
            "or" => self.select(left.clone(), decided(true), right),
            _ => {
                let known = binary_operator(operator);
                self.binary(
                    known.ok_or_else(|| format!("unknown operator `{operator}`"))?,
                    left,
                    right,
                )
            }
        }
    }

    /// A constant or a call, under a name that may be dotted.
    fn named(&mut self, root: &str, mut steps: &[Step]) -> Built {
        let mut name = root.to_owned();
        while let [Step::Attribute(attribute), rest @ ..] = steps {
            name.push('.');
            name.push_str(attribute);
            steps = rest;
        }
        match (name.as_str(), steps) {
            ("True" | "true", []) => Ok(true.into()),
            ("False" | "false", []) => Ok(false.into()),
            ("math.inf" | "inf" | "oo", []) => Ok(f64::INFINITY.into()),
            ("math.nan" | "nan", []) => Ok(f64::NAN.into()),
            ("int_oo", []) => Ok(i64::MAX.into()),
            ("Float", [Step::Call(arguments, _)]) => match &arguments[..] {
                [Syntax::Str(digits)] => (digits.parse::<f64>().map(Expr::from))
                    .map_err(|_| "a `Float` holds no number".to_owned()),
                _ => self.call("ToFloat", arguments),
            },
            ("Piecewise", [Step::Call(cases, _)]) => self.piecewise(cases),
            (_, [Step::Call(arguments, keywords)]) if keywords.is_empty() => {
                self.call(&name, arguments)
            }
            _ => Err(format!("unknown name `{name}`")),
        }
    }

    fn call(&mut self, name: &str, arguments: &[Syntax]) -> Built {
        let values: Vec<Expr> = arguments.iter().map(|a| self.build(a)).collect::<Built<_>>()?;
        if let (Some(operator), [operand]) = (unary_function(name), &values[..]) {
            return self.unary(operator, operand.clone());
        }
        if let (Some(operator), [first, rest @ ..]) = (variadic_function(name), &values[..]) {
            return rest.iter().try_fold(first.clone(), |a, b| self.binary(operator, a, b.clone()));
        }
        if let (Some(operator), [a, b]) = (binary_operator(name), &values[..]) {
            return self.binary(operator, a.clone(), b.clone());
        }
        match (name, &values[..]) {
            ("Integer" | "Identity", [value]) => Ok(value.clone()),
            ("TruncToFloat", [value]) => {
                let whole = self.unary(U::Trunc, value.clone())?;
                self.unary(U::ToFloat, whole)
            }
            ("FloatPow", [base, exponent]) => {
                let base = self.unary(U::ToFloat, base.clone())?;
                self.binary(B::Pow, base, exponent.clone())
            }
            ("CeilDiv", [dividend, divisor]) => {
                let negated = self.unary(U::Neg, dividend.clone())?;
                let quotient = self.binary(B::FloorDiv, negated, divisor.clone())?;
                self.unary(U::Neg, quotient)
            }
            ("ModularIndexing", [index, divisor, modulus]) => {
                let quotient = self.binary(B::FloorDiv, index.clone(), divisor.clone())?;
                self.binary(B::Mod, quotient, modulus.clone())
            }
            ("Where" | "ITE" | "torch.sym_ite", [condition, then, otherwise]) => {
                self.select(condition.clone(), then.clone(), otherwise.clone())
            }
            ("cast_symbool_to_symint_guardless", [condition]) => {
                self.select(condition.clone(), 1.into(), 0.into())
            }
            _ => Err(format!("unknown function `{name}` of {} arguments", values.len())),
        }
    }

    /// Pairs of a value and its condition, the last of which must always hold.
    fn piecewise(&mut self, cases: &[Syntax]) -> Built {
        let mut result = None;
        for case in cases.iter().rev() {
            let pair = match case {
                Syntax::Tuple(pair) => &pair[..],
                Syntax::Path("ExprCondPair", steps) => match &steps[..] {
                    [Step::Call(pair, _)] => pair,
                    _ => &[][..],
                },
                _ => &[],
            };
            let [value, condition] = pair else { return Err("a case is not a pair".into()) };
            let (value, condition) = (self.build(value)?, self.build(condition)?);
            result = match result {
                Some(otherwise) => Some(self.select(condition, value, otherwise)?),
                None if condition == true.into() => Some(value),
                None => break,
            };
        }
        result.ok_or_else(|| "a `Piecewise` has no case that always holds".into())
    }

    fn unary(&mut self, operator: U, operand: Expr) -> Built {
        self.checked(Expr::unary(operator, operand), true)
    }

    fn binary(&mut self, operator: B, a: Expr, b: Expr) -> Built {
        let scales = operator == B::Mul && (a.known().is_some() || b.known().is_some());
        let linear = scales || matches!(operator, B::Add | B::Sub);
        let deepens = !(linear && a.as_size().is_some() && b.as_size().is_some());
        self.checked(Expr::binary(operator, a, b), deepens)
    }

    fn select(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Built {
        self.checked(Expr::select(condition, then, otherwise), true)
    }

    fn checked(&mut self, result: Expr, deepens: bool) -> Built {
        self.operations += usize::from(deepens);
        let mut uses = 0;
        result.for_each_symbol(&mut |_| uses += 1);
        if uses > MAX_SYMBOL_USES || self.operations > MAX_OPERATIONS {
            return Err("it is too large".into());
        }
        if uses == 0 && result.known().is_none() {
            return Err("it overflows or has no value".into());
        }
        Ok(result)
    }
}

fn unary_function(name: &str) -> Option<U> {
    Some(match name {
        "Abs" | "abs" => U::Abs,
        "Not" | "torch.sym_not" => U::Not,
        "ToFloat" | "torch.sym_float" | "float" => U::ToFloat,
        "TruncToInt" | "math.trunc" | "torch.sym_int" | "int" => U::Trunc,
        "FloorToInt" | "floor" | "math.floor" => U::Floor,
        "CeilToInt" | "ceiling" | "math.ceil" => U::Ceil,
        "RoundToInt" | "round" => U::Round,
        "OpaqueUnaryFn_sqrt" | "sqrt" | "math.sqrt" | "torch._sym_sqrt" => U::Sqrt,
        "OpaqueUnaryFn_log2" | "math.log2" => U::Log2,
        _ => return None,
    })
}

fn variadic_function(name: &str) -> Option<B> {
    Some(match name {
        "Add" => B::Add,
        "Mul" => B::Mul,
        "And" => B::And,
        "Or" => B::Or,
        "Xor" => B::Xor,
        "Max" | "max" | "torch.sym_max" => B::Max,
        "Min" | "min" | "torch.sym_min" => B::Min,
        _ => return None,
    })
}

/// By Python's sign or sympy's name. sympy's `LessThan` and `GreaterThan` allow equality.
fn binary_operator(name: &str) -> Option<B> {
    Some(match name {
        "+" => B::Add,
        "-" => B::Sub,
        "*" => B::Mul,
        "/" | "IntTrueDiv" | "FloatTrueDiv" | "Rational" => B::TrueDiv,
        "//" | "FloorDiv" | "CleanDiv" => B::FloorDiv,
        "%" | "Mod" | "PythonMod" => B::Mod,
        "**" | "Pow" | "PowByNatural" => B::Pow,
        "&" | "BitwiseFn_bitwise_and" => B::And,
        "|" | "BitwiseFn_bitwise_or" => B::Or,
        "^" | "BitwiseFn_bitwise_xor" => B::Xor,
        "<<" | "LShift" => B::ShiftLeft,
        ">>" | "RShift" => B::ShiftRight,
        "==" | "Equality" | "Eq" => B::Eq,
        "!=" | "Unequality" | "Ne" => B::Ne,
        "<" | "StrictLessThan" => B::Lt,
        "<=" | "LessThan" => B::Le,
        ">" | "StrictGreaterThan" => B::Gt,
        ">=" | "GreaterThan" => B::Ge,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use rushlight_ir::{Hints, Number, Symbol};

    use super::*;

    /// Reads `text` with a symbol `n` whose hint is 7.
    fn read(text: &str) -> Result<Expr, ReadError> {
        let n = Symbol::integer(0, "n", 0..=i64::MAX, 7);
        expression(text, "test", &mut |name, _| Ok((name == "n").then(|| n.clone().into())))
    }

    #[test]
    fn values_follow_python_and_sympy() {
        let cases: &[(&str, Number)] = &[
            ("1 + 2*n - 3 - 4", 8.into()),
            ("-n**2", (-49).into()),
            ("2**3**2 // n % 10", 3.into()),
            ("(-n) // 2", (-4).into()),
            ("1 << n & 255 | 1", 129.into()),
            ("n / 2", 3.5.into()),
            ("1 < n <= 7", true.into()),
            ("9 > n > 8", false.into()),
            ("not n == 3 and n != 0", true.into()),
            ("n == 7 or 1 // (n - 7) == 0", true.into()),
            ("1 if n % 2 == 0 else 2 if n > 9 else 3", 3.into()),
            ("math.trunc(torch.sym_float(n) ** 0.5) != 1", true.into()),
            ("max(1, n, 3) + min(n, 2.5e0)", 9.5.into()),
            ("LessThan(n, Integer(7))", true.into()),
            ("StrictLessThan(n, Integer(7))", false.into()),
            ("GreaterThan(n, Integer(7))", true.into()),
            ("Add(Mul(Integer(-1), n), Pow(n, Integer(2)), Integer(1))", 43.into()),
            ("CeilDiv(n, Integer(2))", 4.into()),
            ("ModularIndexing(n, Integer(2), Integer(2))", 1.into()),
            ("FloatPow(ToFloat(n), Float('2.0', precision=53))", 49.0.into()),
            (
                "Piecewise(ExprCondPair(Integer(1), Equality(n, 1)), ExprCondPair(n, true))",
                7.into(),
            ),
            ("Integer(-9223372036854775808)", i64::MIN.into()),
        ];
        for (text, expected) in cases {
            assert_eq!(read(text).unwrap().evaluate(&Hints), Some(*expected), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_understood_is_an_error() {
        let nested =
            |open: &str, close: &str, depth| open.repeat(depth) + "n" + &close.repeat(depth);
        for (text, reason) in [
            ("n +", "ends too soon"),
            ("n n", "unexpected `n`"),
            ("m", "unknown name `m`"),
            ("math.cos(n)", "unknown function `math.cos`"),
            ("1 // 0", "no value"),
            ("9223372036854775808", "too large"),
            (&nested("(", ")", 100_000), "too deeply"),
            (&nested("-", "", 100_000), "too deeply"),
            (&nested("not ", "", 100_000), "too deeply"),
            (&nested("2**", "", 100_000), "too deeply"),
            (&nested("Pow(", ", 8)", 20), "too large"),
            (&nested("Abs(3 - ", ")", 30), "too large"),
            (&nested("", " / 2", 100_000), "too large"),
            (&nested("", " // (n + 1)", 1000), "too large"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}

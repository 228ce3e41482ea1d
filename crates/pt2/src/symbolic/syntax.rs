//! Python expression syntax, which sympy's `srepr`, range keys and guards all use.

use winnow::ascii::{digit0, digit1, space0};
use winnow::combinator::{alt, opt, preceded, terminated};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, one_of, take, take_while};

use crate::error::excerpt;

/// Trees are built, walked and dropped recursively, so their depth needs a bound.
const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq)]
pub(crate) enum Syntax<'a> {
    Int(i128),
    Float(f64),
    Str(String),
    /// A name, then any attributes, subscripts and calls: `L['x'].size()[0]`.
    Path(&'a str, Vec<Step<'a>>),
    /// `-`, `+` or `not`.
    Prefix(&'static str, Box<Syntax<'a>>),
    /// Operators of one precedence, to be applied from left to right.
    Chain(Box<Syntax<'a>>, Vec<(&'static str, Syntax<'a>)>),
    /// The condition, the value if it holds, and the value if not.
    Conditional(Box<[Syntax<'a>; 3]>),
    Tuple(Vec<Syntax<'a>>),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step<'a> {
    Attribute(&'a str),
    Subscript(Syntax<'a>),
    /// The positional arguments, then the keyword ones.
    Call(Vec<Syntax<'a>>, Vec<(&'a str, Syntax<'a>)>),
}

pub(crate) const COMPARISONS: &[&str] = &["==", "!=", "<=", ">=", "<", ">"];

/// Binary operators from the loosest to the tightest, `**` aside.
const LEVELS: [&[&str]; 9] = [
    &["or"],
    &["and"],
    COMPARISONS,
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "//", "/", "%"],
];
const COMPARISON_LEVEL: usize = 2;

type Parsed<T> = Result<T, String>;

pub(crate) fn parse(text: &str) -> Parsed<Syntax<'_>> {
    let mut reader = Reader { rest: text, depth: 0 };
    let syntax = reader.expression()?;
    if reader.rest.trim().is_empty() { Ok(syntax) } else { Err(reader.unexpected()) }
}

struct Reader<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn accept<T>(&mut self, token: impl Parser<&'a str, T, EmptyError>) -> Option<T> {
        opt(preceded(space0, token)).parse_next(&mut self.rest).ok().flatten()
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.accept(name.verify(|found: &str| found == keyword)).is_some()
    }

    fn expect(&mut self, punctuation: char) -> Parsed<()> {
        self.accept(punctuation).map(drop).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> String {
        match self.rest.trim() {
            "" => "it ends too soon".to_owned(),
            rest => format!("unexpected `{}`", excerpt(rest)),
        }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err("it is nested too deeply".to_owned());
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn expression(&mut self) -> Parsed<Syntax<'a>> {
        self.nested(|reader| {
            let value = reader.binary(0)?;
            if !reader.keyword("if") {
                return Ok(value);
            }
            let condition = reader.binary(0)?;
            if !reader.keyword("else") {
                return Err(reader.unexpected());
            }
            Ok(Syntax::Conditional(Box::new([condition, value, reader.expression()?])))
        })
    }

    /// The longest binary operator that comes next, and its level.
    fn peek_operator(&self) -> Option<(usize, &'static str)> {
        let rest = self.rest.trim_start();
        let word = name(&mut { rest }).ok();
        (LEVELS.iter().enumerate())
            .flat_map(|(level, operators)| operators.iter().map(move |&operator| (level, operator)))
            .filter(|&(_, operator)| word.map_or(rest.starts_with(operator), |w| w == operator))
            .max_by_key(|(_, operator)| operator.len())
    }

    /// Reads operators of level `loosest` and tighter.
    fn binary(&mut self, loosest: usize) -> Parsed<Syntax<'a>> {
        let mut left = if loosest <= COMPARISON_LEVEL && self.keyword("not") {
            Syntax::Prefix("not", Box::new(self.nested(|reader| reader.binary(COMPARISON_LEVEL))?))
        } else {
            self.unary()?
        };
        while let Some((level, _)) = self.peek_operator().filter(|(level, _)| *level >= loosest) {
            let mut links = Vec::new();
            while let Some((_, operator)) = self.peek_operator().filter(|(own, _)| *own == level) {
                self.rest = &self.rest.trim_start()[operator.len()..];
                links.push((operator, self.nested(|reader| reader.binary(level + 1))?));
            }
            left = Syntax::Chain(Box::new(left), links);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Syntax<'a>> {
        if let Some(sign) = self.accept(alt(("-".value("-"), "+".value("+")))) {
            return Ok(match (sign, self.nested(Self::unary)?) {
                ("-", Syntax::Int(value)) => Syntax::Int(-value),
                ("-", Syntax::Float(value)) => Syntax::Float(-value),
                (_, operand) => Syntax::Prefix(sign, Box::new(operand)),
            });
        }
        let base = self.atom()?;
        if self.accept("**").is_none() {
            return Ok(base);
        }
        Ok(Syntax::Chain(Box::new(base), vec![("**", self.nested(Self::unary)?)]))
    }

    fn atom(&mut self) -> Parsed<Syntax<'a>> {
        if let Some(literal) = self.accept(alt((number, string.map(Syntax::Str)))) {
            return Ok(literal);
        }
        if let Some(root) = self.accept(name) {
            return Ok(Syntax::Path(root, self.steps()?));
        }
        self.expect('(')?;
        let mut items = vec![self.expression()?];
        while self.accept(',').is_some() {
            items.push(self.expression()?);
        }
        self.expect(')')?;
        Ok(if items.len() == 1 { items.remove(0) } else { Syntax::Tuple(items) })
    }

    fn steps(&mut self) -> Parsed<Vec<Step<'a>>> {
        let mut steps = Vec::new();
        loop {
            if let Some(attribute) = self.accept(preceded('.', name)) {
                steps.push(Step::Attribute(attribute));
            } else if self.accept('[').is_some() {
                steps.push(Step::Subscript(self.expression()?));
                self.expect(']')?;
            } else if self.accept('(').is_some() {
                steps.push(self.call()?);
            } else {
                return Ok(steps);
            }
        }
    }

    fn call(&mut self) -> Parsed<Step<'a>> {
        let (mut positional, mut keywords) = (Vec::new(), Vec::new());
        while self.accept(')').is_none() {
            if !(positional.is_empty() && keywords.is_empty()) {
                self.expect(',')?;
            }
            let equals = take_while(1.., '=').verify(|signs: &str| signs == "=");
            match self.accept(terminated(name, equals)) {
                Some(keyword) => keywords.push((keyword, self.expression()?)),
                None => positional.push(self.expression()?),
            }
        }
        Ok(Step::Call(positional, keywords))
    }
}

fn name<'a>(input: &mut &'a str) -> Result<&'a str, EmptyError> {
    take_while(1.., |c: char| c.is_alphanumeric() || c == '_')
        .verify(|word: &str| !word.starts_with(|c: char| c.is_ascii_digit()))
        .parse_next(input)
}

fn number<'a>(input: &mut &'a str) -> Result<Syntax<'a>, EmptyError> {
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    let text = (digit1, opt(('.', digit0)), opt(exponent)).take().parse_next(input)?;
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map(Syntax::Int).map_err(|_| EmptyError)
    } else {
        text.parse().map(Syntax::Float).map_err(|_| EmptyError)
    }
}

/// A string as Python's `repr` writes it.
fn string(input: &mut &str) -> Result<String, EmptyError> {
    let quote = one_of(['\'', '"']).parse_next(input)?;
    let code_point = |digits: usize, input: &mut &str| {
        let hex = take(digits).parse_next(input)?;
        u32::from_str_radix(hex, 16).ok().and_then(char::from_u32).ok_or(EmptyError)
    };
    let mut value = String::new();
    loop {
        value.push(match any.parse_next(input)? {
            c if c == quote => return Ok(value),
            '\\' => match any.parse_next(input)? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => code_point(2, input)?,
                'u' => code_point(4, input)?,
                'U' => code_point(8, input)?,
                other => other,
            },
            c => c,
        });
    }
}

//! The values of argument defaults.

use winnow::combinator::{alt, delimited, separated};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, one_of, take_while};

/// A default's value. Enums are numbers in c10's numbering, which differs from a .pt2 file's.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    List(Vec<Literal>),
}

impl Literal {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        alt((list, scalar)).parse(text).ok()
    }
}

fn list(input: &mut &str) -> Result<Literal, EmptyError> {
    let comma = (',', take_while(0.., ' '));
    delimited('[', separated(0.., scalar, comma), ']').map(Literal::List).parse_next(input)
}

fn scalar(input: &mut &str) -> Result<Literal, EmptyError> {
    let word = take_while(1.., |c: char| c.is_ascii_alphanumeric() || "_.+-".contains(c));
    alt((string.map(Literal::Str), word.verify_map(word_value))).parse_next(input)
}

pub(crate) fn string(input: &mut &str) -> Result<String, EmptyError> {
    let quote = one_of(['"', '\'']).parse_next(input)?;
    let mut value = String::new();
    loop {
        value.push(match any.parse_next(input)? {
            c if c == quote => return Ok(value),
            '\\' => match any.parse_next(input)? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                other => other,
            },
            c => c,
        });
    }
}

fn word_value(word: &str) -> Option<Literal> {
    Some(match word {
        "None" => Literal::None,
        "True" => Literal::Bool(true),
        "False" => Literal::Bool(false),
        _ => match word.parse().ok().or_else(|| enum_number(word)) {
            Some(number) => Literal::Int(number),
            None => Literal::Float(word.parse().ok()?),
        },
    })
}

/// torch prints enums as numbers, but written and inferred schemas name them.
fn enum_number(name: &str) -> Option<i64> {
    Some(match name {
        "uint8" | "strided" | "contiguous_format" => 0,
        "int8" | "Mean" | "preserve_format" => 1,
        "int16" | "short" | "Sum" | "channels_last" => 2,
        "int32" | "int" | "channels_last_3d" => 3,
        "int64" | "long" => 4,
        "float16" | "half" => 5,
        "float32" | "float" => 6,
        "float64" | "double" => 7,
        "complex32" | "chalf" => 8,
        "complex64" | "cfloat" | "complex" => 9,
        "complex128" | "cdouble" => 10,
        "bool" => 11,
        "bfloat16" => 15,
        _ => return None,
    })
}

//! The schema grammar. It accepts one spelling of each schema, so printing gives the input back.

use winnow::ascii::digit1;
use winnow::combinator::{alt, delimited, opt, preceded, separated};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, take_till, take_while};

use crate::literal;
use crate::name::{OperatorName, is_word_char};
use crate::{Alias, Argument, BaseType, Return, Type};

/// Types are dropped and printed recursively, so their depth needs a bound.
const MAX_TYPE_DEPTH: usize = 16;

pub(crate) fn schema(
    mut text: &str,
    read_name: fn(&str) -> Result<OperatorName, String>,
) -> Result<(OperatorName, Vec<Argument>, Vec<Return>), String> {
    let input = &mut text;
    let name = read_name(expect(input, "a name", take_till(0.., '('))?)?;
    let arguments = arguments(input)?;
    expect(input, "` -> `", " -> ")?;
    let returns = returns(input)?;
    if !input.is_empty() {
        return Err(format!("unexpected `{input}` after the returns"));
    }
    Ok((name, arguments, returns))
}

fn expect<'a, T>(
    input: &mut &'a str,
    what: &str,
    mut parser: impl Parser<&'a str, T, EmptyError>,
) -> Result<T, String> {
    let rest = *input;
    parser.parse_next(input).map_err(|_| match rest {
        "" => format!("expected {what} at the end"),
        _ => format!("expected {what} at `{rest}`"),
    })
}

fn accept<'a, T>(input: &mut &'a str, parser: impl Parser<&'a str, T, EmptyError>) -> Option<T> {
    opt(parser).parse_next(input).ok().flatten()
}

fn word<'a>(input: &mut &'a str) -> Result<&'a str, EmptyError> {
    take_while(1.., is_word_char).parse_next(input)
}

fn arguments(input: &mut &str) -> Result<Vec<Argument>, String> {
    expect(input, "`(`", '(')?;
    let mut arguments = Vec::new();
    if accept(input, ')').is_some() {
        return Ok(arguments);
    }
    let mut keyword_only = false;
    loop {
        if accept(input, '*').is_some() {
            if keyword_only {
                return Err("`*` appears twice".into());
            }
            keyword_only = true;
            expect(input, "a keyword-only argument", ", ")?;
            continue;
        }
        let (ty, alias) = marked_type(input)?;
        let name = expect(input, "a space and the argument's name", preceded(' ', word))?.into();
        let default = accept(input, '=').map(|_| default(input)).transpose()?;
        arguments.push(Argument { name, ty, alias, default, keyword_only });
        if expect(input, "`, ` or `)`", alt((", ", ")")))? == ")" {
            return Ok(arguments);
        }
    }
}

fn default(input: &mut &str) -> Result<String, String> {
    let text = expect(input, "a default", skip_default.take())?;
    if text.is_empty() || text.contains('=') {
        return Err(format!("the default `{text}` is empty or holds `=`"));
    }
    Ok(text.to_owned())
}

/// Stops at the first comma or closing parenthesis outside brackets and quotes.
fn skip_default(input: &mut &str) -> Result<(), EmptyError> {
    let mut depth = 0usize;
    loop {
        if input.starts_with(['"', '\'']) {
            literal::string(input)?;
        } else if depth == 0 && input.starts_with([',', ')']) {
            return Ok(());
        } else {
            match any.parse_next(input)? {
                '[' | '(' => depth += 1,
                ']' | ')' => depth = depth.checked_sub(1).ok_or(EmptyError)?,
                _ => {}
            }
        }
    }
}

fn returns(input: &mut &str) -> Result<Vec<Return>, String> {
    if accept(input, "()").is_some() {
        return Ok(Vec::new());
    }
    if accept(input, '(').is_none() {
        return Ok(vec![one_return(input)?]);
    }
    let mut returns = vec![one_return(input)?];
    while expect(input, "`, ` or `)`", alt((", ", ")")))? == ", " {
        returns.push(one_return(input)?);
    }
    if returns.len() == 1 {
        return Err("a single return takes no parentheses".into());
    }
    Ok(returns)
}

fn one_return(input: &mut &str) -> Result<Return, String> {
    let (ty, alias) = marked_type(input)?;
    let name = accept(input, preceded(' ', word)).map(str::to_owned);
    Ok(Return { name, ty, alias })
}

fn marked_type(input: &mut &str) -> Result<(Type, Option<Alias>), String> {
    let spelling = expect(input, "a type", take_while(1.., |c| is_word_char(c) || c == '.'))?;
    let base =
        BaseType::from_spelling(spelling).ok_or_else(|| format!("unknown type `{spelling}`"))?;
    let alias = input.starts_with('(').then(|| alias(input)).transpose()?;
    let suffixed = *input;
    let ty = suffixes(input, base)?;
    let suffixes = &suffixed[..suffixed.len() - input.len()];
    let markable = spelling == "Tensor" && matches!(suffixes, "" | "?" | "[]" | "?[]");
    if alias.is_some() && !markable {
        return Err(format!("`{ty}` cannot carry an alias mark"));
    }
    Ok((ty, alias))
}

fn suffixes(input: &mut &str, base: BaseType) -> Result<Type, String> {
    let mut ty = Type::Base(base);
    for _ in 0..MAX_TYPE_DEPTH {
        ty = if accept(input, '?').is_some() {
            Type::Optional(Box::new(ty))
        } else if input.starts_with('[') {
            let length = digit1.verify_map(|digits: &str| {
                digits.parse().ok().filter(|length: &usize| length.to_string() == digits)
            });
            Type::List(
                Box::new(ty),
                expect(input, "`[]` or `[N]`", delimited('[', opt(length), ']'))?,
            )
        } else {
            return Ok(ty);
        };
    }
    Err("a type is nested too deeply".into())
}

fn alias_sets(input: &mut &str) -> Result<Vec<String>, EmptyError> {
    let letter_and_number = |name: &str| {
        name.strip_prefix(|c: char| c.is_ascii_lowercase())
            .is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
    };
    separated(1.., word.verify(letter_and_number).map(str::to_owned), '|').parse_next(input)
}

fn alias(input: &mut &str) -> Result<Alias, String> {
    let after = preceded(" -> ", alt(("*".map(|any: &str| vec![any.to_owned()]), alias_sets)));
    let mark = delimited('(', (alias_sets, opt('!'), opt(after)), ')');
    let (sets, written, after) = expect(input, "an alias mark such as `(a!)`", mark)?;
    let alias = Alias { sets, written: written.is_some(), sets_after: after.unwrap_or_default() };
    if alias.sets.len() > 1 && alias.written {
        return Err(format!("the union `{alias}` cannot be written"));
    }
    if alias.sets.len() > 1 && alias.sets_after.len() > 1 {
        return Err(format!("both sides of `{alias}` are unions"));
    }
    Ok(alias)
}

//! A schema's arguments and returns.

use std::fmt;

use crate::{Alias, Literal, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub name: String,
    pub ty: Type,
    pub alias: Option<Alias>,
    /// The text after `=`, as written.
    pub default: Option<String>,
    pub keyword_only: bool,
}

impl Argument {
    pub fn is_written(&self) -> bool {
        self.alias.as_ref().is_some_and(|alias| alias.written)
    }

    /// Whether this is an out argument; work buffers count.
    pub fn is_out(&self) -> bool {
        self.keyword_only && self.is_written()
    }

    /// Whether this is a work buffer.
    pub fn is_scratch(&self) -> bool {
        self.is_out() && self.name.starts_with("_scratch_")
    }

    /// The default as a value; `None` if there is no default or it is not a literal.
    pub fn default_value(&self) -> Option<Literal> {
        Literal::parse(self.default.as_deref()?)
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.write_marked(self.alias.as_ref(), f)?;
        write!(f, " {}", self.name)?;
        self.default.as_ref().map_or(Ok(()), |default| write!(f, "={default}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Return {
    pub name: Option<String>,
    pub ty: Type,
    pub alias: Option<Alias>,
}

impl Return {
    pub fn is_written(&self) -> bool {
        self.alias.as_ref().is_some_and(|alias| alias.written)
    }
}

impl fmt::Display for Return {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.write_marked(self.alias.as_ref(), f)?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " {name}"))
    }
}

/// Prints `(arguments) -> returns`.
pub(crate) fn write_prototype(
    arguments: &[Argument],
    returns: &[Return],
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let mut parts: Vec<String> = arguments.iter().map(ToString::to_string).collect();
    if let Some(first_keyword) = arguments.iter().position(|argument| argument.keyword_only) {
        parts.insert(first_keyword, "*".to_owned());
    }
    write!(f, "({}) -> ", parts.join(", "))?;
    match returns {
        [only] => write!(f, "{only}"),
        _ => {
            let parts: Vec<String> = returns.iter().map(ToString::to_string).collect();
            write!(f, "({})", parts.join(", "))
        }
    }
}

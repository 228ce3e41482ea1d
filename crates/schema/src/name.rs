//! Operator names and what their affixes mean.

use std::ops::Range;

/// The special methods that have an in-place form: `__add__` has `__iadd__`.
const AUGMENTED: [&str; 11] =
    ["add", "sub", "mul", "div", "mod", "pow", "lshift", "rshift", "and", "xor", "or"];

/// `[namespace::]name[.overload]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OperatorName {
    full: String,
    name: Range<usize>,
    /// The name less its in-place and `_functional` affixes.
    stem: String,
    in_place: bool,
}

impl OperatorName {
    pub(crate) fn parse(full: &str) -> Result<Self, String> {
        let plain = Self::plain(full)?;
        let (stem, in_place) = strip_affixes(plain.name())?;
        Ok(Self { stem, in_place, ..plain })
    }

    /// A name whose affixes mean nothing.
    pub(crate) fn plain(full: &str) -> Result<Self, String> {
        let (qualified, overload) = split_optional(full, ".");
        let (first, second) = split_optional(qualified, "::");
        let name = second.unwrap_or(first);
        if name.is_empty() {
            return Err("the operator's name is empty".into());
        }
        if ![Some(first), second, overload].into_iter().flatten().all(is_word) {
            return Err(format!("`{full}` is not of the form `namespace::name.overload`"));
        }
        let stem = name.to_owned();
        let name = qualified.len() - name.len()..qualified.len();
        Ok(Self { full: full.to_owned(), name, stem, in_place: false })
    }

    pub(crate) fn full(&self) -> &str {
        &self.full
    }

    pub(crate) fn qualified(&self) -> &str {
        &self.full[..self.name.end]
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.full[..self.name.start.saturating_sub("::".len())]
    }

    pub(crate) fn name(&self) -> &str {
        &self.full[self.name.clone()]
    }

    pub(crate) fn overload(&self) -> &str {
        self.full.get(self.name.end + 1..).unwrap_or("")
    }

    /// The qualified name that all variants share.
    pub(crate) fn qualified_stem(&self) -> String {
        format!("{}{}", &self.full[..self.name.start], self.stem)
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.in_place
    }
}

fn split_optional<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

pub(crate) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_word_char)
}

fn special_method(name: &str) -> Option<&str> {
    let method = name.strip_prefix("__")?.strip_suffix("__")?;
    (!method.is_empty() && !method.contains('_')).then_some(method)
}

/// Gives the stem, and whether the name is in-place.
fn strip_affixes(name: &str) -> Result<(String, bool), String> {
    if name.ends_with("_out") {
        return Err("a name cannot end in `_out`; an out variant is an overload".into());
    }
    if let Some(method) = special_method(name) {
        return match method.strip_prefix('i') {
            None => Ok((name.to_owned(), false)),
            Some(plain) if AUGMENTED.contains(&plain) => Ok((format!("__{plain}__"), true)),
            Some(_) => Err(format!("`{name}` looks in-place, but is no augmented assignment")),
        };
    }
    let (stem, in_place) = name.strip_suffix('_').map_or((name, false), |stem| (stem, true));
    match stem.strip_suffix("_functional") {
        Some(twin) if in_place || special_method(twin).is_some() => {
            Err("a `_functional` name cannot be in-place or a special method".into())
        }
        twin => Ok((twin.unwrap_or(stem).to_owned(), in_place)),
    }
}

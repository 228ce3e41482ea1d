//! JSON as Python writes it: ordered objects and floats that are not finite.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

/// A number, or the name of one that is not finite.
#[derive(Clone, Copy)]
pub(crate) struct Float(pub(crate) f64);

impl<'de> Deserialize<'de> for Float {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FloatVisitor).map(Self)
    }
}

struct FloatVisitor;

impl Visitor<'_> for FloatVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a float")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        let named = NON_FINITE.iter().find(|(name, _)| *name == text);
        named
            .map(|(_, value)| *value)
            .ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// An object's members, in the file's order.
pub(crate) struct Entries<T>(pub(crate) Vec<(String, T)>);

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EntriesVisitor<T> {
    type Value = Entries<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<T>, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Entries)
    }
}

/// Puts quotes around the bare `NaN` and `Infinity` that torch 2.6 writes, as later versions do.
pub(crate) fn quote_non_finite(mut text: &[u8]) -> Vec<u8> {
    let mut quoted = Vec::with_capacity(text.len());
    let mut in_string = false;
    while let Some(&byte) = text.first() {
        let bare = (!in_string && matches!(byte, b'N' | b'I' | b'-'))
            .then(|| NON_FINITE.iter().find(|(name, _)| text.starts_with(name.as_bytes())))
            .flatten();
        if let Some((name, _)) = bare {
            quoted.extend(format!("\"{name}\"").bytes());
            text = &text[name.len()..];
            continue;
        }
        in_string ^= byte == b'"';
        let (taken, rest) = text.split_at(if byte == b'\\' { text.len().min(2) } else { 1 });
        quoted.extend_from_slice(taken);
        text = rest;
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_names_are_quoted() {
        let quoted = quote_non_finite(br#"[NaN, -Infinity, -1, "a \" NaN \\", Infinity]"#);
        assert_eq!(quoted, br#"["NaN", "-Infinity", -1, "a \" NaN \\", "Infinity"]"#);
    }
}

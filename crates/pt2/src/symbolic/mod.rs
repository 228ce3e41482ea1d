//! Symbolic sizes, their ranges, and guards.

mod build;
mod guards;
mod symbols;
mod syntax;

pub(crate) use guards::guards;
pub(crate) use symbols::Symbols;

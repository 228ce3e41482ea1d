//! What each elementwise function gives for single numbers.

pub(crate) mod complex;
pub(crate) mod integer;
mod real;
mod special;

pub use real::real;
pub(crate) use real::{maximum, minimum};

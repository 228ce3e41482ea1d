//! Linear algebra.

pub mod matrix;

use crate::table::Table;

pub fn register(_table: &mut Table<'_>) {}

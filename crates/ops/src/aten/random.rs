//! Random operators.

use crate::table::Table;

pub fn register(_table: &mut Table<'_>) {}

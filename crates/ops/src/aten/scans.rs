//! Running sums, products and extremes.

use crate::table::Table;

pub fn register(_table: &mut Table<'_>) {}

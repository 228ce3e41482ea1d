//! torchvision's operators.

mod deformable;

use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    deformable::register(table);
}

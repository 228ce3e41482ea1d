//! Linear algebra.

mod elimination;
mod functions;
pub mod matrix;
mod norms;
mod orthogonal;
pub mod routines;
mod solving;
mod spectra;

use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    elimination::register(table);
    functions::register(table);
    norms::register(table);
    orthogonal::register(table);
    solving::register(table);
    spectra::register(table);
}

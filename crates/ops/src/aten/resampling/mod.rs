//! Resizing and grid sampling.

mod enlarge;
mod filters;
mod grid;
mod resize;
mod sampler;
mod taps;

pub use sampler::{Edges, Interpolation, Sampler};
pub use taps::Taps;

use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    grid::register(table);
    resize::register(table);
}

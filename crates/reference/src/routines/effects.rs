//! Printing.

use rushlight_backend::Registry;

pub fn register(_registry: &mut Registry) {}

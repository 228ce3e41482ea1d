//! Special functions that are no scalar function of the IR.

use rushlight_backend::Registry;

pub fn register(_registry: &mut Registry) {}

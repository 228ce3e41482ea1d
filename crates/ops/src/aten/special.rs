//! Special functions.

use rushlight_ir::Function;

use super::pointwise::functions;
use crate::promotion::inexact;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    use Function::*;
    let entries = [
        ("erf special_erf prims::erf", Erf),
        ("erfc special_erfc prims::erfc", Erfc),
        ("lgamma special_gammaln prims::lgamma", Lgamma),
    ];
    functions(table, inexact, &entries);
}

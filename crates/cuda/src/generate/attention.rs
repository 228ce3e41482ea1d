//! Attention, in one kernel that never stores the scores.

use rushlight_ir::{DType, Expr, Size};

use super::scalar::wide_name;
use super::source::{Group, Source};
use super::{Generated, THREADS, WARP};
use crate::plan::Task;

/// The bytes of a row of a tile. With them, the tiles fit the 48 KB that any GPU gives a block.
const MOST_ROW_BYTES: usize = 512;

/// The heads of all samples, the positions and the features.
pub fn head_groups() -> [Group; 3] {
    [vec![0, 1], vec![2], vec![3]]
}

pub fn attention(mut source: Source, task: &Task, causal: bool, scale: &Expr) -> Generated {
    let wide = wide_name(task.inputs[0].dtype());
    let mut score = format!("product * {wide}({})", source.scalar(scale));
    if let Some(mask) = task.inputs.get(3) {
        source.reader("mask", mask, &head_groups());
        score = match mask.dtype() {
            DType::Bool => format!("mask(head, row, column) ? {score} : -infinity<{wide}>()"),
            _ => format!("{score} + wide(mask(head, row, column))"),
        };
    }
    source.line(format!("const auto score = [&](I head, I row, I column, {wide} product) {{"));
    source.line(format!("  return {score};"));
    source.line("};");
    source.line("const auto is_hidden = [](I, I, I, I, I) { return false; };");
    source.line(format!("const auto write_total = [](I, I, {wide}, {wide}) {{}};"));
    attend(source, task, "attention", causal)
}

/// Calls the template, with the functions `score`, `is_hidden` and `write_total`.
pub fn attend(mut source: Source, task: &Task, kind: &'static str, causal: bool) -> Generated {
    let (query, value) = (&task.inputs[0], &task.inputs[2]);
    source.reader("query", query, &head_groups());
    let shared_by = match value.shape[1] == query.shape[1] {
        true => Size::ONE,
        false => query.shape[1].floor_div(value.shape[1].maximum(1)),
    };
    let shared_by = source.divisor(&shared_by);
    for (name, input) in ["key", "value"].into_iter().zip(&task.inputs[1..]) {
        source.reader(&format!("own_{name}"), input, &head_groups());
        source.line(format!("const auto {name} = [&](I head, I row, I at) {{"));
        source.line(format!("  return own_{name}(head / {shared_by}, row, at);"));
        source.line("};");
    }
    source.writer(&task.epilogue, &head_groups());

    let [queries, keys, features, outputs] =
        [&query.shape[2], &value.shape[2], &query.shape[3], &value.shape[3]];
    let element_bytes = query.dtype().compute().size();
    let width = (features.hint().max(outputs.hint()).max(1) as usize).next_multiple_of(WARP);
    let width = width.min(MOST_ROW_BYTES / element_bytes);
    let warps = THREADS / WARP;
    let rows = if queries.hint() as usize <= warps { 1 } else { 16 / element_bytes };
    let sizes =
        [source.divisor(queries), source.size(keys), source.size(features), source.size(outputs)];
    source.line(format!(
        "attend<{rows}, {width}, {causal}>({}, query, key, value, score, is_hidden, write, write_total);",
        sizes.join(", ")
    ));
    let tiles = queries.ceil_div(warps * rows) * outputs.ceil_div(width).maximum(1);
    source.finish(kind, &(&query.shape[0] * &query.shape[1] * tiles), THREADS)
}

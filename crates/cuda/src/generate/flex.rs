//! FlexAttention, and the counts from which its block masks are built.

use rushlight_ir::{BlockCounts, BlockState, FlexAttention, Op, Pairwise, Size, Value};

use super::attention::{attend, head_groups};
use super::scalar::{name_of, wide_name};
use super::source::Source;
use super::{Generated, THREADS};
use crate::plan::{Formula, Task};

pub fn flex_attention(mut source: Source, task: &Task, flex: &FlexAttention) -> Generated {
    let wide = wide_name(task.inputs[0].dtype());
    let (of_score, of_mask) = flex.split(&task.inputs[4..]);
    source.reader("state", &task.inputs[3], &head_groups());
    define(&mut source, "changed", &flex.score, of_score);
    define(&mut source, "keeps", &flex.mask, of_mask);
    let (scale, [down, across]) = (source.scalar(&flex.scale), flex.block);
    let [empty, full] = [BlockState::Empty, BlockState::Full].map(|state| state as u8);
    source.line(format!("const auto score = [&](I head, I row, I column, {wide} product) {{"));
    source.line(format!("  const u8 own = state(head, I(row / {down}), I(column / {across}));"));
    source.line(format!(
        "  if (own == {empty} || (own != {full} && !keeps(head, row, column))) return -infinity<{wide}>();"
    ));
    source.line(format!("  return changed(head, row, column, product * {wide}({scale}));"));
    source.line("};");

    source.line("const auto is_hidden = [&](I head, I top, I bottom, I left, I right) {");
    source.line(format!("  for (I row = top / {down}; row <= bottom / {down}; row++)"));
    source.line(format!("    for (I at = left / {across}; at <= right / {across}; at++)"));
    source.line(format!("      if (state(head, row, at) != {empty}) return false;"));
    source.line("  return true;");
    source.line("};");

    source.accessor("log_sum", 1, &head_groups()[..2]);
    source.accessor("maximum", 2, &head_groups()[..2]);
    source.line(format!("const auto write_total = [&](I head, I row, {wide} most, {wide} all) {{"));
    source.line("  log_sum(head, row) = most + log(all);");
    source.line("  maximum(head, row) = most;");
    source.line("};");
    attend(source, task, "flex_attention", false)
}

/// A block of threads counts each block of the mask.
pub fn block_counts(mut source: Source, task: &Task, counts: &BlockCounts) -> Generated {
    define(&mut source, "keeps", &counts.mask, &task.inputs);
    source.writer(&task.epilogue, &[(0..4).collect()]);
    let (shape, [down, across]) = (counts.result().shape, counts.block.map(Size::from));
    let sizes = [&shape[0] * &shape[1], shape[2].clone(), shape[3].clone()];
    let [head, top, left] = [0, 1, 2].map(|axis| source.coordinate("block", &sizes, axis));
    let blocks = sizes.iter().product();
    let [count, pairs, down, across, queries, keys] =
        [&blocks, &(&down * &across), &down, &across, &counts.shape[2], &counts.shape[3]]
            .map(|size| source.size(size));
    source.line("const auto read = [&](I block, I at) {");
    source.line(format!("  const I row = {top} * {down} + at / {across};"));
    source.line(format!("  const I column = {left} * {across} + at % {across};"));
    source.line(format!(
        "  return row < {queries} && column < {keys} && keeps({head}, row, column);"
    ));
    source.line("};");
    source.line(format!("reduce<{THREADS}>({count}, {pairs}, i64(0), Sum(), read, write);"));
    source.finish("block_counts", &blocks, THREADS)
}

/// Defines `name(head, row, column)`. An input that has no operand is a further parameter.
fn define(source: &mut Source, name: &str, function: &Pairwise, operands: &[Formula]) {
    let Pairwise(graph) = function;
    let declared = |own: Value| format!("const {} v{}", name_of(graph.ty(own).dtype), own.index());
    let reader = |own: Value| format!("{name}{}", own.index());
    let mut elements = Vec::new();
    for (position, (&input, operand)) in graph.inputs.iter().zip(operands).enumerate() {
        if function.is_table(position) {
            let axes = Vec::from_iter((0..operand.shape.len()).map(|axis| vec![axis]));
            source.reader(&reader(input), operand, &axes);
        } else {
            source.reader(&reader(input), operand, &head_groups());
            elements.push(format!("  {} = {}(head, row, column);", declared(input), reader(input)));
        }
    }
    let score = graph.inputs.get(operands.len()).map(|&own| format!(", {}", declared(own)));
    let score = score.unwrap_or_default();
    source.line(format!("const auto {name} = [&](I head, I row, I column{score}) {{"));
    elements.iter().for_each(|line| source.line(line));
    for node in &graph.nodes {
        let inputs = Vec::from_iter(node.inputs.iter().map(|input| input.index()));
        let (result, dtype) = (node.outputs[0], graph.ty(node.outputs[0]).dtype);
        let value = match node.op {
            Op::Elementwise(function) => source.application(function, &inputs, dtype),
            Op::Index(indexing) => {
                let mut places = Vec::new();
                for (index, size) in inputs[1..].iter().zip(&graph.ty(node.inputs[0]).shape) {
                    let place = format!("x{}_{}", result.index(), places.len());
                    let (fault, size, wraps) = (source.fault(), source.size(size), indexing.wraps);
                    source.line(format!(
                        "  const I {place} = {fault}.index<{wraps}, false>(v{index}, {size});"
                    ));
                    places.push(place);
                }
                let (is_inside, table) = (places.join(" | "), reader(node.inputs[0]));
                format!(
                    "({is_inside}) >= 0 ? {table}({}) : {}{{}}",
                    places.join(", "),
                    name_of(dtype)
                )
            }
            _ => {
                let given = node.op.marked_input(inputs.len()).unwrap_or(0);
                format!("cast<{}>(v{})", name_of(dtype), inputs[given])
            }
        };
        source.line(format!("  {} = {value};", declared(result)));
    }
    source.line(format!("  return v{};", graph.outputs[0].index()));
    source.line("};");
}

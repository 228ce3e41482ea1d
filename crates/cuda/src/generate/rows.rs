//! Elementwise kernels, and those that work along rows.

use rushlight_ir::{Cell, Expr, Reduction, Size};

use super::scalar::identity;
use super::source::{Group, Source};
use super::{Generated, THREADS, WARP, count};
use crate::plan::Task;

/// Up to this length, one thread takes a row.
const SHORT_ROW: i64 = 8;

/// Beyond this length, a block takes a row.
const LONG_ROW: i64 = 1024;

/// With this many rows side by side, a thread for each fills the GPU and reads runs.
const MANY_ROWS: i64 = 8192;

fn team(length: &Size) -> usize {
    match length.hint() {
        ..=SHORT_ROW if length.known().is_some() => 1,
        ..=LONG_ROW => WARP,
        _ => THREADS,
    }
}

pub fn map(mut source: Source, task: &Task) -> Generated {
    let layout = &task.targets[0].layout;
    source.writer(&task.epilogue, &[layout.order()]);
    let count = source.size(&layout.count());
    source.line(format!("map({count}, write);"));
    source.finish("map", &layout.count(), 1)
}

/// Defines `read` and `write` for a kernel that removes `axes`, and gives the rows, the arguments
/// for their number and length, and the team.
fn removing(source: &mut Source, task: &Task, axes: &[usize]) -> (Size, String, usize) {
    let (input, order) = (&task.inputs[0], task.targets[0].layout.order());
    let kept = Vec::from_iter((0..input.shape.len()).filter(|axis| !axes.contains(axis)));
    let kept = Vec::from_iter(order.iter().map(|&axis| kept[axis]));
    let nesting =
        Vec::from_iter(input.order().into_iter().filter(|&axis| !input.shape[axis].is(1)));
    let removed = Vec::from_iter(nesting.iter().copied().filter(|axis| axes.contains(axis)));
    let (rows, length) = (count(&input.shape, &kept), count(&input.shape, &removed));
    let takes_columns = nesting.last().is_some_and(|axis| kept.contains(axis))
        && rows.hint() >= MANY_ROWS
        && length.known().is_some_and(|length| length <= LONG_ROW);
    source.reader("read", input, &[kept, removed]);
    source.writer(&task.epilogue, &[order]);
    let sizes = format!("{}, {}", source.size(&rows), source.size(&length));
    (rows, sizes, if takes_columns { 1 } else { team(&length) })
}

/// As [`removing`], for a kernel that keeps the axis that it works along.
fn along(source: &mut Source, task: &Task, axis: usize) -> (Size, String, usize) {
    let input = &task.inputs[0];
    let others = Group::from_iter(input.order().into_iter().filter(|&other| other != axis));
    let (rows, length) = (count(&input.shape, &others), &input.shape[axis]);
    let groups = [others, vec![axis]];
    source.reader("read", input, &groups);
    source.writer(&task.epilogue, &groups);
    let sizes = format!("{}, {}", source.size(&rows), source.size(length));
    (rows, sizes, team(length))
}

pub fn reduce(mut source: Source, task: &Task, reduction: Reduction, axes: &[usize]) -> Generated {
    let (rows, sizes, team) = removing(&mut source, task, axes);
    let identity = identity(reduction, task.inputs[0].dtype());
    source.line(format!("reduce<{team}>({sizes}, {identity}, {reduction:?}(), read, write);"));
    source.finish("reduce", &rows, team)
}

pub fn extreme(mut source: Source, task: &Task, largest: bool, axis: usize) -> Generated {
    let (rows, sizes, team) = removing(&mut source, task, &[axis]);
    let length = &task.inputs[0].shape[axis];
    if length.bounds().0 < 1 {
        let (length, fault) = (source.size(length), source.fault());
        source.line(format!("if ({length} == 0) {fault}.report(1, 0, 0);"));
    }
    source.line(format!("find_extreme<{team}, {largest}>({sizes}, read, write);"));
    source.finish("extreme", &rows, team)
}

pub fn scan(mut source: Source, task: &Task, reduction: Reduction, axis: usize) -> Generated {
    let (rows, sizes, _) = along(&mut source, task, axis);
    let identity = identity(reduction, task.inputs[0].dtype());
    source.line(format!("scan({sizes}, {identity}, {reduction:?}(), read, write);"));
    source.finish("scan", &rows, WARP)
}

pub fn softmax(mut source: Source, task: &Task, log: bool) -> Generated {
    let (rows, sizes, team) = along(&mut source, task, task.inputs[0].shape.len() - 1);
    source.line(format!("softmax<{team}, {log}>({sizes}, read, write);"));
    source.finish("softmax", &rows, team)
}

pub fn normalize(
    mut source: Source,
    task: &Task,
    centered: bool,
    epsilon: &Expr,
    has_weight: bool,
) -> Generated {
    let (rows, sizes, team) = along(&mut source, task, task.inputs[0].shape.len() - 1);
    let mut affine = String::from("x");
    let parts = [("weight", '*'), ("bias", '+')].into_iter().skip(usize::from(!has_weight));
    for ((name, operator), input) in parts.zip(&task.inputs[1..]) {
        source.reader(name, input, &[vec![0]]);
        affine += &format!(" {operator} wide({name}(at))");
    }
    source.line(format!("const auto affine = [&](I at, auto x) {{ return {affine}; }};"));
    let epsilon = source.scalar(epsilon);
    source.line(format!("normalize<{team}, {centered}>({sizes}, {epsilon}, read, affine, write);"));
    source.finish("normalize", &rows, team)
}

/// It is launched once for each step, and reads the step before from its own sequence.
pub fn recurrent(mut source: Source, task: &Task, cell: Cell, reverse: bool) -> Generated {
    let [steps, batch, hidden] = task.targets[0].shape() else { unreachable!("it was verified") };
    let each = |rank: usize| Vec::from_iter((0..rank).map(|axis| vec![axis]));
    for (name, input) in ["projected", "weight", "bias", "first"].into_iter().zip(&task.inputs) {
        source.reader(name, input, &each(input.shape.len()));
    }
    source.accessor("sequence", 0, &each(3));
    source.accessor("last", 1, &each(2));
    source.accessor("memory", task.targets.len() - 1, &each(2));
    let (step, earlier) = match reverse {
        true => (format!("{} - 1 - trip", source.size(steps)), "step + 1"),
        false => ("trip".into(), "step - 1"),
    };
    let (sizes, gates) =
        (format!("{}, {}", source.size(batch), source.divisor(hidden)), cell.gates());
    source.allow(&(hidden * gates));
    source.line(format!("const I trip = I(words.at[2]), step = {step};"));
    source.line("const auto input = [&](I sample, I at) { return projected(step, sample, at); };");
    source.line("const auto before = [&](I sample, I at) {");
    source.line(format!(
        "  return trip == 0 ? wide(first(sample, at)) : sequence({earlier}, sample, at);"
    ));
    source.line("};");
    source.line("const auto write = [&](I sample, I at, auto own) {");
    source.line("  sequence(step, sample, at) = last(sample, at) = own;");
    source.line("};");
    source.line(format!(
        "recur<{cell:?}, {gates}>({sizes}, input, weight, bias, before, memory, write);"
    ));
    Generated { trips: steps.clone(), ..source.finish("recurrent", &(batch * hidden), WARP) }
}

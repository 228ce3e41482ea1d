//! Look-ups and scatters. An index outside its axis is reported, and nothing is read through it.

use rushlight_ir::{Indexing, Reduction, Size};

use super::scalar::name_of;
use super::source::{Group, Source};
use super::{Generated, count};
use crate::plan::{Formula, Task};

/// What the two share. Picked elements are `[outer…, positions…, inner…]`.
struct Picking {
    /// Of the data: the outer axes, each indexed axis, and the inner axes.
    data_groups: Vec<Group>,
    picked_groups: Vec<Group>,
    positions: Size,
    /// The outer and the inner elements for which threads are started.
    lanes: [Size; 2],
    /// Whether there is anything to move.
    moves: String,
    /// The arguments that name an element of the data.
    place: String,
    /// Defines each `x` of `place` from `position`.
    checks: Vec<String>,
    is_inside: String,
}

impl Picking {
    fn new(source: &mut Source, indexing: Indexing, data: &[Size], indices: &[Formula]) -> Picking {
        let (start, rank) = (indexing.axis, indices[0].shape.len());
        let indexed = start..start + indices.len();
        let (outer, inner) =
            (Group::from_iter(0..start), Group::from_iter(indexed.end..data.len()));
        let sizes = [count(data, &outer), count(data, &inner)];
        let mut checks = Vec::new();
        for (number, (axis, index)) in indexed.clone().zip(indices).enumerate() {
            source.reader(&format!("index{number}"), index, &[(0..rank).collect()]);
            let (wraps, is_table) = (indexing.wraps, axis == 0 && data.len() == 2);
            let (fault, size) = (source.fault(), source.size(&data[axis]));
            checks.push(format!(
                "  const I x{number} = {fault}.index<{wraps}, {is_table}>(index{number}(position), {size});"
            ));
        }
        let names = || (0..indices.len()).map(|number| format!("x{number}"));
        let picked_inner = (start + rank..).take(inner.len()).collect();
        Picking {
            picked_groups: vec![outer.clone(), (start..start + rank).collect(), picked_inner],
            data_groups: [outer]
                .into_iter()
                .chain(indexed.map(|axis| vec![axis]))
                .chain([inner])
                .collect(),
            positions: indices[0].shape.iter().product(),
            moves: format!("{} > 0", source.size(&(&sizes[0] * &sizes[1]))),
            // With nothing to move, PyTorch's `x[indices]` checks nothing, but its `index_select` does.
            lanes: sizes.map(|size| if indexing.wraps { size } else { size.maximum(1) }),
            place: format!("outer, {}, inner", Vec::from_iter(names()).join(", ")),
            checks,
            is_inside: Vec::from_iter(names().map(|name| name + " >= 0")).join(" && "),
        }
    }
}

pub fn index(mut source: Source, task: &Task, indexing: Indexing) -> Generated {
    let data = &task.inputs[0];
    let own = Picking::new(&mut source, indexing, &data.shape, &task.inputs[1..]);
    source.reader("data", data, &own.data_groups);
    source.writer(&task.epilogue, &own.picked_groups);
    let sizes = [own.lanes[0].clone(), own.positions.clone(), own.lanes[1].clone()];
    let [outer, position, inner] = [0, 1, 2].map(|axis| source.coordinate("at", &sizes, axis));
    let items = sizes.iter().product();
    let (count, Picking { moves, place, is_inside, .. }) = (source.size(&items), &own);
    source.line(format!("map({count}, [&](I at) {{"));
    source.line(format!("  const I outer = {outer}, position = {position}, inner = {inner};"));
    own.checks.iter().for_each(|check| source.line(check));
    source.line(format!(
        "  if ({moves}) write(outer, position, inner, {is_inside} ? wide(data({place})) : 0);"
    ));
    source.line("});");
    source.finish("index", &items, 1)
}

/// A thread goes through all positions in order, so repeated indices give the same on every run.
pub fn scatter(
    mut source: Source,
    task: &Task,
    indexing: Indexing,
    combine: Option<Reduction>,
) -> Generated {
    let data = &task.targets[0];
    let own = Picking::new(&mut source, indexing, data.shape(), &task.inputs[1..]);
    source.reader("update", &task.inputs[0], &own.picked_groups);
    source.accessor("data", 0, &own.data_groups);
    let [outer, inner] = [0, 1].map(|axis| source.coordinate("at", &own.lanes, axis));
    let items = own.lanes.iter().product();
    let (count, positions) = (source.size(&items), source.size(&own.positions));
    let Picking { moves, place, is_inside, .. } = &own;
    let (name, update) = (name_of(data.dtype), "update(outer, position, inner)");
    let value = match combine {
        None => update.into(),
        Some(own) => {
            format!("cast<{name}>({own:?}()(wide({name}(data({place}))), wide({update})))")
        }
    };
    source.line(format!("map({count}, [&](I at) {{"));
    source.line(format!("  const I outer = {outer}, inner = {inner};"));
    source.line(format!("  for (I position = 0; position < {positions}; position++) {{"));
    own.checks.iter().for_each(|check| source.line(format!("  {check}")));
    source.line(format!("    if ({moves} && {is_inside}) data({place}) = {value};"));
    source.line("  }");
    source.line("});");
    source.finish("scatter", &items, 1)
}

//! Moves a stored formula into the kernel that feeds it, which saves a launch and a trip through memory.

use rushlight_backend::{Operand, Schedule};
use rushlight_ir::layout::inverse;
use rushlight_ir::{Layout, Op};

use super::{Abilities, Formula, Planned, Task, Term, Work};

pub fn fuse(
    planned: Vec<Planned>,
    schedule: &mut Schedule,
    abilities: &Abilities<'_>,
) -> Result<Vec<Planned>, String> {
    let mut reads = vec![0; schedule.buffers.len()];
    schedule.outputs.iter().for_each(|&buffer| reads[buffer] += 1);
    for entry in &planned {
        let read = match entry {
            Planned::Step(step) => step.read(),
            Planned::Task(task) => {
                task.formulas().flat_map(Formula::loads).map(|own| own.buffer).collect()
            }
        };
        read.into_iter().for_each(|buffer| reads[buffer] += 1);
    }
    // For each buffer with one reader, the position of the task that can take an epilogue for it.
    let mut feeders = vec![None; reads.len()];
    let mut fused = Vec::<Option<Planned>>::new();
    for mut entry in planned {
        match &mut entry {
            Planned::Task(map @ Task { work: Work::Map, .. }) => {
                let mut choices =
                    Vec::from_iter(map.epilogue.loads().filter_map(|own| feeders[own.buffer]));
                choices.sort_unstable();
                while let Some(position) = choices.pop() {
                    let Some(Some(Planned::Task(feeder))) = fused.get::<usize>(position) else {
                        continue;
                    };
                    // The feeder moves down to the formula, whose other operands exist only there.
                    if let Some(both) = joined(feeder, map, schedule, abilities)? {
                        (*map, fused[position]) = (both, None);
                        break;
                    }
                }
            }
            Planned::Task(Task { work: Work::Primitive(Op::Scatter { .. }), .. })
            | Planned::Step(_) => {}
            Planned::Task(Task { targets, .. }) => {
                if let [target] = &targets[..]
                    && reads[target.buffer] == 1
                {
                    feeders[target.buffer] = Some(fused.len());
                }
            }
        }
        fused.push(Some(entry));
    }
    Ok(fused.into_iter().flatten().collect())
}

fn joined(
    feeder: &Task,
    map: &Task,
    schedule: &mut Schedule,
    abilities: &Abilities<'_>,
) -> Result<Option<Task>, String> {
    let Some((epilogue, target)) = in_feeder_s_shape(&feeder.targets[0], map, schedule) else {
        return Ok(None);
    };
    let work = match &feeder.work {
        Work::Library(product) => match product.with_epilogue(&epilogue, &target, schedule) {
            Some(product) if (abilities.library_takes)(&product)? => Work::Library(product.into()),
            _ => return Ok(None),
        },
        work => work.clone(),
    };
    Ok(Some(Task { work, epilogue, targets: vec![target], ..feeder.clone() }))
}

/// The formula and its target, if it reads each element of `fed` once.
fn in_feeder_s_shape(fed: &Operand, map: &Task, schedule: &Schedule) -> Option<(Formula, Operand)> {
    let read = map.epilogue.loads().find(|own| own.buffer == fed.buffer)?;
    schedule.fills_buffer(read).then_some(())?;
    // Both fill the buffer, so in the order of memory one is a reshape of the other.
    let (read_order, fed_order) = (read.layout.order(), fed.layout.order());
    let (nested, back) = (fed.layout.permuted(&fed_order).shape, inverse(&fed_order));
    let view =
        |layout: &Layout| Some(layout.permuted(&read_order).reshaped(&nested)?.permuted(&back));
    let mut epilogue = map.epilogue.viewed(fed.shape(), view)?;
    for (term, _) in &mut epilogue.terms {
        if matches!(term, Term::Load(own) if own.buffer == fed.buffer) {
            *term = Term::Own;
        }
    }
    let target = &map.targets[0];
    Some((epilogue, target.with_layout(view(&target.layout)?)))
}

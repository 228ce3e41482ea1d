//! Counts the pairs that a mask keeps in each block, without storing the mask.

use super::{Faults, Interpreter, PairFault, PairFunction, Patch, Source, pieces};
use crate::cpu::even_part;
use crate::memory::Shared;
use crate::simd::{Vector, vectorized, with_vector};
use crate::view::volume;
use crate::{Cpu, Lanes};

const PATCH_QUERIES: usize = 16;

/// The scratch, in floats, that [`count_in_blocks`] needs.
pub fn count_in_blocks_scratch(cpu: &Cpu, mask: &PairFunction) -> usize {
    cpu.scratch_len(Interpreter::scratch(mask))
}

/// Fills a dense `[batch, head, query block, key block]` array. `shape` counts batches, heads,
/// queries and keys, and `block` the queries and keys of a block. The last blocks may be short.
pub fn count_in_blocks(
    cpu: &Cpu,
    mask: &PairFunction,
    sources: &[Source],
    shape: [usize; 4],
    block: [usize; 2],
    out: &mut [i64],
    scratch: &mut [f32],
) -> Result<(), PairFault> {
    let [batches, heads, queries, keys] = shape;
    let (down, across) = (queries.div_ceil(block[0]), keys.div_ceil(block[1]));
    let rows = volume([batches, heads, down]);
    let out = &Shared::new(&mut out[..volume([rows, across])]);
    let (cpu, faults) = (&cpu.for_work(volume(shape)), Faults::default());
    let tasks = rows.min(cpu.preferred_tasks());
    cpu.run_with_scratch(tasks, scratch, Interpreter::scratch(mask), |claimed, scratch| {
        let mask = &mut Interpreter::new(cpu, mask, sources, scratch);
        for row in claimed.flat_map(|task| even_part(rows, tasks, task)) {
            // SAFETY: each row belongs to one task.
            let counts = unsafe { out.slice(row * across, across) };
            let (batch, head) = (row / (heads * down), row / down % heads);
            let first = row % down * block[0];
            let queries = first..queries.min(first + block[0]);
            let mut blocks = counts.iter_mut().zip(pieces(0..keys, block[1]));
            faults.note(blocks.try_for_each(|(count, keys)| {
                let patch = Patch { batch, head, queries: queries.clone(), keys, width: 0 };
                *count = with_vector!(cpu, V => count_in_block::<V>(mask, &patch))? as i64;
                Ok(())
            }));
        }
    });
    faults.outcome()
}

fn count_in_block<V: Vector>(mask: &mut Interpreter, block: &Patch) -> Result<usize, PairFault> {
    let all_if = |keeps, patch: &Patch| usize::from(keeps) * patch.queries.len() * patch.keys.len();
    if let Some(keeps) = mask.verdict::<V>(block) {
        return Ok(all_if(keeps, block));
    }
    let mut count = 0;
    for queries in pieces(block.queries.clone(), PATCH_QUERIES) {
        for patch in (Patch { width: queries.len(), queries, ..block.clone() }).parts() {
            count += match mask.verdict::<V>(&patch) {
                Some(keeps) => all_if(keeps, &patch),
                None => match mask.run::<V>(&patch, &[])? {
                    Lanes::All(truth) => all_if(truth != 0.0, &patch),
                    Lanes::Each(truths) => {
                        vectorized!(V, truths.iter().filter(|&&truth| truth != 0.0).count())
                    }
                },
            };
        }
    }
    Ok(count)
}

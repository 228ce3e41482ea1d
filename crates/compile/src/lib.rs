//! Graph passes that hold for any backend.

#![forbid(unsafe_code)]

mod block_counts;
mod fold;
mod grouping;
mod identities;
mod idioms;
mod joins;
mod partition;
mod patterns;
mod prune;
mod rebuild;
mod siblings;
mod unrolled;
mod used_rows;

pub use fold::Folder;
pub use partition::{Part, Piece, partition};
pub use prune::prune;

use std::cell::Cell;

use rushlight_backend::Backend;
use rushlight_ir::{Graph, Module, Node};
use rustc_hash::FxHashSet;

use fold::{Round, fold};
use rebuild::{each_graph, rebuild};

/// Folds constants, merges equal nodes, joins written-out idioms into primitives and drops what
/// is not used.
pub fn simplify(module: &mut Module, folder: &Folder<'_>) -> Result<(), String> {
    prune(&mut module.graph);
    each_graph(module, &block_counts::count_from_formulas)?;
    prune(&mut module.graph);
    fold(module, folder, Round::First)?;
    fold(module, folder, Round::Second)?;
    for pass in [unrolled::roll_up, used_rows::trim, joins::distribute, siblings::merge] {
        each_graph(module, &pass)?;
        prune(&mut module.graph);
    }
    fold(module, folder, Round::Last)
}

/// Replaces the nodes that no backend takes by their decompositions, until none is left that has one.
pub fn decompose(
    module: &mut Module,
    backends: &[&dyn Backend],
    folder: &Folder<'_>,
) -> Result<(), String> {
    let is_left = |graph: &Graph, node: &Node| {
        let takes = |backend: &&dyn Backend| {
            backend.takes(&node.op, &graph.types(&node.inputs), &graph.types(&node.outputs))
        };
        node.op.decomposes() && !backends.iter().any(takes)
    };
    let (changes, mut rounds) = (Cell::new(true), 0);
    while changes.replace(false) {
        each_graph(module, &|builder, graph| {
            let left = graph.nodes.iter().filter(|node| is_left(&graph, node));
            let left = FxHashSet::from_iter(left.map(|node| node.outputs.clone()));
            if left.is_empty() {
                return graph;
            }
            changes.set(true);
            rebuild(builder, graph, |node| {
                let parts = left.contains(&node.old_outputs);
                let parts = parts.then(|| builder.decompose(&node.op, &node.inputs)).flatten();
                parts.unwrap_or_else(|| node.keep())
            })
        })?;
        rounds += 1;
    }
    if rounds > 1 { fold(module, folder, Round::Last) } else { Ok(()) }
}

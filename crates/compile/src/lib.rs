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

use rushlight_backend::Backend;
use rushlight_ir::{Builder, Graph, Module, Node};
use rustc_hash::FxHashSet;

use fold::{Round, fold};
use rebuild::{each_graph, rebuild};

/// Folds constants, merges equal nodes, joins written-out idioms into primitives and drops what
/// is not used.
pub fn simplify(module: &mut Module, folder: &Folder<'_>) -> Result<(), String> {
    prune(&mut module.graph);
    rewrite(module, block_counts::count_from_formulas)?;
    fold(module, folder, Round::First)?;
    let mut has_changed = fold(module, folder, Round::Second)?;
    for pass in [unrolled::roll_up, used_rows::trim, joins::distribute, siblings::merge] {
        has_changed |= rewrite(module, pass)?;
    }
    fold_last(module, folder, has_changed)
}

fn fold_last(module: &mut Module, folder: &Folder<'_>, is_due: bool) -> Result<(), String> {
    if is_due {
        fold(module, folder, Round::Last)?;
    }
    Ok(())
}

fn rewrite(module: &mut Module, pass: fn(&Builder, Graph) -> Graph) -> Result<bool, String> {
    let has_changed = each_graph(module, &pass)?;
    if has_changed {
        prune(&mut module.graph);
    }
    Ok(has_changed)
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
    let pass = |builder: &Builder, graph: Graph| {
        let left = graph.nodes.iter().filter(|node| is_left(&graph, node));
        let left = FxHashSet::from_iter(left.map(|node| node.outputs.clone()));
        if left.is_empty() {
            return graph;
        }
        rebuild(builder, graph, |node| {
            let parts = left.contains(&node.old_outputs);
            let parts = parts.then(|| builder.decompose(&node.op, &node.inputs)).flatten();
            parts.unwrap_or_else(|| node.keep())
        })
    };
    let mut has_changed = false;
    while each_graph(module, &pass)? {
        has_changed = true;
    }
    fold_last(module, folder, has_changed)
}

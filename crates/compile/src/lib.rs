//! Graph passes that hold for any backend.

#![forbid(unsafe_code)]

mod fold;
mod identities;
mod idioms;
mod partition;
mod prune;
mod rebuild;

pub use partition::{Part, Piece, partition};

use rushlight_backend::{Backend, Registry};
use rushlight_ir::{Module, Op, Type, Var};

/// Folds constants, merges equal nodes, joins written-out idioms into primitives and drops what
/// is not used.
pub fn simplify(module: &mut Module, registry: &Registry) -> Result<(), String> {
    prune::prune(&mut module.graph);
    fold::fold(module, registry)?;
    rebuild::rewrite(module, &|_, op, inputs, _| {
        idioms::recognize(op, inputs).map(|result| vec![result])
    })?;
    fold::fold(module, registry)?;
    prune::prune(&mut module.graph);
    Ok(())
}

/// Replaces the nodes that no backend takes by their decompositions, until none is left that has one.
pub fn decompose(
    module: &mut Module,
    backends: &[&dyn Backend],
    registry: &Registry,
) -> Result<(), String> {
    let is_taken = |op: &Op, inputs: &[Var<'_>], results: &[Type]| {
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.ty()));
        backends.iter().any(|backend| backend.takes(op, &inputs, results))
    };
    let mut changed = false;
    while rebuild::rewrite(module, &|builder, op, inputs, results| {
        let stays = !op.decomposes() || is_taken(op, inputs, results);
        if stays { None } else { builder.decompose(op, inputs) }
    })? {
        changed = true;
    }
    if changed {
        fold::fold(module, registry)?;
        prune::prune(&mut module.graph);
    }
    Ok(())
}

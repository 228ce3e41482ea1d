//! Changes to the weights of programs that have been read.

use std::collections::HashMap;

use rushlight_ir::{Storage, Tensor, Type};
use rushlight_pt2::{InputKind, Program, Weight, WeightValue};

use crate::{Error, Result};

pub fn weights_of(program: &mut Program) -> impl Iterator<Item = &mut Weight> {
    program.inputs.iter_mut().filter_map(|input| match input {
        InputKind::Weight(weight) => Some(weight),
        _ => None,
    })
}

/// Replaces each named weight, and those tied to it, in every program that has it.
pub fn replace(programs: &mut [Program], given: &[(String, Tensor)]) -> Result<()> {
    let weights = programs.iter_mut().flat_map(weights_of);
    let mut weights = Vec::from_iter(weights.filter_map(|weight| match weight {
        Weight { name, value: WeightValue::Plain(tensor), .. } => Some((&**name, tensor)),
        _ => None,
    }));
    let mut replacements = HashMap::<Tensor, &Tensor>::new();
    for (name, new) in given {
        let mut named = weights.iter().filter(|(own, _)| own == name).peekable();
        if named.peek().is_none() {
            return Err(Error::unknown("weight", name, weights.iter().map(|(name, _)| *name)));
        }
        for (_, old) in named {
            if (old.dtype(), old.shape()) != (new.dtype(), new.shape()) {
                let [old, new] = [&**old, new].map(Type::of);
                return Err(Error::input(format!(
                    "the weight `{name}` is given as {new}, but it must be {old}"
                )));
            }
            let earlier = replacements.insert((*old).clone(), new);
            if earlier.is_some_and(|earlier| earlier.bytes() != new.bytes()) {
                return Err(Error::input(format!(
                    "the weight `{name}` is tied to another, and the two are given different values"
                )));
            }
        }
    }
    for (_, tensor) in &mut weights {
        replacements.get(*tensor).inspect(|&&new| **tensor = new.clone());
    }
    Ok(())
}

/// Moves each weight to an equal storage of an earlier program, since an archive holds a copy for
/// each. Storages that are distinct within a program stay so, as it may write to them.
pub fn share_equal(programs: &mut [Program]) {
    let mut earlier = HashMap::<_, Vec<Storage>>::new();
    for program in programs {
        let (mut moves, mut unclaimed) = (HashMap::new(), earlier.clone());
        for tensor in weights_of(program).flat_map(tensors_of) {
            let own = tensor.storage();
            let storage = moves.entry(own.clone()).or_insert_with(|| {
                let candidates = unclaimed.entry(fingerprint(own)).or_default();
                let Some(twin) = candidates.iter().position(|other| other.bytes() == own.bytes())
                else {
                    earlier.entry(fingerprint(own)).or_default().push(own.clone());
                    return own.clone();
                };
                own.release();
                candidates.remove(twin)
            });
            let (shape, strides) = (tensor.shape().to_vec(), tensor.strides().to_vec());
            *tensor = Tensor::new(tensor.dtype(), shape, strides, tensor.offset(), storage.clone())
                .expect("the storage has the same length");
        }
    }
}

/// The length and the first bytes, which spare most unequal storages a comparison.
fn fingerprint(storage: &Storage) -> (usize, Vec<u8>) {
    (storage.bytes().len(), storage.bytes().iter().copied().take(64).collect())
}

fn tensors_of(weight: &mut Weight) -> Vec<&mut Tensor> {
    match &mut weight.value {
        WeightValue::Plain(tensor) => vec![tensor],
        WeightValue::Subclass { parts, .. } => parts.iter_mut().map(|(_, part)| part).collect(),
    }
}

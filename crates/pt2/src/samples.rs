//! The inputs that a program was exported with.

use rushlight_ir::{Number, Tensor};
use rustc_hash::FxHashMap;

use crate::blob::Blob;
use crate::error::{Result, unsupported};
use crate::pickle::{Id, Object, Pickle, Saved};
use crate::{Key, ReadError, Tree, WeightValue};

/// One leaf of the saved `(args, kwargs)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sample {
    Tensor(Tensor),
    Number(Number),
    String(String),
    None,
}

pub(crate) fn read(bytes: Blob, path: &str, tree: &Tree) -> Result<Option<Vec<Sample>>> {
    Saved::read(bytes, path, |saved| {
        let root = saved.pickle.root;
        if matches!(saved.pickle.get(root), Object::None) {
            return Ok(None);
        }
        let mut leaves = Vec::new();
        flatten(saved.pickle, root, tree, &mut leaves)?;
        let samples = leaves.into_iter().enumerate().map(|(index, id)| sample(saved, id, index));
        samples.collect::<Result<_>>().map(Some)
    })
}

/// The walk follows the tree, so a pickle's cycles cannot prolong it.
fn flatten(pickle: &Pickle, id: Id, tree: &Tree, leaves: &mut Vec<Id>) -> Result<()> {
    let Tree::Branch { class, keys, children, .. } = tree else {
        leaves.push(id);
        return Ok(());
    };
    let members = (by_key(pickle, id, keys).or_else(|| by_position(pickle, id)))
        .filter(|members| members.len() == children.len())
        .ok_or_else(|| {
            unsupported(format!("cannot take apart a `{class}` in the sample inputs"))
        })?;
    members.into_iter().zip(children).try_for_each(|(id, child)| flatten(pickle, id, child, leaves))
}

/// The members of a dict or a dataclass.
fn by_key(pickle: &Pickle, id: Id, keys: &[Key]) -> Option<Vec<Id>> {
    let mut members = FxHashMap::default();
    if let Object::Call { state: Some(state), .. } = pickle.get(id) {
        members.extend(pickle.attributes(*state).map(|(name, id)| (Key::Name(name.into()), id)));
    }
    members.extend(pickle.items(id)?.iter().filter_map(|&(key, value)| match pickle.get(key) {
        Object::Str(name) => Some((Key::Name((*name).into()), value)),
        Object::Int(number) => Some((Key::Int(*number), value)),
        _ => None,
    }));
    let found: Option<Vec<Id>> = keys.iter().map(|key| members.get(key).copied()).collect();
    found.filter(|found| !found.is_empty())
}

fn by_position(pickle: &Pickle, id: Id) -> Option<Vec<Id>> {
    let values = |items: &[(Id, Id)]| items.iter().map(|&(_, value)| value).collect();
    match pickle.get(id) {
        Object::Sequence(members) => Some(members.clone()),
        Object::Dict(items) => Some(values(items)),
        Object::Call { items, .. } if !items.is_empty() => Some(values(items)),
        Object::Call { appended, .. } if !appended.is_empty() => Some(appended.clone()),
        // A named tuple's members are the arguments of its constructor.
        Object::Call { arguments, .. } => pickle.sequence(*arguments).map(<[Id]>::to_vec),
        _ => None,
    }
}

fn sample(saved: &mut Saved, id: Id, index: usize) -> Result<Sample> {
    Ok(match saved.pickle.get(id) {
        Object::None => Sample::None,
        Object::Bool(value) => Sample::Number(Number::Bool(*value)),
        Object::Int(value) => Sample::Number(Number::Int(*value)),
        Object::Float(value) => Sample::Number(Number::Float(*value)),
        Object::Str(value) => Sample::String(saved.copy(value)?),
        _ => match saved.weight(id, &format!("sample input {index}")) {
            Ok(WeightValue::Plain(tensor)) => Sample::Tensor(tensor),
            Ok(WeightValue::Subclass { class, .. }) => {
                return Err(unsupported(format!("sample input {index} is a `{class}`")));
            }
            Err(ReadError::WeightWithoutValues { .. }) => {
                return Err(unsupported(format!(
                    "sample input {index} is a meta or fake tensor, which has no values"
                )));
            }
            Err(other) => return Err(other),
        },
    })
}

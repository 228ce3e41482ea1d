//! The encoding with which `rushlight.save` stores what torch's writer rejects.

use crate::Argument;
use crate::error::{Result, damaged, excerpt, unsupported};

/// The extra file that holds the version. A file that needed no encoding lacks it.
pub(crate) const EXTRA_FILE: &str = "rushlight_encoding";
const NEWEST_VERSION: u64 = 1;
/// The keyword that has, for each positional argument, the length of its tuple or else [`SINGLE`].
const GROUPS: &str = "rushlight_groups";
const SINGLE: i64 = -1;

type Inputs = Vec<(String, Argument)>;

pub(crate) fn check_version(entry: Option<&[u8]>) -> Result<()> {
    let Some(text) = entry.map(String::from_utf8_lossy) else { return Ok(()) };
    match text.trim().parse::<u64>() {
        Ok(1..=NEWEST_VERSION) => Ok(()),
        Ok(version @ 1..) => Err(unsupported(format!(
            "the file has version {version} of rushlight.save's encoding, and this rushlight \
             reads up to version {NEWEST_VERSION}; upgrade rushlight"
        ))),
        _ => Err(damaged(format!("`{}` is not a version of the encoding", excerpt(&text)))),
    }
}

/// A higher-order node's inputs, with each tuple that was spread over several as one list.
pub(crate) fn regrouped(mut inputs: Inputs) -> Result<Inputs> {
    let Some(position) = inputs.iter().position(|(name, _)| name == GROUPS) else {
        return Ok(inputs);
    };
    let (_, lengths) = inputs.remove(position);
    let (spread, keywords): (Inputs, Inputs) =
        inputs.into_iter().partition(|(name, _)| name.is_empty());
    let groups = grouped(spread.into_iter().map(|(_, item)| item), &lengths)
        .ok_or_else(|| damaged(format!("`{GROUPS}` does not fit its node's arguments")))?;
    Ok(groups.into_iter().map(|group| (String::new(), group)).chain(keywords).collect())
}

fn grouped(
    mut items: impl ExactSizeIterator<Item = Argument>,
    lengths: &Argument,
) -> Option<Vec<Argument>> {
    let Argument::List(lengths) = lengths else { return None };
    let mut groups = Vec::new();
    for length in lengths {
        let Argument::Number(length) = length else { return None };
        groups.push(match length.as_int()? {
            SINGLE => items.next()?,
            length => {
                let length = usize::try_from(length).ok().filter(|&own| own <= items.len())?;
                Argument::List(items.by_ref().take(length).collect())
            }
        });
    }
    (items.len() == 0).then_some(groups)
}

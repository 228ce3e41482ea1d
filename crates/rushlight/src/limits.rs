//! Bounds on what a file can make a process do.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, System};

use crate::{Error, Result};

/// What [`Options::limit`](crate::Options::limit) bounds. Each is also known by a name, such as
/// `arena_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The operator calls in a saved program, with those of its subgraphs. The default is 1,000,000.
    Nodes,
    /// How many subgraphs lie inside one another. The default is 12, and no more than 16 are read.
    Nesting,
    /// The size of an archive's compressed entries once inflated. The default is the machine's memory.
    InflatedBytes,
    /// The constants computed at load. The default is half of the machine's memory. What does not
    /// fit is computed on each run instead, within [`Limit::ArenaBytes`].
    FoldedBytes,
    /// A session's working memory and outputs on the host. The default is the machine's memory.
    ArenaBytes,
}

const NAMES: [(Limit, &str); 5] = [
    (Limit::Nodes, "nodes"),
    (Limit::Nesting, "nesting"),
    (Limit::InflatedBytes, "inflated_bytes"),
    (Limit::FoldedBytes, "folded_bytes"),
    (Limit::ArenaBytes, "arena_bytes"),
];

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Limit> {
        let found = NAMES.into_iter().find(|&(_, own)| own == name).map(|(limit, _)| limit);
        found.ok_or_else(|| {
            let known = NAMES.map(|(_, own)| own).join("`, `");
            Error::input(format!("there is no limit `{name}`; there are `{known}`"))
        })
    }
}

/// The values that the caller chose.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits([Option<usize>; NAMES.len()]);

impl Limits {
    pub fn set(&mut self, limit: Limit, most: usize) {
        self.0[limit as usize] = Some(most);
    }

    pub fn get(&self, limit: Limit) -> usize {
        self.0[limit as usize].unwrap_or_else(|| match limit {
            Limit::Nodes => 1_000_000,
            Limit::Nesting => 12,
            Limit::InflatedBytes | Limit::ArenaBytes => *MEMORY,
            Limit::FoldedBytes => *MEMORY / 2,
        })
    }

    pub fn for_reading(&self) -> rushlight_pt2::Limits {
        rushlight_pt2::Limits {
            nodes: self.get(Limit::Nodes),
            nesting: self.get(Limit::Nesting),
            inflated_bytes: self.get(Limit::InflatedBytes),
        }
    }
}

/// The bytes that the machine has, or the container if that has fewer.
static MEMORY: LazyLock<usize> = LazyLock::new(|| memory().unwrap_or(usize::MAX));

fn memory() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let all = Some(system.total_memory()).filter(|&all| all > 0)?;
    system.cgroup_limits().map_or(all, |group| group.total_memory).try_into().ok()
}

//! `rushlight check`.

use std::io::Write;

use anyhow::{Result, ensure};
use rushlight::unstable;
use serde_json::json;

use crate::arguments::Check;
use crate::skeleton::skeleton;

pub fn check(Check { model: flags, lang }: &Check, json: bool, out: &mut impl Write) -> Result<()> {
    let skeleton = |entry: &unstable::Unsupported| Some(skeleton(entry.schema.as_ref()?, *lang));
    let unsupported = unstable::unsupported(&flags.path, &flags.options()?)?;
    if unsupported.is_empty() {
        // Only compiling shows that nothing but operators stands in the way.
        flags.load()?;
    }
    if json {
        let entries = unsupported.iter().map(|entry| {
            let sources: Vec<String> = entry.sources.iter().map(ToString::to_string).collect();
            json!({"operator": entry.operator, "count": entry.count, "sources": sources, "remedy": entry.remedy, "skeleton": skeleton(entry)})
        });
        writeln!(out, "{}", json!({"unsupported": entries.collect::<Vec<_>>()}))?;
    } else if unsupported.is_empty() {
        writeln!(out, "{}: every operator is supported", flags.path.display())?;
    } else {
        for entry in &unsupported {
            writeln!(out, "{} (uses: {})", entry.operator, entry.count)?;
            for source in &entry.sources {
                writeln!(out, "  at {source}")?;
            }
            writeln!(out, "  {}", entry.remedy)?;
            if let Some(skeleton) = skeleton(entry) {
                writeln!(out, "\n{skeleton}")?;
            }
        }
    }
    let names: Vec<&str> = unsupported.iter().map(|entry| &*entry.operator).collect();
    ensure!(
        names.is_empty(),
        "{} cannot run: unsupported {}",
        flags.path.display(),
        names.join(", ")
    );
    Ok(())
}

//! `rushlight ops`.

use std::io::Write;

use anyhow::Result;
use rushlight::unstable;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::arguments::PluginFlags;

pub fn ops(
    pattern: Option<&str>,
    plugins: &PluginFlags,
    json: bool,
    out: &mut impl Write,
) -> Result<()> {
    let pattern = match pattern.unwrap_or_default() {
        wild if wild.contains(['*', '?']) => WildMatch::new(wild),
        part => WildMatch::new(&format!("*{part}*")),
    };
    // A pattern may spell a name as Python does, `aten.add.Tensor`, or as a schema does.
    let operators = unstable::operators(&plugins.options())?.into_iter().filter(|operator| {
        [
            operator.name.replace("::", "."),
            operator.name.replacen('.', "::", 1),
            operator.name.clone(),
        ]
        .iter()
        .any(|spelling| pattern.matches(spelling))
    });
    if json {
        let entries = operators.map(|operator| {
            json!({
                "name": operator.name,
                "schema": operator.schema,
                "kind": operator.kind,
                "out": operator.out,
                "scratch": operator.scratch,
            })
        });
        return Ok(writeln!(out, "{}", json!({"operators": entries.collect::<Value>()}))?);
    }
    for operator in operators {
        writeln!(out, "{:<12} {}", operator.kind, operator.schema)?;
    }
    Ok(())
}

//! The archive's JSON documents.

mod lenient;
mod schema;

use serde::Deserialize;

pub(crate) use lenient::{Entries, Float, quote_non_finite};
pub(crate) use schema::*;

use crate::error::{Result, damaged, excerpt, unsupported};

const MAJOR_VERSION: u32 = 8;

/// serde_json bounds nesting at 128 levels, which bounds every later walk of the result too.
pub(crate) fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8], what: &str) -> Result<T> {
    let text = str::from_utf8(bytes).map_err(|_| damaged(format!("{what} is not UTF-8")))?;
    serde_json::from_str(text).map_err(|error| {
        let reason = error.to_string();
        if let Some(rest) = reason.strip_prefix("unknown variant ") {
            let feature = excerpt(rest.split(", expected").next().unwrap_or(rest));
            unsupported(format!("{what} uses {feature}, which may need a newer rushlight"))
        } else if reason.starts_with("recursion limit") {
            unsupported(format!("{what} is nested too deeply: the limit is 128 levels of JSON"))
        } else {
            damaged(format!("cannot parse {what}: {}", excerpt(&reason)))
        }
    })
}

pub(crate) fn program(bytes: &[u8]) -> Result<Program<'_>> {
    let program = parse::<Program>(bytes, "the program");
    // Another major version explains a failure better than the field at which it failed.
    let version = match &program {
        Ok(program) => Some(program.schema_version),
        Err(_) => parse::<VersionOnly>(bytes, "the program").ok().map(|only| only.schema_version),
    };
    match version {
        Some(Version { major, minor }) if major != MAJOR_VERSION => Err(unsupported(format!(
            "the program has schema version {major}.{minor}, and only version {MAJOR_VERSION} \
             can be read. Export it with torch 2.6 to 2.16"
        ))),
        _ => program,
    }
}

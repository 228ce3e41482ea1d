//! Why a file could not be read.

use std::fmt::Display;
use std::io;

use crate::Foreign;

/// The messages leave out the file's path, which the caller knows.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error("cannot read the file: {0}")]
    Io(#[from] io::Error),
    /// The file is something other than an exported program.
    #[error("{0}")]
    NotAnExport(Foreign),
    #[error(
        "the archive is truncated: its zip directory is missing or incomplete. \
         Download or copy the file again"
    )]
    Truncated,
    /// The file contradicts itself or the format.
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    /// The file may be valid, but uses something that this reader lacks or limits.
    #[error("{0}")]
    Unsupported(String),
    #[error("the archive has no program named `{name}`; it holds `{}`", .available.join("`, `"))]
    NoSuchProgram { name: String, available: Vec<String> },
    #[error(
        "the weight `{name}` has a shape but no values, because {}. \
         Load real weights into the model and export it again",
        if *.meta { "it was on the meta device" } else { "it was saved as a fake tensor" }
    )]
    WeightWithoutValues { name: String, meta: bool },
    #[error(
        "the weight `{name}` is missing: the archive has no `{entry}`. \
         Use the file as torch.export.save wrote it"
    )]
    MissingWeight { name: String, entry: String },
    #[error("the weight `{name}` needs {needed} bytes, but the archive holds only {found}")]
    ShortWeight { name: String, needed: u128, found: usize },
    #[error("cannot understand the {role} `{}`: {reason}", excerpt(.text))]
    Expression { role: &'static str, text: String, reason: String },
}

pub(crate) type Result<T, E = ReadError> = std::result::Result<T, E>;

pub(crate) fn damaged(reason: impl Display) -> ReadError {
    ReadError::Damaged(reason.to_string())
}

pub(crate) fn unsupported(reason: impl Display) -> ReadError {
    ReadError::Unsupported(reason.to_string())
}

/// `name` is that of the option which sets the limit.
pub(crate) fn over_limit(what: impl Display, name: &str, limit: usize) -> ReadError {
    unsupported(format!("{what}, and the limit `{name}` is {limit}"))
}

/// The start of a text that may be very long.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

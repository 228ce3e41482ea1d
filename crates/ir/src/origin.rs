//! Where a node came from in the user's model.

use std::fmt;
use std::sync::Arc;

/// A line of the model's Python source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    /// The statement, or empty if it was not recorded.
    pub code: String,
}

/// The saved operator that a node was made from. Empty for nodes that stand for none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The operator as users know it, such as `aten::add.Tensor`.
    pub operator: Option<Arc<str>>,
    /// The innermost frame outside PyTorch's own files, or else the innermost frame.
    pub source: Option<Arc<SourceLine>>,
    /// The dotted path of the innermost module, unless that is the model itself.
    pub module: Option<Arc<str>>,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.code.is_empty() { Ok(()) } else { write!(f, ": {}", self.code) }
    }
}

/// Indented lines to follow a message, each starting with a line break.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.operator, &self.module) {
            (Some(operator), Some(module)) => write!(f, "\n  in {operator}, module {module}")?,
            (Some(operator), None) => write!(f, "\n  in {operator}")?,
            (None, _) => {}
        }
        self.source.iter().try_for_each(|source| write!(f, "\n  at {source}"))
    }
}

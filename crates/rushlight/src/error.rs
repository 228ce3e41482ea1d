//! Why something was refused.

use std::fmt;
use std::path::Path;

use rushlight_runtime::Fault;

/// The result of a call that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal. Its text names the cause and, where there is one, the model's source line.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What was at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file cannot be read or written, is damaged, or is not an exported program.
    File,
    /// The model uses something that rushlight cannot run.
    Unsupported,
    /// An argument is not what the model or the function takes.
    Input,
    /// The model refused its data where PyTorch would: a failed guard or assertion, a bad index.
    Run,
    /// There is not enough memory.
    Memory,
    /// A run was cancelled, or reached its timeout.
    Stopped,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, message: message.to_string() }
    }

    pub(crate) fn input(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Input, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn memory(bytes: usize) -> Error {
        Error::new(ErrorKind::Memory, format!("{bytes} bytes of memory are not available"))
    }

    pub(crate) fn of(fault: Fault) -> Error {
        match fault {
            Fault::Input(message) => Error::input(message),
            Fault::Model { message, origin } => {
                Error::new(ErrorKind::Run, format!("{message}{origin}"))
            }
            Fault::Memory(message) => Error::new(ErrorKind::Memory, message),
            Fault::Stopped(message) => Error::new(ErrorKind::Stopped, message),
        }
    }

    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error::new(self.kind, format!("{}: {self}", path.display()))
    }

    /// No `what` has this name. Of many, the nearest are listed.
    pub(crate) fn unknown<'n>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'n str>,
    ) -> Error {
        const MOST_LISTED: usize = 20;
        let mut known = Vec::from_iter(known);
        if known.len() > MOST_LISTED {
            known.sort_by_cached_key(|own| strsim::levenshtein(own, name));
        }
        let mut known =
            Vec::from_iter(known.iter().take(MOST_LISTED + 1).map(|name| format!("`{name}`")));
        known.get_mut(MOST_LISTED).into_iter().for_each(|last| *last = "and more".into());
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        Error::input(format!("the model has no {what} named `{name}`; it has {known}"))
    }

    /// What was at fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shows the text unescaped, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

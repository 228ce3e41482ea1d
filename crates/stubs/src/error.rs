//! Why nothing was generated.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{}: {fault}", path.display())]
    Manifest { path: PathBuf, fault: String },
    #[error("{} does not define each kernel once:{faults}", path.display())]
    Definitions { path: PathBuf, faults: String },
}

//! Reads sources, and brings the output folder up to date.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, NOTICE, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Follows from the manifest's operators.
    Generated,
    /// What generated code needs in order to build.
    Support,
    /// The author's, from the moment that it exists.
    Scaffold,
}

pub struct File {
    /// With no folder in it.
    pub name: String,
    pub text: String,
    pub role: Role,
}

impl File {
    pub fn new(role: Role, name: &str, text: &str) -> File {
        let notice = if role == Role::Scaffold { "" } else { NOTICE };
        let gap = if role == Role::Scaffold { "" } else { "\n" };
        File { name: name.into(), text: format!("{notice}{gap}{text}"), role }
    }

    pub fn is_due(&self, folder: &Path) -> bool {
        let path = folder.join(&self.name);
        match self.role {
            Role::Scaffold => path.symlink_metadata().is_err(),
            _ => !fs::read(path).is_ok_and(|old| old == self.text.as_bytes()),
        }
    }
}

/// Comments in another encoding do no harm, since every name that matters is ASCII.
pub fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn is_generated(path: &Path) -> bool {
    fs::read(path).is_ok_and(|text| text.starts_with(NOTICE.as_bytes()))
}

pub fn update(folder: &Path, files: &[&File], stale: &[String]) -> Result<()> {
    let failed = |path: &Path| {
        let path = path.to_owned();
        move |cause| Error::Write { path, cause }
    };
    fs::create_dir_all(folder).map_err(failed(folder))?;
    for file in files {
        replace(folder, file).map_err(failed(&folder.join(&file.name)))?;
    }
    for path in stale.iter().map(|name| folder.join(name)) {
        fs::remove_file(&path).map_err(failed(&path))?;
    }
    Ok(())
}

/// Renaming writes a file whole or not at all, and never follows a link out of the folder.
fn replace(folder: &Path, file: &File) -> io::Result<()> {
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    draft.write_all(file.text.as_bytes())?;
    draft.persist(folder.join(&file.name)).map(drop).map_err(|error| error.error)
}

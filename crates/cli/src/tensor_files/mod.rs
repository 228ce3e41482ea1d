//! Tensors in safetensors, `.npy` and `.npz` files.

mod numpy;
mod safe;

use std::fs::File;
use std::io::{BufReader, BufWriter, Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rushlight::Tensor;

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Reads a `.npz` file, or a safetensors file under any other name.
pub fn read_named(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let read = || {
        if has_extension(path, "npy") {
            bail!("a .npy file holds one unnamed array; pass it as --input NAME=FILE.npy");
        }
        if has_extension(path, "npz") {
            numpy::read_archive(BufReader::new(File::open(path)?))
        } else {
            safe::read(&std::fs::read(path)?)
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_array(path: &Path) -> Result<Tensor> {
    let read = || numpy::read_array(BufReader::new(File::open(path)?));
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Writes the whole file or leaves `path` as it was.
pub fn write(path: &Path, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let write = || -> Result<()> {
        let bytes = if has_extension(path, "npz") {
            numpy::write_archive(Cursor::new(Vec::new()), tensors)?.into_inner()
        } else {
            safe::write(tensors)?
        };
        // Renaming over a pipe or a device such as /dev/null would replace it.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(std::fs::write(path, bytes)?);
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut file =
            BufWriter::new(builder.tempfile_in(target.parent().context("it has no folder")?)?);
        file.write_all(&bytes)?;
        file.into_inner()?.persist(target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

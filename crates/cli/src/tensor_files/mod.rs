//! Tensors in safetensors, `.npy` and `.npz` files.

mod numpy;

use std::fs::File;
use std::io::{BufReader, Cursor};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use rushlight::Tensor;
use rushlight::unstable::tensor_file;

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
            Ok(tensor_file::decode(&std::fs::read(path)?)?)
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
    let bytes = match has_extension(path, "npz") {
        true => numpy::write_archive(Cursor::new(Vec::new()), tensors).map(Cursor::into_inner),
        false => tensor_file::encode(tensors).map_err(|error| anyhow!("{error}; try a .npz file")),
    };
    let bytes = bytes.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(tensor_file::replace(path, &bytes)?)
}

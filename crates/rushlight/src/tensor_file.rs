//! Named tensors in the safetensors format, and files that are written whole or not at all.

use std::io::{self, Write};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{DType, Error, ErrorKind, Result, Tensor};

const DTYPES: [(DType, Dtype); 19] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::U16, Dtype::U16),
    (DType::I16, Dtype::I16),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::U64, Dtype::U64),
    (DType::I64, Dtype::I64),
    (DType::F8E4M3Fn, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0Fnu, Dtype::F8_E8M0),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
];

fn file_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File, message)
}

/// The tensors, sorted by name.
pub fn decode(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let file = SafeTensors::deserialize(bytes)
        .map_err(|error| file_error(format!("it is not a safetensors file: {error}")))?;
    let mut tensors = Vec::new();
    for (name, view) in file.iter() {
        let (dtype, _) =
            DTYPES.iter().find(|(_, stored)| *stored == view.dtype()).ok_or_else(|| {
                file_error(format!("`{name}` has the unsupported dtype {}", view.dtype()))
            })?;
        let tensor = Tensor::from_bytes(*dtype, view.data(), view.shape())
            .map_err(|error| file_error(format!("`{name}`: {error}")))?;
        tensors.push((name.to_owned(), tensor));
    }
    tensors.sort_by(|(left, _), (right, _)| left.cmp(right));
    Ok(tensors)
}

/// The bytes of a file that holds these tensors.
pub fn encode(tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let mut views = Vec::new();
    for &(name, tensor) in tensors {
        let dtype = tensor.dtype();
        let (_, stored) = DTYPES.iter().find(|(own, _)| *own == dtype).ok_or_else(|| {
            Error::unsupported(format!("`{name}` is {dtype}, which safetensors cannot hold"))
        })?;
        let view = TensorView::new(*stored, tensor.shape().to_vec(), tensor.as_bytes());
        views.push((name, view.map_err(file_error)?));
    }
    safetensors::serialize(views, None).map_err(file_error)
}

/// Writes the whole file or leaves `path` as it was.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        // Renaming over a pipe or a device such as /dev/null would replace it.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return std::fs::write(path, bytes);
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut file = builder.tempfile_in(target.parent().ok_or(io::ErrorKind::NotFound)?)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(target)?;
        Ok(())
    };
    write().map_err(|error| file_error(format!("cannot write {}: {error}", path.display())))
}

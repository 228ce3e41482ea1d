//! The safetensors format.

use anyhow::{Context, Result};
use rushlight::{DType, Tensor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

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

pub fn read(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let file = SafeTensors::deserialize(bytes).context("it is not a safetensors file")?;
    let mut tensors = Vec::new();
    for (name, view) in file.iter() {
        let (dtype, _) = DTYPES
            .iter()
            .find(|(_, stored)| *stored == view.dtype())
            .with_context(|| format!("`{name}` has the unsupported dtype {}", view.dtype()))?;
        let tensor = Tensor::from_bytes(*dtype, view.data(), view.shape())
            .with_context(|| format!("`{name}`"))?;
        tensors.push((name.to_owned(), tensor));
    }
    tensors.sort_by(|(left, _), (right, _)| left.cmp(right));
    Ok(tensors)
}

pub fn write(tensors: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let mut views = Vec::new();
    for &(name, tensor) in tensors {
        let (_, stored) =
            DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).with_context(|| {
                format!(
                    "`{name}` is {}, which safetensors cannot hold; try a .npz file",
                    tensor.dtype()
                )
            })?;
        views.push((name, TensorView::new(*stored, tensor.shape().to_vec(), tensor.as_bytes())?));
    }
    Ok(safetensors::serialize(views, None)?)
}

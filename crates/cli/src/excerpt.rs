//! The first few elements of a tensor, for a person to read.

use anyhow::Result;
use rushlight::{Complex, DType, Tensor};

const SHOWN: usize = 8;

pub fn excerpt(tensor: &Tensor) -> Result<String> {
    let dtype = tensor.dtype();
    let count = tensor.as_bytes().len() / dtype.size();
    let shown = count.min(SHOWN);
    let head = Tensor::from_bytes(dtype, &tensor.as_bytes()[..shown * dtype.size()], [shown])?;
    let mut elements: Vec<String> = match dtype {
        DType::Bool => head.as_slice::<bool>()?.iter().map(bool::to_string).collect(),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => {
            head.cast(DType::U64)?.as_slice::<u64>()?.iter().map(u64::to_string).collect()
        }
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            head.cast(DType::I64)?.as_slice::<i64>()?.iter().map(i64::to_string).collect()
        }
        DType::C32 | DType::C64 | DType::C128 => {
            let written = |z: &Complex<f32>| format!("{:?}{:+?}j", z.real(), z.imaginary());
            head.cast(DType::C64)?.as_slice::<Complex<f32>>()?.iter().map(written).collect()
        }
        DType::F64 => head.as_slice::<f64>()?.iter().map(|x| format!("{x:?}")).collect(),
        _ => head.cast(DType::F32)?.as_slice::<f32>()?.iter().map(|x| format!("{x:?}")).collect(),
    };
    if count > shown {
        elements.push(format!("... {} more", count - shown));
    }
    Ok(format!("[{}]", elements.join(", ")))
}

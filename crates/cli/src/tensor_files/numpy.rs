//! NumPy's `.npy` arrays and `.npz` archives of them.

use std::io::{Read, Seek, Write};

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};
use rushlight::{DType, Tensor, TensorView};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// NumPy's type codes, without the byte order.
const DTYPES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::I8, "i1"),
    (DType::U16, "u2"),
    (DType::I16, "i2"),
    (DType::U32, "u4"),
    (DType::I32, "i4"),
    (DType::U64, "u8"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::C64, "c8"),
    (DType::C128, "c16"),
];

pub fn read_array(mut reader: impl Read) -> Result<Tensor> {
    let header =
        NpyHeader::from_reader(&mut reader).context("it is not a .npy array of numbers")?;
    let npyz::DType::Plain(stored) = header.dtype() else { bail!("it holds records, not numbers") };
    let code = stored.to_string();
    let &(dtype, _) = DTYPES
        .iter()
        .find(|(_, known)| *known == &code[1..])
        .with_context(|| format!("its NumPy dtype {code} is not a number that PyTorch has"))?;
    let shape =
        header.shape().iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>()?;
    let length = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size));
    let length = length.with_context(|| format!("its shape {shape:?} is too large"))?;

    // Reading through `take` allocates for what is there, whatever the header claims.
    let mut bytes = Vec::new();
    reader.take(length as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() == length,
        "its data is not the {length} bytes that {dtype}{shape:?} needs"
    );
    if stored.endianness() == Endianness::Big {
        let parts = if matches!(dtype, DType::C64 | DType::C128) { 2 } else { 1 };
        bytes.chunks_exact_mut(dtype.size() / parts).for_each(<[u8]>::reverse);
    }
    let tensor = Tensor::from_bytes(dtype, &bytes, &shape)?;
    if header.order() == Order::C {
        return Ok(tensor);
    }
    let strides: Vec<usize> = header.strides().iter().map(|&stride| stride as usize).collect();
    Ok(Tensor::copied_from(TensorView::from_bytes(dtype, tensor.as_bytes(), &shape, &strides)?)?)
}

pub fn read_archive(reader: impl Read + Seek) -> Result<Vec<(String, Tensor)>> {
    let mut archive = ZipArchive::new(reader).context("it is not a .npz file")?;
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.name()?;
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let tensor = read_array(entry).with_context(|| format!("`{name}`"))?;
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

pub fn write_archive<W: Write + Seek>(writer: W, tensors: &[(&str, &Tensor)]) -> Result<W> {
    let mut archive = ZipWriter::new(writer);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for &(name, tensor) in tensors {
        let (_, code) =
            DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).with_context(|| {
                format!(
                    "`{name}` is {}, which NumPy does not have; try a .safetensors file",
                    tensor.dtype()
                )
            })?;
        let order = if tensor.dtype().size() == 1 { '|' } else { '<' };
        let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
        archive.start_file(format!("{name}.npy"), options)?;
        WriteOptions::new_header_only()
            .dtype(npyz::DType::Plain(format!("{order}{code}").parse()?))
            .shape(&shape)
            .writer(&mut archive)
            .write_header_only()?;
        archive.write_all(tensor.as_bytes())?;
    }
    Ok(archive.finish()?)
}

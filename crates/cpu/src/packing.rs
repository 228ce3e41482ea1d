//! Packs each constant weight once, however many calls read it.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use rushlight_ir::{Tensor, layout};
use rushlight_kernels::{ConvolutionSpec, Cpu, Matrix, PackedConvolution, PackedMatrix};
use rustc_hash::FxHashMap;

/// The bits of one factor for each output column or channel, or none.
type Factors = Vec<u32>;
type Cache<K, V> = Mutex<FxHashMap<K, Arc<V>>>;

pub struct Packer {
    pub cpu: Cpu,
    pub winograd: bool,
    matrices: Cache<(Tensor, Factors), PackedMatrix>,
    convolutions: Cache<(Tensor, Factors, ConvolutionSpec), PackedConvolution>,
}

impl Packer {
    pub fn new(cpu: Cpu, winograd: bool) -> Packer {
        Packer { cpu, winograd, matrices: Cache::default(), convolutions: Cache::default() }
    }

    /// Packs `[depth, columns]` weights, with each column multiplied by its factor.
    pub fn matrix(
        &self,
        weights: &Tensor,
        factors: &[f32],
        expected_rows: usize,
    ) -> Arc<PackedMatrix> {
        cached(&self.matrices, (weights.clone(), bits(factors)), || {
            let scaled;
            let matrix = match factors {
                [] => matrix_of(weights),
                _ => {
                    let by_column = weights.with_layout(&weights.layout().permuted(&[1, 0]));
                    scaled = scaled_rows(&by_column.expect("a transpose is in bounds"), factors)
                        .into_owned();
                    Matrix::dense(&scaled, weights.shape()[1], weights.shape()[0]).transposed()
                }
            };
            let packed = PackedMatrix::with_winograd(
                &self.cpu,
                matrix,
                if self.winograd { expected_rows } else { 0 },
            );
            weights.storage().release();
            packed
        })
    }

    /// Packs a convolution's weights, with each output channel multiplied by its factor.
    pub fn convolution(
        &self,
        weights: &Tensor,
        factors: &[f32],
        spec: ConvolutionSpec,
    ) -> Arc<PackedConvolution> {
        cached(&self.convolutions, (weights.clone(), bits(factors), spec), || {
            let packed = PackedConvolution::new(&self.cpu, spec, &scaled_rows(weights, factors));
            weights.storage().release();
            packed
        })
    }
}

fn cached<K: Hash + Eq, V>(cache: &Cache<K, V>, key: K, make: impl FnOnce() -> V) -> Arc<V> {
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    cache.entry(key).or_insert_with(|| Arc::new(make())).clone()
}

fn bits(factors: &[f32]) -> Factors {
    bytemuck::cast_slice(factors).to_vec()
}

fn matrix_of(tensor: &Tensor) -> Matrix<'_> {
    let (shape, strides) = (tensor.shape(), tensor.strides());
    Matrix {
        data: tensor.elements(),
        rows: shape[0],
        columns: shape[1],
        row_stride: strides[0],
        column_stride: strides[1],
    }
}

/// The elements of a float32 tensor in row-major order.
pub fn floats(tensor: &Tensor) -> Cow<'_, [f32]> {
    if tensor.is_contiguous() {
        return Cow::Borrowed(&tensor.elements()[..tensor.count()]);
    }
    let mut values = vec![0.0; tensor.count()];
    layout::gather(
        tensor.bytes(),
        4,
        tensor.shape(),
        tensor.strides(),
        bytemuck::cast_slice_mut(&mut values),
    );
    Cow::Owned(values)
}

fn scaled_rows<'a>(tensor: &'a Tensor, factors: &[f32]) -> Cow<'a, [f32]> {
    let mut values = floats(tensor);
    if !factors.is_empty() && !values.is_empty() {
        for (row, factor) in
            values.to_mut().chunks_exact_mut(tensor.count() / factors.len()).zip(factors)
        {
            row.iter_mut().for_each(|value| *value *= factor);
        }
    }
    values
}

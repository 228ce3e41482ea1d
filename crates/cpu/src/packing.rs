//! Packs each constant weight once, however many calls read it.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rushlight_ir::{Tensor, layout};
use rushlight_kernels::{
    Columns, ConvolutionSpec, Cpu, PackedConvolution, PackedMatrix, Sequence, Weights,
};
use rustc_hash::FxHashMap;

use crate::select::element;

/// The bits of one factor for each output column or channel, or none.
type Factors = Vec<u32>;
type Cache<K, V> = Mutex<FxHashMap<K, Arc<V>>>;

pub struct Packer {
    pub cpu: Cpu,
    pub winograd: bool,
    matrices: Cache<(Vec<Tensor>, Factors), PackedMatrix>,
    convolutions: Cache<(Tensor, Factors, ConvolutionSpec), PackedConvolution>,
    /// Weights are asked for in the order in which their calls run.
    sequence: Mutex<Sequence>,
}

impl Packer {
    pub fn new(cpu: Cpu, winograd: bool) -> Packer {
        Packer {
            cpu,
            winograd,
            matrices: Cache::default(),
            convolutions: Cache::default(),
            sequence: Mutex::default(),
        }
    }

    /// Packs `[depth, columns]` matrices side by side, with each column multiplied by its factor.
    pub fn matrix(
        &self,
        parts: &[Tensor],
        factors: &[f32],
        expected_rows: usize,
    ) -> Arc<PackedMatrix> {
        cached(&self.matrices, (parts.to_vec(), bits(factors)), || {
            let weights = Weights {
                depth: parts[0].shape()[0],
                parts: parts.iter().map(columns_of).collect(),
                factors,
            };
            let rows = if self.winograd { expected_rows } else { 0 };
            let packed = PackedMatrix::with_winograd(&self.cpu, weights, rows);
            parts.iter().for_each(|part| part.storage().release());
            locked(&self.sequence).push_matrix(&packed);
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
            locked(&self.sequence).push_convolution(&packed);
            packed
        })
    }
}

fn cached<K: Hash + Eq, V>(cache: &Cache<K, V>, key: K, make: impl FnOnce() -> V) -> Arc<V> {
    locked(cache).entry(key).or_insert_with(|| Arc::new(make())).clone()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bits(factors: &[f32]) -> Factors {
    bytemuck::cast_slice(factors).to_vec()
}

fn columns_of(tensor: &Tensor) -> Columns<'_> {
    Columns {
        bytes: tensor.bytes(),
        element: element(tensor.dtype()).expect("weights have a dtype that kernels read"),
        count: tensor.shape()[1],
        strides: [tensor.strides()[0], tensor.strides()[1]],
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

//! Weights, which are rearranged once, on the host.

use half::{bf16, f16};
use rushlight_ir::layout::{self, contiguous_strides};
use rushlight_ir::{AlignedBytes, DType, Storage, Tensor};

use super::{Formula, Planner, Term};

impl Planner<'_> {
    pub(super) fn constant(&mut self, tensor: &Tensor) -> Formula {
        if !tensor.is_uniform() {
            return Formula::load(&self.schedule.constant(tensor));
        }
        let mut bits = [0; 8];
        bits[..tensor.dtype().size()].copy_from_slice(tensor.bytes());
        Formula::leaf(
            Term::Literal(u64::from_le_bytes(bits)),
            tensor.dtype(),
            &tensor.layout().shape,
        )
    }

    /// The constant that a formula reads, if it at most widens it.
    fn weights(&self, formula: &Formula) -> Option<Tensor> {
        self.schedule.constant_value(formula.before_widening().as_load()?)
    }

    /// Constants joined along `order[0]`, in memory whose axes nest in `order`.
    pub(super) fn packed(&mut self, parts: &[Formula], order: &[usize]) -> Option<Formula> {
        let tensors = parts.iter().map(|part| self.weights(part)).collect::<Option<Vec<_>>>()?;
        let dtype = tensors[0].dtype();
        tensors.iter().all(|tensor| tensor.dtype() == dtype).then_some(())?;
        let permuted = tensors.iter().map(|own| own.with_layout(&own.layout().permuted(order)));
        let permuted = permuted.collect::<Option<Vec<_>>>()?;
        if let [only] = &permuted[..]
            && only.is_contiguous()
        {
            return Some(parts[0].clone());
        }
        let count = permuted.iter().map(Tensor::count).sum::<usize>();
        let (mut bytes, mut start) = (AlignedBytes::zeroed(count * dtype.size())?, 0);
        for part in &permuted {
            let target = &mut bytes.as_mut()[start..];
            layout::gather(part.bytes(), dtype.size(), part.shape(), part.strides(), target);
            start += part.count() * dtype.size();
            part.storage().release();
        }
        let mut shape = permuted[0].shape().to_vec();
        shape[0] = permuted.iter().map(|part| part.shape()[0]).sum();
        let strides = contiguous_strides(&shape);
        let joined = Tensor::new(dtype, shape, strides, 0, Storage::new(bytes))?;
        let joined = joined.with_layout(&joined.layout().permuted(&layout::inverse(order)))?;
        Some(Formula::load(&self.schedule.constant(&joined)).cast(parts[0].dtype()))
    }

    /// The formula as one that widens 16-bit floats, if it is one or reads a constant that fits.
    pub(super) fn as_widened(&mut self, formula: &Formula, narrow: DType) -> Option<Formula> {
        if formula.before_widening().dtype() == narrow {
            return Some(formula.clone());
        }
        let tensor = narrowed(&self.schedule.constant_value(formula.as_load()?)?, narrow)?;
        Some(Formula::load(&self.schedule.constant(&tensor)).cast(formula.dtype()))
    }
}

/// A float32 constant in 16 bits, if that loses nothing. Folding widens the small weights.
pub fn narrowed(tensor: &Tensor, dtype: DType) -> Option<Tensor> {
    let narrow = |&value: &f32| {
        let (bits, back) = match dtype {
            DType::F16 => (f16::from_f32(value).to_bits(), f16::from_f32(value).to_f32()),
            _ => (bf16::from_f32(value).to_bits(), bf16::from_f32(value).to_f32()),
        };
        (back == value).then_some(bits)
    };
    (tensor.dtype() == DType::F32 && matches!(dtype, DType::F16 | DType::BF16)).then_some(())?;
    let values = tensor.elements().iter().map(narrow).collect::<Option<Vec<_>>>()?;
    let storage = Tensor::from_values(dtype, &[values.len()], &values).storage().clone();
    Tensor::new(dtype, tensor.shape().to_vec(), tensor.strides().to_vec(), 0, storage)
}

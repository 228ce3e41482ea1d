//! PyTorch's type promotion.

use rushlight_ir::{Category, DType, Expr, Number, Var};

use crate::Result;
use crate::call::{Arg, Call};

/// The dtype of a Python scalar that meets no tensor of its category.
pub fn default_dtype(category: Category) -> DType {
    match category {
        Category::Bool => DType::Bool,
        Category::Integer => DType::I64,
        Category::Float => DType::F32,
        Category::Complex => DType::C64,
    }
}

/// The dtype itself, or float32 in place of an integral one.
pub fn inexact(dtype: DType) -> DType {
    if dtype.is_integral() { DType::F32 } else { dtype }
}

/// The largest finite value of a float of 16 bits or more, or of one part of a complex number.
pub fn largest_float(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F16 => 65504.0,
        DType::BF16 => f32::from_bits(0x7f7f_0000).into(),
        DType::F32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}

/// Whether PyTorch refuses to fill a tensor of this dtype with a number. It lets negative integers
/// wrap into an unsigned dtype.
fn overflows(number: Number, dtype: DType) -> bool {
    match (number, dtype.integer_range()) {
        _ if dtype == DType::Bool => false,
        (Number::Int(value), Some((least, most))) => {
            !(least.min(-most)..=most).contains(&value.into())
        }
        (Number::Complex(_, imaginary), _) if imaginary != 0.0 && !dtype.is_complex() => true,
        (_, Some((least, most))) => !(least as f64..=most as f64).contains(&number.to_f64()),
        _ => number.to_f64().is_finite() && number.to_f64().abs() > largest_float(dtype),
    }
}

/// `torch.promote_types`.
pub fn promote(a: DType, b: DType) -> Result<DType> {
    use DType::*;
    let (low, high) = (a.min(b), a.max(b));
    let is_wide_unsigned = |dtype| matches!(dtype, U16 | U32 | U64);
    Ok(match (low, high) {
        _ if low == high => low,
        _ if low.is_float8()
            || high.is_float8()
            || !high.is_float() && (is_wide_unsigned(low) || is_wide_unsigned(high)) =>
        {
            return Err(format!("PyTorch does not promote {a} with {b}"));
        }
        (U8, I8) => I16,
        (F16, BF16) => F32,
        _ if low.is_float() && high.is_complex() => promote(low, high.real())?.complex(),
        _ => high,
    })
}

/// `torch.result_type`. Tensors with axes outrank 0-d tensors, which outrank scalars, unless the
/// lesser is of a higher category. `None` takes no part.
pub fn result_type<'a, 'b: 'a>(operands: impl IntoIterator<Item = &'a Arg<'b>>) -> Result<DType> {
    let mut ranks: [Option<DType>; 3] = [None; 3];
    for operand in operands {
        let (rank, dtype) = match operand {
            Arg::Tensor(tensor) => (usize::from(tensor.rank() == 0), tensor.dtype()),
            Arg::Scalar(value) => (2, default_dtype(value.category())),
            Arg::None => continue,
            _ => return Err("an operand must be a tensor or a number".into()),
        };
        ranks[rank] = Some(ranks[rank].map_or(Ok(dtype), |earlier| promote(earlier, dtype))?);
    }
    let combine = |lesser: DType, greater: DType| match (greater.category(), lesser.category()) {
        (Category::Float, Category::Complex) => greater.complex(),
        (own, other) if own >= other => greater,
        _ => lesser,
    };
    ranks.into_iter().flatten().rev().reduce(combine).ok_or_else(|| "there is no operand".into())
}

/// Casts tensors to their common dtype.
pub fn promote_all<'b>(tensors: &[Var<'b>]) -> Result<Vec<Var<'b>>> {
    let Some(first) = tensors.first() else { return Ok(Vec::new()) };
    let dtype =
        tensors.iter().try_fold(first.dtype(), |dtype, tensor| promote(dtype, tensor.dtype()))?;
    Ok(tensors.iter().map(|tensor| tensor.cast(dtype)).collect())
}

impl<'b> Call<'b> {
    /// The promoted dtype of the first `count` arguments.
    pub fn common_dtype(&self, count: usize) -> Result<DType> {
        result_type((0..count).map(|position| self.arg_at(position)))
    }

    /// A tensor or a scalar, as a tensor of `dtype`.
    pub fn tensor_at(&self, position: usize, dtype: DType) -> Result<Var<'b>> {
        match self.arg_at(position) {
            Arg::Tensor(tensor) => Ok(tensor.cast(dtype)),
            Arg::Scalar(value) => Ok(self.builder.scalar(dtype, value)),
            _ => Err("an operand must be a tensor or a number".into()),
        }
    }

    /// As [`Call::tensor_as`], for a scalar that must lie in the dtype's range.
    pub fn filling(&self, name: &str, dtype: DType) -> Result<Var<'b>> {
        match self.arg(name).as_scalar().and_then(Expr::known) {
            Some(number) if overflows(number, dtype) => {
                Err(format!("{number} cannot be converted to {dtype} without overflow"))
            }
            _ => self.tensor_as(name, dtype),
        }
    }

    /// The first `N` arguments, ready for arithmetic that gives `dtype`. Tensors are rounded to it
    /// and then widened, while scalars keep the wide precision.
    pub fn operands<const N: usize>(&self, dtype: DType) -> Result<[Var<'b>; N]> {
        let operands = (0..N).map(|position| match self.arg_at(position) {
            Arg::Tensor(tensor) => Ok(tensor.cast(dtype).widened()),
            _ => self.tensor_at(position, dtype.compute()),
        });
        let operands = operands.collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|position| operands[position]))
    }
}

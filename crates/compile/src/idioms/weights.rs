//! Weights that were saved in fewer bits than they are computed with.
//!
//! The first folding pass leaves their casts in place. These rules move each cast next to the
//! product or lookup that reads it, where a backend can widen as it reads.

use rushlight_ir::{DType, Function, Indexing, Op, Var};

use crate::patterns::{compact, either, input_of, operands, repeated_axes, under_views};

/// Smaller weights are simply widened once.
const FEWEST_ELEMENTS: usize = 1 << 12;

pub fn is_narrow_weight(x: Var<'_>) -> bool {
    use DType::{BF16, F16, I8};
    x.constant().is_some_and(|tensor| {
        matches!(tensor.dtype(), BF16 | F16 | I8)
            && tensor.count() >= FEWEST_ELEMENTS
            && tensor.bytes().len() >= FEWEST_ELEMENTS
    })
}

/// The narrow values that `x` has, under the same views.
fn before_widening(x: Var<'_>) -> Option<Var<'_>> {
    under_views(x, &mut |x| {
        if let Some([source, zero_point]) = operands(x, Function::Sub) {
            let zero_point = compact(zero_point).constant()?.to_contiguous()?;
            zero_point.bytes().iter().all(|&byte| byte == 0).then_some(())?;
            return before_widening(source);
        }
        let source = input_of(x, Op::Cast)?;
        let narrow = Some(source).filter(|&x| is_narrow_weight(x)).or(before_widening(source))?;
        let is_exact = match x.dtype() {
            DType::I16 | DType::I32 | DType::I64 => narrow.dtype() == DType::I8,
            dtype => dtype == DType::F32,
        };
        is_exact.then_some(narrow)
    })
}

/// A product with widened weights, which may have a factor for each column.
pub fn narrow<'b>(x: Var<'b>, weights: Var<'b>) -> Option<Var<'b>> {
    if weights.rank() != 2 || input_of(weights, Op::Cast).is_some_and(is_narrow_weight) {
        return None;
    }
    if let Some(narrow) = before_widening(weights) {
        return Some(x.matmul(narrow.cast(DType::F32)));
    }
    let transposed = input_of(weights, Op::Permute(vec![1, 0]));
    either(transposed.unwrap_or(weights), Function::Mul, |values, factors| {
        let oriented = |x: Var<'b>| if transposed.is_some() { x.transposed() } else { x };
        let folded = |x| under_views(x, &mut Some);
        repeated_axes(factors)[usize::from(transposed.is_some())].then_some(())?;
        let product = x.matmul(folded(oriented(before_widening(values)?))?.cast(DType::F32));
        Some(product * oriented(compact(factors)))
    })
}

/// Rows of a widened table.
pub fn look_up<'b>(table: Var<'b>, indexing: Indexing, indices: &[Var<'b>]) -> Option<Var<'b>> {
    Some(before_widening(table)?.index(indexing, indices).cast(table.dtype()))
}

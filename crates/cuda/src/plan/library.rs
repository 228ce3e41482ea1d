//! The products that cuBLASLt takes, and the epilogues that it has.

use rushlight_backend::{Operand, Schedule};
use rushlight_ir::{DType, Function, Layout};

use super::constants::narrowed;
use super::{Formula, Term};

/// In bytes. Some of the library's kernels read the bias in vectors.
const BIAS_ALIGNMENT: usize = 16;

/// `result = left × right + residual + bias`, each as `[batch, rows, columns]`.
#[derive(Clone)]
pub struct LibraryProduct {
    pub left: Operand,
    pub right: Operand,
    pub result: Operand,
    pub residual: Option<Operand>,
    pub bias: Option<Operand>,
}

/// Whether the rows or the columns are runs that do not overlap.
pub fn is_matrix(layout: &Layout) -> bool {
    has_runs(layout, 2) || has_runs(layout, 1)
}

fn has_runs(Layout { shape, strides, .. }: &Layout, axis: usize) -> bool {
    let other = 3 - axis;
    (shape[axis].is(1) || strides[axis].is(1))
        && (shape[other].is(1) || shape[axis].surely_at_most(&strides[other]))
}

impl LibraryProduct {
    pub fn inputs(&self) -> Vec<Operand> {
        [&self.left, &self.right]
            .into_iter()
            .chain(&self.residual)
            .chain(&self.bias)
            .cloned()
            .collect()
    }

    /// The product that also does all of an epilogue, if there is one. Activations are left out:
    /// the library's GELU is an approximation, and its ReLU is not documented to pass NaN on.
    pub fn with_epilogue(
        &self,
        epilogue: &Formula,
        target: &Operand,
        schedule: &mut Schedule,
    ) -> Option<LibraryProduct> {
        let (terms, [batch, ..]) = (&epilogue.terms, target.shape()) else { return None };
        let fits = target.dtype == self.left.dtype
            && self.left.shape()[2].bounds().0 > 0
            && has_runs(&target.layout, 2)
            && (batch.is(1) || target.layout.is_contiguous());
        fits.then_some(())?;
        let sum = match terms[terms.len() - 1].0 {
            Term::Cast(source) => source,
            _ => terms.len() - 1,
        };
        let mut product = LibraryProduct { result: target.clone(), ..self.clone() };
        let (mut addends, mut products) = (vec![sum], 0);
        while let Some(addend) = addends.pop() {
            // A sum in another dtype would round where the library does not.
            (terms[addend].1 == self.result.dtype).then_some(())?;
            match &terms[addend].0 {
                Term::Own => products += 1,
                Term::Apply(Function::Add, arguments) => addends.extend(arguments),
                Term::Load(operand) => product.add(operand, schedule)?,
                Term::Cast(source) => match &terms[*source].0 {
                    Term::Load(operand) if operand.dtype == target.dtype => {
                        product.add(operand, schedule)?;
                    }
                    _ => return None,
                },
                _ => return None,
            }
        }
        (products == 1).then_some(product)
    }

    fn add(&mut self, addend: &Operand, schedule: &mut Schedule) -> Option<()> {
        let dtype = self.result.dtype;
        let addend = match addend.dtype == dtype {
            true => addend.clone(),
            false => schedule.constant(&narrowed(&schedule.constant_value(addend)?, dtype)?),
        };
        let Layout { shape, strides, offset } = &addend.layout;
        let is_bias = dtype != DType::F64
            && shape[0].is(1)
            && (shape[1].is(1) || strides[1].is(0))
            && strides[2].is(1)
            && (offset * dtype.size()).modulo(BIAS_ALIGNMENT).is(0);
        let slot = match is_bias && self.bias.is_none() {
            true => &mut self.bias,
            false if addend.layout.steps_like(&self.result.layout) => &mut self.residual,
            false => return None,
        };
        slot.replace(addend).is_none().then_some(())
    }
}

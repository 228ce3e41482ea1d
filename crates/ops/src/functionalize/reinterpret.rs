//! Views that read a storage's bytes in another way: as another dtype, a part or a conjugate.

use rushlight_backend::Registry;
use rushlight_ir::{DType, Var};

use super::Result;
use crate::call::{Arg, Call};

/// Each such operator, and the one that undoes it.
const INVERSES: [(&str, &str); 11] = [
    ("view.dtype", "view.dtype"),
    ("view_as_real", "view_as_complex"),
    ("view_as_complex", "view_as_real"),
    ("real", "complex"),
    ("imag", "complex"),
    ("conj", "conj"),
    ("_conj", "_conj"),
    ("_neg_view", "_neg_view"),
    ("adjoint", "adjoint"),
    ("mH", "mH"),
    ("matrix_H", "matrix_H"),
];

#[derive(Clone, Copy)]
pub struct Reinterpretation<'b> {
    registry: &'b Registry,
    operator: &'static str,
    inverse: &'static str,
    /// The dtype of the view.
    dtype: DType,
}

impl<'b> Reinterpretation<'b> {
    pub fn of(call: &Call<'b>, dtype: DType) -> Option<Reinterpretation<'b>> {
        let name = call.schema.full_name().strip_prefix("aten::")?;
        let (operator, inverse) = INVERSES.into_iter().find(|(own, _)| *own == name)?;
        Some(Reinterpretation { registry: call.registry, operator, inverse, dtype })
    }

    /// Whether the view's elements differ from those in the storage.
    pub fn changes_signs(&self) -> bool {
        self.operator == self.inverse && self.operator != "view.dtype"
    }

    pub fn read(&self, base: Var<'b>) -> Result<Var<'b>> {
        self.apply(self.operator, base, Arg::DType(self.dtype))
    }

    /// The new value of `base` once its view holds `value`.
    pub fn write(&self, base: Var<'b>, value: Var<'b>) -> Result<Var<'b>> {
        let part = |name| self.apply(name, base, Arg::None);
        match self.operator {
            "real" => self.apply(self.inverse, value, part("imag")?.into()),
            "imag" => self.apply(self.inverse, part("real")?, value.into()),
            _ => Ok(self
                .apply(self.inverse, value, Arg::DType(base.dtype()))?
                .conform(&base.shape())),
        }
    }

    /// `second` goes only to an operator that takes two arguments.
    fn apply(&self, name: &str, first: Var<'b>, second: Arg<'b>) -> Result<Var<'b>> {
        let results =
            Call::lower_named(first.builder, self.registry, name, &[first.into(), second])?;
        Ok(results.first().and_then(Arg::as_tensor).ok_or("a view must be a tensor")?)
    }
}

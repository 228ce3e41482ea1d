//! Results whose type or presence does not follow from an operator's tensors.

use rushlight_ir::{DType, Size, Var};

use crate::Result;
use crate::call::{Arg, Call};

impl<'b> Call<'b> {
    /// A result in the dtype that the file records, for those that each device types differently.
    pub fn as_recorded(&self, position: usize, value: Var<'b>) -> Var<'b> {
        value.cast(self.recorded_dtype(position).unwrap_or(value.dtype()))
    }

    /// Zeros in place of a result that means something only to one device's gradient kernel.
    pub fn placeholder(&self, position: usize, fallback: DType) -> Var<'b> {
        let shape = self.recorded_shapes.get(position).cloned().flatten();
        let dtype = self.recorded_dtype(position).unwrap_or(fallback);
        self.builder.full(dtype, &shape.unwrap_or(vec![Size::ZERO]), 0)
    }

    fn recorded_dtype(&self, position: usize) -> Option<DType> {
        *self.recorded_dtypes.get(position)?
    }

    /// The results that the argument `mask` asks for, and `None` for the others. An overload
    /// without that argument gives them all.
    pub fn wanted(
        &self,
        mask: &str,
        results: impl IntoIterator<Item = Var<'b>>,
    ) -> Result<Vec<Arg<'b>>> {
        let results = results.into_iter();
        Ok(match self.optional(mask, Call::ints)? {
            Some(mask) => results.zip(mask).map(|(x, on)| (on != 0).then_some(x).into()).collect(),
            None => results.map(Arg::from).collect(),
        })
    }
}

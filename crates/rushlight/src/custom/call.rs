//! What a user's function is called with.

use std::any::type_name;
use std::fmt;
use std::ops::{Bound, RangeBounds};

use rushlight_custom::{self as custom, Operand, Value};
use rushlight_ir::layout;

use super::{Parameter, Results};
use crate::geometry::Geometry;
use crate::{DType, Element, Error, Result, TensorView, TensorViewMut};

/// One call of a custom operator. Arguments go by their names in the schema, with defaults filled
/// in. Results go by position, and each item of a list has one.
pub struct Call<'a>(pub(super) &'a custom::Call<'a>);

impl<'a> Call<'a> {
    /// An argument, as in `call.get::<TensorView>("x")`. In an abstract kernel tensors have no data.
    #[inline(always)]
    pub fn get<T: Parameter>(&self, name: &str) -> Result<T::Borrowed<'a>> {
        self.at::<T>(self.0.position(name).map_err(Error::input)?)
    }

    #[inline(always)]
    pub(super) fn at<T: Parameter>(&self, position: usize) -> Result<T::Borrowed<'a>> {
        let value = self.0.argument(position).map_err(Error::input)?;
        self.read::<T>(value, || self.0.site.describe(position))
    }

    #[inline(always)]
    fn read<T: Parameter>(
        &self,
        value: Value<'a>,
        name: impl FnOnce() -> String,
    ) -> Result<T::Borrowed<'a>> {
        T::read(self, value)?
            .ok_or_else(|| Error::input(format!("{} is no `{}`", name(), type_name::<T>())))
    }

    #[inline(always)]
    pub(super) fn view(&self, operand: &Operand<'a>) -> Result<TensorView<'a>> {
        let bytes =
            if self.0.has_data() { self.0.read(operand).map_err(Error::input)? } else { &[] };
        Ok(TensorView { geometry: Geometry::of(&operand.shape), bytes })
    }

    #[inline(always)]
    fn view_mut(&self, operand: custom::Result<Operand<'a>>) -> Result<TensorViewMut<'a>> {
        let operand = operand.map_err(Error::input)?;
        let bytes = self.0.write(&operand).map_err(Error::input)?;
        Ok(TensorViewMut { geometry: Geometry::of(&operand.shape), bytes })
    }

    /// An argument that the schema marks as written, or an item of a list of them. `index` is 0
    /// outside a list. Each can be had once.
    pub fn written(&self, name: &str, index: usize) -> Result<Option<TensorViewMut<'a>>> {
        let position = self.0.position(name).map_err(Error::input)?;
        let value = match self.0.argument(position).map_err(Error::input)? {
            Value::List(items) => items.get(index).map(|item| self.0.value(item)),
            single => Some(single).filter(|_| index == 0),
        };
        match value {
            Some(Value::Tensor(operand)) => self.view_mut(Ok(operand)).map(Some),
            Some(Value::None) | None => Ok(None),
            _ => Err(Error::input(format!("the argument `{name}` is no tensor"))),
        }
    }

    /// How many results there are.
    pub fn result_count(&self) -> usize {
        self.0.site.results.len()
    }

    /// The planned memory of a result, which is row-major and must be filled. Each can be had once.
    /// There is none if any size depends on data.
    #[inline(always)]
    pub fn output(&self, index: usize) -> Result<TensorViewMut<'a>> {
        self.view_mut(self.0.output(index))
    }

    /// Gives all the results, as one value or a tuple. They are checked against the file, and copied.
    pub fn set_results(&self, results: impl Results) -> Result<()> {
        let returns = &mut self.0.site.returns.iter().cloned();
        results.give(self, returns)
    }

    /// The memory that the abstract kernel reserved, with arbitrary contents. It can be had once.
    #[inline]
    pub fn scratch<T: Element>(&self) -> Result<&'a mut [T]> {
        let bytes = self.0.scratch().map_err(Error::input)?;
        let whole = bytes.len() - bytes.len() % size_of::<T>();
        T::from_bytes_mut(&mut bytes[..whole])
            .ok_or_else(|| Error::input("scratch memory cannot hold booleans"))
    }

    /// In an abstract kernel: gives a tensor result its dtype and shape.
    pub fn declare(&self, index: usize, dtype: DType, shape: impl AsRef<[usize]>) -> Result<()> {
        self.0.declare(index, dtype.inner(), shape.as_ref()).map_err(Error::input)
    }

    /// In an abstract kernel: a stand-in, for [`Call::declare`], for a size that depends on data.
    /// Nothing can be computed from it.
    pub fn new_size(&self, range: impl RangeBounds<usize>) -> Result<usize> {
        let end = |bound: Bound<&usize>, step: i64, absent: i64| match bound {
            Bound::Included(&size) => i64::try_from(size).unwrap_or(i64::MAX),
            Bound::Excluded(&size) => i64::try_from(size).unwrap_or(i64::MAX).saturating_add(step),
            Bound::Unbounded => absent,
        };
        self.0
            .new_size(end(range.start_bound(), 1, 0), end(range.end_bound(), -1, i64::MAX))
            .map_err(Error::input)
    }

    /// In an abstract kernel: asks for this many bytes of scratch memory.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.0.reserve(bytes).map_err(Error::input)
    }

    /// In save-for-backward and backward: a result.
    pub fn result<T: Parameter>(&self, index: usize) -> Result<T::Borrowed<'a>> {
        self.read::<T>(self.0.result(index).map_err(Error::input)?, || format!("result {index}"))
    }

    /// In backward: the gradient of a result, which is zeros if that is not used.
    pub fn cotangent(&self, index: usize) -> Result<TensorView<'a>> {
        match self.0.cotangent(index).map_err(Error::input)? {
            Value::Tensor(operand) => self.view(&operand),
            _ => Err(Error::input(format!("result {index} is not differentiable"))),
        }
    }

    /// In backward: whether the gradient of a tensor argument is used. `index` is 0 outside a list.
    pub fn needs_gradient(&self, name: &str, index: usize) -> Result<bool> {
        self.0
            .position(name)
            .and_then(|position| self.0.needs_gradient(position, index))
            .map_err(Error::input)
    }

    /// In backward: the row-major memory for that gradient, which must be filled.
    pub fn gradient(&self, name: &str, index: usize) -> Result<TensorViewMut<'a>> {
        self.view_mut(self.0.position(name).and_then(|position| self.0.gradient(position, index)))
    }

    /// In backward: copies that gradient into place. `None` says that it is zero, or is not used.
    pub fn set_gradient(
        &self,
        name: &str,
        index: usize,
        gradient: Option<TensorView<'_>>,
    ) -> Result<()> {
        let outcome = self.0.position(name).and_then(|position| match gradient {
            Some(view) => {
                let target =
                    self.0.typed_gradient(position, index, view.dtype().inner(), view.shape())?;
                layout::gather(
                    view.bytes,
                    view.dtype().size(),
                    view.shape(),
                    view.strides(),
                    target,
                );
                Ok(())
            }
            None => self.0.no_gradient(position, index),
        });
        outcome.map_err(Error::input)
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.0.site.schema.full_name()).finish()
    }
}

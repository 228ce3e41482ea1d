//! How a kernel gives its results.

use rushlight_backend::Shape;
use rushlight_ir::{AlignedBytes, Category, DType, Number, layout};

use crate::call::Role;
use crate::{Call, Operand, Outcome, Result};

/// A result that waits until there is room for it.
pub(crate) struct Staged {
    pub shape: Vec<usize>,
    strides: Vec<usize>,
    pub bytes: AlignedBytes,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(crate) fn deliver(&self, index: usize) -> Result<()> {
        match self.delivered.replace(self.delivered.get() | 1 << index) & 1 << index {
            0 => Ok(()),
            _ => Err(format!("result {index} is given twice")),
        }
    }

    /// The planned place of a tensor result, which the kernel goes on to fill.
    #[inline(always)]
    pub fn output(&self, index: usize) -> Result<Operand<'a>> {
        self.require(Role::Kernel, "fill an output")?;
        match *self.outcome(index)? {
            Outcome::Tensor(place) | Outcome::Argument(place) => {
                self.deliver(index)?;
                Ok(self.operand(place))
            }
            Outcome::Late { is_number: false, .. } => Err(format!(
                "result {index} has no planned memory, since a size depends on data; state its shape"
            )),
            _ => Err(format!("the file records no tensor for result {index}")),
        }
    }

    /// The dtype and sizes that the file records for a tensor result.
    pub(crate) fn expected(
        &self,
        index: usize,
    ) -> Result<(DType, impl Fn(usize) -> Option<usize>, usize)> {
        let (dtype, planned, late): (_, &[usize], &[Option<usize>]) = match self.outcome(index)? {
            &Outcome::Tensor(place) | &Outcome::Argument(place) => {
                let shape = self.operand(place).shape;
                (shape.dtype, shape.sizes, &[])
            }
            Outcome::Late { dtype, sizes, is_number: false } => (*dtype, &[], sizes),
            _ => return Err(format!("the file records no tensor for result {index}")),
        };
        let scalars = self.binding.scalars;
        let size = move |axis: usize| {
            planned.get(axis).copied().or_else(|| Some(scalars[late[axis]?].as_int()? as usize))
        };
        Ok((dtype, size, planned.len() + late.len()))
    }

    pub fn result_dtype(&self, index: usize) -> Option<DType> {
        Some(self.expected(index).ok()?.0)
    }

    /// Whether a result is a written argument, and so need not be given.
    pub fn is_argument(&self, index: usize) -> bool {
        matches!(self.outcome(index), Ok(Outcome::Argument(_)))
    }

    /// A size of `None` fits any.
    pub(crate) fn check_type(
        &self,
        index: usize,
        dtype: DType,
        shape: impl ExactSizeIterator<Item = Option<usize>> + Clone,
    ) -> Result<()> {
        let (own_dtype, size, rank) = self.expected(index)?;
        let fits = |(axis, given): (usize, Option<usize>)| {
            given.zip(size(axis)).is_none_or(|(a, b)| a == b)
        };
        if (own_dtype, rank) == (dtype, shape.len()) && shape.clone().enumerate().all(fits) {
            return Ok(());
        }
        let shown = |sizes: Vec<Option<usize>>| {
            let sizes = sizes.iter().map(|size| size.map_or("?".into(), |size| size.to_string()));
            Vec::from_iter(sizes).join(", ")
        };
        let (given, own) = (shown(shape.collect()), shown((0..rank).map(size).collect()));
        Err(format!("result {index} is {dtype}[{given}], but the file records {own_dtype}[{own}]"))
    }

    /// As [`Call::output`] for a result of this type, or `None` if it must be staged.
    pub fn planned(
        &self,
        index: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Option<Operand<'a>>> {
        self.require(Role::Kernel, "give a result")?;
        self.check_type(index, dtype, shape.iter().copied().map(Some))?;
        match self.outcome(index)? {
            Outcome::Late { .. } => Ok(None),
            _ => self.output(index).map(Some),
        }
    }

    /// Has `fill` write a tensor result in row-major order.
    pub fn give<T>(
        &self,
        index: usize,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T> {
        match self.planned(index, dtype, shape)? {
            Some(operand) => Ok(fill(self.write(&operand)?)),
            None => self.stage(index, dtype, shape, |_, bytes| fill(bytes)),
        }
    }

    /// For a result that is not [`Call::planned`]. What `fill` is shown stays where it is until the
    /// call ends.
    pub fn stage<T>(
        &self,
        index: usize,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(Shape<'_>, &mut [u8]) -> T,
    ) -> Result<T> {
        let length =
            shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
        let length = length.filter(|&own| isize::try_from(own).is_ok());
        let bytes =
            length.and_then(|own| AlignedBytes::zeroed(if shape.contains(&0) { 0 } else { own }));
        let bytes =
            bytes.ok_or_else(|| format!("there is no memory for a result of shape {shape:?}"))?;
        self.deliver(index)?;
        let staged = &mut self.notes().staged;
        staged.resize_with(self.site.results.len(), || None);
        let strides = layout::contiguous_strides(shape);
        let Staged { shape, strides, bytes } =
            staged[index].insert(Staged { shape: shape.to_vec(), strides, bytes });
        Ok(fill(Shape { dtype, sizes: shape, strides }, bytes.as_mut()))
    }

    pub fn give_number(&self, index: usize, number: Number) -> Result<()> {
        self.require(Role::Kernel, "give a result")?;
        let (dtype, place) = match *self.outcome(index)? {
            Outcome::Number(place) => (self.operand(place).shape.dtype, Some(place)),
            Outcome::Late { dtype, is_number: true, .. } => (dtype, None),
            _ => return Err(format!("result {index} is a number, but the file records none")),
        };
        let words = match (dtype.category(), number) {
            (Category::Bool, Number::Bool(value)) => [[value.into(); 8], [0; 8]],
            (Category::Integer, Number::Int(value)) => [value.to_ne_bytes(), [0; 8]],
            (Category::Complex, Number::Complex(real, imaginary)) => {
                [real, imaginary].map(f64::to_ne_bytes)
            }
            (Category::Float, Number::Int(_) | Number::Float(_)) => {
                [number.to_f64(), 0.0].map(f64::to_ne_bytes)
            }
            _ => return Err(format!("result {index} is {number}, but the file records {dtype}")),
        };
        let fill = |bytes: &mut [u8]| bytes.copy_from_slice(&words.as_flattened()[..dtype.size()]);
        match place {
            Some(place) => {
                self.deliver(index).and_then(|()| self.write(&self.operand(place))).map(fill)
            }
            None => self.stage(index, dtype, &[], |_, bytes| fill(bytes)),
        }
    }

    /// Says that an optional result is absent.
    pub fn give_none(&self, index: usize) -> Result<()> {
        match self.outcome(index)? {
            Outcome::None => Ok(()),
            _ => Err(format!("result {index} is none, but the file records one")),
        }
    }

    /// For a kernel that has returned.
    #[inline]
    pub fn check_delivered(&self) -> Result<()> {
        let is_missing = |(index, outcome): (usize, &Outcome)| {
            self.delivered.get() & 1 << index == 0
                && !matches!(outcome, Outcome::None | Outcome::Argument(_))
        };
        let missing = self.site.results.iter().enumerate().position(is_missing);
        missing.map_or(Ok(()), |index| Err(format!("it gave no result {index}")))
    }
}

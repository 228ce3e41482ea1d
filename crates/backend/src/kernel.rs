//! What a kernel is, and what it sees of its operands.

use bytemuck::Pod;
use rushlight_ir::{DType, Number, layout};

use crate::Arguments;

/// The out or scratch variant of an operator, with its attributes. It keeps no state between
/// calls, and allocates nothing unless it fails.
pub trait Kernel: Send + Sync + 'static {
    /// The size of one `_scratch_` argument. It is asked for whenever sizes change.
    fn scratch_bytes(&self, _binding: &Binding<'_>, _index: usize) -> usize {
        0
    }

    /// As [`Kernel::scratch_bytes`], for a kernel that may refuse the sizes.
    fn try_scratch_bytes(&self, binding: &Binding<'_>, index: usize) -> Result<usize, KernelError> {
        Ok(self.scratch_bytes(binding, index))
    }

    /// Fills the outputs, whose old contents are arbitrary unless an earlier step wrote them.
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError>;
}

/// A fault in the data, such as an index outside its table. The runtime adds the source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelError(pub String);

impl<T: Into<String>> From<T> for KernelError {
    fn from(message: T) -> KernelError {
        KernelError(message.into())
    }
}

/// One operand of a step.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// An index into the table of places.
    pub buffer: usize,
    pub dtype: DType,
    pub rank: usize,
    /// Where its offset, sizes and strides start in the table of words.
    pub words: usize,
}

/// A step's operands and scalars, once sizes are known.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub inputs: &'a [Slot],
    pub outputs: &'a [Slot],
    pub scalars: &'a [Number],
    pub words: &'a [usize],
}

/// An operand without its data. Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'a> {
    pub dtype: DType,
    pub sizes: &'a [usize],
    pub strides: &'a [usize],
}

impl<'a> Binding<'a> {
    #[inline]
    pub fn input(&self, index: usize) -> Shape<'a> {
        self.shape(&self.inputs[index])
    }

    #[inline]
    pub fn output(&self, index: usize) -> Shape<'a> {
        self.shape(&self.outputs[index])
    }

    #[inline]
    pub(crate) fn shape(&self, slot: &Slot) -> Shape<'a> {
        let (sizes, strides) = self.words[slot.words + 1..][..2 * slot.rank].split_at(slot.rank);
        Shape { dtype: slot.dtype, sizes, strides }
    }
}

impl Shape<'_> {
    #[inline]
    pub fn count(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn is_contiguous(&self) -> bool {
        layout::is_contiguous(self.sizes, self.strides)
    }
}

/// An input. Its bytes start at its first element and may go on past its last.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub shape: Shape<'a>,
    pub bytes: &'a [u8],
}

/// An output. Its bytes start at its first element and may go on past its last.
pub struct ViewMut<'a> {
    pub shape: Shape<'a>,
    pub bytes: &'a mut [u8],
}

impl<'a> View<'a> {
    /// The elements, to be read through the strides.
    #[inline]
    pub fn elements<T: Pod>(&self) -> &'a [T] {
        if self.bytes.is_empty() { &[] } else { bytemuck::cast_slice(self.bytes) }
    }

    /// Exactly the elements of an operand without gaps.
    #[inline]
    pub fn dense<T: Pod>(&self) -> &'a [T] {
        &self.elements()[..self.shape.count() * self.shape.dtype.size() / size_of::<T>()]
    }
}

impl<'a> ViewMut<'a> {
    /// The elements, to be written through the strides.
    #[inline]
    pub fn elements<T: Pod>(self) -> &'a mut [T] {
        if self.bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(self.bytes) }
    }

    /// Exactly the elements of an operand without gaps.
    #[inline]
    pub fn dense<T: Pod>(self) -> &'a mut [T] {
        let length = self.shape.count() * self.shape.dtype.size() / size_of::<T>();
        &mut self.elements()[..length]
    }
}

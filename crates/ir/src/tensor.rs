//! Constant tensors: strided views of shared, immutable bytes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytemuck::Pod;

use crate::DType;
use crate::layout::{self, Layout};

/// Something that holds bytes, aligned for any element type that is read from them.
pub trait Bytes: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// Says that the bytes are not needed for now. They must stay readable.
    fn release(&self) {}
}

/// Owned bytes, aligned to a cache line.
#[derive(Default)]
pub struct AlignedBytes {
    words: Vec<u64>,
    length: usize,
}

impl AlignedBytes {
    pub const ALIGNMENT: usize = 64;

    /// Gives `None` when there is not that much memory.
    pub fn zeroed(length: usize) -> Option<AlignedBytes> {
        let words = length.checked_add(Self::ALIGNMENT)?.div_ceil(8);
        Some(AlignedBytes { words: bytemuck::allocation::try_zeroed_vec(words).ok()?, length })
    }

    pub fn copied_from(bytes: &[u8]) -> AlignedBytes {
        let words = vec![0; (bytes.len() + Self::ALIGNMENT).div_ceil(8)];
        let mut copy = AlignedBytes { words, length: bytes.len() };
        copy.as_mut().copy_from_slice(bytes);
        copy
    }

    /// Sets the length, reusing the allocation if it is large enough and else losing the
    /// contents. Gives `None` when there is not that much memory.
    pub fn resize_for_overwrite(&mut self, length: usize) -> Option<()> {
        if length.checked_add(Self::ALIGNMENT)? > 8 * self.words.len() && length > 0 {
            // Growing by half keeps a size that rises on every call from allocating on every call.
            let roomy = length.max(self.length + self.length / 2);
            *self = AlignedBytes::default();
            *self = AlignedBytes::zeroed(roomy)?;
        }
        self.length = length;
        Some(())
    }

    fn start(&self) -> usize {
        (self.words.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT).min(8 * self.words.len())
    }
}

/// A derived clone would keep the padding of the old address.
impl Clone for AlignedBytes {
    fn clone(&self) -> Self {
        AlignedBytes::copied_from(self.as_ref())
    }
}

impl AsRef<[u8]> for AlignedBytes {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[self.start()..][..self.length]
    }
}

impl AsMut<[u8]> for AlignedBytes {
    fn as_mut(&mut self) -> &mut [u8] {
        let start = self.start();
        &mut bytemuck::cast_slice_mut(&mut self.words)[start..][..self.length]
    }
}

impl Bytes for AlignedBytes {
    fn bytes(&self) -> &[u8] {
        self.as_ref()
    }
}

/// Shared bytes. Two are equal when they are the same allocation.
#[derive(Clone)]
pub struct Storage(Arc<dyn Bytes>);

impl Storage {
    pub fn new(bytes: impl Bytes + 'static) -> Storage {
        Storage(Arc::new(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub fn release(&self) {
        self.0.release();
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl PartialEq for Storage {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Eq for Storage {}

impl Hash for Storage {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes().len())
    }
}

/// A view of a [`Storage`] that lies wholly inside it. Strides and offset count elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<usize>,
    offset: usize,
    storage: Storage,
}

impl Tensor {
    /// Gives `None` if the view reaches outside the storage or has too many elements to count.
    pub fn new(
        dtype: DType,
        shape: Vec<usize>,
        strides: Vec<usize>,
        offset: usize,
        storage: Storage,
    ) -> Option<Tensor> {
        shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)))?;
        let span = layout::span(&shape, &strides)?;
        let offset = if span == 0 { 0 } else { offset };
        let fits = offset.checked_add(span)?.checked_mul(dtype.size())? <= storage.bytes().len();
        (fits && shape.len() == strides.len()).then_some(Tensor {
            dtype,
            shape,
            strides,
            offset,
            storage,
        })
    }

    /// A row-major tensor at the start of `storage`.
    pub fn contiguous(dtype: DType, shape: Vec<usize>, storage: Storage) -> Option<Tensor> {
        let strides = layout::contiguous_strides(&shape);
        Tensor::new(dtype, shape, strides, 0, storage)
    }

    /// A row-major copy of `values`, which must fill the shape.
    pub fn from_values<T: Pod>(dtype: DType, shape: &[usize], values: &[T]) -> Tensor {
        let storage = Storage::new(AlignedBytes::copied_from(bytemuck::cast_slice(values)));
        Tensor::contiguous(dtype, shape.to_vec(), storage).expect("the values fill the shape")
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_contiguous(&self) -> bool {
        layout::is_contiguous(&self.shape, &self.strides)
    }

    /// Whether it has elements, and all of them are one element of the storage.
    pub fn is_uniform(&self) -> bool {
        layout::span(&self.shape, &self.strides) == Some(1)
    }

    pub fn layout(&self) -> Layout {
        let sizes = |values: &[usize]| values.iter().map(|&value| value.into()).collect();
        Layout {
            shape: sizes(&self.shape),
            strides: sizes(&self.strides),
            offset: self.offset.into(),
        }
    }

    /// Another view of the same storage, if `layout` is known and lies inside it.
    pub fn with_layout(&self, layout: &Layout) -> Option<Tensor> {
        let (shape, strides) = (layout::known(&layout.shape)?, layout::known(&layout.strides)?);
        Tensor::new(self.dtype, shape, strides, layout.offset.known_usize()?, self.storage.clone())
    }

    /// The bytes from the first element to the last.
    pub fn bytes(&self) -> &[u8] {
        let span = layout::span(&self.shape, &self.strides).expect("checked on construction");
        &self.storage.bytes()[self.offset * self.dtype.size()..][..span * self.dtype.size()]
    }

    /// The elements from the first to the last, to be read through the strides.
    pub fn elements<T: Pod>(&self) -> &[T] {
        if self.count() == 0 { &[] } else { bytemuck::cast_slice(self.bytes()) }
    }

    /// This tensor if it is row-major, and else a row-major copy; `None` if memory runs out.
    pub fn to_contiguous(&self) -> Option<Tensor> {
        if self.is_contiguous() {
            return Some(self.clone());
        }
        let width = self.dtype.size();
        let mut copy = AlignedBytes::zeroed(self.count() * width)?;
        layout::gather(self.bytes(), width, &self.shape, &self.strides, copy.as_mut());
        Tensor::contiguous(self.dtype, self.shape.clone(), Storage::new(copy))
    }
}

//! A tensor that the caller lends for one call.

use std::ops::Range;
use std::slice;

use rushlight::unstable::{Location, Remote};
use rushlight::{DType, Input, Result, Tensor, TensorView, TensorViewMut, unstable};
use rushlight_ir::MAX_RANK;

/// Elements in foreign memory, with any strides and any alignment.
pub struct Loan {
    first: *mut u8,
    dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    /// In elements. Of no use if there is a copy.
    strides: [usize; MAX_RANK],
    /// The bytes that the elements span, from `first`. None are borrowed if there is a copy.
    length: usize,
    is_writable: bool,
    /// Stands in for elements that no view can describe.
    copy: Option<Tensor>,
    /// The GPU that holds the elements, unless the host does.
    gpu: Option<Location>,
}

// SAFETY: whoever made the loan keeps its memory valid, whichever thread reads it.
unsafe impl Send for Loan {}

impl Loan {
    /// `steps` are the strides in bytes. An error completes a sentence that starts with the
    /// tensor's name.
    ///
    /// # Safety
    ///
    /// Unless `first` is null, the elements must lie in one allocation. While the loan lives, that
    /// must stay readable, and writable if `is_writable`, and nothing else may write to it.
    pub unsafe fn new(
        first: *mut u8,
        dtype: DType,
        shape: &[usize],
        steps: &[isize],
        is_writable: bool,
    ) -> Result<Loan, String> {
        // SAFETY: the caller vouches for the elements.
        unsafe { Loan::at(None, first, dtype, shape, steps, is_writable) }
    }

    /// # Safety
    ///
    /// As for [`Loan::new`], in the memory of `gpu` if that is given.
    #[inline]
    pub(crate) unsafe fn at(
        gpu: Option<Location>,
        first: *mut u8,
        dtype: DType,
        shape: &[usize],
        steps: &[isize],
        is_writable: bool,
    ) -> Result<Loan, String> {
        let (rank, width) = (shape.len(), dtype.size());
        if rank > MAX_RANK {
            return Err(format!("has {rank} axes, and the limit is {MAX_RANK}"));
        }
        let mut loan = Loan {
            first,
            dtype,
            rank,
            shape: [0; MAX_RANK],
            strides: [0; MAX_RANK],
            length: 0,
            is_writable,
            copy: None,
            gpu,
        };
        loan.shape[..rank].copy_from_slice(shape);
        if shape.contains(&0) {
            return Ok(loan);
        }
        if first.is_null() {
            return Err("has null data".into());
        }
        let reach = |span: usize, (&size, &step): (&usize, &isize)| {
            span.checked_add((size - 1).checked_mul(step.unsigned_abs())?)
        };
        let span = shape.iter().zip(steps).try_fold(width, reach);
        let span = span.filter(|&span| isize::try_from(span).is_ok());
        let span = span.ok_or("has sizes or strides that are too large")?;

        let is_complex = matches!(dtype, DType::C32 | DType::C64 | DType::C128);
        let mut is_plain = first.addr().is_multiple_of(if is_complex { width / 2 } else { width });
        for axis in (0..rank).filter(|&axis| shape[axis] > 1) {
            is_plain &= steps[axis] >= 0 && steps[axis].unsigned_abs().is_multiple_of(width);
            loan.strides[axis] = steps[axis].unsigned_abs() / width;
        }
        if is_plain {
            loan.length = span;
        } else if gpu.is_some() {
            return Err("is on a GPU, so it must be aligned and have no negative strides".into());
        } else {
            // SAFETY: the caller vouches for the elements.
            loan.copy = Some(unsafe { gather(first, dtype, shape, steps) }?);
        }
        Ok(loan)
    }

    #[inline]
    pub fn view(&self) -> Result<TensorView<'_>> {
        if let Some(copy) = &self.copy {
            return Ok(copy.view());
        }
        let bytes = match self.length {
            _ if self.gpu.is_some() => {
                return Err(unstable::input_error("only a run's inputs may be on a GPU"));
            }
            0 => &[],
            // SAFETY: the elements lie in one allocation, and span these bytes.
            length => unsafe { slice::from_raw_parts(self.first, length) },
        };
        let rank = self.rank;
        TensorView::from_bytes(self.dtype, bytes, &self.shape[..rank], &self.strides[..rank])
    }

    /// # Safety
    ///
    /// If it `is_written`, nothing else may read the addresses of this loan while the input lives.
    #[inline]
    pub(crate) unsafe fn input(&mut self, is_written: bool) -> Result<Input<'_>> {
        match self.gpu {
            _ if is_written && !self.is_writable => Err(unstable::input_error("it is read-only")),
            Some(gpu) => {
                // SAFETY: the elements span these bytes, and the caller vouches for the rest.
                let bytes = unsafe { Remote::new(gpu, self.first.addr(), self.length, is_written) };
                let rank = self.rank;
                unstable::remote_input(
                    bytes,
                    self.dtype,
                    &self.shape[..rank],
                    &self.strides[..rank],
                )
            }
            // SAFETY: it is writable and on the host, and the caller vouches for the rest.
            None if is_written => unsafe { self.view_mut() }.map(Input::from),
            None => self.view().map(Input::from),
        }
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// # Safety
    ///
    /// The loan must be writable and on the host, and nothing else may read it while the view lives.
    unsafe fn view_mut(&mut self) -> Result<TensorViewMut<'_>> {
        let refuse = |fault| Err(unstable::input_error(fault));
        let bytes = match self.length {
            _ if self.copy.is_some() => return refuse("it is misaligned or has negative strides"),
            0 => &mut [],
            // SAFETY: the elements span these bytes, which are writable and ours alone.
            length => unsafe { slice::from_raw_parts_mut(self.first, length) },
        };
        let rank = self.rank;
        TensorViewMut::from_bytes(self.dtype, bytes, &self.shape[..rank], &self.strides[..rank])
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.first.addr()..self.first.addr().saturating_add(self.length)
    }
}

/// Copies elements one at a time.
///
/// # Safety
///
/// Every element must be readable.
#[cold]
unsafe fn gather(
    first: *const u8,
    dtype: DType,
    shape: &[usize],
    steps: &[isize],
) -> Result<Tensor, String> {
    let uncopied = |error| format!("cannot be copied: {error}");
    let mut copy = unstable::zeros(dtype, shape).map_err(uncopied)?;
    let (mut index, mut element) = ([0; MAX_RANK], first);
    for target in unstable::bytes_mut(&mut copy).chunks_exact_mut(dtype.size()) {
        // SAFETY: `element` is that at `index`, which lies inside the shape.
        target.copy_from_slice(unsafe { slice::from_raw_parts(element, dtype.size()) });
        for axis in (0..shape.len()).rev() {
            if index[axis] + 1 < shape[axis] {
                index[axis] += 1;
                element = element.wrapping_offset(steps[axis]);
                break;
            }
            element = element.wrapping_offset(-(index[axis] as isize * steps[axis]));
            index[axis] = 0;
        }
    }
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_strides_and_alignment_give_the_same_elements(
            axes in prop::collection::vec((0..4usize, -9..10isize), 0..4),
            first in 100..104usize,
        ) {
            let mut memory = Vec::from_iter(0..=u8::MAX);
            let mut starts = vec![first as isize];
            for &(size, step) in &axes {
                let row = |&start: &isize| (0..size as isize).map(move |at| start + at * step);
                starts = starts.iter().flat_map(row).collect();
            }
            let expected = Vec::from_iter(starts.iter().flat_map(|&at| [at as u8, at as u8 + 1]));
            let (shape, steps): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            // SAFETY: the elements lie within 81 bytes of the first, so inside `memory`.
            let loan = unsafe { Loan::new(memory.as_mut_ptr().add(first), DType::I16, &shape, &steps, false) };
            let copy = Tensor::copied_from(loan.unwrap().view().unwrap()).unwrap();
            prop_assert_eq!((copy.shape(), copy.as_bytes()), (&shape[..], &expected[..]));
        }
    }
}

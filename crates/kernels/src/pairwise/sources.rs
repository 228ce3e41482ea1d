//! Reads the tensors that a function of pairs has captured.

use bytemuck::{Pod, cast_slice};
use half::f16;

use super::integers::update;
use super::{PairFault, Patch};
use crate::Element;

/// An array whose first element starts its bytes. Strides count elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source<'a> {
    pub bytes: &'a [u8],
    pub sizes: &'a [usize],
    pub strides: &'a [usize],
}

/// Evaluates `$body` with `$data` as a source's elements, `$convert` as the way to their values,
/// and `$out` as the first `$len` values of a register.
macro_rules! with_elements {
    ($element:expr, $bytes:expr, $out:ident[..$len:expr], $data:ident, $convert:ident => $body:expr) => {{
        macro_rules! read_as {
            ($stored:ty, $value:ty, $conversion:expr) => {{
                let ($data, $convert) = (elements::<$stored>($bytes), $conversion);
                let $out = &mut bytemuck::cast_slice_mut::<i64, $value>($out)[..$len];
                $body
            }};
        }
        match $element {
            Element::F32 => read_as!(f32, f32, |x: f32| x),
            Element::F16 => read_as!(f16, f32, f16::to_f32),
            Element::Bf16 => read_as!(u16, f32, |x: u16| f32::from_bits(u32::from(x) << 16)),
            Element::Bool => read_as!(u8, f32, |x: u8| f32::from(x.min(1))),
            Element::U8 => read_as!(u8, i64, i64::from),
            Element::I8 => read_as!(i8, i64, i64::from),
            Element::I32 => read_as!(i32, i64, i64::from),
            Element::I64 => read_as!(i64, i64, |x: i64| x),
        }
    }};
}

#[inline(always)]
fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    let whole = &bytes[..bytes.len() - bytes.len() % size_of::<T>()];
    if whole.is_empty() { &[] } else { cast_slice(whole) }
}

impl Source<'_> {
    /// Where a patch starts, and the steps to its next query and key, which are 0 if it has none.
    #[inline(always)]
    fn place(&self, patch: &Patch) -> (usize, [usize; 2]) {
        let stride = |axis: usize| if self.sizes[axis] == 1 { 0 } else { self.strides[axis] };
        let start = patch.batch * stride(0)
            + patch.head * stride(1)
            + patch.queries.start * stride(2)
            + patch.keys.start * stride(3);
        let step = |axis, len| if len == 1 { 0 } else { stride(axis) };
        (start, [step(2, patch.queries.len()), step(3, patch.keys.len())])
    }

    /// Fills a register for a patch. Gives the number of values, which is 1 if all are the same.
    #[inline(always)]
    pub(super) fn load(&self, element: Element, patch: &Patch, register: &mut [i64]) -> usize {
        let (start, steps) = self.place(patch);
        let len = if steps == [0, 0] { 1 } else { patch.len() };
        with_elements!(element, self.bytes, register[..len], data, convert => {
            spread(&data[start..], steps, patch, register, convert)
        });
        len
    }

    /// The least and the greatest integer or truth in a patch, unless it has one for each pair.
    #[inline(always)]
    pub(super) fn range(&self, element: Element, patch: &Patch) -> Option<[i64; 2]> {
        let (start, step, count) = match self.place(patch) {
            (start, [0, 0]) => (start, 1, 1),
            (start, [step, 0]) => (start, step, patch.queries.len()),
            (start, [0, step]) => (start, step, patch.keys.len()),
            _ => return None,
        };
        let run = start..start + (count - 1) * step + 1;
        Some(match element {
            Element::Bool => extremes::<u8>(&self.bytes[run], step).map(|x| x.min(1)),
            Element::U8 => extremes::<u8>(&self.bytes[run], step),
            Element::I8 => extremes::<i8>(&elements(self.bytes)[run], step),
            Element::I32 => extremes::<i32>(&elements(self.bytes)[run], step),
            Element::I64 => extremes::<i64>(&elements(self.bytes)[run], step),
            Element::F32 | Element::F16 | Element::Bf16 => return None,
        })
    }

    /// Adds what the indices of one axis contribute to `offsets`.
    #[inline(always)]
    pub(super) fn add_offsets(
        &self,
        axis: usize,
        indices: &[i64],
        wraps: bool,
        offsets: &mut [i64],
    ) -> Result<(), PairFault> {
        let (size, stride) = (self.sizes[axis] as i64, self.strides[axis] as i64);
        let least = if wraps { -size } else { 0 };
        // The sign bit says that an index is outside.
        let excess = |index: i64| index.wrapping_sub(least) | (size - 1).wrapping_sub(index);
        if indices.iter().fold(0, |signs, &index| signs | excess(index)) < 0 {
            let index = indices.iter().copied().find(|&index| excess(index) < 0).unwrap_or(size);
            return Err(PairFault::IndexOutOfRange { index, size: self.sizes[axis] });
        }
        let position = |index: i64| if index < 0 { index + size } else { index };
        match stride {
            1 => update(offsets, indices, |offset, index| offset + position(index)),
            _ => update(offsets, indices, |offset, index| offset + position(index) * stride),
        }
        Ok(())
    }

    /// Fills a register with the elements at `offsets` from `start`.
    #[inline(always)]
    pub(super) fn gather(
        &self,
        element: Element,
        start: usize,
        offsets: &[i64],
        register: &mut [i64],
    ) {
        with_elements!(element, self.bytes, register[..offsets.len()], data, convert => {
            let data = &data[start..];
            for (value, &offset) in register.iter_mut().zip(offsets) {
                *value = convert(data[offset as usize]);
            }
        });
    }
}

#[inline(always)]
fn extremes<T: Copy + Ord + Into<i64>>(run: &[T], step: usize) -> [i64; 2] {
    let widen = |[least, greatest]: [T; 2], &x: &T| [least.min(x), greatest.max(x)];
    let found = match step {
        1 => run.iter().fold([run[0]; 2], widen),
        _ => run.iter().step_by(step).fold([run[0]; 2], widen),
    };
    found.map(Into::into)
}

#[inline(always)]
fn spread<S: Copy, T: Copy>(
    data: &[S],
    [query_step, key_step]: [usize; 2],
    patch: &Patch,
    out: &mut [T],
    convert: impl Fn(S) -> T,
) {
    /// Lines are short, and a loop of a known length needs no prologue.
    const GROUP: usize = 8;
    let (width, last_query) = (patch.width, patch.queries.len() - 1);
    let is_grouped = width.is_multiple_of(GROUP);
    if let [only] = out {
        *only = convert(data[0]);
    } else if query_step == 0 {
        for (key, line) in out.chunks_exact_mut(width).enumerate() {
            let value = convert(data[key * key_step]);
            let (groups, rest) = line.as_chunks_mut::<GROUP>();
            groups.iter_mut().for_each(|group| *group = [value; GROUP]);
            rest.fill(value);
        }
    } else if key_step == 0 && is_grouped {
        let groups = out.as_chunks_mut::<GROUP>().0;
        for first in 0..width / GROUP {
            let at = |lane: usize| (first * GROUP + lane).min(last_query) * query_step;
            let values = std::array::from_fn(|lane| convert(data[at(lane)]));
            groups[first..].iter_mut().step_by(width / GROUP).for_each(|group| *group = values);
        }
    } else {
        for (key, line) in out.chunks_exact_mut(width).enumerate() {
            for (lane, value) in line.iter_mut().enumerate() {
                *value = convert(data[key * key_step + lane.min(last_query) * query_step]);
            }
        }
    }
}

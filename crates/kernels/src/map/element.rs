//! How stored elements become `f32`, and back.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// A stored type. Integers can be read but not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F16,
    Bf16,
    Bool,
    U8,
    I8,
    I32,
    I64,
}

impl Element {
    #[inline(always)]
    pub(crate) fn bytes(self) -> usize {
        match self {
            Element::Bool | Element::U8 | Element::I8 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::F32 | Element::I32 => 4,
            Element::I64 => 8,
        }
    }

    /// Fills `out` from elements `stride` apart.
    #[inline(always)]
    pub(crate) fn read(self, from: &[u8], stride: usize, out: &mut [f32]) {
        let from = &from[..((out.len() - 1) * stride + 1) * self.bytes()];
        match self {
            Element::F32 => widen(from, stride, out, |x: f32| x),
            Element::F16 if stride == 1 => cast_slice::<u8, f16>(from).convert_to_f32_slice(out),
            Element::F16 => widen(from, stride, out, f16::to_f32),
            Element::Bf16 => widen(from, stride, out, |x: u16| f32::from_bits(u32::from(x) << 16)),
            Element::Bool => widen(from, stride, out, |x: u8| f32::from(x.min(1))),
            Element::U8 => widen(from, stride, out, |x: u8| x.into()),
            Element::I8 => widen(from, stride, out, |x: i8| x.into()),
            Element::I32 => widen(from, stride, out, |x: i32| x as f32),
            Element::I64 => widen(from, stride, out, |x: i64| x as f32),
        }
    }

    /// Fills `to` with as many elements as `values` has.
    #[inline(always)]
    pub(super) fn write(self, values: &[f32], to: &mut [u8]) {
        match self {
            Element::F32 => narrow(values, to, |x| x),
            Element::F16 => cast_slice_mut::<u8, f16>(to).convert_from_f32_slice(values),
            Element::Bf16 => narrow(values, to, bf16::from_f32),
            Element::Bool => narrow(values, to, |x| u8::from(x != 0.0)),
            _ => panic!("{self:?} cannot be written"),
        }
    }

    /// What writing `values` and reading them again gives.
    #[inline(always)]
    pub(crate) fn round(self, values: &[f32], out: &mut [f32]) {
        let mut stored = [0u32; 256];
        for (values, out) in values.chunks(stored.len()).zip(out.chunks_mut(stored.len())) {
            let stored = &mut cast_slice_mut(&mut stored)[..values.len() * self.bytes()];
            self.write(values, stored);
            self.read(stored, 1, out);
        }
    }
}

#[inline(always)]
fn widen<T: Pod>(from: &[u8], stride: usize, out: &mut [f32], convert: impl Fn(T) -> f32) {
    let from: &[T] = cast_slice(from);
    match stride {
        0 => out.fill(convert(from[0])),
        1 => {
            for (out, &x) in out.iter_mut().zip(from) {
                *out = convert(x);
            }
        }
        _ => {
            for (index, out) in out.iter_mut().enumerate() {
                *out = convert(from[index * stride]);
            }
        }
    }
}

#[inline(always)]
fn narrow<T: Pod>(values: &[f32], to: &mut [u8], convert: impl Fn(f32) -> T) {
    for (to, &value) in cast_slice_mut::<u8, T>(to).iter_mut().zip(values) {
        *to = convert(value);
    }
}

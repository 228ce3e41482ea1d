//! The element types that packed weights are stored in.

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::simd::Vector;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F32,
    Bf16,
    F16,
}

impl Format {
    #[inline(always)]
    pub(crate) fn bytes(self) -> usize {
        if self == Format::F32 { 4 } else { 2 }
    }

    /// Whether `value` survives a round trip through this format.
    #[inline(always)]
    pub(crate) fn holds(self, value: f32) -> bool {
        match self {
            Format::F32 => true,
            Format::Bf16 => value.to_bits() & 0xFFFF == 0,
            Format::F16 => {
                // The denormals of f16 are the multiples of 2^-24, which is the spacing of f32 just above one half.
                let size = value.abs();
                let on_grid = (size >= 0.5) | (size + 0.5 - 0.5 == size);
                (value.to_bits() & 0x1FFF == 0) & (size <= f16::MAX.to_f32_const()) & on_grid
            }
        }
    }

    /// Converts values that this 16-bit format holds.
    #[inline(always)]
    pub(crate) fn narrow(self, values: &[f32], out: &mut [u16]) {
        if self == Format::F16 {
            out.reinterpret_cast_mut::<f16>().convert_from_f32_slice(values);
        } else {
            for (bits, value) in out.iter_mut().zip(values) {
                *bits = (value.to_bits() >> 16) as u16;
            }
        }
    }

    /// Loads one vector, `index` elements after `start`.
    ///
    /// # Safety
    /// Those elements must be readable, and of this format.
    #[inline(always)]
    pub(crate) unsafe fn load<V: Vector>(self, start: *const u8, index: usize) -> V {
        // SAFETY: passed on from the caller.
        unsafe {
            match self {
                Format::F32 => V::load(start.cast::<f32>().add(index)),
                Format::Bf16 => V::load_bf16(start.cast::<u16>().add(index)),
                Format::F16 => V::load_f16(start.cast::<u16>().add(index)),
            }
        }
    }
}

/// Evaluates `$body` with `$constant` as the value of `$format`, compiling it once for each.
macro_rules! with_format {
    ($format:expr, $constant:ident => $body:expr) => {
        match $format {
            Format::F32 => {
                const $constant: Format = Format::F32;
                $body
            }
            Format::Bf16 => {
                const $constant: Format = Format::Bf16;
                $body
            }
            Format::F16 => {
                const $constant: Format = Format::F16;
                $body
            }
        }
    };
}
pub(crate) use with_format;

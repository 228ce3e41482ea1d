//! The element types that packed weights are stored in.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::simd::{MAX_LANES, Vector};

/// Adding this to a small number rounds it to an integer, which the low bits of the sum then hold.
const ROUNDER: f32 = (3 << 22) as f32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F32,
    Bf16,
    F16,
    I8,
}

impl Format {
    #[inline(always)]
    pub(crate) fn bytes(self) -> usize {
        match self {
            Format::F32 => 4,
            Format::Bf16 | Format::F16 => 2,
            Format::I8 => 1,
        }
    }

    /// Whether `value` survives a round trip through this format.
    #[inline(always)]
    pub(crate) fn holds(self, value: f32) -> bool {
        match self {
            Format::F32 => true,
            Format::Bf16 => value.to_bits() & 0xFFFF == 0,
            Format::I8 => (-128.0..=127.0).contains(&value) & (value + ROUNDER - ROUNDER == value),
            Format::F16 => {
                // The denormals of f16 are the multiples of 2^-24, which is the spacing of f32 just above one half.
                let size = value.abs();
                let on_grid = (size >= 0.5) | (size + 0.5 - 0.5 == size);
                (value.to_bits() & 0x1FFF == 0) & (size <= f16::MAX.to_f32_const()) & on_grid
            }
        }
    }

    /// Writes values that this format holds.
    ///
    /// # Safety
    /// `to` must be valid for writing as many elements of this format.
    #[inline(always)]
    pub(crate) unsafe fn store(self, values: &[f32], to: *mut u8) {
        // SAFETY: no more elements are written than there are values.
        unsafe {
            match self {
                Format::F32 => {
                    to.cast::<f32>().copy_from_nonoverlapping(values.as_ptr(), values.len())
                }
                Format::Bf16 => {
                    for (at, value) in values.iter().enumerate() {
                        to.cast::<u16>().add(at).write((value.to_bits() >> 16) as u16);
                    }
                }
                Format::F16 => {
                    to.write_bytes(0, 2 * values.len());
                    std::slice::from_raw_parts_mut(to.cast::<f16>(), values.len())
                        .convert_from_f32_slice(values);
                }
                Format::I8 => {
                    for (at, value) in values.iter().enumerate() {
                        to.add(at).write((value + ROUNDER).to_bits() as u8);
                    }
                }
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
                Format::I8 => {
                    // The compiler makes one widening load and one conversion of this.
                    let mut lanes = [0.0; MAX_LANES];
                    for (lane, value) in lanes[..V::LANES].iter_mut().enumerate() {
                        *value = start.cast::<i8>().add(index + lane).read().into();
                    }
                    V::read(&lanes)
                }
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
            Format::I8 => {
                const $constant: Format = Format::I8;
                $body
            }
        }
    };
}
pub(crate) use with_format;

//! Reads and writes runs of stored elements. Only this file knows how each dtype is stored.

use bytemuck::{Pod, cast};
use half::{bf16, f16};
use num_complex::Complex64;
use rushlight_backend::{View, ViewMut};
use rushlight_ir::DType;

use crate::float8;
use crate::walk::Run;
use crate::wide::Wide;

/// Calls a function whose one generic parameter is a dtype's size, to move elements as bytes.
macro_rules! by_width {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype.size() {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            _ => $function::<16>($($argument),*),
        }
    };
}
pub(crate) use by_width;

/// A [`Wide`] type, as something that the dtypes which widen to it can be read into.
pub trait Load: Wide {
    fn load(view: &View<'_>, run: Run, values: &mut [Self]);
}

impl Load for i64 {
    fn load(view: &View<'_>, run: Run, values: &mut [i64]) {
        let bytes = view.bytes;
        match view.shape.dtype {
            DType::Bool => read(bytes, run, values, |[byte]| (byte != 0).into()),
            DType::U8 => read(bytes, run, values, |[byte]| byte.into()),
            DType::I8 => read(bytes, run, values, |raw| i8::from_ne_bytes(raw).into()),
            DType::U16 => read(bytes, run, values, |raw| u16::from_ne_bytes(raw).into()),
            DType::I16 => read(bytes, run, values, |raw| i16::from_ne_bytes(raw).into()),
            DType::U32 => read(bytes, run, values, |raw| u32::from_ne_bytes(raw).into()),
            DType::I32 => read(bytes, run, values, |raw| i32::from_ne_bytes(raw).into()),
            _ => read(bytes, run, values, i64::from_ne_bytes),
        }
    }
}

impl Load for u64 {
    fn load(view: &View<'_>, run: Run, values: &mut [u64]) {
        i64::load(view, run, bytemuck::cast_slice_mut(values));
    }
}

impl Load for f64 {
    fn load(view: &View<'_>, run: Run, values: &mut [f64]) {
        let bytes = view.bytes;
        match view.shape.dtype {
            DType::F16 => read(bytes, run, values, |raw| f16::from_ne_bytes(raw).to_f32().into()),
            DType::BF16 => read(bytes, run, values, |raw| bf16::from_ne_bytes(raw).to_f32().into()),
            DType::F32 => read(bytes, run, values, |raw| f32::from_ne_bytes(raw).into()),
            DType::F64 => read(bytes, run, values, f64::from_ne_bytes),
            dtype => read(bytes, run, values, |[code]| float8::decode(dtype, code)),
        }
    }
}

impl Load for Complex64 {
    fn load(view: &View<'_>, run: Run, values: &mut [Complex64]) {
        fn join<P: Pod + Into<f64>, const WIDTH: usize>(raw: [u8; WIDTH]) -> Complex64 {
            let [real, imaginary]: [P; 2] = cast(raw);
            Complex64::new(real.into(), imaginary.into())
        }
        match view.shape.dtype {
            DType::C32 => read(view.bytes, run, values, join::<f16, 4>),
            DType::C64 => read(view.bytes, run, values, join::<f32, 8>),
            _ => read(view.bytes, run, values, join::<f64, 16>),
        }
    }
}

/// Casts values to the view's dtype, whichever it is. Narrow floats are rounded by way of f32.
pub fn store<T: Wide>(values: &[T], view: &mut ViewMut<'_>, run: Run) {
    use DType::*;
    let bytes = &mut *view.bytes;
    let parts = |value: T| [value.to_f32(), value.imaginary() as f32];
    match view.shape.dtype {
        Bool => write(values, bytes, run, |x| [u8::from(x != T::ZERO)]),
        U8 => write(values, bytes, run, |x| [x.to_i64() as u8]),
        I8 => write(values, bytes, run, |x| [x.to_i32() as u8]),
        U16 | I16 => write(values, bytes, run, |x| (x.to_i32() as u16).to_ne_bytes()),
        I32 => write(values, bytes, run, |x| x.to_i32().to_ne_bytes()),
        U32 => write(values, bytes, run, |x| (x.to_i64() as u32).to_ne_bytes()),
        U64 => write(values, bytes, run, |x| x.to_u64().to_ne_bytes()),
        I64 => write(values, bytes, run, |x| x.to_i64().to_ne_bytes()),
        dtype @ (F8E4M3Fn | F8E5M2 | F8E4M3Fnuz | F8E5M2Fnuz | F8E8M0Fnu) => {
            write(values, bytes, run, |x| [float8::encode(dtype, x.to_f32())]);
        }
        F16 => write(values, bytes, run, |x| f16::from_f32(x.to_f32()).to_ne_bytes()),
        BF16 => write(values, bytes, run, |x| bf16::from_f32(x.to_f32()).to_ne_bytes()),
        F32 => write(values, bytes, run, |x| x.to_f32().to_ne_bytes()),
        F64 => write(values, bytes, run, |x| x.to_f64().to_ne_bytes()),
        C32 => write::<T, 4>(values, bytes, run, |x| cast(parts(x).map(f16::from_f32))),
        C64 => write::<T, 8>(values, bytes, run, |x| cast(parts(x))),
        C128 => write::<T, 16>(values, bytes, run, |x| cast([x.to_f64(), x.imaginary()])),
    }
}

/// Copies `length` elements, which is at least one, bit for bit.
#[inline]
pub fn copy_run<E: Copy>(source: &[E], from: Run, target: &mut [E], to: Run, length: usize) {
    match (from.stride, to.stride) {
        (1, 1) => target[to.start..][..length].copy_from_slice(&source[from.start..][..length]),
        (0, 1) => target[to.start..][..length].fill(source[from.start]),
        _ => (0..length).for_each(|index| target[to.at(index)] = source[from.at(index)]),
    }
}

#[inline]
fn read<T: Copy, const WIDTH: usize>(
    bytes: &[u8],
    run: Run,
    values: &mut [T],
    widen: impl Fn([u8; WIDTH]) -> T,
) {
    let (elements, length) = (bytes.as_chunks().0, values.len());
    match run.stride {
        _ if length == 0 => {}
        0 => values.fill(widen(elements[run.start])),
        1 => {
            let pairs = values.iter_mut().zip(&elements[run.start..][..length]);
            pairs.for_each(|(value, &element)| *value = widen(element));
        }
        _ => (0..length).for_each(|index| values[index] = widen(elements[run.at(index)])),
    }
}

#[inline]
fn write<T: Copy, const WIDTH: usize>(
    values: &[T],
    bytes: &mut [u8],
    run: Run,
    narrow: impl Fn(T) -> [u8; WIDTH],
) {
    let elements = bytes.as_chunks_mut().0;
    if run.stride == 1 {
        let pairs = elements[run.start..][..values.len()].iter_mut().zip(values);
        pairs.for_each(|(element, &value)| *element = narrow(value));
    } else {
        (0..values.len()).for_each(|index| elements[run.at(index)] = narrow(values[index]));
    }
}

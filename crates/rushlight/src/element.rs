//! The Rust types that tensors hold.

use bytemuck::{Pod, Zeroable};

use crate::DType;

/// A Rust type that stands for a [`DType`]. It cannot be implemented outside this crate.
pub trait Element: sealed::Bytes + Copy + 'static {
    /// The dtype of tensors of this type.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    pub trait Bytes: Sized {
        fn to_bytes(values: &[Self]) -> &[u8];
        /// `None` unless every bit pattern is a value.
        fn to_bytes_mut(values: &mut [Self]) -> Option<&mut [u8]>;
        fn from_bytes(bytes: &[u8]) -> Option<&[Self]>;
        /// `None` unless every bit pattern is a value.
        fn from_bytes_mut(bytes: &mut [u8]) -> Option<&mut [Self]>;
    }
}

macro_rules! half_type {
    ($(#[$doc:meta])* $name:ident, $inner:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name($inner);

        impl $name {
            /// The nearest value, with ties going to the even one.
            pub fn from_f32(value: f32) -> Self {
                Self(<$inner>::from_f32(value))
            }

            /// The same value.
            pub fn to_f32(self) -> f32 {
                self.0.to_f32()
            }

            /// The value with this representation.
            pub fn from_bits(bits: u16) -> Self {
                Self(<$inner>::from_bits(bits))
            }

            /// The representation.
            pub fn to_bits(self) -> u16 {
                self.0.to_bits()
            }
        }
    };
}

half_type!(
    /// An IEEE half-precision float.
    F16, half::f16
);
half_type!(
    /// A bfloat16: the upper half of a float32.
    BF16, half::bf16
);

/// A complex number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Complex<T>([T; 2]);

impl<T: Copy> Complex<T> {
    /// Joins a real and an imaginary part.
    pub fn new(real: T, imaginary: T) -> Self {
        Complex([real, imaginary])
    }

    /// The real part.
    pub fn real(self) -> T {
        self.0[0]
    }

    /// The imaginary part.
    pub fn imaginary(self) -> T {
        self.0[1]
    }
}

macro_rules! elements {
    ($($type:ty => $dtype:ident,)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Bytes for $type {
            fn to_bytes(values: &[Self]) -> &[u8] {
                bytemuck::cast_slice(values)
            }

            fn to_bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(values))
            }

            #[inline]
            fn from_bytes(bytes: &[u8]) -> Option<&[Self]> {
                if bytes.is_empty() { Some(&[]) } else { bytemuck::try_cast_slice(bytes).ok() }
            }

            #[inline]
            fn from_bytes_mut(bytes: &mut [u8]) -> Option<&mut [Self]> {
                match bytes {
                    [] => Some(&mut []),
                    _ => bytemuck::try_cast_slice_mut(bytes).ok(),
                }
            }
        }
    )*};
}

elements! {
    u8 => U8,
    i8 => I8,
    u16 => U16,
    i16 => I16,
    u32 => U32,
    i32 => I32,
    u64 => U64,
    i64 => I64,
    F16 => F16,
    BF16 => BF16,
    f32 => F32,
    f64 => F64,
    Complex<F16> => C32,
    Complex<f32> => C64,
    Complex<f64> => C128,
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn to_bytes(values: &[bool]) -> &[u8] {
        bytemuck::cast_slice(values)
    }

    fn to_bytes_mut(_: &mut [bool]) -> Option<&mut [u8]> {
        None
    }

    fn from_bytes(bytes: &[u8]) -> Option<&[bool]> {
        bytemuck::checked::try_cast_slice(bytes).ok()
    }

    fn from_bytes_mut(_: &mut [u8]) -> Option<&mut [bool]> {
        None
    }
}

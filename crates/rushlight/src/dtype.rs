//! Element types, as callers name them.

use std::fmt;

use rushlight_ir as ir;

macro_rules! dtypes {
    ($($name:ident $pytorch:literal,)*) => {
        /// The type of a tensor's elements. It prints as PyTorch names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`torch.", $pytorch, "`")] $name,)*
        }

        impl DType {
            pub(crate) fn inner(self) -> ir::DType {
                match self {
                    $(DType::$name => ir::DType::$name,)*
                }
            }

            pub(crate) fn of(dtype: ir::DType) -> DType {
                match dtype {
                    $(ir::DType::$name => DType::$name,)*
                }
            }
        }
    };
}

dtypes! {
    Bool "bool",
    U8 "uint8",
    I8 "int8",
    U16 "uint16",
    I16 "int16",
    U32 "uint32",
    I32 "int32",
    U64 "uint64",
    I64 "int64",
    F8E4M3Fn "float8_e4m3fn",
    F8E5M2 "float8_e5m2",
    F8E4M3Fnuz "float8_e4m3fnuz",
    F8E5M2Fnuz "float8_e5m2fnuz",
    F8E8M0Fnu "float8_e8m0fnu",
    F16 "float16",
    BF16 "bfloat16",
    F32 "float32",
    F64 "float64",
    C32 "complex32",
    C64 "complex64",
    C128 "complex128",
}

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        self.inner().size()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.inner().name())
    }
}

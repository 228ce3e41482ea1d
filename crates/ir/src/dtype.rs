//! Element types.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F8E4M3Fn,
    F8E5M2,
    F8E4M3Fnuz,
    F8E5M2Fnuz,
    F8E8M0Fnu,
    F16,
    BF16,
    F32,
    F64,
    C32,
    C64,
    C128,
}

/// The families of dtypes, in the order in which promotion ranks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Bool,
    Integer,
    Float,
    Complex,
}

impl Category {
    /// The dtype that holds a Python scalar of this category.
    pub fn widest(self) -> DType {
        match self {
            Category::Bool => DType::Bool,
            Category::Integer => DType::I64,
            Category::Float => DType::F64,
            Category::Complex => DType::C128,
        }
    }
}

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        use DType::*;
        match self {
            Bool | U8 | I8 | F8E4M3Fn | F8E5M2 | F8E4M3Fnuz | F8E5M2Fnuz | F8E8M0Fnu => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 | C32 => 4,
            U64 | I64 | F64 | C64 => 8,
            C128 => 16,
        }
    }

    pub fn category(self) -> Category {
        use DType::*;
        match self {
            Bool => Category::Bool,
            U8 | I8 | U16 | I16 | U32 | I32 | U64 | I64 => Category::Integer,
            C32 | C64 | C128 => Category::Complex,
            _ => Category::Float,
        }
    }

    pub fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    pub fn is_complex(self) -> bool {
        self.category() == Category::Complex
    }

    /// True for integers and booleans.
    pub fn is_integral(self) -> bool {
        self.category() <= Category::Integer
    }

    pub fn is_float8(self) -> bool {
        self.is_float() && self.size() == 1
    }

    /// The dtype that arithmetic is carried out in: narrow floats are widened.
    pub fn compute(self) -> DType {
        match self {
            DType::C32 => DType::C64,
            _ if self.is_float() && self.size() < 4 => DType::F32,
            _ => self,
        }
    }

    /// The dtype of one part of a complex number; any other dtype is returned as it is.
    pub fn real(self) -> DType {
        match self {
            DType::C32 => DType::F16,
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            _ => self,
        }
    }

    /// The narrowest complex dtype that holds this one.
    pub fn complex(self) -> DType {
        match self.real() {
            DType::F16 => DType::C32,
            DType::F64 => DType::C128,
            _ => DType::C64,
        }
    }

    /// The smallest and largest value of an integral dtype.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self {
            DType::Bool => Some((0, 1)),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => Some((0, (1 << bits) - 1)),
            _ if self.is_integral() => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            _ => None,
        }
    }

    /// PyTorch's name.
    pub fn name(self) -> &'static str {
        use DType::*;
        match self {
            Bool => "bool",
            U8 => "uint8",
            I8 => "int8",
            U16 => "uint16",
            I16 => "int16",
            U32 => "uint32",
            I32 => "int32",
            U64 => "uint64",
            I64 => "int64",
            F8E4M3Fn => "float8_e4m3fn",
            F8E5M2 => "float8_e5m2",
            F8E4M3Fnuz => "float8_e4m3fnuz",
            F8E5M2Fnuz => "float8_e5m2fnuz",
            F8E8M0Fnu => "float8_e8m0fnu",
            F16 => "float16",
            BF16 => "bfloat16",
            F32 => "float32",
            F64 => "float64",
            C32 => "complex32",
            C64 => "complex64",
            C128 => "complex128",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

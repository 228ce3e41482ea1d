//! How dtypes, literals and scalar functions are spelt in source.

use rushlight_ir::{DType, Function, Reduction};

/// `None` for the dtypes that stay on the CPU.
pub fn type_name(dtype: DType) -> Option<&'static str> {
    use DType::*;
    Some(match dtype {
        Bool => "bool",
        U8 => "u8",
        I8 => "i8",
        I16 => "i16",
        I32 => "i32",
        I64 => "i64",
        F16 => "f16",
        BF16 => "bf16",
        F32 => "float",
        F64 => "double",
        _ => return None,
    })
}

pub fn name_of(dtype: DType) -> &'static str {
    type_name(dtype).expect("the backend takes no other dtype")
}

/// The type that arithmetic on a dtype is done in.
pub fn wide_name(dtype: DType) -> &'static str {
    if dtype.is_integral() { "i64" } else { name_of(dtype.compute()) }
}

pub fn literal(bits: u64, dtype: DType) -> String {
    match dtype {
        DType::F32 => format!("__uint_as_float({bits:#x}u)"),
        DType::F64 => format!("__longlong_as_double({bits:#x}ULL)"),
        DType::F16 | DType::BF16 => format!("{}{{{bits:#x}}}", name_of(dtype)),
        _ => format!("{}({bits:#x}ULL)", name_of(dtype)),
    }
}

/// What reducing nothing gives, in the wide type.
pub fn identity(reduction: Reduction, dtype: DType) -> String {
    let wide = wide_name(dtype);
    match (reduction, dtype.integer_range()) {
        (Reduction::Sum, _) => format!("{wide}(0)"),
        (Reduction::Product, _) => format!("{wide}(1)"),
        (Reduction::Max, None) => format!("-infinity<{wide}>()"),
        (Reduction::Min, None) => format!("infinity<{wide}>()"),
        (Reduction::Max, Some((lowest, _))) => literal(lowest as u64, DType::I64),
        (Reduction::Min, Some((_, highest))) => literal(highest as u64, DType::I64),
    }
}

/// An expression of wide arguments, for which `X` and `Y` stand. `None` for the functions that
/// stay on the CPU, and for `Select`, which needs no arithmetic.
pub fn expression(function: Function, dtype: DType) -> Option<&'static str> {
    use Function::*;
    Some(match function {
        Neg => "negated(X)",
        Abs => "magnitude(X)",
        Sign => "sign(X)",
        Floor => "floor(X)",
        Ceil => "ceil(X)",
        Trunc => "trunc(X)",
        Round => "rint(X)",
        Sqrt => "sqrt(X)",
        Rsqrt => "1 / sqrt(X)",
        Exp => "exp(X)",
        Exp2 => "exp2(X)",
        Expm1 => "expm1(X)",
        Log => "log(X)",
        Log1p => "log1p(X)",
        Log2 => "log2(X)",
        Log10 => "log10(X)",
        Sin => "sin(X)",
        Cos => "cos(X)",
        Tan => "tan(X)",
        Asin => "asin(X)",
        Acos => "acos(X)",
        Atan => "atan(X)",
        Sinh => "sinh(X)",
        Cosh => "cosh(X)",
        Tanh => "tanh(X)",
        Asinh => "asinh(X)",
        Acosh => "acosh(X)",
        Atanh => "atanh(X)",
        Sigmoid => "sigmoid(X)",
        Erf => "erf(X)",
        Erfc => "erfc(X)",
        Lgamma => "lgamma(X)",
        Gelu => "gelu(X)",
        GeluTanh => "gelu_tanh(X)",
        Silu => "silu(X)",
        HardSwish => "hard_swish(X)",
        HardSigmoid => "hard_sigmoid(X)",
        Exponent => "exponent_of(X)",
        SignBit => "has_sign_bit(X)",
        Not if dtype == DType::Bool => "!X",
        Not => "~X",
        Add => "plus(X, Y)",
        Sub => "minus(X, Y)",
        Mul => "times(X, Y)",
        Div => "quotient(X, Y)",
        FloorDiv => "floor_quotient(X, Y)",
        Remainder => "modulo(X, Y)",
        Fmod => "rest(X, Y)",
        Pow => "power(X, Y)",
        Max => "larger(X, Y)",
        Min => "smaller(X, Y)",
        Atan2 => "atan2(X, Y)",
        Hypot => "hypot(X, Y)",
        CopySign => "copysign(X, Y)",
        Ldexp => "scaled_by_power_of_two(X, Y)",
        Gcd => "common_divisor(X, Y)",
        And => "X & Y",
        Or => "X | Y",
        Xor => "X ^ Y",
        ShiftLeft => "shifted_left(X, Y)",
        ShiftRight => "shifted_right(X, Y)",
        Eq => "X == Y",
        Ne => "X != Y",
        Lt => "X < Y",
        Le => "X <= Y",
        _ => return None,
    })
}

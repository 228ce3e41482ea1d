//! The scalar functions that elementwise nodes apply.

use crate::{Category, DType};

/// The dtypes that a function takes.
#[derive(Clone, Copy)]
enum Domain {
    Any,
    /// Everything but complex numbers.
    Ordered,
    Integral,
    Real,
    /// Real and complex floats.
    Inexact,
    Complex,
}

/// The dtype that a function gives.
#[derive(Clone, Copy)]
enum Gives {
    Same,
    Bool,
    RealPart,
    Complex,
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($arity:literal, $domain:ident) -> $gives:ident;)*) => {
        /// A function of scalars of one dtype. Integers wrap. Narrow floats are computed in a wider
        /// type and rounded once. On booleans, any result other than zero is true.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $name,)*
        }

        impl Function {
            pub const ALL: &[Function] = &[$(Function::$name,)*];

            fn signature(self) -> (usize, Domain, Gives) {
                match self {
                    $(Function::$name => ($arity, Domain::$domain, Gives::$gives),)*
                }
            }
        }
    };
}

functions! {
    Neg(1, Any) -> Same;
    Abs(1, Any) -> RealPart;
    /// Zero for NaN.
    Sign(1, Ordered) -> Same;
    Floor(1, Real) -> Same;
    Ceil(1, Real) -> Same;
    Trunc(1, Real) -> Same;
    /// Ties go to the even neighbour.
    Round(1, Real) -> Same;
    Sqrt(1, Inexact) -> Same;
    Rsqrt(1, Inexact) -> Same;
    Exp(1, Inexact) -> Same;
    Exp2(1, Inexact) -> Same;
    Expm1(1, Inexact) -> Same;
    Log(1, Inexact) -> Same;
    Log1p(1, Inexact) -> Same;
    Log2(1, Inexact) -> Same;
    Log10(1, Inexact) -> Same;
    Sin(1, Inexact) -> Same;
    Cos(1, Inexact) -> Same;
    Tan(1, Inexact) -> Same;
    Asin(1, Inexact) -> Same;
    Acos(1, Inexact) -> Same;
    Atan(1, Inexact) -> Same;
    Sinh(1, Inexact) -> Same;
    Cosh(1, Inexact) -> Same;
    Tanh(1, Inexact) -> Same;
    Asinh(1, Inexact) -> Same;
    Acosh(1, Inexact) -> Same;
    Atanh(1, Inexact) -> Same;
    Sigmoid(1, Inexact) -> Same;
    Erf(1, Real) -> Same;
    Erfc(1, Real) -> Same;
    Lgamma(1, Real) -> Same;
    /// `exp(x²) erfc(x)`.
    Erfcx(1, Real) -> Same;
    ErfInverse(1, Real) -> Same;
    /// The logarithm of the standard normal distribution function.
    LogNdtr(1, Real) -> Same;
    /// The quantile of the standard normal distribution.
    Ndtri(1, Real) -> Same;
    Digamma(1, Real) -> Same;
    BesselJ0(1, Real) -> Same;
    BesselJ1(1, Real) -> Same;
    BesselY0(1, Real) -> Same;
    BesselY1(1, Real) -> Same;
    /// The modified Bessel functions of the first kind come scaled by `exp(-|x|)`.
    ScaledBesselI0(1, Real) -> Same;
    ScaledBesselI1(1, Real) -> Same;
    /// Those of the second kind come scaled by `exp(x)`.
    ScaledBesselK0(1, Real) -> Same;
    ScaledBesselK1(1, Real) -> Same;
    AiryAi(1, Real) -> Same;
    Gelu(1, Real) -> Same;
    GeluTanh(1, Real) -> Same;
    Silu(1, Real) -> Same;
    HardSwish(1, Real) -> Same;
    HardSigmoid(1, Real) -> Same;
    /// The power of two that leaves a magnitude in `[0.5, 1)`; zero if none does.
    Exponent(1, Real) -> Same;
    SignBit(1, Real) -> Bool;
    /// Bitwise on integers, logical on booleans.
    Not(1, Integral) -> Same;
    RealPart(1, Complex) -> RealPart;
    ImaginaryPart(1, Complex) -> RealPart;

    Add(2, Any) -> Same;
    Sub(2, Any) -> Same;
    Mul(2, Any) -> Same;
    /// Integers round toward zero, and their division by zero is an error.
    Div(2, Any) -> Same;
    /// Python's `//`.
    FloorDiv(2, Ordered) -> Same;
    /// Takes the divisor's sign, as Python's `%`.
    Remainder(2, Ordered) -> Same;
    /// Takes the dividend's sign, as C's `%`.
    Fmod(2, Ordered) -> Same;
    /// An integer to a negative power is 0, unless it is 1 or -1.
    Pow(2, Any) -> Same;
    /// NaN if either is.
    Max(2, Ordered) -> Same;
    /// NaN if either is.
    Min(2, Ordered) -> Same;
    Atan2(2, Real) -> Same;
    Hypot(2, Real) -> Same;
    CopySign(2, Real) -> Same;
    /// Scales by two to an integer power, which need not be representable itself.
    Ldexp(2, Real) -> Same;
    /// Hurwitz's, with the exponent first.
    Zeta(2, Real) -> Same;
    /// The regularised incomplete gamma functions take the shape first.
    LowerGamma(2, Real) -> Same;
    UpperGamma(2, Real) -> Same;
    /// Polynomials take the degree second. It is truncated, and a negative one gives zero.
    ChebyshevT(2, Real) -> Same;
    ChebyshevU(2, Real) -> Same;
    ChebyshevV(2, Real) -> Same;
    ChebyshevW(2, Real) -> Same;
    HermiteH(2, Real) -> Same;
    HermiteHe(2, Real) -> Same;
    Laguerre(2, Real) -> Same;
    Legendre(2, Real) -> Same;
    Gcd(2, Integral) -> Same;
    And(2, Integral) -> Same;
    Or(2, Integral) -> Same;
    Xor(2, Integral) -> Same;
    /// A shift that is negative or not below the width gives 0.
    ShiftLeft(2, Integral) -> Same;
    /// A shift that is negative or not below the width leaves only the sign.
    ShiftRight(2, Integral) -> Same;
    Eq(2, Any) -> Bool;
    Ne(2, Any) -> Bool;
    Lt(2, Ordered) -> Bool;
    Le(2, Ordered) -> Bool;
    /// Joins a real and an imaginary part.
    Complex(2, Real) -> Complex;

    /// The second argument where the first, a boolean, is true; else the third.
    Select(3, Any) -> Same;
}

impl Function {
    pub fn arity(self) -> usize {
        self.signature().0
    }

    /// The result's dtype, or `None` if the function does not take such arguments.
    pub fn result(self, arguments: &[DType]) -> Option<DType> {
        let (arity, domain, gives) = self.signature();
        let values = match (self, arguments) {
            (Function::Select, [DType::Bool, values @ ..]) => values,
            (Function::Select, _) => return None,
            _ => arguments,
        };
        let dtype = *values.first()?;
        let takes = match domain {
            Domain::Any => true,
            Domain::Ordered => !dtype.is_complex(),
            Domain::Integral => dtype.is_integral(),
            Domain::Real => dtype.is_float(),
            Domain::Inexact => dtype.category() >= Category::Float,
            Domain::Complex => dtype.is_complex(),
        };
        let valid = takes && arguments.len() == arity && values.iter().all(|&value| value == dtype);
        valid.then(|| match gives {
            Gives::Same => dtype,
            Gives::Bool => DType::Bool,
            Gives::RealPart => dtype.real(),
            Gives::Complex => dtype.complex(),
        })
    }
}

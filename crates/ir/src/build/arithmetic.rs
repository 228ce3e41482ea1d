//! Elementwise work, with broadcasting. Dtypes are never promoted.

use super::{Builder, Var};
use crate::{DType, Expr, Function, Op, Size, Type};

/// A tensor, or a scalar that takes the dtype of the tensor beside it.
pub trait IntoVar<'b> {
    fn beside(self, other: Var<'b>) -> Var<'b>;
}

impl<'b> IntoVar<'b> for Var<'b> {
    fn beside(self, _: Var<'b>) -> Var<'b> {
        self
    }
}

impl<'b, T: Into<Expr>> IntoVar<'b> for T {
    fn beside(self, other: Var<'b>) -> Var<'b> {
        other.builder.scalar(other.dtype(), self)
    }
}

impl Builder {
    /// The shape that all of `shapes` broadcast to. Sizes that differ only in form are required
    /// to be equal at run time.
    pub fn broadcast_shapes(&self, shapes: &[Vec<Size>]) -> Vec<Size> {
        let mut result = vec![Size::ONE; shapes.iter().map(Vec::len).max().unwrap_or(0)];
        for shape in shapes {
            for (joint, size) in result.iter_mut().rev().zip(shape.iter().rev()) {
                if !joint.is(1) && !size.is(1) {
                    self.require_equal(joint, size);
                }
                if joint.is(1) || size.known().is_some_and(|size| size != 1) {
                    *joint = size.clone();
                }
            }
        }
        result
    }

    pub fn broadcast<'b>(&'b self, inputs: &[Var<'b>]) -> Vec<Var<'b>> {
        let shape =
            self.broadcast_shapes(&Vec::from_iter(inputs.iter().map(|input| input.shape())));
        inputs.iter().map(|input| input.expand(&shape)).collect()
    }

    pub fn elementwise<'b>(&'b self, function: Function, inputs: &[Var<'b>]) -> Var<'b> {
        let inputs = self.broadcast(inputs);
        let dtypes = Vec::from_iter(inputs.iter().map(|input| input.dtype()));
        let dtype = function.result(&dtypes).unwrap_or(DType::Bool);
        let shape = inputs.first().map(|input| input.shape()).unwrap_or_default();
        self.op(Op::Elementwise(function), &inputs, Type { dtype, shape })
    }
}

macro_rules! methods {
    (unary: $($unary:ident $unary_function:ident),*; binary: $($binary:ident $binary_function:ident),*) => {
        $(pub fn $unary(self) -> Var<'b> {
            self.unary(Function::$unary_function)
        })*
        $(pub fn $binary(self, other: impl IntoVar<'b>) -> Var<'b> {
            self.binary(Function::$binary_function, other)
        })*
    };
}

impl<'b> Var<'b> {
    pub fn cast(self, dtype: DType) -> Var<'b> {
        if dtype == self.dtype() {
            return self;
        }
        self.builder.op(Op::Cast, &[self], Type { dtype, shape: self.shape() })
    }

    /// Cast to the dtype that arithmetic on it is carried out in.
    pub fn widened(self) -> Var<'b> {
        self.cast(self.dtype().compute())
    }

    /// A 0-d tensor of this one's dtype.
    pub fn scalar(self, value: impl Into<Expr>) -> Var<'b> {
        self.builder.scalar(self.dtype(), value)
    }

    /// A tensor of this one's type.
    pub fn filled(self, value: impl Into<Expr>) -> Var<'b> {
        self.scalar(value).expand(&self.shape())
    }

    pub fn unary(self, function: Function) -> Var<'b> {
        self.builder.elementwise(function, &[self])
    }

    pub fn binary(self, function: Function, other: impl IntoVar<'b>) -> Var<'b> {
        self.builder.elementwise(function, &[self, other.beside(self)])
    }

    methods! {
        unary: abs Abs, exp Exp, log Log, log1p Log1p, expm1 Expm1, sqrt Sqrt, rsqrt Rsqrt, tanh Tanh,
            sigmoid Sigmoid, floor Floor, ceil Ceil, sin Sin, cos Cos;
        binary: maximum Max, minimum Min, pow Pow, floor_div FloorDiv, remainder Remainder,
            equals Eq, differs Ne, lt Lt, le Le
    }

    pub fn gt(self, other: impl IntoVar<'b>) -> Var<'b> {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl IntoVar<'b>) -> Var<'b> {
        other.beside(self).le(self)
    }

    pub fn is_nan(self) -> Var<'b> {
        self.differs(self)
    }

    /// For real floats.
    pub fn is_infinite(self) -> Var<'b> {
        self.abs().equals(f64::INFINITY)
    }

    /// The real part, which is all of a real tensor.
    pub fn real(self) -> Var<'b> {
        if self.dtype().is_complex() { self.unary(Function::RealPart) } else { self }
    }

    /// The imaginary part, which is zero for a real tensor.
    pub fn imaginary(self) -> Var<'b> {
        if self.dtype().is_complex() { self.unary(Function::ImaginaryPart) } else { self.filled(0) }
    }

    /// The complex conjugate, which is a real tensor itself.
    pub fn conjugate(self) -> Var<'b> {
        match self.dtype().is_complex() {
            true => self.real().binary(Function::Complex, -self.imaginary()),
            false => self,
        }
    }

    /// Applies `change` to a real tensor, or to each part of a complex one.
    pub fn map_parts(self, change: impl Fn(Var<'b>) -> Var<'b>) -> Var<'b> {
        match self.dtype().is_complex() {
            true => change(self.real()).binary(Function::Complex, change(self.imaginary())),
            false => change(self),
        }
    }

    pub fn square(self) -> Var<'b> {
        self * self
    }

    pub fn reciprocal(self) -> Var<'b> {
        self.scalar(1) / self
    }

    /// This where `condition` holds, and `otherwise` elsewhere.
    pub fn where_(self, condition: Var<'b>, otherwise: impl IntoVar<'b>) -> Var<'b> {
        self.builder.elementwise(Function::Select, &[condition, self, otherwise.beside(self)])
    }

    /// `replacement` where `condition` holds, and this elsewhere.
    pub fn replace(self, condition: Var<'b>, replacement: impl IntoVar<'b>) -> Var<'b> {
        replacement.beside(self).where_(condition, self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        impl<'b, T: IntoVar<'b>> std::ops::$trait<T> for Var<'b> {
            type Output = Var<'b>;
            fn $method(self, other: T) -> Var<'b> {
                self.binary(Function::$function, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl<'b> std::ops::Neg for Var<'b> {
    type Output = Var<'b>;
    fn neg(self) -> Var<'b> {
        self.unary(Function::Neg)
    }
}

impl<'b> std::ops::Not for Var<'b> {
    type Output = Var<'b>;
    fn not(self) -> Var<'b> {
        self.unary(Function::Not)
    }
}

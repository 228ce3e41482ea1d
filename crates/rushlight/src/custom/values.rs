//! The Rust types of arguments and results.

use std::ops::Range;

use rushlight_custom::Value;
use rushlight_ir as ir;

use super::Call;
use crate::{DType, Error, Result, Tensor, TensorView};

/// A `Scalar` of a schema.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Number {
    /// Python's `bool`
    Bool(bool),
    /// Python's `int`
    Int(i64),
    /// Python's `float`
    Float(f64),
    /// A real and an imaginary part.
    Complex(f64, f64),
}

/// A `Device` of a schema, by the name that the file records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device<'a>(pub &'a str);

mod sealed {
    pub trait Sealed {}
}

/// A type that an argument can be read as: [`TensorView`], `i64`, `f64`, `bool`, `&str`, [`Number`],
/// [`DType`], [`Device`], and an `Option` or `Vec` of those. Only a `Vec` allocates.
pub trait Parameter: sealed::Sealed {
    /// The same type, borrowing from a call.
    type Borrowed<'a>;
    #[doc(hidden)]
    fn schema_type() -> String;
    #[doc(hidden)]
    fn read<'a>(call: &Call<'a>, value: Value<'a>) -> Result<Option<Self::Borrowed<'a>>>;
}

macro_rules! parameters {
    ($($ty:ty as $borrowed:ty, $name:literal: |$call:pat_param, $value:pat_param| $read:expr;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Parameter for $ty {
            type Borrowed<'a> = $borrowed;

            fn schema_type() -> String {
                $name.into()
            }

            #[inline]
            fn read<'a>($call: &Call<'a>, value: Value<'a>) -> Result<Option<$borrowed>> {
                Ok(if let $value = value { $read } else { None })
            }
        }
    )*};
}

parameters! {
    TensorView<'_> as TensorView<'a>, "Tensor": |call, Value::Tensor(own)| Some(call.view(&own)?);
    i64 as i64, "SymInt": |_, Value::Number(own)| own.as_int();
    f64 as f64, "float": |_, Value::Number(own)| {
        (own.category() != ir::Category::Complex).then(|| own.to_f64())
    };
    bool as bool, "bool": |_, Value::Number(own)| own.as_int().map(|own| own != 0);
    &str as &'a str, "str": |_, Value::Text(own)| own.to_str().ok();
    Device<'_> as Device<'a>, "Device": |_, Value::Text(own)| own.to_str().ok().map(Device);
    DType as DType, "ScalarType": |_, Value::DType(own)| Some(DType::of(own));
    Number as Number, "Scalar": |_, Value::Number(own)| Some(match own {
        ir::Number::Bool(value) => Number::Bool(value),
        ir::Number::Int(value) => Number::Int(value),
        ir::Number::Float(value) => Number::Float(value),
        ir::Number::Complex(real, imaginary) => Number::Complex(real, imaginary),
    });
}

impl<T> sealed::Sealed for Option<T> {}

impl<T: Parameter> Parameter for Option<T> {
    type Borrowed<'a> = Option<T::Borrowed<'a>>;

    fn schema_type() -> String {
        T::schema_type() + "?"
    }

    #[inline]
    fn read<'a>(call: &Call<'a>, value: Value<'a>) -> Result<Option<Self::Borrowed<'a>>> {
        Ok(if let Value::None = value { Some(None) } else { T::read(call, value)?.map(Some) })
    }
}

impl<T> sealed::Sealed for Vec<T> {}

impl<T: Parameter> Parameter for Vec<T> {
    type Borrowed<'a> = Vec<T::Borrowed<'a>>;

    fn schema_type() -> String {
        T::schema_type() + "[]"
    }

    fn read<'a>(call: &Call<'a>, value: Value<'a>) -> Result<Option<Self::Borrowed<'a>>> {
        let Value::List(items) = value else { return Ok(None) };
        items.iter().map(|item| T::read(call, call.0.value(item))).collect()
    }
}

/// For each of a schema's returns that is left, the positions of its results.
type Returns<'r> = &'r mut dyn Iterator<Item = Range<usize>>;

/// What a kernel can return: a [`Tensor`], an `Option` or `Vec` of them, `i64`, `f64`, `bool`,
/// [`Number`], or a tuple of up to six of those.
pub trait Results: sealed::Sealed {
    #[doc(hidden)]
    fn schema_type() -> String;
    #[doc(hidden)]
    fn give(self, call: &Call<'_>, returns: Returns<'_>) -> Result<()>;
}

/// The positions for a return of `count` results.
fn next(returns: Returns<'_>, count: usize) -> Result<Range<usize>> {
    match returns.next() {
        Some(positions) if positions.len() == count => Ok(positions),
        Some(positions) => Err(Error::input(format!(
            "it gave {count} results where the file records {}",
            positions.len()
        ))),
        None => Err(Error::input("it gave more results than its schema has")),
    }
}

impl sealed::Sealed for Tensor {}

impl Results for Vec<Tensor> {
    fn schema_type() -> String {
        "Tensor[]".into()
    }

    fn give(self, call: &Call<'_>, returns: Returns<'_>) -> Result<()> {
        next(returns, self.len())?.zip(self).try_for_each(|(index, tensor)| {
            let fill = |bytes: &mut [u8]| bytes.copy_from_slice(tensor.as_bytes());
            call.0.give(index, tensor.dtype().inner(), tensor.shape(), fill).map_err(Error::input)
        })
    }
}

impl Results for Tensor {
    fn schema_type() -> String {
        "Tensor".into()
    }

    fn give(self, call: &Call<'_>, returns: Returns<'_>) -> Result<()> {
        vec![self].give(call, returns)
    }
}

impl Results for Option<Tensor> {
    fn schema_type() -> String {
        "Tensor?".into()
    }

    fn give(self, call: &Call<'_>, returns: Returns<'_>) -> Result<()> {
        match self {
            Some(tensor) => tensor.give(call, returns),
            None => call.0.give_none(next(returns, 1)?.start).map_err(Error::input),
        }
    }
}

macro_rules! numbers {
    ($($ty:ty: |$value:ident| $number:expr;)*) => {$(
        impl Results for $ty {
            fn schema_type() -> String {
                <$ty as Parameter>::schema_type()
            }

            fn give(self, call: &Call<'_>, returns: Returns<'_>) -> Result<()> {
                let $value = self;
                call.0.give_number(next(returns, 1)?.start, $number).map_err(Error::input)
            }
        }
    )*};
}

numbers! {
    i64: |value| ir::Number::Int(value);
    f64: |value| ir::Number::Float(value);
    bool: |value| ir::Number::Bool(value);
    Number: |value| match value {
        Number::Bool(value) => ir::Number::Bool(value),
        Number::Int(value) => ir::Number::Int(value),
        Number::Float(value) => ir::Number::Float(value),
        Number::Complex(real, imaginary) => ir::Number::Complex(real, imaginary),
    };
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<$($item),*> sealed::Sealed for ($($item,)*) {}

        impl<$($item: Results),*> Results for ($($item,)*) {
            fn schema_type() -> String {
                format!("({})", [$($item::schema_type()),*].join(", "))
            }

            fn give(self, call: &Call<'_>, returns: Returns<'_>) -> Result<()> {
                $(self.$index.give(call, returns)?;)*
                Ok(())
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

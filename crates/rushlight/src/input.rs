//! The arguments of a run.

use rushlight_backend::Remote;
use rushlight_ir::Number;
use rushlight_runtime::{Data, Fault, Given, Run};

use crate::geometry::Geometry;
use crate::{Tensor, TensorView, TensorViewMut};

/// One argument: a tensor, a mutable tensor or a scalar. Make it with `into`.
///
/// An input that the model writes to must be mutable.
pub struct Input<'a>(Form<'a>);

// A box would allocate on every run.
#[allow(clippy::large_enum_variant)]
enum Form<'a> {
    Tensor(Geometry<'a>, Data<'a>),
    Remote(Geometry<'a>, Remote<'a>),
    Scalar(Number),
    Fixed,
}

impl<'a> Input<'a> {
    /// Stands for an input that was fixed at export, in a list of inputs by position.
    pub fn fixed() -> Input<'a> {
        Input(Form::Fixed)
    }

    pub(crate) fn remote(geometry: Geometry<'a>, bytes: Remote<'a>) -> Input<'a> {
        Input(Form::Remote(geometry, bytes))
    }

    #[inline]
    pub(crate) fn give<'r>(self, run: &mut Run<'r>, position: usize) -> Result<(), Fault>
    where
        'a: 'r,
    {
        match self.0 {
            Form::Tensor(ref geometry, data) => {
                let (shape, strides) = (geometry.shape(), geometry.strides());
                run.give(
                    position,
                    Given::Tensor { dtype: geometry.dtype.inner(), shape, strides, data },
                )
            }
            Form::Remote(ref geometry, bytes) => {
                let (dtype, shape) = (geometry.dtype.inner(), geometry.shape());
                run.give(
                    position,
                    Given::Remote { dtype, shape, strides: geometry.strides(), bytes },
                )
            }
            Form::Scalar(value) => run.give(position, Given::Scalar(value)),
            Form::Fixed => Ok(()),
        }
    }
}

macro_rules! conversions {
    ($($value:ident: $from:ty => $input:expr;)*) => {$(
        impl<'a> From<$from> for Input<'a> {
            #[inline]
            fn from($value: $from) -> Input<'a> {
                $input
            }
        }
    )*};
}

conversions! {
    view: TensorView<'a> => Input(Form::Tensor(view.geometry, Data::Shared(view.bytes)));
    view: TensorViewMut<'a> => Input(Form::Tensor(view.geometry, Data::Exclusive(view.bytes)));
    tensor: &'a Tensor => tensor.view().into();
    tensor: &'a mut Tensor => tensor.view_mut().into();
    value: bool => Input(Form::Scalar(value.into()));
    value: i64 => Input(Form::Scalar(value.into()));
    value: f64 => Input(Form::Scalar(value.into()));
}

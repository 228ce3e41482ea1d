//! One call of an operator, as its lowering sees it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_ir::{Builder, DType, Expr, Layout, Number, Size, Var};
use rushlight_pt2::MemoryFormat;
use rushlight_schema::{Argument, BaseType, Literal, Schema, Type};

use crate::table::{Lowering, lowering_of};
use crate::{Result, Traced};

/// Arguments that choose where or how a result is stored or computed, and never what it is.
const WITHOUT_EFFECT: [&str; 7] = [
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "requires_grad",
    "cudnn_enable",
    "cudnn_enabled",
];

/// An argument or a result.
#[derive(Clone, PartialEq)]
pub enum Arg<'b> {
    None,
    Tensor(Var<'b>),
    Scalar(Expr),
    String(String),
    List(Vec<Arg<'b>>),
    DType(DType),
    MemoryFormat(MemoryFormat),
}

/// The storage under a tensor, with PyTorch's strides.
#[derive(Clone)]
pub struct Backing<'b> {
    /// The tensor that owns the storage.
    pub root: Var<'b>,
    pub root_layout: Layout,
    pub layout: Layout,
    /// Whether the tensor is a conjugated or negated view of the storage.
    pub changes_signs: bool,
}

/// Arguments are read by their names in the schema. One that differs from its default and is
/// never read makes the call fail, so nothing is ignored by accident.
pub struct Call<'b> {
    pub builder: &'b Builder,
    pub registry: &'b Registry,
    pub schema: Arc<Schema>,
    arguments: Vec<Arg<'b>>,
    /// For each argument, whether it was read or has its default.
    handled: Vec<Cell<bool>>,
    /// The storage under the first argument, if that is a saved tensor.
    pub backing: Option<Backing<'b>>,
    /// The shape that the file records for each result, where its sizes are known by now. Empty
    /// for a call that another lowering makes.
    pub recorded_shapes: Vec<Option<Vec<Size>>>,
    /// As `recorded_shapes`, for the dtypes.
    pub recorded_dtypes: Vec<Option<DType>>,
    /// Present when the model itself calls a user's operator.
    pub traced: Option<Traced>,
    updates: RefCell<Vec<(usize, Vec<Var<'b>>)>>,
}

/// What a lowering gave.
pub struct Lowered<'b> {
    pub results: Vec<Arg<'b>>,
    /// New values for the tensors of arguments, by position in the schema.
    pub updates: Vec<(usize, Vec<Var<'b>>)>,
}

impl<'b> Call<'b> {
    /// `given` has an entry for each of the schema's arguments, `None` where it was left out.
    pub fn new(
        builder: &'b Builder,
        registry: &'b Registry,
        schema: Arc<Schema>,
        given: Vec<Option<Arg<'b>>>,
    ) -> Result<Call<'b>> {
        let (mut arguments, mut handled) = (Vec::new(), Vec::new());
        for (declared, given) in schema.arguments().iter().zip(given) {
            let default = default_of(declared);
            let value = given
                .or(default.clone())
                .ok_or_else(|| format!("the argument `{}` is missing", declared.name))?;
            let harmless = WITHOUT_EFFECT.contains(&&*declared.name)
                || *declared.ty.base() == BaseType::Layout;
            handled
                .push((harmless || declared.is_out() || Some(&value) == default.as_ref()).into());
            arguments.push(value);
        }
        Ok(Call {
            builder,
            registry,
            schema,
            arguments,
            handled,
            backing: None,
            recorded_shapes: Vec::new(),
            recorded_dtypes: Vec::new(),
            traced: None,
            updates: RefCell::default(),
        })
    }

    pub fn lower(&self) -> Result<Lowered<'b>> {
        let lowering = lowering_of(self.registry, &self.schema);
        self.lower_by(
            lowering.ok_or_else(|| format!("{} is not supported", self.schema.full_name()))?,
        )
    }

    pub fn lower_by(&self, lowering: &Lowering) -> Result<Lowered<'b>> {
        let results = lowering.0(self);
        // A fault in the builder came first, and may be the cause of the lowering's own error.
        let results = self.builder.take_fault().map_or(results, Err)?;
        if let Some(position) = self.handled.iter().position(|handled| !handled.get()) {
            return Err(format!(
                "the argument `{}` is not supported",
                self.schema.arguments()[position].name
            ));
        }
        Ok(Lowered { results, updates: self.updates.take() })
    }

    /// Lowers another operator, named in full or within ATen, with arguments in schema order.
    /// Trailing ones may be left out.
    pub fn delegate(&self, name: &str, arguments: &[Arg<'b>]) -> Result<Vec<Arg<'b>>> {
        Call::lower_named(self.builder, self.registry, name, arguments)
    }

    /// As [`Call::delegate`], outside any call.
    pub fn lower_named(
        builder: &'b Builder,
        registry: &'b Registry,
        name: &str,
        arguments: &[Arg<'b>],
    ) -> Result<Vec<Arg<'b>>> {
        let name = if name.contains("::") { name.into() } else { ["aten::", name].concat() };
        let schema = registry.schema(&name).ok_or_else(|| format!("{name} is not defined"))?;
        let given = (0..schema.arguments().len())
            .map(|position| arguments.get(position).cloned())
            .collect();
        Ok(Call::new(builder, registry, schema, given)?.lower()?.results)
    }

    /// As [`Call::delegate`], keeping the first result.
    pub fn aten(&self, name: &str, arguments: &[Arg<'b>]) -> Result<Var<'b>> {
        self.delegate(name, arguments)?
            .first()
            .and_then(Arg::as_tensor)
            .ok_or_else(|| format!("{name} gave no tensor"))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.schema.arguments().iter().position(|argument| argument.name == name)
    }

    /// Whether this overload has such an argument.
    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// An argument that this overload does not have is `None`.
    pub fn arg(&self, name: &str) -> &Arg<'b> {
        self.position(name).map_or(&Arg::None, |position| self.arg_at(position))
    }

    pub fn arg_at(&self, position: usize) -> &Arg<'b> {
        self.handled.get(position).inspect(|handled| handled.set(true));
        self.peek(position)
    }

    /// As [`Call::arg_at`], without counting as a read.
    pub fn peek(&self, position: usize) -> &Arg<'b> {
        self.arguments.get(position).unwrap_or(&Arg::None)
    }

    /// Says that these arguments do not change the result.
    pub fn ignore(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.arg(name));
    }

    /// Gives a new value to an argument that the operator writes to besides returning results.
    pub fn update(&self, name: &str, value: Var<'b>) {
        self.update_list(name, vec![value]);
    }

    /// As [`Call::update`], with a value for each tensor of a list.
    pub fn update_list(&self, name: &str, values: Vec<Var<'b>>) {
        self.updates.borrow_mut().extend(self.position(name).map(|position| (position, values)));
    }

    /// Reads an argument with `read` unless it is `None`, as in `call.optional("bias", Call::tensor)`.
    pub fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        if *self.arg(name) == Arg::None { Ok(None) } else { read(self, name).map(Some) }
    }

    fn read<'a, T>(
        &'a self,
        name: &str,
        what: &str,
        convert: impl FnOnce(&'a Arg<'b>) -> Option<T>,
    ) -> Result<T> {
        convert(self.arg(name)).ok_or_else(|| format!("the argument `{name}` must be {what}"))
    }

    fn read_list<T>(
        &self,
        name: &str,
        what: &str,
        convert: impl Fn(&Arg<'b>) -> Option<T>,
    ) -> Result<Vec<T>> {
        self.read(name, what, |argument| match argument {
            Arg::List(items) => items.iter().map(convert).collect(),
            single => Some(vec![convert(single)?]),
        })
    }

    /// The first argument, whatever its name.
    pub fn input(&self) -> Result<Var<'b>> {
        self.tensor(self.schema.arguments().first().map_or("self", |argument| &argument.name))
    }

    pub fn tensor(&self, name: &str) -> Result<Var<'b>> {
        self.read(name, "a tensor", Arg::as_tensor)
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<Var<'b>>> {
        self.read_list(name, "a list of tensors", Arg::as_tensor)
    }

    /// A list of tensors in which some are `None`.
    pub fn sparse_tensors(&self, name: &str) -> Result<Vec<Option<Var<'b>>>> {
        self.read_list(name, "a list of tensors", |item| {
            if *item == Arg::None { Some(None) } else { item.as_tensor().map(Some) }
        })
    }

    /// A tensor or a scalar, as a tensor of `dtype`.
    pub fn tensor_as(&self, name: &str, dtype: DType) -> Result<Var<'b>> {
        self.read(name, "a tensor or a number", |argument| match argument {
            Arg::Scalar(value) => Some(self.builder.scalar(dtype, value)),
            _ => Some(argument.as_tensor()?.cast(dtype)),
        })
    }

    /// A number, which may be known only at run time.
    pub fn scalar(&self, name: &str) -> Result<Expr> {
        self.read(name, "a number", |argument| argument.as_scalar().cloned())
    }

    pub fn scalars(&self, name: &str) -> Result<Vec<Expr>> {
        self.read_list(name, "a list of numbers", |item| item.as_scalar().cloned())
    }

    pub fn number(&self, name: &str) -> Result<Number> {
        self.read(name, "a number that is fixed at export", |argument| {
            argument.as_scalar()?.known()
        })
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.number(name).map(Number::to_f64)
    }

    /// `None`, and so an argument that this overload lacks, is false.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.optional(name, Call::number)?.is_some_and(Number::is_true))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.read(name, "an integer that is fixed at export", Arg::as_int)
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.read_list(name, "a list of integers that are fixed at export", Arg::as_int)
    }

    /// A fixed integer that is not negative.
    pub fn count(&self, name: &str) -> Result<usize> {
        self.read(name, "fixed at export, and not negative", |argument| {
            argument.as_int()?.try_into().ok()
        })
    }

    /// One count for each of `axes` axes. A single one stands for all.
    pub fn counts(&self, name: &str, axes: usize) -> Result<Vec<usize>> {
        let counts = self.read_list(name, "fixed at export, and not negative", |item| {
            item.as_int()?.try_into().ok()
        })?;
        match counts[..] {
            [single] => Ok(vec![single; axes]),
            _ if counts.len() == axes => Ok(counts),
            _ => Err(format!("the argument `{name}` must have 1 or {axes} entries")),
        }
    }

    /// An integer, which may be known only at run time.
    pub fn size(&self, name: &str) -> Result<Size> {
        self.read(name, "an integer", |argument| argument.as_scalar()?.as_size())
    }

    pub fn sizes(&self, name: &str) -> Result<Vec<Size>> {
        self.read_list(name, "a list of integers", |item| item.as_scalar()?.as_size())
    }

    /// One size for each of `axes` axes. A single one stands for all.
    pub fn sizes_for(&self, name: &str, axes: usize) -> Result<Vec<Size>> {
        match &self.sizes(name)?[..] {
            [single] => Ok(vec![single.clone(); axes]),
            sizes if sizes.len() == axes => Ok(sizes.into()),
            _ => Err(format!("the argument `{name}` must have 1 or {axes} entries")),
        }
    }

    pub fn string(&self, name: &str) -> Result<String> {
        self.read(name, "a string", |argument| {
            if let Arg::String(text) = argument { Some(text.clone()) } else { None }
        })
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        self.read(name, "a dtype", |argument| {
            if let Arg::DType(dtype) = argument { Some(*dtype) } else { None }
        })
    }

    /// The argument `dtype`, or `fallback` if it is `None`.
    pub fn dtype_or(&self, fallback: DType) -> Result<DType> {
        Ok(self.optional("dtype", Call::dtype)?.unwrap_or(fallback))
    }

    /// An axis of a tensor of this rank. As in PyTorch, a 0-d tensor has the axis 0.
    pub fn axis(&self, name: &str, rank: usize) -> Result<usize> {
        wrap_axis(self.int(name)?, rank)
    }

    /// Distinct axes, in the order given.
    pub fn axes(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let axes: Vec<usize> = self
            .ints(name)?
            .into_iter()
            .map(|axis| wrap_axis(axis, rank))
            .collect::<Result<_>>()?;
        match (1..axes.len()).find(|&end| axes[..end].contains(&axes[end])) {
            Some(repeated) => {
                Err(format!("the argument `{name}` names axis {} twice", axes[repeated]))
            }
            None => Ok(axes),
        }
    }
}

pub fn wrap_axis(axis: i64, rank: usize) -> Result<usize> {
    let extent = rank.max(1) as i64;
    if !(-extent..extent).contains(&axis) {
        return Err(format!("there is no axis {axis} in a tensor with {rank} axes"));
    }
    Ok(axis.rem_euclid(extent) as usize)
}

fn default_of<'b>(argument: &Argument) -> Option<Arg<'b>> {
    fn convert<'b>(literal: Literal, ty: &Type) -> Option<Arg<'b>> {
        use DType::*;
        /// Schemas give dtypes in c10's numbering, which is not the archive's.
        const C10_DTYPES: [DType; 12] =
            [U8, I8, I16, I32, I64, F16, F32, F64, C32, C64, C128, Bool];
        Some(match (literal, ty.base()) {
            (Literal::None, _) => Arg::None,
            (Literal::Int(15), BaseType::ScalarType) => Arg::DType(BF16),
            (Literal::Int(24), BaseType::ScalarType) => Arg::DType(F8E4M3Fn),
            (Literal::Int(code), BaseType::ScalarType) => {
                Arg::DType(*C10_DTYPES.get(usize::try_from(code).ok()?)?)
            }
            (Literal::Int(0), BaseType::MemoryFormat) => {
                Arg::MemoryFormat(MemoryFormat::Contiguous)
            }
            (Literal::Int(value), _) => value.into(),
            (Literal::Bool(value), _) => value.into(),
            (Literal::Float(value), _) => value.into(),
            (Literal::Str(text), _) => Arg::String(text),
            (Literal::List(items), _) => {
                Arg::List(items.into_iter().map(|item| convert(item, ty)).collect::<Option<_>>()?)
            }
        })
    }
    convert(argument.default_value()?, &argument.ty)
}

impl<'b> Arg<'b> {
    pub fn as_tensor(&self) -> Option<Var<'b>> {
        if let Arg::Tensor(tensor) = self { Some(*tensor) } else { None }
    }

    pub fn as_scalar(&self) -> Option<&Expr> {
        if let Arg::Scalar(value) = self { Some(value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        self.as_scalar()?.known()?.as_int()
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Arg<'b>>>) -> Arg<'b> {
        Arg::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'b> From<Var<'b>> for Arg<'b> {
    fn from(tensor: Var<'b>) -> Arg<'b> {
        Arg::Tensor(tensor)
    }
}

impl<'b> From<Option<Var<'b>>> for Arg<'b> {
    fn from(tensor: Option<Var<'b>>) -> Arg<'b> {
        tensor.map_or(Arg::None, Arg::Tensor)
    }
}

macro_rules! scalar_arguments {
    ($($from:ty),*) => {$(
        impl From<$from> for Arg<'_> {
            fn from(value: $from) -> Self {
                Arg::Scalar(value.into())
            }
        }
    )*};
}

scalar_arguments!(bool, i32, i64, usize, f64, Size, Expr);

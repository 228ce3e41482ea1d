//! Where one call's arguments and results are, among a step's operands.

use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use rushlight_ir::{DType, Expr, Number, Var};
use rushlight_ops::Arg;
use rushlight_pt2::MemoryFormat;
use rushlight_schema::{BaseType, Schema, Type};

use crate::Result;

/// An argument, apart from what changes between runs.
#[derive(Clone)]
pub enum Template {
    None,
    /// A position in [`Site::places`].
    Tensor(usize),
    Fixed(Number),
    /// A position among the step's scalars.
    Scalar(usize),
    Text(CString),
    DType(DType),
    List(Vec<Template>),
}

/// A position among the step's inputs or outputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Input(usize),
    Output(usize),
}

/// One result. Each item of a list has its own.
#[derive(Clone)]
pub enum Outcome {
    None,
    Tensor(Place),
    /// A 0-d tensor of its category's widest dtype holds it.
    Number(Place),
    /// A written argument, which is returned.
    Argument(Place),
    /// It waits for the next step, since some result's size depends on data. Each size that does
    /// not is a position among the scalars.
    Late {
        dtype: DType,
        sizes: Vec<Option<usize>>,
        is_number: bool,
    },
}

#[derive(Clone)]
pub struct Site {
    pub schema: Arc<Schema>,
    pub name: CString,
    pub arguments: Vec<Template>,
    /// For each tensor among the arguments.
    pub places: Vec<Place>,
    pub results: Vec<Outcome>,
    /// For each of the schema's returns, its results.
    pub returns: Vec<Range<usize>>,
    pub is_on_device: bool,
    /// In a backward call, for each result.
    pub cotangents: Vec<Option<Place>>,
    /// In a backward call, for each tensor among the arguments: whether its gradient is used, and
    /// the output that holds that, unless it has integers.
    pub gradients: Vec<(bool, Option<usize>)>,
}

impl Site {
    pub fn new(schema: Arc<Schema>, arguments: Vec<Template>) -> Site {
        Site {
            name: CString::new(schema.full_name()).expect("a name has only word characters"),
            schema,
            arguments,
            places: Vec::new(),
            results: Vec::new(),
            returns: Vec::new(),
            is_on_device: false,
            cotangents: Vec::new(),
            gradients: Vec::new(),
        }
    }

    /// An argument, as a message names it.
    pub fn describe(&self, position: usize) -> String {
        match self.schema.arguments().get(position) {
            Some(argument) => format!("the argument `{}`", argument.name),
            None => format!("argument {position}"),
        }
    }
}

impl Template {
    /// The positions in [`Site::places`] of the tensors in it.
    pub fn tensors(&self) -> Vec<usize> {
        match self {
            Template::Tensor(index) => vec![*index],
            Template::List(items) => items.iter().flat_map(Template::tensors).collect(),
            _ => Vec::new(),
        }
    }
}

/// Gathers what changes between runs, while arguments become templates.
#[derive(Default)]
pub struct Operands<'b> {
    pub tensors: Vec<Var<'b>>,
    pub scalars: Vec<Expr>,
}

impl<'b> Operands<'b> {
    pub fn scalar(&mut self, value: impl Into<Expr>) -> usize {
        self.scalars.push(value.into());
        self.scalars.len() - 1
    }

    /// Holds a saved argument against the schema, which the file does not carry.
    pub fn add(&mut self, value: &Arg<'b>, ty: &Type) -> Result<Template> {
        use BaseType as Base;
        Ok(match (value, ty) {
            (Arg::None, Type::Optional(_) | Type::Base(Base::Layout)) => Template::None,
            (_, Type::Optional(inner)) => self.add(value, inner)?,
            (Arg::List(items), Type::List(item, _)) => {
                Template::List(items.iter().map(|own| self.add(own, item)).collect::<Result<_>>()?)
            }
            (Arg::Scalar(_), Type::List(item, Some(length @ ..=rushlight_ir::MAX_RANK))) => {
                Template::List(vec![self.add(value, item)?; *length])
            }
            (Arg::Tensor(tensor), Type::Base(Base::Tensor)) => {
                self.tensors.push(*tensor);
                Template::Tensor(self.tensors.len() - 1)
            }
            (Arg::Scalar(number), Type::Base(base)) if holds(base, number) => {
                match number.known() {
                    Some(number) if *base == Base::Float => {
                        Template::Fixed(Number::Float(number.to_f64()))
                    }
                    Some(number) => Template::Fixed(number),
                    None => Template::Scalar(self.scalar(number.clone())),
                }
            }
            (Arg::String(text), Type::Base(Base::Str | Base::Device)) => {
                Template::Text(CString::new(&**text).map_err(|_| "holds a zero character")?)
            }
            (&Arg::DType(dtype), Type::Base(Base::ScalarType)) => Template::DType(dtype),
            (Arg::MemoryFormat(format), Type::Base(Base::MemoryFormat)) => {
                Template::Fixed(Number::Int(match format {
                    MemoryFormat::Contiguous => 0,
                    MemoryFormat::Preserve => 1,
                    MemoryFormat::ChannelsLast => 2,
                    MemoryFormat::ChannelsLast3d => 3,
                }))
            }
            _ => return Err(format!("is not what the file passes, as {ty} cannot hold that")),
        })
    }
}

fn holds(base: &BaseType, number: &Expr) -> bool {
    use rushlight_ir::Category;
    match base {
        BaseType::Scalar | BaseType::Complex => true,
        BaseType::Float => number.category() != Category::Complex,
        BaseType::Int | BaseType::SymInt | BaseType::DeviceIndex | BaseType::Layout => {
            matches!(number.category(), Category::Integer | Category::Bool)
        }
        // Some of ATen's own schemas give a flag the default 0.
        BaseType::Bool | BaseType::SymBool => {
            number.category() == Category::Bool
                || matches!(number.known(), Some(Number::Int(0 | 1)))
        }
        _ => false,
    }
}

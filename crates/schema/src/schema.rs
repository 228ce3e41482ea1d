//! A parsed schema and its kind.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use crate::argument::write_prototype;
use crate::name::OperatorName;
use crate::{Argument, BaseType, Return, SchemaError, Signature, Type, VariantError};
use crate::{parse, validate};

/// How an operator delivers its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Returns new tensors or views.
    Functional,
    /// Writes `self`, and says so in its name.
    Inplace,
    /// Writes keyword-only arguments.
    Out,
    /// An out variant that also takes work buffers.
    Scratch,
    /// Writes a positional argument other than `self`.
    Mutable,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Functional => "functional",
            Self::Inplace => "inplace",
            Self::Out => "out",
            Self::Scratch => "scratch",
            Self::Mutable => "mutable",
        })
    }
}

/// A valid operator schema. It prints exactly as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    pub(crate) name: OperatorName,
    arguments: Vec<Argument>,
    returns: Vec<Return>,
}

const TENSOR_OPTIONS: [(&str, BaseType); 4] = [
    ("dtype", BaseType::ScalarType),
    ("layout", BaseType::Layout),
    ("device", BaseType::Device),
    ("pin_memory", BaseType::Bool),
];

impl Schema {
    pub fn parse(text: &str) -> Result<Self, SchemaError> {
        let invalid = |reason| SchemaError { text: text.to_owned(), reason };
        let (name, arguments, returns) =
            parse::schema(text, OperatorName::parse).map_err(invalid)?;
        let schema = Self { name, arguments, returns };
        validate::check(&schema).map_err(invalid)?;
        Ok(schema)
    }

    /// As `torch.library` reads a schema: by the grammar alone, and with no meaning in a name's affixes.
    pub fn parse_custom(text: &str) -> Result<Self, SchemaError> {
        let invalid = |reason| SchemaError { text: text.to_owned(), reason };
        let (name, arguments, returns) =
            parse::schema(text, OperatorName::plain).map_err(invalid)?;
        Ok(Self { name, arguments, returns })
    }

    /// `add_`
    pub fn name(&self) -> &str {
        self.name.name()
    }

    /// `aten`, or nothing if the schema names no namespace.
    pub fn namespace(&self) -> &str {
        self.name.namespace()
    }

    /// `aten::add_`
    pub fn qualified_name(&self) -> &str {
        self.name.qualified()
    }

    /// `Tensor`, or nothing for the default overload.
    pub fn overload(&self) -> &str {
        self.name.overload()
    }

    /// `aten::add_.Tensor`
    pub fn full_name(&self) -> &str {
        self.name.full()
    }

    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    pub fn returns(&self) -> &[Return] {
        &self.returns
    }

    pub fn kind(&self) -> Kind {
        let outs = self.out_arguments();
        let after_self = self.self_position().map_or(0, |position| position + 1);
        if self.name.is_in_place() {
            Kind::Inplace
        } else if outs.iter().any(Argument::is_scratch) {
            Kind::Scratch
        } else if !outs.is_empty() {
            Kind::Out
        } else if self.arguments[after_self..].iter().any(Argument::is_written) {
            Kind::Mutable
        } else {
            Kind::Functional
        }
    }

    /// The trailing out arguments, work buffers included.
    pub fn out_arguments(&self) -> &[Argument] {
        let first = self.arguments.iter().position(Argument::is_out);
        &self.arguments[first.unwrap_or(self.arguments.len())..]
    }

    /// The names of the out arguments, of which there must be some.
    pub fn out_argument_names(&self) -> Result<Vec<&str>, VariantError> {
        match self.out_arguments() {
            [] => Err(VariantError::NoOutArguments(Arc::new(self.clone()))),
            outs => Ok(outs.iter().map(|out| out.name.as_str()).collect()),
        }
    }

    /// Where `dtype`, `layout`, `device` and `pin_memory` stand among the arguments.
    pub fn tensor_options(&self) -> Option<Range<usize>> {
        self.tensor_option_runs().next()
    }

    /// What this operator shares with its other variants.
    pub fn signature(&self) -> Signature {
        Signature::of(self)
    }

    pub(crate) fn self_position(&self) -> Option<usize> {
        self.arguments.iter().position(|argument| !argument.keyword_only && argument.name == "self")
    }

    pub(crate) fn tensor_option_runs(&self) -> impl Iterator<Item = Range<usize>> {
        let is_run = |run: &[Argument]| {
            run.iter().zip(TENSOR_OPTIONS).all(|(argument, (name, base))| {
                argument.keyword_only
                    && argument.name == name
                    && *argument.ty.without_optional() == Type::Base(base)
            })
        };
        let runs = self.arguments.windows(TENSOR_OPTIONS.len()).enumerate();
        runs.filter(move |(_, run)| is_run(run)).map(|(start, run)| start..start + run.len())
    }
}

impl FromStr for Schema {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self, SchemaError> {
        Self::parse(text)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.full_name())?;
        write_prototype(&self.arguments, &self.returns, f)
    }
}

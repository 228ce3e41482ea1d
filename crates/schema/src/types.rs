//! The types of arguments and returns, and their alias marks.

use std::fmt;

/// A type with no `?` or `[]` after it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BaseType {
    Tensor,
    Int,
    SymInt,
    Float,
    Complex,
    Bool,
    SymBool,
    Str,
    Scalar,
    ScalarType,
    Layout,
    Device,
    DeviceIndex,
    MemoryFormat,
    QScheme,
    Generator,
    Storage,
    Stream,
    DimVector,
    GraphModule,
    /// A custom class, by its path after `__torch__.torch.classes.`.
    Class(String),
}

const CLASS_PREFIX: &str = "__torch__.torch.classes.";

static SPELLINGS: [(&str, BaseType); 20] = [
    ("Tensor", BaseType::Tensor),
    ("int", BaseType::Int),
    ("SymInt", BaseType::SymInt),
    ("float", BaseType::Float),
    ("complex", BaseType::Complex),
    ("bool", BaseType::Bool),
    ("SymBool", BaseType::SymBool),
    ("str", BaseType::Str),
    ("Scalar", BaseType::Scalar),
    ("ScalarType", BaseType::ScalarType),
    ("Layout", BaseType::Layout),
    ("Device", BaseType::Device),
    ("DeviceIndex", BaseType::DeviceIndex),
    ("MemoryFormat", BaseType::MemoryFormat),
    ("QScheme", BaseType::QScheme),
    ("Generator", BaseType::Generator),
    ("Storage", BaseType::Storage),
    ("Stream", BaseType::Stream),
    ("DimVector", BaseType::DimVector),
    ("GraphModule", BaseType::GraphModule),
];

impl BaseType {
    pub(crate) fn from_spelling(word: &str) -> Option<Self> {
        match word.strip_prefix(CLASS_PREFIX) {
            Some("") => None,
            Some(path) => Some(Self::Class(path.to_owned())),
            None => SPELLINGS.iter().find(|(name, _)| *name == word).map(|(_, ty)| ty.clone()),
        }
    }
}

impl fmt::Display for BaseType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Class(path) = self {
            return write!(f, "{CLASS_PREFIX}{path}");
        }
        let (name, _) = SPELLINGS.iter().find(|(_, ty)| ty == self).ok_or(fmt::Error)?;
        f.write_str(name)
    }
}

/// The type of an argument or a return. `int[2]?` is an optional list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Base(BaseType),
    Optional(Box<Type>),
    /// The element type, and the length that `[N]` declares.
    List(Box<Type>, Option<usize>),
}

impl Type {
    /// The type under every `?` and `[]`.
    pub fn base(&self) -> &BaseType {
        match self {
            Self::Base(base) => base,
            Self::Optional(inner) | Self::List(inner, _) => inner.base(),
        }
    }

    /// Whether this is exactly `Tensor`.
    pub fn is_tensor(&self) -> bool {
        matches!(self, Self::Base(BaseType::Tensor))
    }

    /// The type under an outermost `?`, if there is one.
    pub fn without_optional(&self) -> &Type {
        match self {
            Self::Optional(inner) => inner,
            other => other,
        }
    }

    /// Prints the type with its mark, which goes straight after the base type.
    pub(crate) fn write_marked(
        &self,
        alias: Option<&Alias>,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        match self {
            Self::Base(base) => {
                write!(f, "{base}")?;
                alias.map_or(Ok(()), |alias| write!(f, "({alias})"))
            }
            Self::Optional(inner) => {
                inner.write_marked(alias, f)?;
                f.write_str("?")
            }
            Self::List(element, length) => {
                element.write_marked(alias, f)?;
                match length {
                    Some(length) => write!(f, "[{length}]"),
                    None => f.write_str("[]"),
                }
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_marked(None, f)
    }
}

/// An alias mark: the `a!` of `Tensor(a!)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alias {
    /// The sets that the tensor may belong to; more than one is a union.
    pub sets: Vec<String>,
    pub written: bool,
    /// The sets after the call (`a -> *`); empty if they don't change.
    pub sets_after: Vec<String>,
}

impl fmt::Display for Alias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sets.join("|"))?;
        if self.written {
            f.write_str("!")?;
        }
        if !self.sets_after.is_empty() {
            write!(f, " -> {}", self.sets_after.join("|"))?;
        }
        Ok(())
    }
}

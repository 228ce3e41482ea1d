//! What can go wrong in parsing a schema or finding its variants.

use std::sync::Arc;

use crate::{Kind, Schema};

/// A schema breaks the grammar or a validity rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid schema `{text}`: {reason}")]
pub struct SchemaError {
    pub text: String,
    pub reason: String,
}

/// A definition or a query by name was refused.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CatalogError {
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("`{0}` is not a qualified operator name; write it as `namespace::name`")]
    Unqualified(String),
    #[error("unknown operator `{0}`")]
    Unknown(String),
    #[error("`{name}` is already defined as `{existing}`")]
    Redefined { name: String, existing: String },
}

/// An operator has no usable out variant.
#[derive(Clone, Debug, thiserror::Error)]
pub enum VariantError {
    #[error(
        "`{0}` has kind {kind}, and only functional and mutable operators map to an out variant; \
         functionalize the graph first",
        kind = .0.kind()
    )]
    WrongKind(Arc<Schema>),
    #[error("`{0}` has no out variant; if it is a custom operator, its library may not be loaded")]
    Missing(Arc<Schema>),
    #[error(
        "`{schema}` has no out variant; if it is a custom operator, its library may not be loaded. \
         An out overload exists, but its arguments differ:\
         \n  functional: {schema}\n  out:        {out}"
    )]
    Mismatch { schema: Arc<Schema>, out: Arc<Schema> },
    #[error("two {kind} overloads share one signature: `{first}` and `{second}`")]
    Ambiguous { kind: Kind, first: Arc<Schema>, second: Arc<Schema> },
    #[error("`{0}` has no out arguments")]
    NoOutArguments(Arc<Schema>),
}

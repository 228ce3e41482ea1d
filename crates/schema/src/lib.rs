//! Operator schemas, kinds, signatures and variant mapping.
//!
//! ```
//! use rushlight_schema::{Catalog, Kind};
//!
//! let catalog = Catalog::new();
//! let topk = catalog.get("aten::topk", "default").unwrap();
//! assert_eq!(topk.kind(), Kind::Functional);
//! assert_eq!(catalog.out_variant(&topk).unwrap().full_name(), "aten::topk.values");
//! ```

#![forbid(unsafe_code)]

mod argument;
mod catalog;
mod error;
mod family;
mod literal;
mod name;
mod parse;
mod schema;
mod signature;
mod table;
mod types;
mod validate;

pub use argument::{Argument, Return};
pub use catalog::Catalog;
pub use error::{CatalogError, SchemaError, VariantError};
pub use literal::Literal;
pub use schema::{Kind, Schema};
pub use signature::Signature;
pub use types::{Alias, BaseType, Type};

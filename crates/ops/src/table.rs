//! Lowerings as entries of the registry, and the forms that follow from a schema.

use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_ir::Var;
use rushlight_schema::{Kind, Schema};

use crate::Result;
use crate::call::{Arg, Call};

type LowerFunction = dyn for<'b> Fn(&Call<'b>) -> Result<Vec<Arg<'b>>> + Send + Sync;

/// Writes an operator out in primitives. Its results are flat: a list gives one for each element.
#[derive(Clone)]
pub struct Lowering(pub Arc<LowerFunction>);

/// Marks an operator that returns a view of an argument where strides allow, and else a copy.
pub struct MayAlias;

/// Marks an operator whose lowering reads [`Call::backing`].
pub struct ReadsStrides;

/// Marks an operator for whose first result tracing may record more axes than running gives.
pub struct HasSpuriousAxes;

/// Marks a user's operator, whose lowering reads [`Call::traced`].
pub struct IsOpaque;

/// Why an operator that is defined has no lowering.
pub struct Refusal(pub String);

/// Registers lowerings. `names` are separated by spaces, as in `"add.Tensor relu"`, and are ATen's
/// unless they have a namespace.
pub struct Table<'r> {
    pub registry: &'r mut Registry,
}

/// Names separated by spaces, which are ATen's unless they have a namespace.
pub fn full_names(names: &str) -> impl Iterator<Item = String> {
    names
        .split_whitespace()
        .map(|name| if name.contains("::") { name.into() } else { ["aten::", name].concat() })
}

impl<'r> Table<'r> {
    pub fn new(registry: &'r mut Registry) -> Table<'r> {
        Table { registry }
    }

    /// An operator that gives one tensor.
    pub fn op(
        &mut self,
        names: &str,
        lower: impl for<'b> Fn(&Call<'b>) -> Result<Var<'b>> + Send + Sync + 'static,
    ) {
        self.general(names, move |call| Ok(vec![lower(call)?.into()]));
    }

    /// An operator that gives any number of tensors.
    pub fn multi(
        &mut self,
        names: &str,
        lower: impl for<'b> Fn(&Call<'b>) -> Result<Vec<Var<'b>>> + Send + Sync + 'static,
    ) {
        self.general(names, move |call| Ok(lower(call)?.into_iter().map(Arg::from).collect()));
    }

    /// An operator whose results may be scalars or `None`.
    pub fn general(
        &mut self,
        names: &str,
        lower: impl for<'b> Fn(&Call<'b>) -> Result<Vec<Arg<'b>>> + Send + Sync + 'static,
    ) {
        self.insert(names, Lowering(Arc::new(lower)));
    }

    /// Says that these operators return an argument, or a view of it, whenever their lowering only
    /// rearranges it and the recorded strides agree. Other operators alias as their schema says.
    pub fn may_alias(&mut self, names: &str) {
        full_names(names).for_each(|name| _ = self.registry.attach(name, MayAlias));
    }

    /// Says that these operators need the storage under their first argument.
    pub fn reads_strides(&mut self, names: &str) {
        full_names(names).for_each(|name| _ = self.registry.attach(name, ReadsStrides));
    }

    pub fn has_spurious_axes(&mut self, names: &str) {
        full_names(names).for_each(|name| _ = self.registry.attach(name, HasSpuriousAxes));
    }

    fn insert(&mut self, names: &str, lowering: Lowering) {
        for name in full_names(names) {
            assert!(
                self.registry.attach(name, lowering.clone()),
                "one of `{names}` is lowered twice"
            );
        }
    }
}

/// An operator's own lowering, or that of the operator that it is an in-place, out or copying form of.
pub fn lowering_of<'r>(registry: &'r Registry, schema: &Schema) -> Option<&'r Lowering> {
    if let Some(own) = registry.find(schema.full_name()) {
        return Some(own);
    }
    let catalog = registry.catalog();
    if registry.find::<Refusal>(schema.full_name()).is_some() {
        return None;
    }
    let base = match schema.kind() {
        Kind::Inplace | Kind::Out => catalog.functional_variant(schema)?,
        _ => catalog.get(schema.qualified_name().strip_suffix("_copy")?, schema.overload())?,
    };
    let is_view = base.returns().first().is_some_and(|result| result.alias.is_some());
    registry.find::<IsOpaque>(base.full_name()).is_none().then_some(())?;
    (schema.kind() != Kind::Functional || is_view).then(|| lowering_of(registry, &base))?
}

//! Schemas by name, and the mapping between an operator's variants.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::family::{Family, Group};
use crate::{Argument, CatalogError, Kind, Schema, VariantError, table};

type Families = FxHashMap<String, Arc<Family>>;

/// The built-in schemas, plus those defined on this value. A clone is independent.
#[derive(Clone, Default)]
pub struct Catalog {
    /// Names looked up in the table so far. Clones share this, since the table never changes.
    parsed: Arc<Mutex<Families>>,
    /// Names that this value has changed; they hide the table's.
    defined: Families,
}

impl Catalog {
    /// Holds the built-in table, whose schemas are parsed on first use.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a schema. Repeating a definition word for word gives the existing schema.
    pub fn define(&mut self, text: &str) -> Result<Arc<Schema>, CatalogError> {
        let schema = Schema::parse(text)?;
        check_qualified(schema.qualified_name())?;
        let mut family = self.family(schema.qualified_name());
        let existing = match family.get(schema.overload()) {
            Some(existing) if **existing == schema => return Ok(existing.clone()),
            Some(existing) => Some(existing.to_string()),
            None => family.unparsed(schema.overload()).map(str::to_owned),
        };
        if let Some(existing) = existing {
            return Err(CatalogError::Redefined { name: schema.full_name().to_owned(), existing });
        }
        let schema = Arc::new(schema);
        Arc::make_mut(&mut family).overloads_mut().push(schema.clone());
        self.defined.insert(schema.qualified_name().to_owned(), family);
        Ok(schema)
    }

    /// Adds a schema in the place of any with its full name.
    pub fn replace(&mut self, schema: Arc<Schema>) {
        self.remove(schema.qualified_name(), schema.overload());
        let mut family = self.family(schema.qualified_name());
        Arc::make_mut(&mut family).overloads_mut().push(schema.clone());
        self.defined.insert(schema.qualified_name().to_owned(), family);
    }

    /// Takes an overload out, so that its name can be defined again.
    pub fn remove(&mut self, qualified_name: &str, overload: &str) -> Option<Arc<Schema>> {
        let mut family = self.family(qualified_name);
        let removed = family.get(overload)?.clone();
        Arc::make_mut(&mut family).overloads_mut().retain(|kept| !Arc::ptr_eq(kept, &removed));
        self.defined.insert(qualified_name.to_owned(), family);
        Some(removed)
    }

    /// Finds an overload; `""` and `"default"` both name the default one.
    pub fn get(&self, qualified_name: &str, overload: &str) -> Option<Arc<Schema>> {
        self.family(qualified_name).get(overload).cloned()
    }

    /// The overloads of a name, in registration order.
    pub fn overloads(&self, qualified_name: &str) -> Vec<Arc<Schema>> {
        self.family(qualified_name).overloads().to_vec()
    }

    /// Every qualified name that has an overload, sorted. This parses the whole table.
    pub fn names(&self) -> Vec<&str> {
        let mut names: BTreeSet<&str> = self.defined.keys().map(String::as_str).collect();
        names.extend(table::names().map(|name| -> &str { name }));
        names.into_iter().filter(|name| !self.family(name).overloads().is_empty()).collect()
    }

    /// The overload that writes this operator's results into arguments. An out or scratch
    /// operator is its own.
    pub fn out_variant(&self, schema: &Schema) -> Result<Arc<Schema>, VariantError> {
        let family = self.family(schema.qualified_name());
        let shared = || match family.get(schema.overload()) {
            Some(registered) if **registered == *schema => registered.clone(),
            _ => Arc::new(schema.clone()),
        };
        let kind = schema.kind();
        match kind {
            Kind::Out | Kind::Scratch => return Ok(shared()),
            Kind::Inplace => return Err(VariantError::WrongKind(shared())),
            Kind::Functional | Kind::Mutable => {}
        }
        if let Some(group) = family.group_of(schema)
            && let Some(out) = group.member(Kind::Out)?
        {
            return Ok(out);
        }
        Err(match family.overloads().iter().find(|other| other.kind() == Kind::Out) {
            Some(out) if kind == Kind::Functional => {
                VariantError::Mismatch { schema: shared(), out: out.clone() }
            }
            _ => VariantError::Missing(shared()),
        })
    }

    /// The overload of an out operator that also takes work buffers. An ambiguous group has none.
    pub fn scratch_variant(&self, schema: &Schema) -> Option<Arc<Schema>> {
        self.try_scratch_variant(schema).ok().flatten()
    }

    /// As [`Self::scratch_variant`], but an ambiguous group is an error.
    pub fn try_scratch_variant(
        &self,
        schema: &Schema,
    ) -> Result<Option<Arc<Schema>>, VariantError> {
        if schema.kind() != Kind::Out {
            return Ok(None);
        }
        let family = self.family(schema.qualified_name());
        family.group_of(schema).map_or(Ok(None), |group| group.member(Kind::Scratch))
    }

    /// The overload that returns what this operator writes: `add.Tensor` for `add_.Tensor` and
    /// `add.out`, `normal_functional` for `normal_`. A functional operator has none.
    ///
    /// Its first argument may have another name (`dropout` calls `self` `input`), and it may take
    /// tensor options as well.
    pub fn functional_variant(&self, schema: &Schema) -> Option<Arc<Schema>> {
        if schema.kind() == Kind::Functional {
            return None;
        }
        let signature = schema.signature();
        let stem = &signature.qualified_name;
        let families = [self.family(stem), self.family(&format!("{stem}_functional"))];
        let find = |matches: fn(&[Argument], &[Argument]) -> bool| {
            (families.iter().flat_map(|family| family.groups()))
                .filter(|group| matches(&group.arguments, &signature.arguments))
                .find_map(|group: &Group| group.member(Kind::Functional).ok().flatten())
        };
        find(|left, right| left == right).or_else(|| find(equal_but_for_first_name))
    }

    /// Whether an operator has out arguments.
    pub fn is_out(&self, qualified_name: &str, overload: &str) -> Result<bool, CatalogError> {
        Ok(matches!(self.kind(qualified_name, overload)?, Some(Kind::Out | Kind::Scratch)))
    }

    pub fn is_inplace(&self, qualified_name: &str, overload: &str) -> Result<bool, CatalogError> {
        Ok(self.kind(qualified_name, overload)? == Some(Kind::Inplace))
    }

    /// `None` for an operator that exists but whose schema does not parse.
    fn kind(&self, qualified_name: &str, overload: &str) -> Result<Option<Kind>, CatalogError> {
        check_qualified(qualified_name)?;
        let family = self.family(qualified_name);
        let kind = family.get(overload).map(|schema| schema.kind());
        if kind.is_none() && family.unparsed(overload).is_none() {
            let overload = if overload.is_empty() { "default" } else { overload };
            return Err(CatalogError::Unknown(format!("{qualified_name}.{overload}")));
        }
        Ok(kind)
    }

    fn family(&self, qualified_name: &str) -> Arc<Family> {
        if let Some(family) = self.defined.get(qualified_name) {
            return family.clone();
        }
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(family) = parsed.get(qualified_name) {
            return family.clone();
        }
        let family = Arc::new(Family::parse(table::overloads(qualified_name)));
        parsed.insert(qualified_name.to_owned(), family.clone());
        family
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("defined", &self.defined.keys()).finish_non_exhaustive()
    }
}

fn check_qualified(name: &str) -> Result<(), CatalogError> {
    match name.matches("::").count() {
        1 => Ok(()),
        _ => Err(CatalogError::Unqualified(name.to_owned())),
    }
}

fn equal_but_for_first_name(left: &[Argument], right: &[Argument]) -> bool {
    match (left, right) {
        ([first, rest @ ..], [other, other_rest @ ..]) => {
            first.ty == other.ty && rest == other_rest
        }
        _ => false,
    }
}

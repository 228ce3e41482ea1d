//! The overloads under one qualified name, grouped by signature.

use std::sync::{Arc, OnceLock};

use crate::{Argument, Kind, Schema, VariantError};

#[derive(Clone, Default)]
pub(crate) struct Family {
    /// In registration order.
    overloads: Vec<Arc<Schema>>,
    /// Schemas that torch registers in TorchScript's wider syntax.
    unparsed: Vec<&'static str>,
    groups: OnceLock<Vec<Group>>,
}

/// Overloads whose signatures are equal but for their returns.
#[derive(Clone)]
pub(crate) struct Group {
    pub(crate) arguments: Vec<Argument>,
    members: Vec<Arc<Schema>>,
}

impl Family {
    pub(crate) fn parse(lines: impl Iterator<Item = &'static str>) -> Self {
        let mut family = Self::default();
        for line in lines {
            match Schema::parse(line) {
                Ok(schema) => family.overloads.push(Arc::new(schema)),
                Err(_) => family.unparsed.push(line),
            }
        }
        family
    }

    pub(crate) fn overloads(&self) -> &[Arc<Schema>] {
        &self.overloads
    }

    /// Opens the overloads to change, which discards their grouping.
    pub(crate) fn overloads_mut(&mut self) -> &mut Vec<Arc<Schema>> {
        self.groups.take();
        &mut self.overloads
    }

    pub(crate) fn get(&self, overload: &str) -> Option<&Arc<Schema>> {
        self.overloads.iter().find(|schema| same_overload(schema.overload(), overload))
    }

    pub(crate) fn unparsed(&self, overload: &str) -> Option<&'static str> {
        self.unparsed.iter().copied().find(|line| {
            let full_name = line.split('(').next().unwrap_or_default();
            same_overload(full_name.split_once('.').map_or("", |(_, name)| name), overload)
        })
    }

    pub(crate) fn groups(&self) -> &[Group] {
        self.groups.get_or_init(|| {
            let mut groups: Vec<Group> = Vec::new();
            for schema in &self.overloads {
                let arguments = schema.signature().arguments;
                match groups.iter_mut().find(|group| group.arguments == arguments) {
                    Some(group) => group.members.push(schema.clone()),
                    None => groups.push(Group { arguments, members: vec![schema.clone()] }),
                }
            }
            groups
        })
    }

    /// The group that `schema` belongs in, whether or not it is registered.
    pub(crate) fn group_of(&self, schema: &Schema) -> Option<&Group> {
        let holds = |group: &&Group| group.members.iter().any(|m| std::ptr::eq(&**m, schema));
        self.groups().iter().find(holds).or_else(|| {
            let arguments = schema.signature().arguments;
            self.groups().iter().find(|group| group.arguments == arguments)
        })
    }
}

impl Group {
    /// The member of one kind. A group with two members of any one kind answers nothing.
    pub(crate) fn member(&self, kind: Kind) -> Result<Option<Arc<Schema>>, VariantError> {
        for (position, second) in self.members.iter().enumerate() {
            let kind = second.kind();
            if let Some(first) = self.members[..position].iter().find(|m| m.kind() == kind) {
                return Err(VariantError::Ambiguous {
                    kind,
                    first: first.clone(),
                    second: second.clone(),
                });
            }
        }
        Ok(self.members.iter().find(|member| member.kind() == kind).cloned())
    }
}

fn same_overload(left: &str, right: &str) -> bool {
    let is_default = |name| matches!(name, "" | "default");
    left == right || (is_default(left) && is_default(right))
}

//! The missing-kernel check: a search of the text, which compares no signatures.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use crate::plan::{Kernel, Plan};
use crate::{Dialect, Error, Result, folder};

pub fn check(plan: &Plan, dialect: &dyn Dialect, path: &Path) -> Result<()> {
    let source = folder::read(path)?;
    let lines = Vec::from_iter(source.lines().filter(|line| line.contains('(')));
    let mut by_name = BTreeMap::<String, Vec<&Kernel>>::new();
    for kernel in plan.kernels() {
        by_name.entry(dialect.kernel_name(plan, kernel)).or_default().push(kernel);
    }
    let mut faults = String::new();
    for (name, overloads) in by_name {
        let defines = |line: &&&str| line.contains(&name) && dialect.defines(plan, &name, line);
        let (found, expected) = (lines.iter().filter(defines).count(), overloads.len());
        if found != expected {
            _ = write!(faults, "\n  `{name}`: expected {expected}, found {found}");
            for kernel in overloads {
                _ = write!(faults, "\n    {}", dialect.declaration(plan, kernel));
            }
        }
    }
    match faults.is_empty() {
        true => Ok(()),
        false => Err(Error::Definitions { path: path.to_owned(), faults }),
    }
}

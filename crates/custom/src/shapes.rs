//! What an abstract kernel can do. The file records each result's type, so the kernel's answers are
//! checked against that, at the sizes of a run.

use std::ops::RangeInclusive;

use rushlight_ir::DType;

use crate::call::Role;
use crate::{Call, Outcome, Result};

/// Stand-ins for sizes start here, and are spaced so that arithmetic on one gives none.
const FIRST_STAND_IN: usize = isize::MAX as usize + 1;
const STAND_IN_SPACING: usize = 1 << 20;

/// A size that depends on data.
pub(crate) struct NewSize {
    range: RangeInclusive<usize>,
    value: Option<usize>,
}

impl Call<'_> {
    /// A stand-in that only [`Call::declare`] understands.
    pub fn new_size(&self, least: i64, most: i64) -> Result<usize> {
        self.require(Role::Abstract, "ask for a new size")?;
        if self.site.is_on_device {
            return Err("sizes that depend on data are not allowed on a device".into());
        }
        if least < 0 || most < least {
            return Err(format!("a new size cannot lie between {least} and {most}"));
        }
        let sizes = &mut self.notes().new_sizes;
        sizes.push(NewSize { range: least as usize..=most as usize, value: None });
        Ok(FIRST_STAND_IN + sizes.len() * STAND_IN_SPACING)
    }

    pub fn declare(&self, index: usize, dtype: DType, shape: &[usize]) -> Result<()> {
        self.require(Role::Abstract, "declare a result")?;
        let known = shape.iter().map(|&size| (size < FIRST_STAND_IN).then_some(size));
        self.check_type(index, dtype, known)?;
        self.deliver(index)?;
        let (_, recorded, _) = self.expected(index)?;
        for (axis, &size) in shape.iter().enumerate() {
            let staged =
                || Some(self.notes.get()?.borrow().staged.get(index)?.as_ref()?.shape[axis]);
            let actual = recorded(axis).or_else(staged);
            if size >= FIRST_STAND_IN {
                self.settle(size - FIRST_STAND_IN, actual)
                    .map_err(|fault| format!("axis {axis} of result {index} {fault}"))?;
            } else if let Some(actual) = actual.filter(|&actual| actual != size) {
                return Err(format!(
                    "axis {axis} of result {index} has the size {actual}, not {size}"
                ));
            }
        }
        Ok(())
    }

    fn settle(&self, stand_in: usize, actual: Option<usize>) -> Result<()> {
        let sizes = &mut self.notes().new_sizes;
        let position = (stand_in / STAND_IN_SPACING).wrapping_sub(1);
        let size = sizes.get_mut(position).filter(|_| stand_in.is_multiple_of(STAND_IN_SPACING));
        let NewSize { range, value } =
            size.ok_or("is negative, or was computed from a new size")?;
        match actual {
            Some(actual) if !range.contains(&actual) => {
                Err(format!("has the size {actual}, outside {range:?}"))
            }
            Some(actual) if *value.get_or_insert(actual) != actual => {
                Err(format!("has the size {actual}, unlike another axis with the same new size"))
            }
            _ => Ok(()),
        }
    }

    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.require(Role::Abstract, "reserve scratch memory")?;
        self.scratch_bytes.set(bytes);
        Ok(())
    }

    /// For an abstract kernel that has returned.
    pub(crate) fn check_declared(&self) -> Result<()> {
        let is_missing = |(index, outcome): (usize, &Outcome)| {
            self.delivered.get() & 1 << index == 0
                && matches!(outcome, Outcome::Tensor(_) | Outcome::Late { is_number: false, .. })
        };
        let missing = self.site.results.iter().enumerate().position(is_missing);
        missing.map_or(Ok(()), |index| Err(format!("it did not declare result {index}")))
    }
}

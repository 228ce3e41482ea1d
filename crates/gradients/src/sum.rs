//! The cotangent of one value, while its uses add to it.

use rushlight_ir::{Builder, Indexing, Origin, Reduction, Size, Slice, Type, Var};

/// Where a cotangent is not zero by the choice of a branch inside one operator's lowering.
///
/// The other branch may have an infinite slope there. PyTorch has one formula for the whole
/// operator and never meets that slope, so it must not make a NaN here.
#[derive(Clone)]
pub struct Support<'b> {
    pub mask: Var<'b>,
    pub origin: Origin,
}

/// Shares of a part are kept apart, so that none of them costs a pass over the whole.
#[derive(Clone, Default)]
pub struct Sum<'b> {
    whole: Option<Var<'b>>,
    support: Option<Support<'b>>,
    slices: Vec<(Slice, Var<'b>)>,
    picks: Vec<(Indexing, Vec<Var<'b>>, Var<'b>)>,
}

impl<'b> Sum<'b> {
    pub fn add(&mut self, share: Var<'b>, support: Option<Support<'b>>) {
        self.support = match (self.whole, self.support.take(), support) {
            (None, _, support) => support,
            (_, Some(old), Some(new)) if old.origin == new.origin => {
                Some(Support { mask: old.mask | new.mask, ..new })
            }
            _ => None,
        };
        self.whole = Some(self.whole.map_or(share, |whole| whole + share));
    }

    pub fn add_to_slice(&mut self, slice: &Slice, share: Var<'b>) {
        self.slices.push((slice.clone(), share));
    }

    pub fn add_at(&mut self, indexing: Indexing, indices: &[Var<'b>], share: Var<'b>) {
        self.picks.push((indexing, indices.to_vec(), share));
    }

    pub fn support(&self, origin: &Origin) -> Option<Var<'b>> {
        let support = self.support.as_ref().filter(|support| support.origin == *origin)?;
        (self.slices.is_empty() && self.picks.is_empty()).then_some(support.mask)
    }

    /// `None` if nothing was added.
    pub fn total(mut self, builder: &'b Builder, ty: &Type) -> Option<Var<'b>> {
        if let Some(joined) = self.joined(builder, ty) {
            self.slices.clear();
            self.add(joined, None);
        }
        let zeros = || builder.full(ty.dtype, &ty.shape, 0);
        let mut total = self.whole;
        for (Slice { axis, start, step }, share) in self.slices {
            let old = total.map(|total| total.slice(axis, &start, share.size(axis), step));
            let new = old.map_or(share, |old| old + share);
            total = Some(total.unwrap_or_else(zeros).update_slice(axis, start, step, new));
        }
        for (indexing, indices, share) in self.picks {
            let old = total.unwrap_or_else(zeros);
            total = Some(old.scatter(indexing, &indices, share, Some(Reduction::Sum)));
        }
        total
    }

    /// The slices as one tensor, if they lie end to end and cover an axis.
    fn joined(&self, builder: &'b Builder, ty: &Type) -> Option<Var<'b>> {
        let axis = self.slices.first()?.0.axis;
        let (mut left, mut parts, mut end) = (self.slices.clone(), Vec::new(), Size::ZERO);
        while !left.is_empty() {
            let next = Slice { axis, start: end.clone(), step: 1 };
            let (_, part) = left.swap_remove(left.iter().rposition(|(own, _)| *own == next)?);
            end = end + part.size(axis);
            parts.push(part);
        }
        (end == ty.shape[axis]).then(|| builder.concat(&parts, axis))
    }
}

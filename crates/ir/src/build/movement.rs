//! Views, and primitives that move elements without computing.

use super::{Builder, Var};
use crate::{DType, Expr, Indexing, Layout, Op, Reduction, Size, Slice, Type};

impl Builder {
    pub fn concat<'b>(&'b self, parts: &[Var<'b>], axis: usize) -> Var<'b> {
        let Some(first) = parts.first() else {
            self.fail("there is nothing to concatenate");
            return self.scalar(DType::F32, 0);
        };
        let fit = |part: &Var<'b>| part.conform(&first.shape_with(axis, part.size(axis)));
        let mut parts = Vec::from_iter(parts.iter().map(fit));
        parts.retain(|part| !part.size(axis).is(0));
        match parts[..] {
            [] => *first,
            [only] => only,
            _ => {
                let shape =
                    first.shape_with(axis, parts.iter().map(|part| part.size(axis)).sum::<Size>());
                self.op(Op::Concat { axis }, &parts, Type { dtype: first.dtype(), shape })
            }
        }
    }

    pub fn stack<'b>(&'b self, parts: &[Var<'b>], axis: usize) -> Var<'b> {
        self.concat(&Vec::from_iter(parts.iter().map(|part| part.unsqueeze(axis))), axis)
    }
}

impl<'b> Var<'b> {
    pub fn reshape(self, shape: &[Size]) -> Var<'b> {
        if self.shape() == shape {
            return self;
        }
        let (own, wanted) = (self.count(), shape.iter().product::<Size>());
        let template = "{} elements cannot take a shape that holds {}";
        self.builder.require(Expr::equal(&own, &wanted), template, &[own.into(), wanted.into()]);
        self.apply(Op::Reshape, shape.to_vec())
    }

    /// Requires this to have `shape`, and gives its sizes that form.
    pub fn conform(self, shape: &[Size]) -> Var<'b> {
        let own = self.shape();
        if own == shape {
            return self;
        }
        if own.len() != shape.len() {
            self.builder.fail(format!("a tensor has the shape {own:?} where {shape:?} is needed"));
        }
        own.iter().zip(shape).for_each(|(own, size)| self.builder.require_equal(own, size));
        self.apply(Op::Reshape, shape.to_vec())
    }

    pub fn flatten(self) -> Var<'b> {
        self.reshape(&[self.count()])
    }

    /// Merges the axes in `axes` into one. An empty range adds an axis of size 1.
    pub fn merge(self, axes: std::ops::Range<usize>) -> Var<'b> {
        let mut shape = self.shape();
        let Some(merged) = shape.get(axes.clone()).map(|sizes| sizes.iter().product()) else {
            self.builder.fail(format!("a tensor of type {} has too few axes", self.ty()));
            return self;
        };
        shape.splice(axes, [merged]);
        self.reshape(&shape)
    }

    /// Replaces one axis by several.
    pub fn split_axis(self, axis: usize, sizes: &[Size]) -> Var<'b> {
        let shape = self.shape();
        let after = shape.iter().skip(axis + 1);
        self.reshape(&Vec::from_iter(shape.iter().take(axis).chain(sizes).chain(after).cloned()))
    }

    pub fn unsqueeze(self, axis: usize) -> Var<'b> {
        self.merge(axis..axis)
    }

    pub fn squeeze(self, axis: usize) -> Var<'b> {
        self.split_axis(axis, &[])
    }

    /// Adds leading axes of size 1 up to `rank`.
    pub fn with_rank(self, rank: usize) -> Var<'b> {
        let ones = vec![Size::ONE; rank.saturating_sub(self.rank())];
        self.reshape(&[ones, self.shape()].concat())
    }

    /// Lays all elements along `axis`, with size 1 on the other axes of `rank`.
    pub fn along(self, axis: usize, rank: usize) -> Var<'b> {
        self.reshape(&Vec::from_iter(
            (0..rank).map(|own| if own == axis { self.count() } else { Size::ONE }),
        ))
    }

    pub fn permute(self, axes: &[usize]) -> Var<'b> {
        if axes.iter().copied().eq(0..self.rank()) {
            return self;
        }
        self.apply(Op::Permute(axes.to_vec()), axes.iter().map(|&axis| self.size(axis)).collect())
    }

    pub fn transpose(self, a: usize, b: usize) -> Var<'b> {
        let swapped = |axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        };
        self.permute(&Vec::from_iter((0..self.rank()).map(swapped)))
    }

    /// Swaps the last two axes.
    pub fn transposed(self) -> Var<'b> {
        self.transpose(self.rank().saturating_sub(2), self.last_axis())
    }

    pub fn move_axis(self, from: usize, to: usize) -> Var<'b> {
        if from == to {
            return self;
        }
        let mut axes = Vec::from_iter((0..self.rank()).filter(|&axis| axis != from));
        axes.insert(to.min(axes.len()), from);
        self.permute(&axes)
    }

    /// Broadcasts to `shape`.
    pub fn expand(self, shape: &[Size]) -> Var<'b> {
        let ranked = self.with_rank(shape.len());
        let own = ranked.shape();
        let kept =
            own.iter().zip(shape).map(|(own, size)| if own.is(1) { own } else { size }.clone());
        let conformed = ranked.conform(&Vec::from_iter(kept));
        if conformed.shape() == shape {
            conformed
        } else {
            conformed.apply(Op::Expand, shape.to_vec())
        }
    }

    /// `length` elements from `start`, `step` apart. The caller knows that they lie inside the axis.
    pub fn slice(
        self,
        axis: usize,
        start: impl Into<Size>,
        length: impl Into<Size>,
        step: usize,
    ) -> Var<'b> {
        let (start, shape) = (start.into(), self.shape_with(axis, length));
        if start.is(0) && step == 1 && shape == self.shape() {
            return self;
        }
        self.apply(Op::Slice(Slice { axis, start, step }), shape)
    }

    /// `length` elements from `start`, which are required to lie inside the axis.
    pub fn narrow(self, axis: usize, start: impl Into<Size>, length: impl Into<Size>) -> Var<'b> {
        let (start, length, size) = (start.into(), length.into(), self.size(axis));
        let values = [&length, &start, &size].map(Expr::from);
        let template = "{} elements from position {} do not fit an axis of size {}";
        for condition in [
            Expr::at_most(0, &start),
            Expr::at_most(0, &length),
            Expr::at_most(&start + &length, size),
        ] {
            self.builder.require(condition, template, &values);
        }
        self.slice(axis, start, length, 1)
    }

    /// One position of an axis, without that axis.
    pub fn select(self, axis: usize, position: impl Into<Size>) -> Var<'b> {
        self.narrow(axis, position, 1).squeeze(axis)
    }

    /// A view of the elements in row-major order, which is required to lie inside them.
    pub fn strided(self, layout: Layout) -> Var<'b> {
        self.require_inside(&layout);
        self.apply(Op::Strided { strides: layout.strides, offset: layout.offset }, layout.shape)
    }

    /// Writes or combines `updates`, broadcast, into what [`Var::strided`] would read.
    pub fn update_strided(
        self,
        layout: &Layout,
        updates: Var<'b>,
        combine: Option<Reduction>,
    ) -> Var<'b> {
        self.require_inside(layout);
        let mut positions = self.builder.scalar(DType::I64, &layout.offset);
        for (axis, (size, stride)) in layout.shape.iter().zip(&layout.strides).enumerate() {
            positions = positions + self.builder.positions(size, axis, layout.shape.len()) * stride;
        }
        self.flatten().put(0, positions, updates, combine).reshape(&self.shape())
    }

    fn require_inside(self, layout: &Layout) {
        let Layout { shape, strides, offset } = layout;
        for value in strides.iter().chain([offset]) {
            self.builder.require(
                Expr::at_most(0, value),
                "the stride or offset {} is negative",
                &[value.into()],
            );
        }
        let last = offset
            + shape.iter().zip(strides).map(|(size, stride)| (size - 1) * stride).sum::<Size>();
        let empty = Expr::equal(shape.iter().product::<Size>(), 0);
        let inside = Expr::select(empty, true, Expr::less(&last, self.count()));
        self.builder.require(
            inside,
            "a view reaches element {} of {}",
            &[last.into(), self.count().into()],
        );
    }

    /// This with the elements from `start`, `step` apart, replaced. They lie inside the axis.
    pub fn update_slice(
        self,
        axis: usize,
        start: impl Into<Size>,
        step: usize,
        update: Var<'b>,
    ) -> Var<'b> {
        let (start, update) =
            (start.into(), update.conform(&self.shape_with(axis, update.size(axis))));
        if start.is(0) && step == 1 && update.ty() == self.ty() {
            return update;
        }
        self.builder.op(Op::UpdateSlice(Slice { axis, start, step }), &[self, update], self.ty())
    }

    /// Adds `before` and `after` copies of `value` to an axis. Negative amounts cut it.
    pub fn pad(
        self,
        axis: usize,
        before: impl Into<Size>,
        after: impl Into<Size>,
        value: impl Into<Expr>,
    ) -> Var<'b> {
        let (before, after, value) = (before.into(), after.into(), value.into());
        let (cut_before, cut_after) = ((&before * -1).maximum(0), (&after * -1).maximum(0));
        let kept = self.narrow(axis, &cut_before, self.size(axis) - &cut_before - cut_after);
        let filler =
            |length: Size| self.scalar(&value).expand(&self.shape_with(axis, length.maximum(0)));
        self.builder.concat(&[filler(before), kept, filler(after)], axis)
    }

    fn indexed_shape(self, axis: usize, indices: &[Var<'b>]) -> Vec<Size> {
        let (shape, middle) =
            (self.shape(), indices.first().map(|index| index.shape()).unwrap_or_default());
        let after = shape.iter().skip(axis + indices.len());
        shape.iter().take(axis).chain(&middle).chain(after).cloned().collect()
    }

    fn prepare_indices(self, indices: &[Var<'b>]) -> Vec<Var<'b>> {
        if let Some(index) = indices.iter().find(|index| !index.dtype().is_integral()) {
            self.builder.fail(format!("indices must be integers, not {}", index.dtype()));
        }
        self.builder.broadcast(&Vec::from_iter(indices.iter().map(|index| index.cast(DType::I64))))
    }

    /// Indexes consecutive axes with tensors that broadcast together.
    pub fn index(self, indexing: Indexing, indices: &[Var<'b>]) -> Var<'b> {
        let indices = self.prepare_indices(indices);
        let result =
            Type { dtype: self.dtype(), shape: self.indexed_shape(indexing.axis, &indices) };
        self.builder.op(Op::Index(indexing), &[&[self], &indices[..]].concat(), result)
    }

    /// Indexes one axis. Negative indices are errors.
    pub fn take(self, axis: usize, indices: Var<'b>) -> Var<'b> {
        self.index(Indexing { axis, wraps: false }, &[indices])
    }

    /// Writes or combines `updates`, broadcast, into what [`Var::index`] would read.
    pub fn scatter(
        self,
        indexing: Indexing,
        indices: &[Var<'b>],
        updates: Var<'b>,
        combine: Option<Reduction>,
    ) -> Var<'b> {
        let indices = self.prepare_indices(indices);
        let updates = updates.expand(&self.indexed_shape(indexing.axis, &indices));
        self.builder.op(
            Op::Scatter { indexing, combine },
            &[&[self, updates], &indices[..]].concat(),
            self.ty(),
        )
    }

    /// Writes or combines `updates`, broadcast, into what [`Var::take`] would read.
    pub fn put(
        self,
        axis: usize,
        indices: Var<'b>,
        updates: Var<'b>,
        combine: Option<Reduction>,
    ) -> Var<'b> {
        self.scatter(Indexing { axis, wraps: false }, &[indices], updates, combine)
    }

    /// One index for each axis: these values for `axis`, and each element's own position for the rest.
    pub fn as_indices_along(self, axis: usize) -> Vec<Var<'b>> {
        let index = |own| {
            if own == axis {
                self
            } else {
                self.builder.positions(self.size(own), own, self.rank())
            }
        };
        (0..self.rank()).map(index).collect()
    }

    /// PyTorch's `gather`, for tensors of one rank that is at least 1.
    pub fn gather(self, axis: usize, indices: Var<'b>) -> Var<'b> {
        self.index(Indexing { axis: 0, wraps: false }, &indices.as_indices_along(axis))
    }

    /// Writes or combines `updates`, broadcast, into what [`Var::gather`] would read.
    pub fn scatter_along(
        self,
        axis: usize,
        indices: Var<'b>,
        updates: Var<'b>,
        combine: Option<Reduction>,
    ) -> Var<'b> {
        self.scatter(
            Indexing { axis: 0, wraps: false },
            &indices.as_indices_along(axis),
            updates,
            combine,
        )
    }

    /// The only element, an integer that the caller knows not to be negative, as a size.
    pub fn item_as_length(self) -> Size {
        self.cast(DType::I64).item().as_size().unwrap_or(Size::ZERO).maximum(0)
    }

    pub fn flip(self, axis: usize) -> Var<'b> {
        let size = self.size(axis);
        self.take(axis, -self.builder.iota(&size) + (size - 1))
    }
}

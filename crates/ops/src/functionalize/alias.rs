//! Storages, and tensors as chains of views over them.

use std::cell::Cell;
use std::rc::Rc;

use rushlight_ir::{Indexing, Layout, Op, Size, Type, Var, layout};

use super::Result;

/// One view primitive, and the shape that it gives.
pub type ViewStep = (Op, Vec<Size>);

/// Memory that tensors share, held as the current value of the tensor that created it.
struct Storage<'b> {
    root: Cell<Var<'b>>,
    /// The number of writes so far.
    version: Cell<usize>,
    layout: Layout,
}

/// A tensor of the saved program.
#[derive(Clone)]
pub struct Alias<'b> {
    storage: Rc<Storage<'b>>,
    /// From the root to this tensor. `None` for a view that is more than a rearrangement.
    views: Option<Rc<[ViewStep]>>,
    /// The value, and the version of the storage that it was taken from.
    cached: Rc<Cell<(Var<'b>, usize)>>,
    /// PyTorch's strides for this tensor, in the file's symbols.
    pub layout: Layout,
}

impl<'b> Alias<'b> {
    /// A tensor with a storage of its own.
    pub fn new(value: Var<'b>, layout: Layout) -> Alias<'b> {
        let storage =
            Rc::new(Storage { root: value.into(), version: 0.into(), layout: layout.clone() });
        Alias { storage, views: Some(Rc::new([])), cached: Rc::new((value, 0).into()), layout }
    }

    pub fn root(&self) -> (Var<'b>, &Layout) {
        (self.storage.root.get(), &self.storage.layout)
    }

    pub fn was_written(&self) -> bool {
        self.storage.version.get() > 0
    }

    /// `value`, which was just computed from this tensor or its root, as a view of the same storage.
    pub fn view(&self, value: Var<'b>, layout: Layout) -> Alias<'b> {
        let through_self =
            || Some([self.views.as_deref()?, &steps_between(self.cached.get().0, value)?].concat());
        let views = through_self().or_else(|| steps_between(self.storage.root.get(), value));
        let cached = Rc::new((value, self.storage.version.get()).into());
        Alias { storage: self.storage.clone(), views: views.map(Rc::from), cached, layout }
    }

    /// Whether PyTorch gave `value`, with these strides, as a view of this tensor and not a copy.
    pub fn is_viewed_by(&self, value: Var<'b>, recorded: &Layout) -> bool {
        // The sample's sizes decide, as they did when the model was traced.
        let typical =
            |sizes: &[Size]| Vec::from_iter(sizes.iter().map(|size| Size::from(size.hint())));
        let source = self.cached.get().0;
        let Some(steps) = steps_between(source, value) else { return false };
        let start = Layout {
            shape: typical(&self.layout.shape),
            strides: typical(&self.layout.strides),
            offset: Size::ZERO,
        };
        let sizes_as_traced = typical(&source.shape()) == start.shape;
        let viewed = steps.iter().try_fold(start.clone(), |layout, (op, shape)| {
            op.view_layout(&layout, &typical(shape))
        });
        match viewed {
            Some(viewed) if sizes_as_traced => {
                viewed.steps_like(&Layout { strides: typical(&recorded.strides), ..viewed.clone() })
            }
            // Sizes that depend on data have no sample. Row-major tensors can always be viewed.
            _ => {
                start.is_contiguous()
                    && Layout {
                        shape: typical(&recorded.shape),
                        strides: typical(&recorded.strides),
                        offset: Size::ZERO,
                    }
                    .is_contiguous()
                    || steps.is_empty() && typical(&recorded.strides) == start.strides
            }
        }
    }

    pub fn read(&self) -> Result<Var<'b>> {
        let version = self.storage.version.get();
        if self.cached.get().1 != version {
            let value = self.plain_views()?.iter().fold(self.storage.root.get(), apply);
            self.cached.set((value, version));
        }
        Ok(self.cached.get().0)
    }

    /// Replaces this tensor's elements by those of `value`, which has its type.
    pub fn write(&self, value: Var<'b>) -> Result<()> {
        let (views, root) = (self.plain_views()?, self.storage.root.get());
        let version = self.storage.version.get() + 1;
        let new_root = if views.iter().any(|(op, _)| matches!(op, Op::Expand | Op::Strided { .. }))
        {
            // Views that may repeat elements have no inverse, but they can be applied to positions.
            let positions =
                views.iter().fold(root.builder.iota(root.count()).reshape(&root.shape()), apply);
            root.flatten()
                .scatter(Indexing { axis: 0, wraps: false }, &[positions], value, None)
                .reshape(&root.shape())
        } else {
            self.cached.set((value, version));
            write_back(root, views, value)
        };
        self.storage.root.set(new_root);
        self.storage.version.set(version);
        Ok(())
    }

    fn plain_views(&self) -> Result<&[ViewStep]> {
        let fault = "a storage is written while it is also viewed as another dtype or as its conjugate, which is not supported";
        Ok(self.views.as_deref().ok_or(fault)?)
    }
}

fn apply<'b>(input: Var<'b>, (op, shape): &ViewStep) -> Var<'b> {
    input.builder.op(op.clone(), &[input], Type::new(input.dtype(), shape))
}

/// `base` with the part that `views` select replaced by `value`.
fn write_back<'b>(base: Var<'b>, views: &[ViewStep], value: Var<'b>) -> Var<'b> {
    let mut inputs = vec![base];
    for step in &views[..views.len().saturating_sub(1)] {
        inputs.push(apply(inputs[inputs.len() - 1], step));
    }
    views.iter().zip(inputs).rev().fold(value, |part, ((op, _), input)| match op {
        Op::Permute(axes) => part.permute(&layout::inverse(axes)),
        Op::Slice(slice) => input.update_slice(slice.axis, &slice.start, slice.step, part),
        _ => apply(part, &(Op::Reshape, input.shape())),
    })
}

/// The view primitives that lead from `source` to `value`, if nothing else does.
fn steps_between<'b>(source: Var<'b>, mut value: Var<'b>) -> Option<Vec<ViewStep>> {
    let mut steps = Vec::new();
    while value != source {
        let (op, inputs) = value.producer().filter(|(op, _)| op.is_view())?;
        steps.push((op, value.shape()));
        value = inputs[0];
    }
    steps.reverse();
    Some(steps)
}

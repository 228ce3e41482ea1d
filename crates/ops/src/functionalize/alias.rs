//! Storages, and tensors as chains of views over them.

use std::cell::Cell;
use std::rc::Rc;

use rushlight_ir::{Indexing, Layout, Op, Size, Type, Var, layout};

use super::Result;
use super::history::redirect;
use super::reinterpret::Reinterpretation;

/// A tensor that is more views than this away from its storage's root no longer follows writes.
const MOST_VIEWS: usize = 1024;
/// No operator's lowering takes more views than this to get from an argument to its result.
const MOST_NEW_VIEWS: usize = 64;

/// One view primitive, and the shape that it gives.
type Rearrangement = (Op, Vec<Size>);

/// From a storage's root to a tensor: a path to each reinterpretation, and then one more.
#[derive(Clone, Default)]
struct Views<'b> {
    before: Option<Rc<(Views<'b>, Reinterpretation<'b>)>>,
    steps: Vec<Rearrangement>,
    /// The steps and reinterpretations in `before`.
    earlier: usize,
}

/// Memory that tensors share, held as the current value of the tensor that created it.
struct Storage<'b> {
    root: Cell<Var<'b>>,
    /// The number of writes so far.
    version: Cell<usize>,
    layout: Layout,
    /// Whether it is an input's or a weight's.
    outlives_call: bool,
}

/// A tensor of the saved program.
#[derive(Clone)]
pub struct Alias<'b> {
    storage: Rc<Storage<'b>>,
    /// `None` for a view that cannot be taken again.
    views: Option<Rc<Views<'b>>>,
    /// The value, and the version of the storage that it was taken from.
    cached: Rc<Cell<(Var<'b>, usize)>>,
    /// The root with the history that this tensor sees, and its version. `detach` starts another.
    history: Rc<Cell<(Var<'b>, usize)>>,
    /// PyTorch's strides for this tensor, in the file's symbols.
    pub layout: Layout,
}

impl<'b> Alias<'b> {
    /// A tensor with a storage of its own.
    pub fn new(value: Var<'b>, layout: Layout) -> Alias<'b> {
        Alias::with_storage(value, layout, false)
    }

    /// An input or a weight.
    pub fn external(value: Var<'b>, layout: Layout) -> Alias<'b> {
        Alias::with_storage(value, layout, true)
    }

    fn with_storage(value: Var<'b>, layout: Layout, outlives_call: bool) -> Alias<'b> {
        let storage = Rc::new(Storage {
            root: value.into(),
            version: 0.into(),
            layout: layout.clone(),
            outlives_call,
        });
        let [cached, history] = [(); 2].map(|()| Rc::new((value, 0).into()));
        Alias { storage, views: Some(Rc::default()), cached, history, layout }
    }

    /// The same view of the same storage, from which no gradient flows back.
    pub fn detached(&self) -> Alias<'b> {
        let [cached, history] = [&self.cached, &self.history].map(|own| {
            let (value, version) = own.get();
            Rc::new((redirect(value, None), version).into())
        });
        Alias { cached, history, ..self.clone() }
    }

    /// A write through a detached tensor changes the elements of the others, but not their history.
    fn current_root(&self) -> Var<'b> {
        let ((known, seen), version) = (self.history.get(), self.storage.version.get());
        if seen != version {
            self.history.set((redirect(self.storage.root.get(), Some(known)), version));
        }
        self.history.get().0
    }

    pub fn root(&self) -> (Var<'b>, &Layout) {
        (self.current_root(), &self.storage.layout)
    }

    /// The layout that this tensor's views make of its root's.
    pub fn laid_over(&self, root: &Layout) -> Option<Layout> {
        let views = self.views.as_deref().filter(|views| views.before.is_none())?;
        views
            .steps
            .iter()
            .try_fold(root.clone(), |layout, (op, shape)| op.view_layout(&layout, shape))
    }

    /// Whether a conjugation or negation lies between the storage and this tensor.
    pub fn changes_signs(&self) -> bool {
        let first = self.views.as_deref().and_then(|views| views.before.as_deref());
        let mut stages = std::iter::successors(first, |(views, _)| views.before.as_deref());
        stages.any(|(_, how)| how.changes_signs())
    }

    pub fn outlives_call(&self) -> bool {
        self.storage.outlives_call
    }

    pub fn was_written(&self) -> bool {
        self.storage.version.get() > 0
    }

    pub fn shares_storage(&self, other: &Alias<'b>) -> bool {
        Rc::ptr_eq(&self.storage, &other.storage)
    }

    fn views_to(&self, value: Var<'b>) -> Option<Views<'b>> {
        let through_self = || {
            let mut views = self.views.as_deref()?.clone();
            views.steps.extend(steps_between(self.cached.get().0, value)?);
            (views.earlier + views.steps.len() <= MOST_VIEWS).then_some(views)
        };
        through_self().or_else(|| {
            Some(Views {
                before: None,
                steps: steps_between(self.current_root(), value)?,
                earlier: 0,
            })
        })
    }

    /// Whether `value` only rearranges this tensor or its root.
    pub fn rearranges_to(&self, value: Var<'b>) -> bool {
        self.views_to(value).is_some()
    }

    /// `value`, which was just computed from this tensor or its root, as a view of the same storage.
    pub fn view(&self, value: Var<'b>, layout: Layout) -> Alias<'b> {
        self.with_views(self.views_to(value), value, layout)
    }

    /// As [`Alias::view`], for a value that `how` made from this tensor.
    pub fn reinterpreted(
        &self,
        how: Reinterpretation<'b>,
        value: Var<'b>,
        layout: Layout,
    ) -> Alias<'b> {
        let views = self.views.as_deref().map(|views| Views {
            before: Some(Rc::new((views.clone(), how))),
            steps: Vec::new(),
            earlier: views.earlier + views.steps.len() + 1,
        });
        self.with_views(views.filter(|views| views.earlier <= MOST_VIEWS), value, layout)
    }

    fn with_views(&self, views: Option<Views<'b>>, value: Var<'b>, layout: Layout) -> Alias<'b> {
        let cached = Rc::new((value, self.storage.version.get()).into());
        let (storage, history) = (self.storage.clone(), self.history.clone());
        Alias { storage, views: views.map(Rc::new), cached, history, layout }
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
            self.cached.set((self.known_views()?.read(self.current_root())?, version));
        }
        Ok(self.cached.get().0)
    }

    /// Replaces this tensor's elements by those of `value`, which has its type.
    pub fn write(&self, value: Var<'b>) -> Result<()> {
        let (views, version) = (self.known_views()?, self.storage.version.get() + 1);
        let old = self.current_root();
        let new = views.write(old, value)?;
        if new.dtype() != old.dtype() {
            return Err(format!("a write would turn {} into {}", old.ty(), new.ty()).into());
        }
        self.storage.root.set(new);
        self.history.set((self.storage.root.get(), version));
        self.storage.version.set(version);
        if views.before.is_none() && !may_repeat(&views.steps) {
            self.cached.set((value, version));
        }
        Ok(())
    }

    fn known_views(&self) -> Result<&Views<'b>> {
        let fault = "a storage is written while it has a view that cannot follow the write; clone that view";
        Ok(self.views.as_deref().ok_or(fault)?)
    }
}

impl<'b> Views<'b> {
    fn read(&self, root: Var<'b>) -> Result<Var<'b>> {
        let base = match self.before.as_deref() {
            Some((views, how)) => how.read(views.read(root)?)?,
            None => root,
        };
        Ok(self.steps.iter().fold(base, apply))
    }

    /// The root with `value` in the place of what these views read.
    fn write(&self, root: Var<'b>, value: Var<'b>) -> Result<Var<'b>> {
        let Some((views, how)) = self.before.as_deref() else {
            return Ok(write_back(root, &self.steps, value));
        };
        let old = views.read(root)?;
        views.write(root, how.write(old, write_back(how.read(old)?, &self.steps, value))?)
    }
}

fn may_repeat(steps: &[Rearrangement]) -> bool {
    steps.iter().any(|(op, _)| matches!(op, Op::Expand | Op::Strided { .. }))
}

fn apply<'b>(input: Var<'b>, (op, shape): &Rearrangement) -> Var<'b> {
    input.builder.op(op.clone(), &[input], Type::new(input.dtype(), shape))
}

/// `base` with the part that `views` select replaced by `value`.
fn write_back<'b>(base: Var<'b>, views: &[Rearrangement], value: Var<'b>) -> Var<'b> {
    if may_repeat(views) {
        // Views that may repeat elements have no inverse, but they can be applied to positions.
        let positions = base.builder.iota(base.count()).reshape(&base.shape());
        let positions = views.iter().fold(positions, apply);
        let indexing = Indexing { axis: 0, wraps: false };
        return base.flatten().scatter(indexing, &[positions], value, None).reshape(&base.shape());
    }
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
fn steps_between<'b>(source: Var<'b>, value: Var<'b>) -> Option<Vec<Rearrangement>> {
    let back = || std::iter::successors(Some(value), |value| value.viewed());
    let count = back().take(MOST_NEW_VIEWS + 1).position(|value| value == source)?;
    let steps = back().take(count).map(|value| Some((value.producer()?.0, value.shape())));
    let mut steps = steps.collect::<Option<Vec<_>>>()?;
    steps.reverse();
    Some(steps)
}

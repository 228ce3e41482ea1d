//! Turns work on all pairs of queries and keys into a function of one pair, and back.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Builder, Var};
use crate::{Indexing, Node, Op, Pairwise, Size, Type, Value};

/// Work that lies deeper than this stays outside the function.
const MOST_DEPTH: usize = 200;

/// For each axis of a value, which of batch, head, query and key it runs along, if any.
type Axes = Vec<Option<usize>>;

impl<'b> Var<'b> {
    /// This `[batch, heads, queries, keys]` value as a function of one pair, with its operands.
    ///
    /// What does not vary with both the query and the key becomes an operand, as does what is not
    /// elementwise. `score` is the function's last input and no operand, and the result is `None`
    /// if it passes through anything that is not elementwise.
    pub fn as_pairwise(self, score: Option<Var<'b>>) -> Option<(Pairwise, Vec<Var<'b>>)> {
        let nested = &self.builder.nested();
        let mut extraction = Extraction {
            nested,
            shape: self.shape(),
            score: score.map(|score| (score, nested.input(Type::new(score.dtype(), [0; 0])))),
            follow_score: score.map(dependents).unwrap_or_default(),
            operands: Vec::new(),
            elements: FxHashMap::default(),
        };
        let element = extraction.element(self, (0..4).map(Some).collect(), 0)?;
        let mut graph = nested.finish(&[element]);
        graph.inputs.rotate_left(usize::from(score.is_some()));
        Some((Pairwise(graph), extraction.operands))
    }
}

/// The value, and all that are computed from it.
fn dependents(source: Var<'_>) -> FxHashSet<Value> {
    let mut found = FxHashSet::from_iter([source.value]);
    let start = source.builder.producers.borrow()[source.value.index()].unwrap_or(0);
    for node in &source.builder.graph().nodes[start..] {
        if node.inputs.iter().any(|input| found.contains(input)) {
            found.extend(&node.outputs);
        }
    }
    found
}

struct Extraction<'b, 'n> {
    nested: &'n Builder,
    shape: Vec<Size>,
    /// All scores, and the input that stands for one.
    score: Option<(Var<'b>, Var<'n>)>,
    follow_score: FxHashSet<Value>,
    operands: Vec<Var<'b>>,
    elements: FxHashMap<(Value, Axes), Var<'n>>,
}

impl<'b, 'n> Extraction<'b, 'n> {
    fn element(&mut self, x: Var<'b>, mut axes: Axes, depth: usize) -> Option<Var<'n>> {
        axes.iter_mut().zip(x.shape()).filter(|(_, size)| size.is(1)).for_each(|own| *own.0 = None);
        let key = (x.value, axes);
        if let Some(&known) = self.elements.get(&key) {
            return Some(known);
        }
        let axes = &key.1;
        let element = if let Some((_, input)) = self.score.filter(|(all, _)| *all == x) {
            let is_own = axes.iter().enumerate().all(|(own, axis)| axis.is_none_or(|at| at == own));
            is_own.then_some(input)?
        } else if self.follow_score.contains(&x.value) {
            self.computed(x, axes, depth)?
        } else {
            let is_of_pairs = axes.contains(&Some(2)) && axes.contains(&Some(3));
            let computed = is_of_pairs.then(|| self.computed(x, axes, depth)).flatten();
            computed.unwrap_or_else(|| self.operand(x, axes))
        };
        self.elements.insert(key, element);
        Some(element)
    }

    fn computed(&mut self, x: Var<'b>, axes: &Axes, depth: usize) -> Option<Var<'n>> {
        let ((op, inputs), depth) = (x.producer().filter(|_| depth < MOST_DEPTH)?, depth + 1);
        let (op, elements) = match op {
            Op::Expand => return self.element(inputs[0], axes.clone(), depth),
            Op::Permute(order) => {
                let before = crate::layout::inverse(&order).into_iter().map(|axis| axes[axis]);
                return self.element(inputs[0], before.collect(), depth);
            }
            Op::Reshape => {
                let before = before_reshape(&inputs[0].shape(), &x.shape(), axes)?;
                return self.element(inputs[0], before, depth);
            }
            Op::Index(indexing) if !self.follow_score.contains(&inputs[0].value) => {
                let elements = self.look_up(indexing, &inputs, axes, depth)?;
                (Op::Index(Indexing { axis: 0, ..indexing }), elements)
            }
            op if op.is_elementwise() => {
                let elements = inputs.iter().map(|&own| self.element(own, axes.clone(), depth));
                (op, elements.collect::<Option<Vec<_>>>()?)
            }
            _ => return None,
        };
        self.nested.set_origin(x.origin());
        Some(self.nested.op(op, &elements, Type::new(x.dtype(), [0; 0])))
    }

    /// A table, and an index for each of its axes.
    fn look_up(
        &mut self,
        Indexing { axis: first, .. }: Indexing,
        inputs: &[Var<'b>],
        axes: &Axes,
        depth: usize,
    ) -> Option<Vec<Var<'n>>> {
        let (table, indices) = (inputs[0], &inputs[1..]);
        let (own_axes, later_axes) = axes[first..].split_at(indices[0].rank());
        let mut elements = Vec::new();
        for axis in 0..table.rank() {
            let positions = || table.builder.iota(table.size(axis));
            let (index, axes) = match axis.checked_sub(first) {
                None => (positions(), &axes[axis..=axis]),
                Some(place) if place < indices.len() => (indices[place], own_axes),
                Some(place) => (positions(), &later_axes[place - indices.len()..][..1]),
            };
            elements.push(self.element(index, axes.to_vec(), depth)?);
        }
        self.operands.push(table);
        elements.insert(0, self.nested.input(table.ty()));
        Some(elements)
    }

    fn operand(&mut self, x: Var<'b>, axes: &Axes) -> Var<'n> {
        let mut order = Vec::from_iter(0..x.rank());
        order.sort_by_key(|&axis| axes[axis]);
        let size = |axis| match axes.contains(&Some(axis)) {
            true => self.shape[axis].clone(),
            false => Size::ONE,
        };
        self.operands.push(x.permute(&order).reshape(&Vec::from_iter((0..4).map(size))));
        self.nested.input(Type::new(x.dtype(), [0; 0]))
    }
}

/// The axes of the input of a reshape that only adds or removes axes of size 1.
fn before_reshape(from: &[Size], to: &[Size], axes: &Axes) -> Option<Axes> {
    let mut moving = to.iter().zip(axes).filter(|(size, _)| !size.is(1));
    // One size may differ in form, since the number of elements then makes it equal.
    let (mut before, mut differences) = (Vec::new(), 0);
    for size in from {
        let (other, axis) = if size.is(1) { (size, &None) } else { moving.next()? };
        differences += usize::from(size != other);
        before.push(*axis);
    }
    (differences <= 1 && moving.next().is_none()).then_some(before)
}

impl Pairwise {
    /// The function of operands that broadcast against each other. So does the result.
    pub fn apply<'b>(&self, builder: &'b Builder, operands: &[Var<'b>]) -> Var<'b> {
        let add = |node: &Node, inputs: &[Var<'b>]| {
            Some(vec![match node.op {
                Op::Index(indexing) => inputs[0].index(indexing, &inputs[1..]),
                _ => {
                    let (inputs, dtype) =
                        (builder.broadcast(inputs), self.0.ty(node.outputs[0]).dtype);
                    builder.op(node.op.clone(), &inputs, Type { dtype, shape: inputs[0].shape() })
                }
            }])
        };
        builder.replay(&self.0, operands, add).expect("a function is given all of its operands")[0]
    }
}

//! Builds graphs with the ease of a tensor library.
//!
//! Nothing here returns an error. The first fault is kept, later calls give placeholders, and
//! [`Builder::take_fault`] reports it. No node is merged or folded, but a view or cast that changes
//! nothing is left out.

mod arithmetic;
mod compute;
mod control;
mod decompose;
mod flex;
mod movement;
mod pairwise;
mod vectorize;

use std::cell::{Cell, Ref, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

pub use arithmetic::IntoVar;
pub use flex::{Attended, ScoreFunctions, Strip};

use crate::verify::verify_node;
use crate::{DType, Expr, Graph, Message, Node, Op, Origin, Size, Symbol, Tensor, Type, Value};

pub struct Builder {
    graph: RefCell<Graph>,
    /// The position of the node that defines each value.
    producers: RefCell<Vec<Option<usize>>>,
    origin: RefCell<Origin>,
    shared: Rc<Shared>,
}

/// What a builder shares with those of its subgraphs.
#[derive(Default)]
struct Shared {
    symbol_count: Cell<usize>,
    fault: RefCell<Option<String>>,
    has_finished_any: Cell<bool>,
}

/// A value under construction.
#[derive(Clone, Copy)]
pub struct Var<'b> {
    pub builder: &'b Builder,
    pub value: Value,
}

impl Builder {
    /// New symbols get indices from `symbol_count` on.
    pub fn new(symbol_count: usize) -> Builder {
        let shared = Shared { symbol_count: symbol_count.into(), ..Shared::default() };
        Builder::sharing(Rc::new(shared), Origin::default())
    }

    /// A builder for a subgraph of this one.
    pub fn nested(&self) -> Builder {
        Builder::sharing(self.shared.clone(), self.origin.borrow().clone())
    }

    fn sharing(shared: Rc<Shared>, origin: Origin) -> Builder {
        Builder {
            graph: RefCell::default(),
            producers: RefCell::default(),
            origin: origin.into(),
            shared,
        }
    }

    /// Takes the graph. Its variables must not be used afterwards.
    pub fn finish(&self, outputs: &[Var<'_>]) -> Graph {
        let mut graph = self.graph.take();
        graph.outputs = outputs.iter().map(|output| output.value).collect();
        self.shared.has_finished_any.set(true);
        graph
    }

    /// Whether a graph was taken from this builder or from one of its subgraphs'.
    pub fn has_finished_any(&self) -> bool {
        self.shared.has_finished_any.get()
    }

    /// Makes room for this many more nodes.
    pub fn reserve(&self, nodes: usize) {
        self.graph.borrow_mut().nodes.reserve_exact(nodes);
    }

    pub fn graph(&self) -> Ref<'_, Graph> {
        self.graph.borrow()
    }

    pub fn symbol_count(&self) -> usize {
        self.shared.symbol_count.get()
    }

    /// Sets where the nodes added from now on came from.
    pub fn set_origin(&self, origin: Origin) {
        self.origin.replace(origin);
    }

    /// Records a fault, unless there is one already.
    pub fn fail(&self, fault: impl Into<String>) {
        self.shared.fault.borrow_mut().get_or_insert_with(|| fault.into());
    }

    pub fn take_fault(&self) -> Option<String> {
        self.shared.fault.take()
    }

    pub fn input(&self, ty: Type) -> Var<'_> {
        self.producers.borrow_mut().push(None);
        Var { builder: self, value: self.graph.borrow_mut().add_input(ty) }
    }

    /// Adds a node with any number of results.
    pub fn node(&self, op: Op, inputs: &[Var<'_>], results: Vec<Type>) -> Vec<Var<'_>> {
        assert!(
            inputs.iter().all(|input| std::ptr::eq(input.builder, self)),
            "a value from another graph"
        );
        let mut graph = self.graph.borrow_mut();
        let input_types = Vec::from_iter(inputs.iter().map(|input| graph.ty(input.value)));
        if let Err(fault) = verify_node(&op, &input_types, &Vec::from_iter(&results)) {
            self.fail(fault);
        }
        let outputs = crate::Values::from_iter(results.into_iter().map(|ty| graph.new_value(ty)));
        self.producers.borrow_mut().extend(outputs.iter().map(|_| Some(graph.nodes.len())));
        let vars = outputs.iter().map(|&value| Var { builder: self, value }).collect();
        let inputs = inputs.iter().map(|input| input.value).collect();
        graph.nodes.push(Node { op, inputs, outputs, origin: self.origin.borrow().clone() });
        vars
    }

    /// Adds a node with one result.
    pub fn op(&self, op: Op, inputs: &[Var<'_>], result: Type) -> Var<'_> {
        self.node(op, inputs, vec![result])[0]
    }

    pub fn constant(&self, tensor: Tensor) -> Var<'_> {
        let ty = Type::of(&tensor);
        self.op(Op::Constant(tensor), &[], ty)
    }

    /// A 0-d tensor.
    pub fn scalar(&self, dtype: DType, value: impl Into<Expr>) -> Var<'_> {
        self.op(Op::Scalar(value.into()), &[], Type { dtype, shape: Vec::new() })
    }

    pub fn full(&self, dtype: DType, shape: &[Size], value: impl Into<Expr>) -> Var<'_> {
        self.scalar(dtype, value).expand(shape)
    }

    /// `0, 1, 2…` as int64.
    pub fn iota(&self, length: impl Into<Size>) -> Var<'_> {
        self.op(Op::Iota, &[], Type::new(DType::I64, [length.into()]))
    }

    /// Each element's position along `axis`, with size 1 on the other axes of `rank`.
    pub fn positions(&self, length: impl Into<Size>, axis: usize, rank: usize) -> Var<'_> {
        self.iota(length).along(axis, rank)
    }

    /// Requires a condition: now if it is known, and else at run time. Each `{}` in `template`
    /// stands for one of `values`.
    pub fn require(&self, condition: Expr, template: &'static str, values: &[Expr]) {
        match condition.known() {
            Some(value) if value.is_true() => {}
            Some(_) => self.fail(Message::template(template, values).to_string()),
            None => self.check(condition, Message::template(template, values)),
        }
    }

    /// Checks a condition when the run gets here, even if it is known to be false.
    pub fn check(&self, condition: Expr, message: Message) {
        if !condition.known().is_some_and(|value| value.is_true()) {
            self.node(Op::Check { condition, message }, &[], Vec::new());
        }
    }

    pub fn require_equal(&self, a: &Size, b: &Size) {
        if a != b {
            self.require(
                Expr::equal(a, b),
                "the sizes {} and {} must be equal",
                &[a.into(), b.into()],
            );
        }
    }

    fn new_symbol(&self, make: impl FnOnce(usize, &str) -> Symbol) -> Symbol {
        let index = self.shared.symbol_count.replace(self.symbol_count() + 1);
        make(index, &format!("n{index}"))
    }

    pub fn integer_symbol(&self, range: RangeInclusive<i64>, hint: i64) -> Symbol {
        self.new_symbol(|index, name| Symbol::integer(index, name, range, hint))
    }
}

impl<'b> Var<'b> {
    pub fn ty(self) -> Type {
        self.builder.graph().ty(self.value).clone()
    }

    pub fn dtype(self) -> DType {
        self.builder.graph().ty(self.value).dtype
    }

    pub fn shape(self) -> Vec<Size> {
        self.ty().shape
    }

    pub fn rank(self) -> usize {
        self.builder.graph().ty(self.value).rank()
    }

    pub fn size(self, axis: usize) -> Size {
        let size = self.builder.graph().ty(self.value).shape.get(axis).cloned();
        size.unwrap_or_else(|| {
            self.builder.fail(format!("a tensor of type {} has too few axes", self.ty()));
            Size::ONE
        })
    }

    /// The last axis, or 0 if there is none.
    pub fn last_axis(self) -> usize {
        self.rank().saturating_sub(1)
    }

    /// The number of elements.
    pub fn count(self) -> Size {
        self.builder.graph().ty(self.value).count()
    }

    /// The primitive that gives this value, with its inputs.
    pub fn producer(self) -> Option<(Op, Vec<Var<'b>>)> {
        let graph = self.builder.graph();
        let node = &graph.nodes[self.builder.producers.borrow()[self.value.index()]?];
        let inputs = node.inputs.iter().map(|&value| Var { value, ..self });
        // Copying subgraphs would make looking at a value cost as much as a whole branch.
        node.op.subgraphs().is_empty().then(|| (node.op.clone(), inputs.collect()))
    }

    /// The value that this one is a view of.
    pub fn viewed(self) -> Option<Var<'b>> {
        let graph = self.builder.graph();
        let node = &graph.nodes[self.builder.producers.borrow()[self.value.index()]?];
        node.op.is_view().then(|| Var { value: node.inputs[0], ..self })
    }

    /// Where the node that gives this value came from.
    fn origin(self) -> Origin {
        let position = self.builder.producers.borrow()[self.value.index()];
        position.map(|at| self.builder.graph().nodes[at].origin.clone()).unwrap_or_default()
    }

    pub fn constant(self) -> Option<Tensor> {
        let graph = self.builder.graph();
        let node = &graph.nodes[self.builder.producers.borrow()[self.value.index()]?];
        if let Op::Constant(tensor) = &node.op { Some(tensor.clone()) } else { None }
    }

    /// Applies a primitive of one input that keeps the dtype.
    fn apply(self, op: Op, shape: Vec<Size>) -> Var<'b> {
        self.builder.op(op, &[self], Type { dtype: self.dtype(), shape })
    }

    /// The shape with one size replaced.
    pub fn shape_with(self, axis: usize, size: impl Into<Size>) -> Vec<Size> {
        let mut shape = self.shape();
        match shape.get_mut(axis) {
            Some(own) => *own = size.into(),
            None => drop(self.size(axis)),
        }
        shape
    }

    fn shape_without(self, axes: &[usize]) -> Vec<Size> {
        let sizes = self.shape().into_iter().enumerate();
        sizes.filter(|(axis, _)| !axes.contains(axis)).map(|(_, size)| size).collect()
    }
}

impl PartialEq for Var<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && std::ptr::eq(self.builder, other.builder)
    }
}

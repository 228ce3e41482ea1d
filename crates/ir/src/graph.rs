//! Graphs of primitives in single-assignment form.

use std::hash::{Hash, Hasher};

use crate::{DType, Expr, Op, Origin, Size, Symbol, Tensor};

/// A tensor within one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

impl Value {
    /// Its position among the graph's values, for tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<Size>,
}

impl Type {
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = impl Into<Size>>) -> Type {
        Type { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }

    pub fn of(tensor: &Tensor) -> Type {
        Type::new(tensor.dtype(), tensor.shape().iter().copied())
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> Size {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> Size {
        self.count() * self.dtype.size()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    pub origin: Origin,
}

/// Nodes in the order in which they run. A subgraph sees its parent's symbols but not its values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    types: Vec<Type>,
    pub inputs: Vec<Value>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Value>,
}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.types.hash(state);
    }
}

impl Graph {
    /// A value that the caller goes on to define, as an input or as a node's result.
    pub fn new_value(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    pub fn add_input(&mut self, ty: Type) -> Value {
        let value = self.new_value(ty);
        self.inputs.push(value);
        value
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self.types[value.index()]
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// One more than the largest value index.
    pub fn value_count(&self) -> usize {
        self.types.len()
    }

    /// How often each value is used, by nodes and as an output.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.value_count()];
        let uses = self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs);
        uses.for_each(|value| counts[value.index()] += 1);
        counts
    }

    /// For each value, whether it is a float32 matrix that serves only as the weights of products.
    pub fn weights_of_products(&self) -> Vec<bool> {
        let mut is_weight = vec![true; self.value_count()];
        self.outputs.iter().for_each(|output| is_weight[output.index()] = false);
        for node in self.nodes.iter().rev() {
            for (position, &input) in node.inputs.iter().enumerate() {
                let ty = self.ty(input);
                is_weight[input.index()] &= (ty.dtype, ty.rank()) == (DType::F32, 2)
                    && match node.op {
                        Op::MatMul => position == 1,
                        Op::Concat { axis: 1 } => is_weight[node.outputs[0].index()],
                        _ => false,
                    };
            }
        }
        is_weight
    }

    /// Visits the symbols that a node's attributes and result types read.
    pub fn for_each_symbol(&self, node: &Node, visit: &mut dyn FnMut(&Symbol)) {
        node.op.for_each_symbol(visit);
        let sizes = node.outputs.iter().flat_map(|&value| &self.ty(value).shape);
        sizes.for_each(|size| size.for_each_symbol(visit));
    }
}

/// A whole model: a graph, and how a call's arguments and results relate to it.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Its inputs are the tensor parameters, then the state. Its outputs are the results, then the
    /// new values of the inputs in `written`.
    pub graph: Graph,
    pub parameters: Vec<Parameter>,
    pub state: Vec<State>,
    pub result_count: usize,
    /// The positions of the graph inputs that a run writes to.
    pub written: Vec<usize>,
    /// The first index that no symbol has.
    pub symbol_count: usize,
}

/// An argument of a call.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
}

#[derive(Clone, Debug)]
pub enum ParameterKind {
    /// The graph input at this position.
    Tensor(usize),
    /// A scalar that must equal this expression, which may bind a symbol.
    Scalar(Expr),
    /// A string or `None` that was fixed at export, as Python shows it.
    Fixed(String),
}

/// A storage that the model writes to, and that lasts from one call to the next.
#[derive(Clone, Debug)]
pub struct State {
    /// The saved value, with the type of its graph input.
    pub initial: Tensor,
    /// Each weight that lies in this storage, as a view of its row-major elements.
    pub names: Vec<(String, crate::Layout)>,
}

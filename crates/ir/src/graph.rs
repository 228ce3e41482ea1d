//! Graphs of primitives in single-assignment form.

use std::hash::{Hash, Hasher};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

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

/// A node's operands or results, which seldom need an allocation.
pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub op: Op,
    pub inputs: Values,
    pub outputs: Values,
    pub origin: Origin,
}

/// Nodes in the order in which they run. A subgraph sees its parent's symbols but not its values.
#[derive(Clone, Debug, Default, Eq)]
pub struct Graph {
    /// Each value's position in `distinct`. Types repeat, and passes are slow over scattered copies.
    types: Vec<u32>,
    distinct: IndexSet<Type, FxBuildHasher>,
    pub inputs: Vec<Value>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Value>,
}

impl PartialEq for Graph {
    fn eq(&self, other: &Graph) -> bool {
        // Sets are equal in any order.
        (&self.types, self.distinct.as_slice()) == (&other.types, other.distinct.as_slice())
            && (&self.inputs, &self.nodes, &self.outputs)
                == (&other.inputs, &other.nodes, &other.outputs)
    }
}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.types, self.distinct.as_slice()).hash(state);
    }
}

impl Graph {
    /// A value that the caller goes on to define, as an input or as a node's result.
    pub fn new_value(&mut self, ty: Type) -> Value {
        self.types.push(self.distinct.insert_full(ty).0 as u32);
        Value(self.types.len() as u32 - 1)
    }

    pub fn add_input(&mut self, ty: Type) -> Value {
        let value = self.new_value(ty);
        self.inputs.push(value);
        value
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self.distinct[self.types[value.index()] as usize]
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
